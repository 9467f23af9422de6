//! Each thread's own reference to a limit's word. Without `std` there are no threads to tell apart,
//! and a limit that has left its first word decides under its lock.

use alloc::sync::Arc;
use core::cell::Ref;

use super::word::{LaterWord, Word};
use crate::Algorithm;

/// A thread writes here on every decision, so no other may share the cache line.
#[cfg(feature = "std")]
#[repr(align(64))]
struct Held<A>(core::cell::RefCell<LaterWord<A>>);

#[cfg(feature = "std")]
pub(super) struct ByThread<A: Algorithm>(
    std::sync::OnceLock<Box<crate::sync::ThreadLocal<Held<A>>>>,
);

#[cfg(feature = "std")]
impl<A: Algorithm> ByThread<A> {
    pub(super) fn new() -> Self {
        Self(std::sync::OnceLock::new())
    }

    #[inline(always)]
    pub(super) fn get(&self) -> Option<Ref<'_, LaterWord<A>>> {
        self.0.get()?.get()?.0.try_borrow().ok()
    }

    pub(super) fn set(&self, word: &Arc<Word<A>>) {
        let held = self.0.get_or_init(Box::default).get_or(|| Held(None.into()));
        // It is in use if a supplied clock has called the limiter. The next decision will do this.
        if let Ok(mut held) = held.0.try_borrow_mut()
            && !held.as_ref().is_some_and(|held| Arc::ptr_eq(held, word))
        {
            *held = Some(Arc::clone(word));
        }
    }
}

#[cfg(not(feature = "std"))]
pub(super) struct ByThread<A>(core::marker::PhantomData<A>);

#[cfg(not(feature = "std"))]
impl<A: Algorithm> ByThread<A> {
    pub(super) fn new() -> Self {
        Self(core::marker::PhantomData)
    }

    pub(super) fn get(&self) -> Option<Ref<'_, LaterWord<A>>> {
        None
    }

    pub(super) fn set(&self, _word: &Arc<Word<A>>) {}
}
