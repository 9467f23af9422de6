//! A state for a store that keeps less of it than memory does.

use limiter_core::Nanos;

use super::{BanState, MAX_FAILURES, OpenAttempt};

/// As much of a key as decides its next request.
#[derive(Debug)]
#[doc(hidden)]
pub struct BanSummary {
    pub attempts: u64,
    pub latest_attempt: Nanos,
    pub banned_until: Nanos,
    pub bans_served: u32,
    pub bans_forgotten_at: Nanos,
    /// When an attempt began that may still succeed.
    pub being_checked: Option<Nanos>,
}

impl From<BanSummary> for BanState {
    fn from(summary: BanSummary) -> Self {
        let BanSummary { banned_until, bans_served, bans_forgotten_at, being_checked, .. } =
            summary;
        let began = being_checked.unwrap_or(summary.latest_attempt);
        let attempts = (0..summary.attempts.min(MAX_FAILURES)).map(|_| began).collect();
        let being_checked =
            being_checked.map(|began| OpenAttempt { began, receipt: 0 }).into_iter().collect();
        Self { attempts, being_checked, banned_until, bans_served, bans_forgotten_at }
    }
}
