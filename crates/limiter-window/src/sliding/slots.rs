//! Counting in slots: all of a sliding window but its permits.

use limiter_core::backend::Rate;
use limiter_core::{Nanos, Quota};
use smallvec::SmallVec;

pub(super) const DEFAULT_SLOTS: usize = 10;

/// How time is cut into slots.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[cfg_attr(feature = "serde", derive(serde::Serialize, serde::Deserialize))]
#[cfg_attr(feature = "serde", serde(from = "(u64, Nanos)", into = "(u64, Nanos)"))]
pub(super) struct Slots {
    /// The rate at which slots go by.
    pace: Rate,
    pub(super) count: usize,
}

#[derive(Clone, Debug, PartialEq, Eq)]
#[cfg_attr(feature = "serde", derive(serde::Serialize, serde::Deserialize))]
pub(super) struct Counts {
    /// The latest slot that holds anything.
    newest: u64,
    total: u64,
    /// By age: `by_age[0]` is slot `newest`.
    by_age: SmallVec<u64, { DEFAULT_SLOTS + 1 }>,
    /// Admissions before this had expired under earlier settings, and are in none of the slots.
    since: Nanos,
}

impl Counts {
    #[inline]
    pub(super) fn heap_bytes(&self) -> usize {
        if self.by_age.spilled() { self.by_age.capacity() * size_of::<u64>() } else { 0 }
    }
}

impl Slots {
    pub(super) fn new(count: u64, span: Nanos) -> Self {
        // No slot is shorter than the clock's tick, so slot numbers fit wherever times do.
        let count = count.min(span.0);
        let pace = Rate::new(Quota::new(count, span.into()).expect("neither is zero"));
        Self { pace, count: count as usize }
    }

    pub(super) fn unused(&self) -> Counts {
        Counts {
            newest: 0,
            total: 0,
            by_age: core::iter::repeat_n(0, self.count + 1).collect(),
            since: Nanos::ZERO,
        }
    }

    #[inline]
    fn slot_of(&self, time: Nanos) -> u64 {
        self.pace.permits(self.pace.time_ticks(time))
    }

    #[inline]
    fn start_of(&self, slot: u64) -> Nanos {
        self.pace.time(self.pace.permit_ticks(slot))
    }

    /// When what is in `slot` stops counting.
    #[inline]
    fn expiry_of(&self, slot: u64) -> Nanos {
        self.start_of(slot.saturating_add(self.count as u64 + 1))
    }

    /// When an admission at `time` stops counting.
    #[inline]
    pub(super) fn expiry_at(&self, time: Nanos) -> Nanos {
        self.expiry_of(self.slot_of(time))
    }

    /// How many of the counts are still inside the window in `slot`, and their sum.
    #[inline]
    fn live(&self, counts: &Counts, slot: u64) -> (usize, u64) {
        let live =
            (self.count as u64 + 1).saturating_sub(slot.saturating_sub(counts.newest)) as usize;
        (live, counts.total - counts.by_age[live..].iter().sum::<u64>())
    }

    /// What is used at `now` if that is no more than `most`, or else when it will be.
    #[inline(always)]
    pub(super) fn used_within(&self, counts: &Counts, now: Nanos, most: u64) -> Result<u64, Nanos> {
        let (mut live, mut used) = self.live(counts, self.slot_of(now));
        if used <= most {
            return Ok(used);
        }
        while used > most {
            live -= 1;
            used -= counts.by_age[live];
        }
        Err(self.expiry_of(counts.newest - live as u64))
    }

    #[inline(always)]
    pub(super) fn charge(&self, counts: &mut Counts, now: Nanos, cost: u64) {
        let slot = self.slot_of(now);
        if slot > counts.newest {
            let (live, used) = self.live(counts, slot);
            let passed = counts.by_age.len() - live;
            counts.by_age.copy_within(..live, passed);
            counts.by_age[..passed].fill(0);
            (counts.newest, counts.total) = (slot, used);
        }
        let cost = cost.min(u64::MAX - counts.total);
        counts.by_age[0] += cost;
        counts.total += cost;
    }

    /// Counts an admission that was made under other settings.
    pub(super) fn charge_while_left(&self, counts: &mut Counts, now: Nanos, cost: u64) {
        // What does not fit the count must not be refunded from it.
        if cost > u64::MAX - self.live(counts, self.slot_of(now)).1 {
            counts.since = now + Nanos::TICK;
        }
        self.charge(counts, now, cost);
    }

    #[inline]
    pub(super) fn idle_at(&self, counts: &Counts) -> Nanos {
        let youngest = counts.by_age.iter().position(|&count| count > 0);
        youngest.map_or(Nanos::ZERO, |age| self.expiry_of(counts.newest - age as u64))
    }

    /// An admission is in its own slot, unless it was refiled into a later one. Taking it from the
    /// earliest that it can be in never makes anyone else's usage expire sooner.
    pub(super) fn refund(
        &self,
        counts: &mut Counts,
        now: Nanos,
        charged_at: Nanos,
        mut amount: u64,
    ) {
        let is_counted = charged_at >= counts.since && now < self.expiry_at(charged_at);
        let Some(age) = counts.newest.checked_sub(self.slot_of(charged_at)).filter(|_| is_counted)
        else {
            return;
        };
        for count in counts.by_age.iter_mut().take(age as usize + 1).rev() {
            let taken = amount.min(*count);
            (*count, counts.total, amount) = (*count - taken, counts.total - taken, amount - taken);
        }
    }

    /// What still counts in the slots `old`, each count at the latest that its admissions can have
    /// been.
    pub(super) fn refiled(
        &self,
        old: &Self,
        counts: &Counts,
        now: Nanos,
        last_charge: Nanos,
    ) -> Counts {
        let (live, _) = old.live(counts, old.slot_of(now));
        let oldest_live = old.start_of(old.slot_of(now).saturating_sub(old.count as u64));
        let mut refiled = Counts { since: counts.since.max(oldest_live), ..self.unused() };
        for (age, &count) in
            counts.by_age[..live].iter().enumerate().rev().filter(|&(_, &count)| count > 0)
        {
            let slot_end =
                old.start_of((counts.newest - age as u64).saturating_add(1)) - Nanos::TICK;
            self.charge(&mut refiled, slot_end.min(last_charge), count);
        }
        refiled
    }
}

/// The number of slots, and the time that they span.
impl From<Slots> for (u64, Nanos) {
    fn from(slots: Slots) -> Self {
        (slots.count as u64, slots.start_of(slots.count as u64))
    }
}

impl From<(u64, Nanos)> for Slots {
    fn from((count, span): (u64, Nanos)) -> Self {
        Self::new(count, span)
    }
}
