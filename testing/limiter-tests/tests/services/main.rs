//! Servers, clients and telemetry.

mod example_server;
mod forwarding;
mod frameworks;
mod hints;
mod layer;
mod llm;
mod pace;
mod redis;
mod reqwest_client;
mod rules;
mod sockets;
mod stacking;
mod support;
mod telemetry;
