use limiter_core::{Charge, Nanos};

use super::edges::Edges;

/// One window's count. With nothing used, it is closed.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[cfg_attr(feature = "serde", derive(serde::Serialize, serde::Deserialize))]
pub(super) struct Window {
    /// A [reading](Edges::reading).
    pub(super) closes_at: Nanos,
    pub(super) used: u64,
    /// A receipt knows when its own window was to close, and while the edges stay the same, that
    /// says whether it is in the count. Once they have changed, the count holds every admission
    /// from this time on, and those of the window that was to close at `origin`.
    since: Option<Nanos>,
    origin: Nanos,
}

impl Window {
    #[inline]
    pub(super) const fn new(closes_at: Nanos, used: u64) -> Self {
        Self { closes_at, used, since: None, origin: Nanos::ZERO }
    }

    pub(super) fn unused_since(since: Nanos) -> Self {
        Self { since: Some(since), ..Self::default() }
    }

    #[inline]
    pub(super) fn is_open(&self, edges: &Edges, now: Nanos) -> bool {
        edges.reading(now) < self.closes_at && self.used > 0
    }

    #[inline]
    pub(super) fn idle_at(&self, edges: &Edges) -> Nanos {
        if self.used > 0 { edges.time_of(self.closes_at) } else { Nanos::ZERO }
    }

    /// This window if it is open, or else the one that an admission would open.
    #[inline]
    pub(super) fn at(self, edges: &Edges, now: Nanos) -> Self {
        if self.is_open(edges, now) {
            return self;
        }
        Self {
            since: self.since.map(|since| since.max(now)),
            ..Self::new(edges.closing_time(now), 0)
        }
    }

    /// Counts an admission that was made under other settings.
    pub(super) fn charge_while_left(&mut self, edges: &Edges, now: Nanos, cost: u64) {
        if edges.reopens_when_left() || self.is_open(edges, now) {
            *self = self.at(edges, now);
            // What did not fit the count must not be refunded from it.
            if cost > u64::MAX - self.used {
                (self.since, self.origin) = (Some(now + Nanos::TICK + Nanos::TICK), Nanos::ZERO);
            }
            self.used = self.used.saturating_add(cost);
        }
    }

    pub(super) fn refund(&mut self, edges: &Edges, now: Nanos, charge: &Charge, amount: u64) {
        let its_window = charge.at + charge.reset_after;
        let is_own_window = its_window == edges.time_of(self.closes_at);
        let is_counted = self.since.map_or(is_own_window, |since| {
            // `since` is a tick late if another window was charged in the instant of the change.
            charge.at >= since
                || its_window == self.origin
                || is_own_window && charge.at + Nanos::TICK == since
        });
        if is_counted && self.is_open(edges, now) {
            self.used = self.used.saturating_sub(amount);
        }
    }

    /// This window, as its settings are left.
    pub(super) fn left(self, edges: &Edges, now: Nanos) -> Self {
        match self.since {
            Some(_) => self,
            None => Self { since: Some(now), origin: edges.time_of(self.closes_at), ..self },
        }
    }

    /// The same count, in a window of the new length.
    pub(super) fn moved(self, old: &Edges, new: &Edges, now: Nanos) -> Self {
        if !self.is_open(old, now) {
            return Self::default();
        }
        // An aligned window does not know when in its period it was used: it may have been just now.
        let is_aligned = old.is_aligned || new.is_aligned;
        let opened = if is_aligned { now } else { self.closes_at - old.margin - old.period };
        match new.closing_time(opened) {
            closes_at if is_aligned || closes_at > now => Self { closes_at, ..self },
            _ => Self { closes_at: self.closes_at.min(new.closing_time(now)), ..self },
        }
    }
}

impl Default for Window {
    fn default() -> Self {
        Self::new(Nanos::ZERO, 0)
    }
}
