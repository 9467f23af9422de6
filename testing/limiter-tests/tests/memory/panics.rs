//! A panic in the user's code leaves the limiter usable and the cleaner running.

use std::hash::{Hash, Hasher};
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::task::{Context, Wake, Waker};

use limiters::*;

use crate::support::*;

fn panics<R>(work: impl FnOnce() -> R) -> bool {
    catch_unwind(AssertUnwindSafe(work)).is_err()
}

/// A key that panics when hashed if it is 0, and when cloned if it is 1.
#[derive(PartialEq, Eq)]
struct Touchy(u32);

impl Hash for Touchy {
    fn hash<H: Hasher>(&self, hasher: &mut H) {
        assert_ne!(self.0, 0);
        self.0.hash(hasher);
    }
}

impl Clone for Touchy {
    fn clone(&self) -> Self {
        assert_ne!(self.0, 1);
        Self(self.0)
    }
}

#[test]
fn a_panicking_key_takes_no_room() {
    let table = Keyed::<Touchy, _>::with_options(
        bucket("1/s"),
        Options::with_clock(ManualClock::new()).max_keys(1),
    );
    assert!([0, 1].into_iter().all(
        |key| panics(|| table.try_acquire(&Touchy(key))) && panics(|| table.key(&Touchy(key)))
    ));
    assert_eq!([2, 2].map(|key| table.try_acquire(&Touchy(key)).is_ok()), [true, false]);
}

/// A user's algorithm: a token bucket that panics in every method while its switch is on.
#[derive(Clone, Debug)]
struct Faulty(TokenBucket, Arc<AtomicBool>);

impl Faulty {
    fn bucket(&self) -> &TokenBucket {
        assert!(!self.1.load(SeqCst));
        &self.0
    }
}

impl PartialEq for Faulty {
    fn eq(&self, other: &Self) -> bool {
        self.0 == other.0
    }
}

impl Algorithm for Faulty {
    type State = <TokenBucket as Algorithm>::State;

    fn quota(&self) -> Quota {
        self.0.quota()
    }
    fn fresh(&self) -> Self::State {
        self.0.fresh()
    }
    fn check(&self, state: &Self::State, now: Nanos, cost: u64) -> Decision {
        self.bucket().check(state, now, cost)
    }
    fn charge(&self, state: &mut Self::State, now: Nanos, cost: u64) {
        self.bucket().charge(state, now, cost);
    }
    fn idle_at(&self, state: &Self::State) -> Nanos {
        self.bucket().idle_at(state)
    }
    fn refund(&self, state: &mut Self::State, now: Nanos, charge: &Charge, amount: u64) {
        self.bucket().refund(state, now, charge, amount);
    }
    fn rescale(&self, old: &Self, state: &mut Self::State, now: Nanos) {
        self.bucket().rescale(&old.0, state, now);
    }
}

#[test]
fn a_panicking_algorithm_loses_no_usage_and_stalls_no_waiter() {
    let is_broken = Arc::new(AtomicBool::new(false));
    let (limiter, clock) = paused(Faulty(bucket("2/2s"), is_broken.clone()));
    let receipt = limiter.claim(2).try_reserve().unwrap();
    let [mut first, mut second] = [(); 2].map(|()| waiter(limiter.claim(1)));
    clock.advance(secs(1));
    is_broken.store(true, SeqCst);
    assert!(
        panics(|| limiter.try_acquire())
            && panics(|| receipt.cancel())
            && panics(move || first.take())
    );
    is_broken.store(false, SeqCst);
    assert_eq!(second.take().unwrap().unwrap().remaining(), 0);
}

#[test]
fn a_sweep_that_panics_is_tried_again() {
    let (is_broken, clock) = (Arc::new(AtomicBool::new(false)), ManualClock::new());
    let table = Keyed::<u8, _>::with_clock(Faulty(bucket("1/s"), is_broken.clone()), clock.clone());
    table.try_acquire(&0).unwrap();
    for (is_on, keys) in [(true, 1), (false, 0)] {
        is_broken.store(is_on, SeqCst);
        clock.advance(secs(1));
        assert_eq!(table.len(), keys);
    }
}

#[test]
fn a_panicking_waker_does_not_stop_the_timer() {
    struct Hook(std::sync::mpsc::Sender<()>);
    impl Wake for Hook {
        fn wake(self: Arc<Self>) {
            self.0.send(()).unwrap();
            panic!("a user's waker");
        }
    }
    let (limiter, (sender, woken)) = (Limiter::new(log("1/200ms")), std::sync::mpsc::channel());
    limiter.try_acquire().unwrap();
    let mut waiting = Box::pin(limiter.acquire_async());
    if waiting
        .as_mut()
        .poll(&mut Context::from_waker(&Waker::from(Arc::new(Hook(sender)))))
        .is_pending()
    {
        woken.recv().unwrap();
    }
    drop(waiting);
    assert!(limiter.acquire().is_ok() && limiter.acquire().is_ok());
}
