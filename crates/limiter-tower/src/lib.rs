//! Rate-limiting middleware for axum, hyper and tonic, over memory, a file or Redis.
//!
//! [`RateLimitLayer`] protects a server, and [`PaceLayer`] paces a client.
//!
//! ```
//! use axum::{Router, routing::get};
//! use limiter_tower::RateLimitLayer;
//! use std::net::SocketAddr;
//!
//! let app: Router = Router::new()
//!     .route("/", get(|| async { "hello" }))
//!     .layer(RateLimitLayer::per_address("5/min".parse()?));
//! let service = app.into_make_service_with_connect_info::<SocketAddr>();
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```
//!
//! | Feature | Adds |
//! |---|---|
//! | `axum` (default) | Reads the peer from `ConnectInfo`; [`ClientAddress`] is an extractor, and [`Refusal`] a response |
//! | `tonic` | Reads the peer from tonic's server |

mod address;
mod body;
mod future;
mod head;
mod layer;
mod pace;
mod refusal;
mod service;

pub use address::ClientAddress;
pub use body::RateLimitBody;
pub use future::RateLimitFuture;
pub use layer::RateLimitLayer;
pub use limiter_http::{
    BodyEnd, Call, ClientKey, CostMeter, HeaderStyle, PacedBody, Pacer, Proxies, ProxyHeader, Rule,
    Upstream,
};
pub use pace::{Pace, PaceError, PaceFuture, PaceLayer};
pub use refusal::Refusal;
pub use service::RateLimit;
