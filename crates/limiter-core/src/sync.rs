//! Locks and atomics: `parking_lot` with `std`, spinning without, and `loom`'s under its models.

#[cfg(all(feature = "std", not(limiter_loom)))]
pub(crate) use parking_lot::{Mutex, MutexGuard};
#[cfg(all(feature = "std", not(limiter_loom)))]
pub(crate) use portable_atomic::AtomicUsize;
#[cfg(not(limiter_loom))]
pub(crate) use portable_atomic::{AtomicBool, AtomicU64};
#[cfg(not(feature = "std"))]
pub(crate) use spin::{Mutex, MutexGuard};
#[cfg(limiter_loom)]
pub(crate) use {
    loom::sync::MutexGuard,
    loom::sync::atomic::{AtomicBool, AtomicU64, AtomicUsize},
    modelled::Mutex,
};

/// About a microsecond.
const BACKOFF_SPINS: u32 = if cfg!(limiter_loom) { 0 } else { 64 };

/// How often a thread stands back from a busy lock before it asks to be put to sleep.
const BACKOFFS_BEFORE_SLEEP: u32 = if cfg!(limiter_loom) { 0 } else { 16 };

/// Stands back after losing a race. The winner then keeps the cache line for a run of decisions,
/// instead of both paying to move it for each one.
#[cold]
pub(crate) fn back_off() {
    (0..BACKOFF_SPINS).for_each(|_| core::hint::spin_loop());
}

#[inline(always)]
pub(crate) fn lock_with_backoff<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.try_lock().unwrap_or_else(|| lock_contended(mutex))
}

#[cold]
fn lock_contended<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    let retry = |_| {
        back_off();
        mutex.try_lock()
    };
    (0..BACKOFFS_BEFORE_SLEEP).find_map(retry).unwrap_or_else(|| mutex.lock())
}

#[cfg(limiter_loom)]
mod modelled {
    pub(crate) struct Mutex<T>(loom::sync::Mutex<T>);

    impl<T> Mutex<T> {
        pub(crate) fn new(value: T) -> Self {
            Self(loom::sync::Mutex::new(value))
        }

        pub(crate) fn get_mut(&mut self) -> &mut T {
            self.0.get_mut().expect("no model panics under a lock")
        }

        pub(crate) fn try_lock(&self) -> Option<loom::sync::MutexGuard<'_, T>> {
            self.0.try_lock().ok()
        }

        pub(crate) fn lock(&self) -> loom::sync::MutexGuard<'_, T> {
            self.0.lock().expect("no model panics under a lock")
        }
    }
}
