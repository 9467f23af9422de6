//! The HTTP layers, telemetry, and both over Redis.

mod forwarding;
mod layer;
mod pace;
mod redis;
mod sockets;
mod support;
mod telemetry;
