//! The real code under every interleaving of two or three threads. `cargo xtask test` builds this
//! with `--cfg limiter_loom`, which swaps the locks and atomics for `loom`'s.
#![cfg(limiter_loom)]

use std::pin::pin;
use std::task::{Context, Waker};
use std::time::Duration;

use limiter_bucket::TokenBucket;
use limiter_core::*;
use limiter_window::SlidingLog;
use loom::future::block_on;
use loom::thread::{Builder, JoinHandle};

const HOUR: Duration = Duration::from_secs(3_600);

fn hourly(permits: u64) -> TokenBucket {
    TokenBucket::new(Quota::new(permits, HOUR).unwrap())
}

fn paused(permits: u64) -> (Limiter<TokenBucket>, ManualClock) {
    let clock = ManualClock::paused();
    (Limiter::with_clock(hourly(permits), clock.clone()), clock)
}

fn left<A: Algorithm>(limiter: &Limiter<A>) -> u64 {
    limiter.peek(0).unwrap().remaining()
}

fn spawn<T: Clone + Send + 'static, R: Send + 'static>(
    with: &T,
    work: fn(T) -> R,
) -> JoinHandle<R> {
    let with = with.clone();
    Builder::new().stack_size(1 << 16).spawn(move || work(with)).unwrap()
}

fn model(scenario: fn()) {
    let mut model = loom::model::Builder::new();
    model.preemption_bound.get_or_insert(3);
    // On a thread of the model's, for a stack that is large enough.
    model.check(move || spawn(&scenario, |scenario| scenario()).join().unwrap());
}

#[test]
fn the_word_and_the_lock_together_admit_exactly_the_burst() {
    model(|| {
        let (limiter, _) = paused(2);
        let by_word = spawn(&limiter, |limiter| limiter.try_acquire().is_ok());
        let by_lock = spawn(&limiter, |limiter| limiter.claim(1).try_acquire().is_ok());
        let admitted =
            [limiter.try_acquire().is_ok(), by_word.join().unwrap(), by_lock.join().unwrap()];
        assert_eq!((admitted.iter().filter(|&&ok| ok).count(), left(&limiter)), (2, 0));
    });
}

#[test]
fn a_live_change_neither_loses_nor_misreads_a_charge() {
    model(|| {
        let (limiter, _) = paused(3);
        let changer =
            spawn(&limiter, |limiter| [7, 10].map(|permits| limiter.reconfigure(hourly(permits))));
        assert!(limiter.try_acquire().is_ok() && limiter.try_acquire().is_ok());
        changer.join().unwrap();
        assert_eq!(left(&limiter), 8);
    });
}

#[test]
fn a_refund_is_never_missed_by_a_waiter() {
    model(|| {
        let (limiter, _) = paused(1);
        let receipt = limiter.claim(1).try_reserve().unwrap();
        let waiter = spawn(&limiter, |limiter| block_on(limiter.acquire_async()));
        receipt.cancel();
        assert_eq!((waiter.join().unwrap().is_ok(), left(&limiter)), (true, 0));
    });
}

#[test]
fn a_cancelled_waiter_passes_its_wake_up_on() {
    model(|| {
        let (limiter, _) = paused(1);
        let receipt = limiter.claim(1).try_reserve().unwrap();
        let mut first = Box::pin(limiter.acquire_async());
        assert!(first.as_mut().poll(&mut Context::from_waker(Waker::noop())).is_pending());
        let second = spawn(&limiter, |limiter| block_on(limiter.acquire_async()));
        let refund = Builder::new().stack_size(1 << 16).spawn(|| receipt.cancel()).unwrap();
        drop(first);
        refund.join().unwrap();
        assert_eq!((second.join().unwrap().is_ok(), left(&limiter)), (true, 0));
    });
}

#[test]
fn a_waiter_dropped_as_its_turn_comes_is_charged_only_if_it_was_served() {
    model(|| {
        let (limiter, clock) = paused(1);
        limiter.try_acquire().unwrap();
        let time = spawn(&(limiter.clone(), clock), |(limiter, clock)| {
            clock.advance(HOUR);
            limiter.try_acquire().is_ok()
        });
        let served = {
            let mut waiter = pin!(limiter.acquire_async());
            (0..2).any(|_| waiter.as_mut().poll(&mut Context::from_waker(Waker::noop())).is_ready())
        };
        let passed = time.join().unwrap();
        assert_eq!(u64::from(served) + u64::from(passed) + left(&limiter), 1);
    });
}

#[test]
fn claims_in_opposite_orders_do_not_deadlock() {
    model(|| {
        let (a, clock) = paused(1);
        let b = Limiter::with_clock(SlidingLog::new(Quota::new(1, HOUR).unwrap()), clock);
        let other = spawn(&(a.clone(), b.clone()), |(a, b)| {
            block_on(b.claim(1).and(a.claim(1)).reserve_async()).unwrap().cancel()
        });
        block_on(a.claim(1).and(b.claim(1)).reserve_async()).unwrap().cancel();
        other.join().unwrap();
        assert_eq!((left(&a), left(&b)), (1, 1));
    });
}

#[test]
fn a_sweep_neither_drops_nor_overlooks_a_new_key() {
    model(|| {
        let clock = ManualClock::new();
        let table =
            Keyed::<u8, _>::with_options(hourly(1), Options::with_clock(clock.clone()).max_keys(2));
        table.try_acquire(&0).unwrap();
        let sweep = spawn(&clock, |clock| clock.advance(HOUR));
        let admitted = [(); 3].map(|()| table.try_acquire(&1).is_ok());
        sweep.join().unwrap();
        // The hour may have passed between any two of the calls, but only once.
        let count =
            admitted.iter().filter(|&&ok| ok).count() + usize::from(table.try_acquire(&1).is_ok());
        assert!(admitted[0] && count <= 2 && table.try_acquire(&1).is_err());
        clock.advance(HOUR);
        assert_eq!(table.len(), 0);
    });
}

#[test]
fn a_sweep_keeps_the_usage_of_a_key_whose_handle_is_going() {
    model(|| {
        let clock = ManualClock::new();
        let table =
            Keyed::<u8, _>::with_options(hourly(1), Options::with_clock(clock.clone()).max_keys(2));
        drop(table.key(&0));
        let sweep = spawn(&clock, |clock| clock.advance(Duration::from_secs(2)));
        table.key(&0).unwrap().try_acquire().unwrap();
        sweep.join().unwrap();
        assert!(table.try_acquire(&0).is_err());
        clock.advance(HOUR);
        assert_eq!(table.len(), 0);
    });
}
