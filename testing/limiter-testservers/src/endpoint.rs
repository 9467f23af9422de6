//! A stand-in for services that hide several servers behind one address.

mod backend;
mod frame;
mod hashing;
mod relay;
mod service;

use std::io::{self, BufReader, Write};
use std::net::TcpStream;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::{Arc, mpsc};
use std::thread;

use frame::Frame;
use relay::Relay;
pub use service::Service;

use crate::Server;
use crate::listener::Listener;

/// Relays RESP2 commands to plain servers under the rules of a [`Service`].
///
/// It has no passwords, TLS or idle timeout. It relays scripts and the usual commands for keys,
/// strings and sorted sets, and answers the rest with an error that says so.
#[derive(Debug)]
pub struct Endpoint {
    listener: Listener,
    commands: Arc<AtomicU64>,
}

impl Endpoint {
    /// An endpoint in front of `backends`.
    ///
    /// # Panics
    ///
    /// If there are none.
    pub fn start(service: Service, backends: &[Server]) -> Self {
        assert!(!backends.is_empty(), "an endpoint needs a backend");
        let addresses: Vec<_> = backends.iter().map(Server::address).collect();
        let commands = Arc::new(AtomicU64::new(0));
        let count = Arc::clone(&commands);
        let listener = Listener::start(move |client| {
            // An error ends the connection, which is how the client learns of it.
            let _ = serve(&client, service, &addresses, &count);
        });
        Self { listener, commands }
    }

    /// Its `redis://` URL.
    pub fn url(&self) -> String {
        self.listener.url()
    }

    /// How many commands clients have sent it, refused ones included. A script counts as one.
    pub fn commands(&self) -> u64 {
        self.commands.load(SeqCst)
    }
}

fn serve(
    mut client: &TcpStream,
    service: Service,
    backends: &[String],
    count: &AtomicU64,
) -> io::Result<()> {
    let mut relay = Relay::new(service.rules(), backends, client.local_addr()?.port());
    let mut requests = BufReader::new(client);
    thread::scope(|scope| {
        // A client may write a whole pipeline before it reads, so replies must not hold up reading.
        let (replies, unsent) = mpsc::channel::<Frame>();
        scope.spawn(move || unsent.iter().try_for_each(|reply| client.write_all(&reply.encode())));
        loop {
            let words = Frame::read(&mut requests)?.into_words()?;
            count.fetch_add(1, SeqCst);
            replies.send(relay.answer(&words)?).map_err(io::Error::other)?;
        }
    })
}
