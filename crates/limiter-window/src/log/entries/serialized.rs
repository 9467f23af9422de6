//! A log as each entry's time since the one before, and its cost. Those are small numbers.

use alloc::boxed::Box;
use alloc::vec::Vec;

use limiter_core::Nanos;
use serde::{Deserialize, Deserializer, Serialize, Serializer};

use super::{Entry, LongerQuota, SlidingLogState};

type Serialized = (Vec<(Nanos, u64)>, Option<Box<LongerQuota>>);

impl Serialize for SlidingLogState {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let mut last = Entry { at: Nanos::ZERO, total: self.forgotten };
        let steps = self.entries.iter().map(|&entry| {
            let before = core::mem::replace(&mut last, entry);
            (entry.at - before.at, entry.total.wrapping_sub(before.total))
        });
        Serialized::serialize(&(steps.collect(), self.longer.clone()), serializer)
    }
}

impl<'de> Deserialize<'de> for SlidingLogState {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let (steps, longer) = Serialized::deserialize(deserializer)?;
        let mut last = Entry { at: Nanos::ZERO, total: 0 };
        let entries = steps.into_iter().map(|(gap, cost)| {
            last = Entry { at: last.at + gap, total: last.total.wrapping_add(cost) };
            last
        });
        Ok(Self { entries: entries.collect(), forgotten: 0, longer })
    }
}
