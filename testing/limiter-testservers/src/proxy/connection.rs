//! The threads that carry one connection's bytes through a delay line in each direction.

use std::io::{Read, Write};
use std::net::TcpStream;
use std::sync::Arc;
use std::sync::mpsc::{self, Receiver, Sender};
use std::thread;
use std::time::Instant;

use super::state::{Chunk, Direction, Shared};

pub(super) fn relay(client: Arc<TcpStream>, address: &str, shared: &Shared) {
    let server = TcpStream::connect(address).ok().map(Arc::new);
    let id = shared.lock().open(Arc::clone(&client), server.clone());
    let (Some(id), Some(server)) = (id, server) else { return };
    let _ = server.set_nodelay(true);
    thread::scope(|scope| {
        for (direction, from, to) in
            [(Direction::Request, &client, &server), (Direction::Reply, &server, &client)]
        {
            let (sender, receiver) = mpsc::channel();
            scope.spawn(move || {
                read(from, sender, |bytes| shared.lock().enter(id, direction, bytes))
            });
            scope.spawn(move || write(receiver, to, id, shared));
        }
    });
}

fn read(mut from: &TcpStream, line: Sender<Chunk>, enter: impl Fn(&[u8]) -> Option<Chunk>) {
    let mut buffer = vec![0; 64 * 1024];
    let mut has_ended = false;
    while !has_ended {
        let length = from.read(&mut buffer).unwrap_or(0);
        has_ended = length == 0;
        if let Some(chunk) = enter(&buffer[..length]) {
            has_ended |= chunk.bytes.is_empty();
            let _ = line.send(chunk);
        }
    }
}

fn write(line: Receiver<Chunk>, mut to: &TcpStream, id: u64, shared: &Shared) {
    for chunk in line {
        thread::sleep(chunk.due.saturating_duration_since(Instant::now()));
        let passes = shared.lock().leave(id, &chunk);
        if passes && (chunk.bytes.is_empty() || to.write_all(&chunk.bytes).is_err()) {
            shared.lock().close(id);
        }
    }
}
