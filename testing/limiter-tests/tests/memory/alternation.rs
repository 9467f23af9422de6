//! Settings that change to and fro, by each of the ways to change them.

use limiter_testkit::alternation::{self, Take, in_turn};
use limiters::*;

use crate::support::*;

fn ways<A: Algorithm>() -> [fn(A, &ManualClock) -> Take<A>; 3] {
    [
        |first, clock| {
            let limiter = Limiter::with_clock(first, clock.clone());
            Box::new(move |settings| {
                limiter.reconfigure(settings.clone());
                limiter.try_acquire().is_ok()
            })
        },
        |first, clock| {
            let table =
                Keyed::<u8, _>::with_options(first, Options::with_clock(clock.clone()).max_keys(9));
            Box::new(move |settings| {
                table.reconfigure(settings.clone());
                table.try_acquire(&0).is_ok()
            })
        },
        |first, clock| {
            let table =
                Keyed::<u8, _>::with_options(first, Options::with_clock(clock.clone()).max_keys(9));
            Box::new(move |settings| {
                table.key_with(&0, settings.clone()).unwrap().try_acquire().is_ok()
            })
        },
    ]
}

/// What half an hour of ten calls a second is admitted, which is the same by every way.
fn admitted<A: Algorithm>(settings: &[A]) -> usize {
    let [first, others @ ..] = ways().map(|way| {
        let clock = ManualClock::new();
        in_turn(&clock, &way(settings[0].clone(), &clock), settings, ms(100), secs(1_800))
    });
    assert_eq!(others, [first; 2]);
    first
}

#[test]
fn two_buckets_in_turn_refill_at_the_rate_that_is_in_force() {
    assert_eq!(admitted(&[bucket("10/min")]), 309);
    assert_eq!(admitted(&[bucket("10/min"), bucket("20/min")]), 469);
}

#[test]
fn windows_with_other_edges_in_turn_go_on_reopening() {
    let sliding = SlidingWindow::new(quota("10/min"));
    assert_eq!(admitted(&[sliding]), 280);
    assert_eq!(admitted(&[sliding, sliding.margin(ms(250)).unwrap()]), 290);
    let fixed = FixedWindow::new(quota("10/min"));
    assert_eq!(admitted(&[fixed, fixed.aligned()]), 300);
    assert_eq!(admitted(&[fixed, fixed.aligned(), FixedWindow::new(quota("10/2min"))]), 328);
}

#[test]
fn a_short_period_does_not_make_a_long_one_forget() {
    fn short_and_long<A: Algorithm>(new: fn(Quota) -> A) -> usize {
        admitted(&["10/min", "100/hour"].map(quota).map(new))
    }
    assert_eq!(short_and_long(SlidingLog::new), 390);
    assert_eq!(short_and_long(FixedWindow::new), 390);
    assert_eq!(short_and_long(SlidingWindow::new), 365);
}

#[test]
fn a_period_that_is_never_the_same_twice_starves_nobody() {
    fn drifting<A: Algorithm>(new: fn(Quota) -> A) -> usize {
        admitted(&Vec::from_iter((0..500).map(|n| new(Quota::new(10, secs(59) + ms(n)).unwrap()))))
    }
    assert_eq!(drifting(TokenBucket::new), 313);
    assert_eq!(drifting(FixedWindow::new), 310);
    assert_eq!(drifting(SlidingWindow::new), 290);
    assert_eq!(drifting(SlidingLog::new), 310);
}

/// Two pass before 3 s, and 3/6s allows three from then to 8 s. So no limiter can have admitted six by
/// then, as either quota has alone.
#[test]
fn a_change_can_put_a_window_behind_both_settings_for_a_moment() {
    fn totals(first: &str, second: &str) -> [u64; 10] {
        let clock = ManualClock::new();
        let limiter = Limiter::with_clock(SlidingLog::new(quota(first)), clock.clone());
        let mut total = 0;
        std::array::from_fn(|seconds| {
            if seconds == 3 {
                limiter.reconfigure(SlidingLog::new(quota(second)));
            }
            total += (0..).take_while(|_| limiter.try_acquire().is_ok()).count() as u64;
            clock.advance(secs(1));
            total
        })
    }
    assert_eq!(totals("2/4s", "2/4s"), [2, 2, 2, 2, 4, 4, 4, 4, 6, 6]);
    assert_eq!(totals("3/6s", "3/6s"), [3, 3, 3, 3, 3, 3, 6, 6, 6, 6]);
    assert_eq!(totals("2/4s", "3/6s"), [2, 2, 2, 3, 3, 3, 5, 5, 5, 6]);
}

#[test]
fn any_two_settings_admit_no_less_than_the_stricter_and_no_more_than_both() {
    fn check<A: alternation::RandomSettings>() {
        for (way, first_seed) in ways::<A>().into_iter().zip([0, 100, 170]) {
            let clock = ManualClock::new();
            alternation::check(&clock, |first| way(first, &clock), first_seed..first_seed + 30);
        }
    }
    check::<TokenBucket>();
    check::<LeakyBucket>();
    check::<FixedWindow>();
    check::<SlidingWindow>();
    check::<SlidingLog>();
}
