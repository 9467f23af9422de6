//! A request that is answered at once.

use std::sync::atomic::Ordering::Relaxed;

use super::editor::Editor;
use super::shards::Guarded;
use super::{KEY_TOO_LONG, Table};
use crate::keyed::shard::{Entry, Home};
use crate::step::Request;
use crate::sync::MutexGuard;
use crate::{Algorithm, Decision, Key, KeyRef, Nanos};

impl<K: Key, A: Algorithm> Table<K, A> {
    /// Decides, and reports the decision if it is final.
    #[inline(always)]
    pub(in crate::keyed) fn decide<Q: KeyRef<K> + ?Sized>(
        &self,
        key: &Q,
        request: Request,
    ) -> Decision {
        let (Ok(hash), clock) = (self.hash(key), &self.context.clock) else {
            return request.conclude(&self.context, Err(KEY_TOO_LONG));
        };
        let now = if self.outgrew_cache.load(Relaxed) {
            clock.refresh();
            None
        } else {
            Some(clock.now())
        };
        self.decide_at(hash, key, request, now)
    }

    /// With no time given, the clock is read under the lock, while the key's memory is on its way.
    #[inline(always)]
    pub(super) fn decide_at<Q: KeyRef<K> + ?Sized>(
        &self,
        hash: u64,
        key: &Q,
        request: Request,
        now: Option<Nanos>,
    ) -> Decision {
        let mut guard = self.shards.get(self.shards.index_of(hash)).lock.lock();
        let now = now.unwrap_or_else(|| {
            guard.shard.touch(hash, key);
            self.context.clock.latest()
        });
        guard.shard.advance(now);
        match guard.shard.decide_usual(hash, key, request) {
            Some(decision) => {
                drop(guard);
                request.conclude(&self.context, decision)
            }
            None => self.decide_unusual(guard, hash, key, request),
        }
    }

    #[inline(never)]
    fn decide_unusual<'a, Q: KeyRef<K> + ?Sized>(
        &'a self,
        guard: MutexGuard<'a, Guarded<K, A>>,
        hash: u64,
        key: &Q,
        request: Request,
    ) -> Decision {
        let editor = Editor::new(self, self.shards.index_of(hash), guard);
        let decision = self.with_room(editor, hash, |editor| {
            if editor.has_own_settings(hash, key) {
                editor.cell_for(hash, key)?;
            }
            if let Some(decision) = editor.decide_known(hash, key, request) {
                return Some(decision);
            }
            let (decision, state) = editor.decide_unknown(request);
            let state_bytes = editor.algorithm().heap_bytes(&state);
            if decision.is_ok() && request.charges() {
                let forget_at = editor.algorithm().forget_at(&state);
                editor.reserve(hash, key, Home::States, state_bytes)?;
                editor.insert(hash, key.to_key(), Entry::State(state));
                editor.expect_expiry(forget_at);
            } else if decision.is_ok() && request.cost > 0 && !self.evicts {
                return editor.has_room(hash, key, Home::States, state_bytes).then_some(decision);
            }
            Some(decision)
        });
        request.conclude(&self.context, decision.and_then(|decision| decision))
    }
}
