//! Plans, claims, waiting and receipts, written once over any store.
//!
//! Applications use all of this through `limiters::Store`. To add a store, start at [`backend`].
//!
//! | Feature | Adds |
//! |---|---|
//! | `serde` | [`Plan`] and the rules of lockouts and cooldowns deserialize |
//! | `zones` | A `zone` among a plan's fields |
//! | `bytes` | A [`Record`](backend::Record) converts to and from bytes |
//! | `metrics`, `tracing` | Counters and events |

pub mod backend;
mod background;
mod backlog;
mod blocking;
mod claim;
#[cfg(feature = "serde")]
pub mod config;
mod confirmation;
mod cooldown;
mod dispatcher;
mod engine;
mod engine_state;
mod error;
mod in_flight;
mod key;
mod key_limit;
mod lease;
mod limiter;
mod limiter_state;
mod lines;
mod listing;
mod local;
mod lockout;
mod memory;
mod most_refused;
mod names;
mod namespace;
mod others_usage;
mod outage;
mod plan;
mod plan_id;
mod receipt;
mod record;
mod refusals;
mod renewal;
mod seats;
mod settings;
mod step;
mod subject;
mod turns;
mod usage;

pub use blocking::Blocking;
pub use claim::StoreClaim;
pub use confirmation::Confirmation;
pub use cooldown::{CooldownRule, StoreCooldown};
pub use engine::Engine;
pub use error::StoreError;
pub use in_flight::{KeySeats, SeatGuard, StoreInFlight};
pub use key::StoreKey;
pub use key_limit::KeyLimit;
pub use lease::check_lease_time;
pub use limiter::StoreLimiter;
pub use listing::{ListedKey, Page, PageCursor};
pub use lockout::{StoreLockout, StoreLoginAttempt};
pub use most_refused::RefusedKey;
pub use names::Names;
pub use outage::OnOutage;
pub use plan::Plan;
pub use receipt::{Costs, StoreReceipt};
pub use usage::{LimitUsage, Usage};
