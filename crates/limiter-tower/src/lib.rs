//! Rate-limiting middleware for axum, hyper and tonic, over memory or Redis.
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
//! | `axum` (default) | Reads the peer from `ConnectInfo`; [`ClientAddress`] is an extractor |
//! | `tonic` | Reads the peer from tonic's server |
//! | `redis` | [`ClientKey`] is a key in Redis |

mod address;
mod body;
mod forwarded;
mod future;
mod headers;
mod key;
mod layer;
mod pace;
mod proxies;
mod refusal;
mod retry_after;
mod rule;
mod service;

pub use address::ClientAddress;
pub use body::RateLimitBody;
pub use future::RateLimitFuture;
pub use headers::HeaderStyle;
pub use key::ClientKey;
pub use layer::RateLimitLayer;
pub use pace::{Pace, PaceError, PaceFuture, PaceLayer};
pub use proxies::{Proxies, ProxyHeader};
pub use rule::Rule;
pub use service::RateLimit;
