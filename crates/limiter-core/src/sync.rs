//! Locks and atomics: `parking_lot` with `std`, spinning without, and `loom`'s under its models.

#[cfg(limiter_loom)]
pub(crate) use loom::sync::atomic::{AtomicBool, AtomicU64, AtomicUsize};
#[cfg(not(limiter_loom))]
pub(crate) use portable_atomic::{AtomicBool, AtomicU64};
#[cfg(not(feature = "std"))]
pub(crate) use spin::Mutex;
#[cfg(all(feature = "std", not(limiter_loom)))]
pub(crate) use {core::sync::atomic::AtomicUsize, parking_lot::Mutex, parking_lot::MutexGuard};
#[cfg(limiter_loom)]
pub(crate) use {loom::sync::MutexGuard, modelled::Mutex};

#[cfg(all(feature = "std", not(limiter_loom)))]
pub(crate) use arc_swap::ArcSwapOption as Swap;
#[cfg(any(not(feature = "std"), limiter_loom))]
pub(crate) use locked::Swap;

#[cfg(any(not(feature = "std"), limiter_loom))]
mod locked {
    use alloc::sync::Arc;

    pub(crate) struct Swap<T>(super::Mutex<Option<Arc<T>>>);

    impl<T> Swap<T> {
        pub(crate) fn empty() -> Self {
            Self(super::Mutex::new(None))
        }

        pub(crate) fn load(&self) -> Option<Arc<T>> {
            self.0.lock().clone()
        }

        pub(crate) fn store(&self, value: Option<Arc<T>>) {
            *self.0.lock() = value;
        }
    }
}

#[cfg(limiter_loom)]
mod modelled {
    pub(crate) struct Mutex<T>(loom::sync::Mutex<T>);

    impl<T> Mutex<T> {
        pub(crate) fn new(value: T) -> Self {
            Self(loom::sync::Mutex::new(value))
        }

        pub(crate) fn lock(&self) -> loom::sync::MutexGuard<'_, T> {
            self.0.lock().expect("no model panics under a lock")
        }
    }
}
