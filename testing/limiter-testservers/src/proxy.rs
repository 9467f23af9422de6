//! A network that is slow, breaks or loses messages on request.

mod connection;
mod state;

use std::sync::Arc;
use std::time::Duration;

pub use state::Cut;
use state::Shared;

use crate::listener::Listener;

/// Stands between clients and a server, and delays or loses their bytes on request.
#[derive(Debug)]
pub struct Proxy {
    listener: Listener,
    shared: Arc<Shared>,
}

impl Proxy {
    /// Like [`start`](Self::start), for whatever listens at `HOST:PORT`.
    pub fn to(address: &str) -> Self {
        let (shared, address) = (Arc::<Shared>::default(), address.to_owned());
        let state = Arc::clone(&shared);
        let listener = Listener::start(move |client| connection::relay(client, &address, &state));
        Self { listener, shared }
    }

    /// Its `redis://` URL.
    pub fn url(&self) -> String {
        self.listener.url()
    }

    /// Delays each direction by half of `round_trip`, without limiting throughput or reordering.
    /// Opening a connection is not delayed.
    pub fn set_round_trip(&self, round_trip: Duration) {
        self.shared.lock().delay = round_trip / 2;
    }

    /// Breaks the network until [`restore`](Self::restore). Bytes on their way are lost.
    pub fn cut(&self, cut: Cut) {
        self.shared.lock().cut(cut);
    }

    /// Ends a cut, and closes the connections that lost bytes in it.
    pub fn restore(&self) {
        self.shared.lock().restore();
    }

    /// Lets the next `EVALSHA` reach the server, and breaks the connection when a reply comes.
    pub fn lose_next_reply(&self) {
        self.shared.lock().loses_next_reply = true;
    }

    /// How many replies [`lose_next_reply`](Self::lose_next_reply) has lost.
    pub fn lost_replies(&self) -> usize {
        self.shared.lock().lost_replies
    }

    /// Breaks the connection in place of passing on the next chunk that holds an `EVALSHA`.
    pub fn lose_next_request(&self) {
        self.shared.lock().loses_next_request = true;
    }

    /// How many chunks [`lose_next_request`](Self::lose_next_request) has lost.
    pub fn lost_requests(&self) -> usize {
        self.shared.lock().lost_requests
    }
}

impl Drop for Proxy {
    fn drop(&mut self) {
        self.cut(Cut::Reset);
    }
}
