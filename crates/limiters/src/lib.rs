//! Exact, fast rate limiting.
#![cfg_attr(not(feature = "std"), no_std)]

pub use limiter_bucket::{LeakyBucket, RateLimiter, TokenBucket, Warmup};
pub use limiter_core::*;
#[cfg(feature = "std")]
pub use limiter_ipcooldown::{
    BanRule, IpCooldown, IpKey, Lockout, LoginAttempt, Networks, Prefixes,
};
pub use limiter_window::{FixedWindow, SlidingLog, SlidingWindow};
