use std::io::{self, Read, Write};
use std::net::{Ipv4Addr, Shutdown, SocketAddr, TcpListener, TcpStream};
use std::sync::Arc;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::{AtomicBool, AtomicUsize};
use std::thread;

use crate::Server;

/// Stands between clients and a [`Server`], and loses replies on request.
#[derive(Debug)]
pub struct Proxy {
    address: SocketAddr,
    shared: Arc<Shared>,
}

#[derive(Debug, Default)]
struct Shared {
    is_armed: AtomicBool,
    lost: AtomicUsize,
    is_closed: AtomicBool,
}

impl Proxy {
    /// A proxy for `server`, which passes everything on.
    pub fn start(server: &Server) -> Self {
        let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).expect("a free port");
        let proxy = Self { address: listener.local_addr().expect("bound"), shared: Arc::default() };
        let (shared, upstream) = (Arc::clone(&proxy.shared), server.address());
        thread::spawn(move || {
            for client in listener.incoming().take_while(|_| !shared.is_closed.load(SeqCst)) {
                // If the server is down, the client sees its connection closed.
                let _ = client.and_then(|client| relay(client, &upstream, &shared));
            }
        });
        proxy
    }

    /// Its `redis://` URL.
    pub fn url(&self) -> String {
        format!("redis://{}", self.address)
    }

    /// Lets the next `EVALSHA` reach the server, and breaks the connection when a reply comes.
    pub fn lose_next_reply(&self) {
        self.shared.is_armed.store(true, SeqCst);
    }

    /// How many times it has done so.
    pub fn lost_replies(&self) -> usize {
        self.shared.lost.load(SeqCst)
    }
}

fn relay(client: TcpStream, upstream: &str, shared: &Arc<Shared>) -> io::Result<()> {
    let server = TcpStream::connect(upstream)?;
    client.set_nodelay(true).and(server.set_nodelay(true))?;
    let is_doomed = Arc::new(AtomicBool::new(false));
    let (arming, dooms) = (Arc::clone(shared), Arc::clone(&is_doomed));
    pump(client.try_clone()?, server.try_clone()?, move |request| {
        let is_script = || request.windows(7).any(|word| word == b"EVALSHA");
        if arming.is_armed.load(SeqCst) && is_script() && arming.is_armed.swap(false, SeqCst) {
            dooms.store(true, SeqCst);
        }
        true
    });
    let shared = Arc::clone(shared);
    pump(server, client, move |_reply| {
        let is_lost = is_doomed.load(SeqCst);
        shared.lost.fetch_add(is_lost.into(), SeqCst);
        !is_lost
    });
    Ok(())
}

fn pump(mut from: TcpStream, mut to: TcpStream, passes: impl Fn(&[u8]) -> bool + Send + 'static) {
    thread::spawn(move || {
        let mut buffer = vec![0; 64 * 1024];
        while let Ok(length @ 1..) = from.read(&mut buffer) {
            if !passes(&buffer[..length]) || to.write_all(&buffer[..length]).is_err() {
                break;
            }
        }
        let _ = to.shutdown(Shutdown::Both);
    });
}

impl Drop for Proxy {
    fn drop(&mut self) {
        self.shared.is_closed.store(true, SeqCst);
        // Wakes the listening thread, which then ends.
        let _ = TcpStream::connect(self.address);
    }
}
