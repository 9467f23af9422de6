//! Limits that refill continuously: [`TokenBucket`], [`LeakyBucket`] and Guava's [`RateLimiter`].
//!
//! This crate works alone: it re-exports `limiter-core`. Without the default `std` feature it is
//! `no_std`, with a [`Clock`] that you supply.
//!
//! ```
//! use limiter_bucket::{Limiter, TokenBucket};
//!
//! let limiter = Limiter::new(TokenBucket::new("2/hour".parse()?));
//! assert_eq!(limiter.try_acquire()?.remaining(), 1);
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```
#![cfg_attr(not(feature = "std"), no_std)]

extern crate alloc;

mod bucket;
mod guava;
mod layers;
mod leaky;
mod token;

pub use bucket::BucketState;
pub use guava::{RateLimiter, Warmup};
pub use leaky::LeakyBucket;
pub use limiter_core::*;
pub use token::TokenBucket;
