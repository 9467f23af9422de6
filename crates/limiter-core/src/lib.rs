//! Quotas, clocks, storage and waiting for any rate-limiting [`Algorithm`].
//!
//! [`Limiter`] holds one limit and [`Keyed`] one for each key. The algorithms are in
//! `limiter-bucket` and `limiter-window`, and the `limiters` crate has everything in one place.
//!
//! | Feature | Adds |
//! |---|---|
//! | `std` (default) | Real time, `Keyed`, blocking calls, quota text. Without it, supply a [`Clock`]. |
//! | `tokio` | `TokioClock`, and bandwidth limits for `AsyncRead` and `AsyncWrite` |
//! | `futures` | Pacing for `Stream` and `Sink` |
//! | `serde` | Quotas and decisions serialize |
//! | `metrics`, `tracing` | Counters and events |
#![cfg_attr(not(feature = "std"), no_std)]

extern crate alloc;

#[cfg(any(feature = "std", feature = "futures"))]
mod adapters;
mod algorithm;
mod budget;
mod cell;
mod claim;
mod clock;
mod combining;
mod context;
mod decision;
#[cfg(feature = "serde")]
mod decision_serde;
#[cfg(feature = "std")]
mod duration_text;
mod embedded_ipv4;
mod error;
#[cfg(feature = "std")]
mod in_flight;
mod ip_key;
#[cfg(feature = "std")]
mod key;
#[cfg(feature = "std")]
mod keyed;
mod lease;
#[cfg(feature = "std")]
mod limit;
mod limiter;
mod monitor;
mod nanos;
mod options;
mod quota;
mod rate;
mod receipt;
mod step;
mod sync;
mod telemetry;

#[cfg(feature = "tokio")]
pub use adapters::AsyncThrottled;
#[cfg(feature = "std")]
pub use adapters::Throttled;
#[cfg(feature = "futures")]
pub use adapters::{PacedSink, PacedStream};
pub use algorithm::{Algorithm, Charge};
pub use claim::Claim;
#[cfg(feature = "std")]
pub use clock::ManualClock;
#[cfg(feature = "tokio")]
pub use clock::TokioClock;
pub use clock::{Alarm, Clock};
pub use decision::{Allowed, Decision, Denied, Outage, Reason};
pub use error::ConfigError;
#[cfg(feature = "std")]
pub use in_flight::{InFlight, InFlightGuard};
pub use ip_key::IpKey;
pub use lease::Lease;
#[cfg(feature = "std")]
pub use limit::{Admission, Answer, Ask, Limit};
pub use limiter::Limiter;
pub use monitor::Monitor;
pub use nanos::Nanos;
pub use nonzero_ext::nonzero;
pub use options::Options;
pub use quota::Quota;
pub use receipt::Receipt;
#[cfg(feature = "std")]
pub use {
    key::{Key, KeyRef},
    keyed::Keyed,
};

/// Parts for crates that add an algorithm or a store. Applications do not need them.
pub mod backend {
    pub use crate::budget::{Budget, WAITER_BYTES};
    pub use crate::cell::{MAX_LATENESS, Signal};
    #[cfg(feature = "std")]
    pub use crate::clock::uptime;
    pub use crate::clock::{SteadyClock, WallClock};
    pub use crate::combining::{behind_waiters, decide, retry_time, worst_refusal};
    pub use crate::context::Context;
    #[cfg(feature = "std")]
    pub use crate::duration_text::parse_duration;
    pub use crate::embedded_ipv4::{client_address, translated_ipv4};
    #[cfg(feature = "std")]
    pub use crate::keyed::{ScanCursor, StateTable, TableState};
    #[cfg(feature = "std")]
    pub use crate::limit::{Explained, LimitRole, LimitStatus, Settle, Statuses};
    pub use crate::monitor::HasWaiters;
    pub use crate::rate::{Rate, Ticks};
    pub use crate::step::rescale;
}
