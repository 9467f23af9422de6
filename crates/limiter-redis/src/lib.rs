//! The same limits across a fleet, decided inside Redis or Valkey: on one server, behind Sentinel
//! or in a Cluster.
//!
//! Each decision is one atomic step on the server's clock, and gives the same `Allowed` or `Denied`
//! as in memory. Start at [`Redis`] and [`RedisLimiter`]. [`RedisIpCooldown`] and [`RedisLockout`]
//! limit addresses and logins, and [`Blocking`] is for programs without async.
//!
//! | Feature | Adds |
//! |---|---|
//! | `tls` (default) | `rediss` URLs, through rustls |
//! | `metrics`, `tracing` | Counters and events for decisions and outages |

mod algorithm;
mod blocking;
mod claim;
mod client;
mod confirmation;
mod cooldown;
mod error;
mod key;
mod limit;
mod limiter;
mod lines;
mod lockout;
mod options;
mod outage;
mod receipt;
mod refusals;
mod rule;
mod script;
mod store;
mod subject;
mod telemetry;

pub use algorithm::RedisAlgorithm;
pub use blocking::Blocking;
pub use claim::RedisClaim;
pub use client::Redis;
pub use confirmation::Confirmation;
pub use cooldown::RedisIpCooldown;
pub use error::RedisError;
pub use key::RedisKey;
pub use limit::RedisLimit;
pub use limiter::RedisLimiter;
pub use lockout::{RedisLockout, RedisLoginAttempt};
pub use options::RedisOptions;
pub use outage::OnOutage;
pub use receipt::RedisReceipt;

#[cfg(doctest)]
#[doc = include_str!("../README.md")]
struct Readme;
