//! Getting room back: at the ceiling, and on the cleaner's rounds.

use std::panic::{AssertUnwindSafe, catch_unwind};

use super::Table;
use super::editor::{Editor, SMALL_SHARD};
use crate::keyed::cleaner::Sweep;
use crate::{Algorithm, Denied, Key, Nanos, Reason};

/// The rest after a pass of the cleaner, per key that it left. This keeps it under 1% of a core.
const CLEANER_REST_PER_KEY: u64 = 1_000;

/// How often the cleaner looks at keys whose handles are still alive.
const RECHECK: Nanos = Nanos(1_000_000_000);

/// The most times that room is made for one key. Evicting cannot free what waiters hold.
const MOST_TRIES: usize = 128;

/// How much a table holds.
#[derive(Clone, Copy)]
struct Load {
    keys: usize,
    bytes: usize,
}

impl<K: Key, A: Algorithm> Table<K, A> {
    /// Repeats `edit`, which returns `None` when it needs room for a key, for as long as room can
    /// be made.
    #[inline(always)]
    pub(super) fn with_room<'a, R>(
        &'a self,
        mut editor: Editor<'a, K, A>,
        hash: u64,
        mut edit: impl FnMut(&mut Editor<'a, K, A>) -> Option<R>,
    ) -> Result<R, Denied> {
        let index = editor.index;
        for _ in 0..MOST_TRIES {
            let (now, load) = (editor.now(), self.load());
            let result = edit(&mut editor);
            self.finish(editor);
            match result {
                Some(result) => return Ok(result),
                None => self.make_room(index, hash, now, load)?,
            }
            editor = self.edit(index, now);
        }
        Err(Denied::new(Reason::TableFull, Nanos::TICK))
    }

    fn load(&self) -> Load {
        Load { keys: self.ceiling.len(), bytes: self.context.budget.used() }
    }

    /// Sweeps until the table holds less than it did, and failing that evicts a key if it may.
    #[cold]
    fn make_room(&self, first: usize, hash: u64, now: Nanos, before: Load) -> Result<(), Denied> {
        let has_shrunk = || self.load().keys < before.keys || self.load().bytes < before.bytes;
        let in_use = self.shards.in_use();
        let mut order =
            in_use.clone().filter(|&it| it >= first).chain(in_use.filter(|&it| it < first));
        let mut next_chance = Nanos::NEVER;
        for index in order.clone() {
            if self.shards.sweep_at(index) <= now {
                self.edit(index, now).sweep();
                if has_shrunk() {
                    return Ok(());
                }
            }
            next_chance = next_chance.min(self.shards.sweep_at(index));
        }
        if has_shrunk()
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
        for index in self.shards.in_use() {
            // The lock is taken even when nothing is due: it orders this pass with inserts.
            let mut editor = self.edit(index, now);
            if self.shards.sweep_at(index) <= now {
                // A panic in a key's or an algorithm's code has been reported by its hook.
                let _ = catch_unwind(AssertUnwindSafe(|| editor.sweep()));
            }
            let sweep_at = self.shards.sweep_at(index);
            next = next.min(if sweep_at <= now { now + RECHECK } else { sweep_at });
        }
        let rest = Nanos(CLEANER_REST_PER_KEY.saturating_mul(self.ceiling.len() as u64));
        let rest = if self.ceiling.len() > SMALL_SHARD { rest } else { Nanos::ZERO };
        self.cleaner.call_at(next.max(now + rest), &self.context.clock);
    }
}
