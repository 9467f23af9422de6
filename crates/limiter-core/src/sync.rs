//! Locks and atomics, or `loom`'s under its models.

#[cfg(not(limiter_loom))]
pub(crate) use {
    brief::Mutex,
    portable_atomic::{AtomicBool, AtomicU64},
};
#[cfg(all(feature = "std", not(limiter_loom)))]
pub(crate) use {brief::MutexGuard, portable_atomic::AtomicUsize, thread_local::ThreadLocal};
#[cfg(limiter_loom)]
pub(crate) use {
    loom::sync::MutexGuard,
    loom::sync::atomic::{AtomicBool, AtomicU64, AtomicUsize},
    modelled::{Mutex, ThreadLocal},
};

/// About a microsecond.
const BACKOFF_SPINS: u32 = if cfg!(limiter_loom) { 0 } else { 64 };

/// Stands back after losing a race. The winner then keeps the cache line for a run of decisions,
/// instead of both paying to move it for each one.
#[cold]
pub(crate) fn back_off() {
    (0..BACKOFF_SPINS).for_each(|_| core::hint::spin_loop());
}

#[cfg(not(limiter_loom))]
mod brief {
    pub(crate) type MutexGuard<'a, T> = spin::MutexGuard<'a, T>;

    /// How often a thread stands back from a busy lock before it takes naps instead.
    #[cfg(feature = "std")]
    const BACKOFFS_BEFORE_NAPS: u32 = 16;

    /// A lock that is nearly always held for nanoseconds.
    ///
    /// It keeps no list of sleepers, so unlocking is a plain store. Looking for one to wake would be
    /// a second atomic exchange, and a sixth of a key's decision.
    pub(crate) struct Mutex<T>(spin::Mutex<T>);

    impl<T> Mutex<T> {
        pub(crate) fn new(value: T) -> Self {
            Self(spin::Mutex::new(value))
        }

        pub(crate) fn get_mut(&mut self) -> &mut T {
            self.0.get_mut()
        }

        #[inline(always)]
        pub(crate) fn try_lock(&self) -> Option<MutexGuard<'_, T>> {
            self.0.try_lock()
        }

        #[inline(always)]
        pub(crate) fn lock(&self) -> MutexGuard<'_, T> {
            self.try_lock().unwrap_or_else(|| self.lock_contended())
        }

        #[cold]
        fn lock_contended(&self) -> MutexGuard<'_, T> {
            let mut tries = 0u32;
            loop {
                wait(tries);
                tries = tries.saturating_add(1);
                if let Some(guard) = self.try_lock() {
                    return guard;
                }
            }
        }
    }

    /// A holder that takes this long is sweeping, or has lost its core and needs one.
    #[cfg(feature = "std")]
    fn wait(tries: u32) {
        match tries.checked_sub(BACKOFFS_BEFORE_NAPS) {
            None => super::back_off(),
            Some(naps) => {
                std::thread::sleep(core::time::Duration::from_micros(10 << (naps / 8).min(6)))
            }
        }
    }

    #[cfg(not(feature = "std"))]
    fn wait(_tries: u32) {
        super::back_off();
    }
}

#[cfg(limiter_loom)]
mod modelled {
    /// A model's threads all run on one real thread, so each is given a real local of its own.
    pub(crate) struct ThreadLocal<T: Send> {
        threads: std::sync::Mutex<Vec<loom::thread::ThreadId>>,
        locals: Vec<thread_local::ThreadLocal<T>>,
    }

    impl<T: Send> Default for ThreadLocal<T> {
        fn default() -> Self {
            let locals = (0..loom::MAX_THREADS).map(|_| Default::default()).collect();
            Self { threads: Default::default(), locals }
        }
    }

    impl<T: Send> core::ops::Deref for ThreadLocal<T> {
        type Target = thread_local::ThreadLocal<T>;

        fn deref(&self) -> &Self::Target {
            let own = loom::thread::current().id();
            let mut threads = self.threads.lock().expect("no model panics under a lock");
            if !threads.contains(&own) {
                threads.push(own);
            }
            &self.locals[threads.iter().take_while(|&&thread| thread != own).count()]
        }
    }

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
