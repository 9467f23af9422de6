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
mod patience;
mod port;
mod process;
mod program;
mod proxy;
mod search;
mod sentinel;
mod server;
mod tls;
mod twemproxy;

pub use certificates::Certificates;
pub use cluster::Cluster;
pub use endpoint::{Endpoint, Service};
pub use patience::{deadline, wait_until};
pub use program::{Flavour, Program};
pub use proxy::{Cut, Proxy};
pub use sentinel::Sentinels;
pub use server::Server;
pub use tls::TlsServer;
pub use twemproxy::Twemproxy;
