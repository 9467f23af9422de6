//! Resetting a key, and changing the settings of all.

use std::sync::Arc;

use super::Table;
use super::editor::KeyReport;
use crate::cell::Signal;
use crate::{Algorithm, Key, KeyRef, Nanos};

impl<K: Key, A: Algorithm> Table<K, A> {
    pub(in crate::keyed) fn reset<Q: KeyRef<K> + ?Sized>(&self, key: &Q) {
        let Ok(hash) = self.hash(key) else { return };
        let mut editor = self.edit(self.shards.index_of(hash), self.context.clock.now());
        let now = editor.now();
        let head = editor
            .cell(hash, key)
            .map(|cell| cell.with_key_contents(now, |contents| contents.reset()));
        let forgotten = editor.take(hash, key);
        if head.is_some() || forgotten.is_some() {
            editor.expect_expiry(now);
        }
        self.finish(editor);
        Signal::wake(head.flatten());
    }

    pub(in crate::keyed) fn reconfigure(&self, algorithm: A) {
        let (mut heads, mut next_sweep) = (Vec::new(), Nanos::NEVER);
        let (now, mut key_report) =
            (self.context.clock.now(), KeyReport { table: self, change: 0 });
        let one_at_a_time = self.reconfiguring.lock();
        if **self.algorithm.load() == algorithm {
            return;
        }
        for index in 0..self.shards.len() {
            let mut editor = self.edit(index, now);
            for cell in editor.reconfigure(&algorithm) {
                heads.extend(cell.with_key_contents(editor.now(), |contents| {
                    (!contents.limit.has_own_settings).then(|| contents.reconfigure(&algorithm))?
                }));
            }
            editor.sweep();
            key_report.change += std::mem::take(&mut editor.key_report.change);
            next_sweep = next_sweep.min(self.shards.sweep_at(index));
        }
        self.algorithm.store(Arc::new(algorithm));
        drop(one_at_a_time);
        self.cleaner.call_at(next_sweep, &self.context.clock);
        Signal::wake(heads);
    }
}
