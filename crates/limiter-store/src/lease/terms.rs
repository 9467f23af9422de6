//! How long and how large a lease may be, so that it never overshoots and wastes little.
//!
//! Permits are charged when a lease begins and spent at any time until it ends. Each algorithm has its own way
//! to stay within its bound although they are spent later:
//!
//! | Algorithm | How |
//! |---|---|
//! | Token bucket | It is also charged what refills during the lease. That margin comes back at the end. |
//! | Fixed window | The lease ends with the window. |
//! | Sliding window | The lease ends with the slot. |
//! | Sliding log | The permits count from the end of the lease. |
//!
//! A leaky bucket gives each request a time of its own, and seats and logins end one by one, so they have none.

use limiter_core::backend::Rate;
use limiter_core::{Algorithm, Allowed, Nanos};

use crate::Plan;
use crate::settings::Settings;

/// A stock is at most this share of a limit, so a process that dies loses under 2%.
const SHARE_OF_SIZE: u64 = 64;

/// A stock for fewer calls than this saves too little.
pub(super) const FEWEST_CALLS: u64 = 8;

#[derive(Clone, Copy)]
pub(crate) struct Terms {
    pub(super) time: Nanos,
    /// The largest stock.
    pub(super) most: u64,
}

impl Terms {
    /// `None` if `plan` cannot have leases.
    pub(super) fn of(plan: &Plan, lease_time: Nanos) -> Option<Self> {
        let most = plan.settings().map(|it| it.max_cost() / SHARE_OF_SIZE).min()?;
        let time =
            plan.settings().try_fold(lease_time, |time, it| Some(time.min(longest(&it)?)))?;
        (most >= FEWEST_CALLS && time > Nanos::ZERO && plan.check().is_ok())
            .then_some(Self { time, most })
    }

    /// What a limit is charged besides the stock.
    pub(super) fn margin(&self, settings: &Settings) -> u64 {
        let Settings::TokenBucket(bucket) = settings else { return 0 };
        let rate = Rate::new(bucket.quota());
        rate.permits(rate.time_ticks(self.time) + rate.permit_ticks(1) - 1)
    }

    /// For how long permits may be spent that a limit admitted with `allowed`.
    pub(super) fn lasts(&self, settings: &Settings, allowed: Allowed) -> Nanos {
        let reset_after = Nanos::from(allowed.reset_after());
        // A store may have rounded the reset time up to its tick.
        let tick = Nanos(1_000);
        self.time.min(match settings {
            Settings::FixedWindow(window) => reset_after - window.closed_time() - tick,
            Settings::SlidingWindow(_) => reset_after - settings.span() - tick,
            _ => Nanos::NEVER,
        })
    }
}

fn longest(settings: &Settings) -> Option<Nanos> {
    let share = match settings {
        // The margin is then at most that share of the bucket.
        Settings::TokenBucket(_) => 32,
        // Stock that is not needed is back in good time for others to use it.
        Settings::FixedWindow(_) => 8,
        Settings::SlidingWindow(window) => window.slot_count().max(8),
        // Permits count for longer by that share, and the rate falls by as much.
        Settings::SlidingLog(_) => 100,
        Settings::LeakyBucket(_) | Settings::BanRule(_) | Settings::Seats(_) => return None,
    };
    Some(Nanos(settings.span().0 / share))
}
