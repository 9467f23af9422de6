//! Getting room back: at the ceiling, and on the cleaner's rounds.

use std::panic::{AssertUnwindSafe, catch_unwind};

use super::Table;
use super::editor::SMALL_SHARD;
use crate::keyed::cleaner::Sweep;
use crate::{Algorithm, Denied, Key, Nanos, Reason};

/// The rest after a pass of the cleaner, per key that it left. This keeps it under 1% of a core.
const CLEANER_REST_PER_KEY: u64 = 1_000;

/// How often the cleaner looks at keys whose handles are still alive.
const RECHECK: Nanos = Nanos(1_000_000_000);

impl<K: Key, A: Algorithm> Table<K, A> {
    /// Sweeps until a key has gone, and failing that evicts one if it may.
    #[cold]
    pub(super) fn make_room(&self, first: usize, hash: u64, now: Nanos) -> Result<(), Denied> {
        let mut order = (first..self.shards.len()).chain(0..first);
        let mut next_chance = Nanos::NEVER;
        for index in order.clone() {
            if self.sweep_at(index) <= now {
                self.edit(index, now).sweep();
                if !self.ceiling.is_reached() {
                    return Ok(());
                }
            }
            next_chance = next_chance.min(self.sweep_at(index));
        }
        if !self.ceiling.is_reached()
            || self.evicts && order.any(|index| self.edit(index, now).evict(hash as usize))
        {
            return Ok(());
        }
        let wait = if next_chance == Nanos::NEVER { next_chance } else { next_chance - now };
        Err(Denied::new(Reason::TableFull, wait.max(Nanos::TICK)))
    }
}

impl<K: Key, A: Algorithm> Sweep for Table<K, A> {
    fn sweep(&self) {
        self.cleaner.begin_sweep();
        let now = self.context.clock.now();
        let mut next = Nanos::NEVER;
        for index in 0..self.shards.len() {
            // The lock is taken even when nothing is due: it orders this pass with inserts.
            let mut editor = self.edit(index, now);
            if self.sweep_at(index) <= now {
                // A panic in a key's or an algorithm's code has been reported by its hook.
                let _ = catch_unwind(AssertUnwindSafe(|| editor.sweep()));
            }
            let sweep_at = self.sweep_at(index);
            next = next.min(if sweep_at <= now { now + RECHECK } else { sweep_at });
        }
        let rest = Nanos(CLEANER_REST_PER_KEY.saturating_mul(self.ceiling.len() as u64));
        let rest = if self.ceiling.len() > SMALL_SHARD { rest } else { Nanos::ZERO };
        self.cleaner.call_at(next.max(now + rest), &self.context.clock);
    }
}
