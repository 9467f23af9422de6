//! A key with settings of its own, in two words. A cell takes sixty.

use std::sync::Arc;

use crate::cell::LimitState;
use crate::{Algorithm, Nanos};

/// A sweep tells apart this many plans. Keys under further ones each keep their own copy.
const MOST_SHARED: usize = 32;

pub(super) struct OwnSettings<A> {
    shared: Arc<Shared<A>>,
    word: u64,
}

/// What the keys that one sweep packed under one plan have in common.
struct Shared<A> {
    algorithm: A,
    base: Nanos,
}

/// The plans that a sweep has met.
pub(super) struct Packer<A>(Vec<Arc<Shared<A>>>);

impl<A: Algorithm> Packer<A> {
    pub(super) fn new() -> Self {
        Self(Vec::new())
    }

    /// `None` if the state does not fit a word, or a reset would not leave it fresh.
    pub(super) fn pack(
        &mut self,
        LimitState { algorithm, state, unused, .. }: &LimitState<A>,
        now: Nanos,
    ) -> Option<OwnSettings<A>> {
        let known = self.0.iter().find(|it| it.algorithm == *algorithm);
        let base = known.map_or(now, |it| it.base);
        let word = algorithm.pack(state, base).filter(|_| algorithm.forget_at(unused) <= now)?;
        let shared = known.cloned().unwrap_or_else(|| {
            let new = Arc::new(Shared { algorithm: algorithm.clone(), base });
            self.0.extend((self.0.len() < MOST_SHARED).then(|| Arc::clone(&new)));
            new
        });
        Some(OwnSettings { shared, word })
    }
}

impl<A: Algorithm> OwnSettings<A> {
    fn state(&self) -> A::State {
        self.shared.algorithm.unpack(self.word, self.shared.base)
    }

    pub(super) fn forget_at(&self) -> Nanos {
        self.shared.algorithm.forget_at(&self.state())
    }

    pub(super) fn limit_state(&self) -> LimitState<A> {
        let algorithm = self.shared.algorithm.clone();
        LimitState {
            state: self.state(),
            unused: algorithm.fresh(),
            algorithm,
            has_own_settings: true,
        }
    }

    /// Its share of the settings, with their reference counts and what an allocator adds.
    pub(super) fn heap_bytes(&self) -> usize {
        (size_of::<Shared<A>>() + 32).div_ceil(Arc::strong_count(&self.shared))
    }
}
