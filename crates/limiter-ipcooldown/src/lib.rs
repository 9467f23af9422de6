//! Limits on client addresses and logins.
//!
//! - [`IpCooldown`]: one visit per address per period, in a table that cleans itself.
//! - [`IpKey`]: an address in 8 bytes, as the key of any [`Keyed`].
//! - [`Lockout`]: a ban after so many failures, for any key.
//!
//! This crate works alone: it re-exports `limiter-core`.

mod ban;
mod cooldown;
mod lockout;
mod networks;
mod once;
mod prefixes;

pub use ban::stored::BanSummary;
pub use ban::{BanRule, BanState};
pub use cooldown::IpCooldown;
pub use limiter_core::*;
pub use lockout::{Lockout, LoginAttempt};
pub use networks::{IpFilter, Networks};
pub use prefixes::{AddressGroup, Prefixes};
