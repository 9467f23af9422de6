//! Rate-limiting middleware for actix-web, over memory, a file or Redis.
//!
//! A limit for each address is one line, and all the server's workers share it:
//!
//! ```no_run
//! use actix_web::{App, HttpServer, web};
//! use limiter_actix::RateLimit;
//!
//! # async fn serve() -> Result<(), Box<dyn std::error::Error>> {
//! let quota = "5/min".parse()?;
//! HttpServer::new(move || App::new().wrap(RateLimit::per_address(quota)).route("/", web::get().to(async || "hello")))
//!     .bind("127.0.0.1:3000")?
//!     .run()
//!     .await?;
//! # Ok(()) }
//! ```

mod address;
mod body;
mod head;
mod middleware;
mod refusal;
mod service;
mod workers;

pub use address::ClientAddress;
pub use body::RateLimitBody;
pub use limiter_http::{BodyEnd, ClientKey, CostMeter, HeaderStyle, Proxies, ProxyHeader, Rule};
pub use middleware::RateLimit;
pub use refusal::Refusal;
pub use service::{RateLimitFuture, RateLimitService};
