//! What becomes of each chunk of bytes. One lock covers it all, so a cut happens at one instant.

use std::collections::HashMap;
use std::mem;
use std::net::{Shutdown, TcpStream};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

/// How a [`Proxy`](super::Proxy) breaks the network.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Cut {
    /// Every connection is closed, and each new one as soon as it is accepted.
    Reset,
    /// Connections open and stay open, but nothing passes, not even the other side's closing.
    Silent,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Direction {
    Request,
    Reply,
}

pub(super) struct Chunk {
    /// Empty for the end of the connection.
    pub(super) bytes: Vec<u8>,
    pub(super) due: Instant,
    loses_reply: bool,
}

#[derive(Debug, Default)]
pub(super) struct Shared(Mutex<State>);

impl Shared {
    pub(super) fn lock(&self) -> MutexGuard<'_, State> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

#[derive(Debug, Default)]
pub(super) struct State {
    pub(super) delay: Duration,
    pub(super) loses_next_request: bool,
    pub(super) loses_next_reply: bool,
    pub(super) lost_requests: usize,
    pub(super) lost_replies: usize,
    cut: Option<Cut>,
    connections: HashMap<u64, Connection>,
    last_id: u64,
}

/// Dropping it closes both sides.
#[derive(Debug)]
struct Connection {
    client: Arc<TcpStream>,
    server: Option<Arc<TcpStream>>,
    delayed_chunks: usize,
    has_lost_bytes: bool,
    loses_reply: bool,
}

impl State {
    pub(super) fn cut(&mut self, cut: Cut) {
        self.cut = Some(cut);
        self.connections.retain(|_, connection| {
            connection.has_lost_bytes |= connection.delayed_chunks > 0;
            cut == Cut::Silent
        });
    }

    pub(super) fn restore(&mut self) {
        self.cut = None;
        self.connections.retain(|_, connection| !connection.has_lost_bytes);
    }

    /// Returns the connection's id, unless it is closed at once. A silent cut hides even that the
    /// server is down.
    pub(super) fn open(
        &mut self,
        client: Arc<TcpStream>,
        server: Option<Arc<TcpStream>>,
    ) -> Option<u64> {
        let is_down = server.is_none();
        if self.cut.map_or(is_down, |cut| cut == Cut::Reset) {
            return None;
        }
        let connection = Connection {
            client,
            server,
            delayed_chunks: 0,
            has_lost_bytes: is_down,
            loses_reply: false,
        };
        self.last_id += 1;
        self.connections.insert(self.last_id, connection);
        Some(self.last_id)
    }

    pub(super) fn close(&mut self, id: u64) {
        self.connections.remove(&id);
    }

    /// What enters the delay line when `bytes` are read.
    pub(super) fn enter(&mut self, id: u64, direction: Direction, bytes: &[u8]) -> Option<Chunk> {
        let connection = self.connections.get_mut(&id)?;
        if self.cut.is_some() {
            connection.has_lost_bytes = true;
            return None;
        }
        connection.delayed_chunks += 1;
        let due = Instant::now() + self.delay;
        let end = Chunk { bytes: Vec::new(), due, loses_reply: false };
        if direction == Direction::Reply && connection.loses_reply {
            self.lost_replies += usize::from(!bytes.is_empty());
            return Some(end);
        }
        let is_script = (self.loses_next_request || self.loses_next_reply)
            && direction == Direction::Request
            && bytes.windows(7).any(|word| word == b"EVALSHA");
        if is_script && mem::take(&mut self.loses_next_request) {
            self.lost_requests += 1;
            return Some(end);
        }
        let loses_reply = is_script && mem::take(&mut self.loses_next_reply);
        Some(Chunk { bytes: bytes.to_vec(), due, loses_reply })
    }

    /// Whether a chunk that leaves the delay line is passed on.
    pub(super) fn leave(&mut self, id: u64, chunk: &Chunk) -> bool {
        let Some(connection) = self.connections.get_mut(&id) else { return false };
        connection.delayed_chunks -= 1;
        // Only now, or the reply to an earlier command would break the connection too soon.
        connection.loses_reply |= chunk.loses_reply;
        !connection.has_lost_bytes
    }
}

impl Drop for Connection {
    fn drop(&mut self) {
        for socket in self.server.iter().chain([&self.client]) {
            let _ = socket.shutdown(Shutdown::Both);
        }
    }
}
