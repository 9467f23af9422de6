//! Limits that count within a window of time: [`FixedWindow`], [`SlidingWindow`] and
//! [`SlidingLog`].
//!
//! This crate works alone: it re-exports `limiter-core`. Without the default `std` feature it is
//! `no_std`, with a [`Clock`] that you supply. The `zones` feature gives calendar windows a time
//! zone.
//!
//! ```
//! use limiter_window::{Limiter, SlidingLog};
//!
//! let limiter = Limiter::new(SlidingLog::new("2/hour".parse()?));
//! assert_eq!(limiter.try_acquire()?.remaining(), 1);
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```
#![cfg_attr(not(feature = "std"), no_std)]

extern crate alloc;

mod calendar;
mod earlier;
mod fixed;
mod log;
mod margin;
mod sliding;
mod weekday;
#[cfg(feature = "zones")]
mod zone;

pub use fixed::stored::StoredEdges;
pub use fixed::{FixedWindow, FixedWindowState};
pub use limiter_core::*;
pub use log::{SlidingLog, SlidingLogState};
pub use sliding::{SlidingWindow, SlidingWindowState};
pub use weekday::Weekday;
