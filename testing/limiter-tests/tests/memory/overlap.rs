//! One call made in the middle of another, from a hook in the algorithm.

use std::sync::{Arc, Mutex};

use limiters::*;

use crate::support::*;

type Hook = Box<dyn FnOnce() + Send>;

/// Runs its hook, once, inside the next check of a cost above zero.
#[derive(Clone)]
struct Hooked<A>(A, Arc<Mutex<Option<Hook>>>);

impl<A: Algorithm> Algorithm for Hooked<A> {
    type State = A::State;

    const PACKS: bool = A::PACKS;

    fn quota(&self) -> Quota {
        self.0.quota()
    }
    fn fresh(&self) -> A::State {
        self.0.fresh()
    }
    fn check(&self, state: &A::State, now: Nanos, cost: u64) -> Decision {
        let hook = self.1.lock().unwrap().take_if(|_| cost > 0);
        hook.into_iter().for_each(|hook| hook());
        self.0.check(state, now, cost)
    }
    fn charge(&self, state: &mut A::State, now: Nanos, cost: u64) {
        self.0.charge(state, now, cost);
    }
    fn idle_at(&self, state: &A::State) -> Nanos {
        self.0.idle_at(state)
    }
    fn refund(&self, state: &mut A::State, now: Nanos, charge: &Charge, amount: u64) {
        self.0.refund(state, now, charge, amount);
    }
    fn rescale(&self, old: &Self, state: &mut A::State, now: Nanos) {
        self.0.rescale(&old.0, state, now);
    }
    fn pack(&self, state: &A::State, base: Nanos) -> Option<u64> {
        self.0.pack(state, base)
    }
    fn unpack(&self, word: u64, base: Nanos) -> A::State {
        self.0.unpack(word, base)
    }
}

impl<A: PartialEq> PartialEq for Hooked<A> {
    fn eq(&self, other: &Self) -> bool {
        self.0 == other.0
    }
}

impl<A: std::fmt::Debug> std::fmt::Debug for Hooked<A> {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        self.0.fmt(f)
    }
}

/// Has another thread take `n` during the next check. That fails if the check holds a lock.
fn interrupt<A: Algorithm>(limiter: &Limiter<Hooked<A>>, n: u64) {
    let (other, (sender, taken)) = (limiter.clone(), std::sync::mpsc::channel());
    *limiter.algorithm().1.lock().unwrap() = Some(Box::new(move || {
        std::thread::spawn(move || sender.send(other.try_acquire_n(n).is_ok()));
        assert_eq!(taken.recv_timeout(secs(30)), Ok(true), "the other thread was locked out");
    }));
}

#[test]
fn a_stalled_thread_holds_nobody_up_even_after_changes_and_blocks() {
    fn check<A: Algorithm>(new: fn(Quota) -> A) {
        let hook = Arc::default();
        let hooked =
            |permits| Hooked(new(Quota::new(permits, secs(3_600)).unwrap()), Arc::clone(&hook));
        let (limiter, clock) = paused(hooked(100));
        for permits in [100, 200, 300] {
            limiter.reconfigure(hooked(permits));
            limiter.block_for(secs(1));
            clock.advance(secs(7_200));
            limiter.reset();
            interrupt(&limiter, 3);
            assert_eq!(limiter.try_acquire().unwrap().remaining(), permits - 4);
        }
    }
    check(TokenBucket::new);
    check(FixedWindow::new);
}

#[test]
fn up_to_takes_what_is_left_when_another_thread_gets_in_between() {
    let (limiter, _) = paused(Hooked(bucket("10/hour"), Arc::default()));
    interrupt(&limiter, 3);
    assert_eq!(limiter.try_acquire_up_to(50), Ok(7));
}
