use std::net::{Ipv4Addr, Shutdown, SocketAddr, TcpListener, TcpStream};
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::{Arc, Weak};
use std::thread::{self, JoinHandle};

/// Serves each client of a loopback port on its own thread. Dropping it disconnects them all.
#[derive(Debug)]
pub(crate) struct Listener {
    address: SocketAddr,
    is_closed: Arc<AtomicBool>,
    thread: Option<JoinHandle<()>>,
}

impl Listener {
    pub(crate) fn start(serve: impl Fn(Arc<TcpStream>) + Clone + Send + 'static) -> Self {
        let socket = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).expect("a free port");
        let address = socket.local_addr().expect("it is bound");
        let is_closed = Arc::new(AtomicBool::new(false));
        let must_end = Arc::clone(&is_closed);
        let thread = thread::spawn(move || {
            let mut clients: Vec<Weak<TcpStream>> = Vec::new();
            for client in socket.incoming().take_while(|_| !must_end.load(SeqCst)).flatten() {
                let _ = client.set_nodelay(true);
                let (client, serve) = (Arc::new(client), serve.clone());
                clients.retain(|client| client.strong_count() > 0);
                clients.push(Arc::downgrade(&client));
                thread::spawn(move || serve(client));
            }
            for client in clients.iter().filter_map(Weak::upgrade) {
                let _ = client.shutdown(Shutdown::Both);
            }
        });
        Self { address, is_closed, thread: Some(thread) }
    }

    pub(crate) fn url(&self) -> String {
        format!("redis://{}", self.address)
    }
}

impl Drop for Listener {
    fn drop(&mut self) {
        self.is_closed.store(true, SeqCst);
        // The thread sees the flag only when a connection wakes it.
        if TcpStream::connect(self.address).is_ok() {
            let _ = self.thread.take().map(JoinHandle::join);
        }
    }
}
