//! Reaching the states themselves, in a table whose keys all have plain ones.

use super::Table;
use crate::keyed::ScanCursor;
use crate::keyed::shard::{Entry, Home};
use crate::{Algorithm, Denied, Key, Nanos};

/// How many keys a scan gathers, and how many buckets it looks at under one lock.
const PAGE: usize = 1_024;

impl<K: Key + Clone, A: Algorithm> Table<K, A> {
    #[inline]
    pub(in crate::keyed) fn edit_state<R>(
        &self,
        key: &K,
        mut edit: impl FnMut(&mut A::State, Nanos) -> R,
    ) -> Result<R, Denied> {
        let hash = self.shards.hasher.hash_one(key);
        let editor = self.edit(self.shards.index_of(hash), self.context.clock.now());
        self.with_room(editor, hash, |editor| {
            let known = editor.edit_plain(hash, key, true, |algorithm, state, now| {
                (edit(state, now), algorithm.forget_at(state))
            });
            let (result, forget_at) = match known {
                Some(edited) => edited,
                None => {
                    let mut state = editor.algorithm().fresh();
                    let result = edit(&mut state, editor.now());
                    let forget_at = editor.algorithm().forget_at(&state);
                    if forget_at <= editor.now() {
                        return Some(result);
                    }
                    editor.reserve(
                        hash,
                        key,
                        Home::States,
                        editor.algorithm().heap_bytes(&state),
                    )?;
                    editor.insert(hash, key.clone(), Entry::State(state));
                    (result, forget_at)
                }
            };
            editor.expect_expiry(forget_at);
            Some(result)
        })
    }

    #[inline(always)]
    pub(in crate::keyed) fn edit_known_state<R>(
        &self,
        key: &K,
        may_grow: bool,
        edit: impl FnOnce(&mut A::State, Nanos) -> Option<R>,
    ) -> Option<R> {
        let (hash, now) = (self.shards.hasher.hash_one(key), self.context.clock.now());
        let shard = &mut self.shards.get(self.shards.index_of(hash)).lock.lock().shard;
        shard.advance(now);
        shard.edit_plain(
            hash,
            key,
            may_grow,
            #[inline(always)]
            |_, state, now| edit(state, now),
        )?
    }

    pub(in crate::keyed) fn edit_all_states(&self, mut edit: impl FnMut(&K, &mut A::State)) {
        let now = self.context.clock.now();
        for index in self.shards.in_use() {
            let mut editor = self.edit(index, now);
            editor.plain_states().for_each(|(key, state)| edit(key, state));
            editor.sweep();
            self.finish(editor);
        }
    }

    pub(in crate::keyed) fn scan(&self, mut cursor: ScanCursor) -> (Vec<K>, Option<ScanCursor>) {
        let (mut keys, now) = (Vec::new(), self.context.clock.now());
        while keys.len() < PAGE {
            if cursor.shard as usize >= self.shards.len() {
                return (keys, None);
            }
            let (editor, first) = (self.edit(cursor.shard as usize, now), cursor.position as usize);
            let end = first.saturating_add(PAGE).min(editor.plain_buckets());
            keys.extend((first..end).filter_map(|bucket| editor.live_plain_key(bucket).cloned()));
            cursor = match end == editor.plain_buckets() {
                true => ScanCursor { shard: cursor.shard + 1, position: 0 },
                false => ScanCursor { position: end as u64, ..cursor },
            };
        }
        (keys, Some(cursor))
    }
}
