use limiter_core::Nanos;

use super::{BanRule, BanState, MAX_FAILURES, OpenAttempt};

impl BanRule {
    /// For stores: the first ban, the longest ban and the growth factor.
    #[doc(hidden)]
    pub fn stored_settings(&self) -> (Nanos, Nanos, u32) {
        (self.first_ban, self.longest_ban, self.factor)
    }
}

impl BanState {
    /// For stores: a state with `attempts` that all began at `latest`, or at `being_checked` if
    /// one from then is.
    #[doc(hidden)]
    pub fn stored(
        attempts: u64,
        latest: Nanos,
        banned_until: Nanos,
        bans_served: u32,
        bans_forgotten_at: Nanos,
        being_checked: Option<Nanos>,
    ) -> Self {
        let attempts =
            (0..attempts.min(MAX_FAILURES)).map(|_| being_checked.unwrap_or(latest)).collect();
        let being_checked =
            being_checked.map(|began| OpenAttempt { began, receipt: 0 }).into_iter().collect();
        Self { attempts, being_checked, banned_until, bans_served, bans_forgotten_at }
    }
}
