//! Real Redis servers for tests, examples and benchmarks. Each listens on a free loopback port, and
//! stops when it is dropped.
//!
//! [`Program::find`] says where the server comes from. Whatever goes wrong here is a panic that
//! names the cause, so no test passes for want of a server.

mod certificates;
mod cluster;
mod endpoint;
mod install;
mod listener;
mod port;
mod process;
mod program;
mod proxy;
mod search;
mod sentinel;
mod server;
mod tls;
mod twemproxy;

use std::time::{Duration, Instant};

pub use certificates::Certificates;
pub use cluster::Cluster;
pub use endpoint::{Endpoint, Service};
pub use program::{Flavour, Program};
pub use proxy::{Cut, Proxy};
pub use sentinel::Sentinels;
pub use server::Server;
pub use tls::TlsServer;
pub use twemproxy::Twemproxy;

/// The deadline for tests: the product's default if `LIMITER_TEST_DEFAULT_DEADLINE` is set, and else one
/// that no busy machine can keep a server silent for.
pub fn deadline() -> Duration {
    let is_default = std::env::var_os("LIMITER_TEST_DEFAULT_DEADLINE").is_some();
    Duration::from_millis(if is_default { 250 } else { 60_000 })
}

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
