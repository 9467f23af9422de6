//! Paces a reqwest client, and follows what its upstream's headers say of its limits.
//!
//! ```
//! use limiter_bucket::{Limiter, TokenBucket};
//! use limiter_reqwest::PaceMiddleware;
//!
//! let limiter = Limiter::new(TokenBucket::new("10/s".parse()?));
//! let client = reqwest_middleware::ClientBuilder::new(reqwest::Client::new())
//!     .with(PaceMiddleware::new(limiter))
//!     .build();
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

mod middleware;

pub use limiter_http::{Call, Pacer, Upstream};
pub use middleware::PaceMiddleware;
