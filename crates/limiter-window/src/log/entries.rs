//! A log's admissions.

use alloc::boxed::Box;
use alloc::collections::VecDeque;

use limiter_core::Nanos;

#[cfg(feature = "serde")]
mod serialized;

/// The entries that a new log has room for.
const FEWEST_ENTRIES: usize = 4;

/// What a [`SlidingLog`](crate::SlidingLog) remembers.
#[derive(Clone, Debug, Default)]
pub struct SlidingLogState {
    /// Oldest first. Each has a cost above zero.
    entries: VecDeque<Entry>,
    /// The running total before the first entry.
    forgotten: u64,
    longer: Option<Box<LongerQuota>>,
}

/// Running totals in place of costs make the sum of any stretch a subtraction, and the retry time
/// a binary search. They wrap; only differences are used.
#[derive(Clone, Copy, Debug)]
struct Entry {
    at: Nanos,
    total: u64,
}

/// Earlier settings with a longer period. What they would count is kept, in case they return.
#[derive(Clone, Copy, Debug, Default)]
#[cfg_attr(feature = "serde", derive(serde::Serialize, serde::Deserialize))]
struct LongerQuota {
    permits: u64,
    span: Nanos,
    /// When the last admission under them expires.
    until: Nanos,
}

impl SlidingLogState {
    #[inline]
    fn total_before(&self, index: usize) -> u64 {
        index.checked_sub(1).map_or(self.forgotten, |previous| self.entries[previous].total)
    }

    #[inline]
    fn total(&self) -> u64 {
        self.entries.back().map_or(self.forgotten, |last| last.total)
    }

    #[inline]
    fn used_from(&self, index: usize) -> u64 {
        self.total().wrapping_sub(self.total_before(index))
    }

    /// The first entry from `start` on that `is_past` does not hold for. It is usually near the
    /// start, so the search widens from there, and a long log costs no more than a short one.
    #[inline]
    fn find(&self, start: usize, is_past: impl Fn(&Entry) -> bool) -> usize {
        let (mut low, mut step) = (start, 1);
        while step > 0 {
            if self.entries.get(low + step - 1).is_some_and(&is_past) {
                (low, step) = (low + step, step * 2);
            } else {
                step /= 2;
            }
        }
        low
    }

    #[inline]
    fn first_live(&self, span: Nanos, now: Nanos) -> usize {
        self.find(0, |entry| entry.at + span <= now)
    }

    #[inline]
    pub(super) fn newest(&self) -> Option<Nanos> {
        self.entries.back().map(|last| last.at)
    }

    #[inline]
    pub(super) fn kept_until(&self) -> Nanos {
        self.longer.as_ref().map_or(Nanos::ZERO, |longer| longer.until)
    }

    #[inline]
    pub(super) fn heap_bytes(&self) -> usize {
        // Always counting the longer quota is a few bytes too many, and spares each decision a look.
        self.entries.capacity() * size_of::<Entry>() + size_of::<LongerQuota>()
    }

    /// What is used in the `span` up to `now` if that is no more than `most`, or else when it will be.
    #[inline(always)]
    pub(super) fn used_within(&self, span: Nanos, now: Nanos, most: u64) -> Result<u64, Nanos> {
        let (first, total) = (self.first_live(span, now), self.total());
        match total.wrapping_sub(self.total_before(first)) {
            used if used <= most => Ok(used),
            _ => {
                let last_to_go = self.find(first, |entry| total.wrapping_sub(entry.total) > most);
                Err(self.entries[last_to_go].at + span)
            }
        }
    }

    #[inline]
    pub(super) fn add(&mut self, now: Nanos, cost: u64) {
        let cost = cost.min(u64::MAX - self.used_from(0));
        let total = self.total().wrapping_add(cost);
        match self.entries.back_mut() {
            Some(last) if last.at >= now || cost == 0 => last.total = total,
            _ => self.entries.push_back(Entry { at: now, total }),
        }
    }

    /// Takes up to `amount` from the admissions of `at`.
    pub(super) fn remove(&mut self, at: Nanos, amount: u64) {
        let Ok(index) = self.entries.binary_search_by_key(&at, |entry| entry.at) else { return };
        let cost = self.entries[index].total.wrapping_sub(self.total_before(index));
        let amount = amount.min(cost);
        self.entries
            .range_mut(index..)
            .for_each(|entry| entry.total = entry.total.wrapping_sub(amount));
        if amount == cost {
            self.entries.remove(index);
        }
    }

    /// Until `until`, keeps what a quota of `permits` per `span` would count.
    pub(super) fn keep_for(&mut self, permits: u64, span: Nanos, until: Nanos) {
        let longer = self.longer.get_or_insert_default();
        longer.permits = longer.permits.max(permits);
        longer.span = longer.span.max(span);
        longer.until = longer.until.max(until);
    }

    /// Leaves room in the totals for `next_cost`.
    #[inline]
    pub(super) fn forget_expired(&mut self, span: Nanos, now: Nanos, next_cost: u64) {
        let expired = self.first_live(span, now);
        if self.longer.is_some() {
            self.forget_what_neither_counts(expired, now, u64::MAX - next_cost);
        } else if expired > 0 {
            self.forget(expired, self.total_before(expired));
        }
    }

    /// More than the longer quota's permits would only say again that it is used up.
    #[cold]
    fn forget_what_neither_counts(&mut self, expired: usize, now: Nanos, most: u64) {
        self.longer.take_if(|longer| longer.until <= now);
        let by_longer = self.longer.as_ref().map_or(0, |longer| {
            self.used_from(self.first_live(longer.span, now)).min(longer.permits).min(most)
        });
        let (kept, total) = (self.used_from(expired).max(by_longer), self.total());
        self.forget(
            self.find(0, |entry| total.wrapping_sub(entry.total) >= kept),
            total.wrapping_sub(kept),
        );
    }

    #[inline]
    fn forget(&mut self, entries: usize, up_to_total: u64) {
        self.forgotten = up_to_total;
        self.entries.drain(..entries);
        // A key that stays live should not keep the memory of its busiest moment.
        if self.entries.capacity() / 8 > self.entries.len().max(8) {
            self.entries.shrink_to(self.entries.len() * 2);
        }
    }

    /// Gives half of the buffer back, by counting admissions that are close together as all made at
    /// the time of the last. The stretches that they are joined in are powers of two, so that doing
    /// this again moves nothing further.
    pub(super) fn halve(&mut self) {
        let room = self.entries.capacity() / 2;
        let (Some(first), Some(last), FEWEST_ENTRIES..) =
            (self.entries.front(), self.entries.back(), room)
        else {
            return;
        };
        let stretch = (last.at - first.at).0.div_ceil(room as u64 / 2).checked_next_power_of_two();
        let stretch_of = |entry: &Entry| entry.at.0 / stretch.unwrap_or(u64::MAX);
        let mut joined = VecDeque::<Entry>::with_capacity(room);
        for &entry in &self.entries {
            match joined.back_mut() {
                Some(last) if stretch_of(last) == stretch_of(&entry) => *last = entry,
                _ => joined.push_back(entry),
            }
        }
        self.entries = joined;
    }
}
