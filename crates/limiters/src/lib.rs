//! Exact, fast rate limiting: one limit or one per key, in memory, in a file or in Redis.
//!
//! ```
//! use limiters::*;
//!
//! let per_user: Keyed<String, _> = Keyed::new(TokenBucket::new("2/min".parse()?));
//! assert_eq!(per_user.try_acquire("alice")?.remaining(), 1);
//! assert_eq!(per_user.try_acquire("alice")?.remaining(), 0);
//! assert!(per_user.try_acquire("alice").is_err());
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```
//!
//! Pick an algorithm, and put it in a [`Limiter`] or a `Keyed`:
//!
//! | Algorithm | Choose it for |
//! |---|---|
//! | [`TokenBucket`] | Most things: a burst, then a steady rate |
//! | [`LeakyBucket`] | Work that must leave evenly spaced |
//! | [`FixedWindow`] | Quotas that reset on the hour, the day or the month |
//! | [`SlidingWindow`] | Never more than the quota, in fixed memory |
//! | [`SlidingLog`] | Exactly the quota, as a strict upstream counts it |
//!
//! [`RateLimiter`] is Guava's. `IpCooldown`, `Lockout` and `InFlight` are ready-made tables.
//!
//! | Feature | Adds |
//! |---|---|
//! | `std` (default) | Real time, tables, blocking calls, quota text. Without it, supply a [`Clock`]. |
//! | `store` | `Store`, `Plan` and `PolicyLimiter`: one interface for a whole application |
//! | `sqlite` | `store`, and a file as a store. SQLite is built in. |
//! | `redis` | `store`, and Redis as a store. TLS uses your program's rustls provider. |
//! | `tls-ring` | `redis`, and ring for TLS if your program has installed no provider |
//! | `http` | `store`, and what needs no framework: `Rule`, `Proxies`, `Hints` and `Pacer` |
//! | `tower` | `http`, `RateLimitLayer` for axum and hyper, and `PaceLayer` for clients |
//! | `actix` | `http`, and the module `actix`, for actix-web |
//! | `reqwest` | `http`, and `PaceMiddleware` for `reqwest-middleware` |
//! | `tonic` | `tower`, and the client's address from tonic's server |
//! | `serde` | `store`, and `Policy`; quotas and decisions serialize |
//! | `zones` | Time zones for a `FixedWindow` of days or longer |
//! | `tokio` | `TokioClock`, and bandwidth limits for `AsyncRead` and `AsyncWrite` |
//! | `futures` | Pacing for `Stream` and `Sink` |
//! | `metrics`, `tracing` | Counters and events |
#![cfg_attr(not(feature = "std"), no_std)]

pub mod parts;
#[cfg(feature = "serde")]
mod policy;
#[cfg(feature = "store")]
mod policy_limiter;
#[cfg(feature = "store")]
mod store;
#[cfg(feature = "store")]
mod store_options;

#[cfg(feature = "actix")]
pub use limiter_actix as actix;
pub use limiter_bucket::{LeakyBucket, RateLimiter, TokenBucket, Warmup};
pub use limiter_core::{
    Algorithm, Allowed, Charge, Claim, Clock, ConfigError, Decision, Denied, Lease, Limiter,
    Monitor, Nanos, Options, Outage, Quota, Reason, Receipt, nonzero,
};
#[cfg(feature = "tokio")]
pub use limiter_core::{AsyncThrottled, TokioClock};
#[cfg(feature = "std")]
pub use limiter_core::{InFlight, InFlightGuard, Keyed, Limit, ManualClock, Throttled};
#[cfg(feature = "futures")]
pub use limiter_core::{PacedSink, PacedStream};
#[cfg(feature = "http")]
pub use limiter_http::{
    Call, ClientKey, CostMeter, HeaderStyle, Hints, Pacer, Proxies, ProxyHeader, Rule, Upstream,
};
#[cfg(feature = "std")]
pub use limiter_ipcooldown::{
    BanRule, IpCooldown, IpFilter, IpKey, Lockout, LoginAttempt, Networks, Prefixes,
};
#[cfg(feature = "redis")]
pub use limiter_redis::{
    Redis, RedisClaim, RedisCredentials, RedisError, RedisIpCooldown, RedisKey, RedisLimit,
    RedisLimiter, RedisLockout, RedisLoginAttempt, RedisOptions, RedisReceipt,
};
#[cfg(feature = "reqwest")]
pub use limiter_reqwest::PaceMiddleware;
#[cfg(feature = "store")]
pub use limiter_store::{
    Blocking, Confirmation, CooldownRule, KeyLimit, OnOutage, PageCursor, Plan, SeatGuard,
    StoreClaim, StoreCooldown, StoreError, StoreInFlight, StoreKey, StoreLockout, StoreReceipt,
};
#[cfg(feature = "serde")]
pub use limiter_store::{StoreError as PolicyError, config::LockoutRule};
#[cfg(feature = "tower")]
pub use limiter_tower::{ClientAddress, PaceError, PaceLayer, RateLimitLayer, Refusal};
pub use limiter_window::{FixedWindow, SlidingLog, SlidingWindow, Weekday};
#[cfg(feature = "serde")]
pub use policy::Policy;
#[cfg(feature = "store")]
pub use {policy_limiter::PolicyLimiter, store::Store, store_options::StoreOptions};
