//! The counts that a window has left behind, in case its settings change back.
//!
//! A count says how much was used, and only roughly when. Moved to windows of another length it must
//! be taken as recent, and moved to and fro it would never expire. So it is moved only once: the
//! original is kept and goes on being charged, and is taken up again if its settings return.

use alloc::boxed::Box;
use alloc::vec::Vec;

use limiter_core::Nanos;

/// Past this many, the counts that were left longest ago are dropped.
const MOST_KEPT: usize = 7;

/// Counts are kept at least this long, so that short windows which change every few minutes do not
/// pay for a move each time.
const SHORTEST_KEEP: Nanos = Nanos(600_000_000_000);

/// Counts `C`, each with the settings `A` that it is for.
#[derive(Clone, Debug, PartialEq, Eq)]
#[cfg_attr(feature = "serde", derive(serde::Serialize, serde::Deserialize))]
pub(crate) struct Earlier<A, C>(Option<Box<Kept<A, C>>>);

#[derive(Clone, Debug, PartialEq, Eq)]
#[cfg_attr(feature = "serde", derive(serde::Serialize, serde::Deserialize))]
struct Kept<A, C> {
    counts: Vec<(A, C)>,
    /// By then all the usage from before the last change has expired, under any of the settings.
    until: Nanos,
    /// No admission has been later than this.
    last_charge: Nanos,
}

impl<A, C> Earlier<A, C> {
    pub(crate) const NONE: Self = Self(None);

    /// When there is no more need of any of it.
    #[inline]
    pub(crate) fn until(&self) -> Nanos {
        self.0.as_ref().map_or(Nanos::ZERO, |kept| kept.until)
    }

    #[inline]
    pub(crate) fn heap_bytes(&self, of_counts: impl Fn(&C) -> usize) -> usize {
        self.0.as_ref().map_or(0, |kept| {
            let inside: usize = kept.counts.iter().map(|(_, counts)| of_counts(counts)).sum();
            size_of::<Kept<A, C>>() + kept.counts.capacity() * size_of::<(A, C)>() + inside
        })
    }

    /// The latest that any admission can have been.
    pub(crate) fn last_charge(&self, now: Nanos) -> Nanos {
        self.0.as_ref().filter(|kept| now < kept.until).map_or(now, |kept| kept.last_charge)
    }

    /// Records an admission in each of the counts.
    #[inline]
    pub(crate) fn charge(&mut self, now: Nanos, charge: impl Fn(&A, &mut C)) {
        if let Some(kept) = self.0.take() {
            self.0 = kept.charged(now, charge);
        }
    }

    pub(crate) fn each(&mut self) -> impl Iterator<Item = &mut (A, C)> {
        self.0.iter_mut().flat_map(|kept| &mut kept.counts)
    }

    /// Keeps `left` at least until `until`, and gives back the counts of settings that `is_wanted`.
    pub(crate) fn exchange(
        &mut self,
        left: (A, C),
        is_wanted: impl Fn(&A) -> bool,
        now: Nanos,
        until: Nanos,
    ) -> Option<C> {
        self.0.take_if(|kept| kept.until <= now);
        let none = || Box::new(Kept { counts: Vec::with_capacity(1), until, last_charge: now });
        let kept = self.0.get_or_insert_with(none);
        let wanted = kept.counts.iter().position(|(settings, _)| is_wanted(settings));
        let wanted = wanted.map(|index| kept.counts.remove(index).1);
        if kept.counts.len() == MOST_KEPT {
            kept.counts.remove(0);
        }
        kept.counts.push(left);
        kept.until = kept.until.max(until).max(now + SHORTEST_KEEP);
        wanted
    }
}

impl<A, C> Kept<A, C> {
    #[cold]
    fn charged(mut self: Box<Self>, now: Nanos, charge: impl Fn(&A, &mut C)) -> Option<Box<Self>> {
        (now < self.until).then(|| {
            self.counts.iter_mut().for_each(|(settings, counts)| charge(settings, counts));
            self.last_charge = now;
            self
        })
    }
}

impl<A, C> Default for Earlier<A, C> {
    fn default() -> Self {
        Self::NONE
    }
}
