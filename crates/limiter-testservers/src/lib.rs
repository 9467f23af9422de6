//! Real Redis servers for tests, examples and benchmarks. Each listens on a free loopback port, and
//! stops when it is dropped.
//!
//! [`Program::find`] says where the server comes from. Whatever goes wrong here is a panic that
//! names the cause, so no test passes for want of a server.

mod cluster;
mod install;
mod port;
mod program;
mod proxy;
mod sentinel;
mod server;
mod tls;

use std::time::{Duration, Instant};

pub use cluster::Cluster;
pub use program::{Flavour, Program};
pub use proxy::Proxy;
pub use sentinel::Sentinels;
pub use server::Server;
pub use tls::TlsServer;

/// Polls until `is_so` holds.
///
/// # Panics
///
/// After a minute, saying `what` it waited for.
pub fn wait_until(what: &str, mut is_so: impl FnMut() -> bool) {
    let start = Instant::now();
    while !is_so() {
        assert!(start.elapsed() < Duration::from_secs(60), "gave up waiting until {what}");
        std::thread::sleep(Duration::from_millis(5));
    }
}
