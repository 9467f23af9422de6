//! Types that applications receive, and seldom have to name: those of futures and services, and those
//! for writing middleware, clocks and stores.

pub use limiter_core::Alarm;
#[cfg(feature = "std")]
pub use limiter_core::{Admission, Answer, Ask, Key, KeyRef};
#[cfg(feature = "http")]
pub use limiter_http::{
    Allowance, BodyEnd, PacedBody, PacedLimits, Reset, SentCall, Unit, adapter,
};
#[cfg(feature = "std")]
pub use limiter_ipcooldown::AddressGroup;
#[cfg(feature = "redis")]
pub use limiter_redis::RedisAlgorithm;
#[cfg(feature = "store")]
pub use limiter_store::{
    Costs, Engine, KeySeats, LimitUsage, ListedKey, Page, RefusedKey, StoreLimiter,
    StoreLoginAttempt, Usage, backend,
};
#[cfg(feature = "tower")]
pub use limiter_tower::{Pace, PaceFuture, RateLimit, RateLimitBody, RateLimitFuture};
