//! Calls that alternate between settings gain and lose nothing, in any store.

use std::ops::Range;
use std::time::Duration;

use fastrand::Rng;
use limiter_bucket::{LeakyBucket, TokenBucket};
use limiter_core::{Algorithm, Limiter, ManualClock, Quota};
use limiter_window::{FixedWindow, SlidingLog, SlidingWindow};

const STEPS: u32 = 600;

/// Takes a permit from one limit under the given settings, and says whether it was there.
pub type Take<A> = Box<dyn Fn(&A) -> bool>;

/// Tries each of `settings` in turn, one call every `step` for `duration`. Returns the admissions.
pub fn in_turn<A>(
    clock: &ManualClock,
    take: &Take<A>,
    settings: &[A],
    step: Duration,
    duration: Duration,
) -> usize {
    let calls = settings.iter().cycle().take(duration.div_duration_f64(step) as usize);
    calls.filter(|settings| (take(settings), clock.advance(step)).0).count()
}

/// For each seed, callers who want all that they can get switch between two random settings: on
/// every call, at random, or after long runs. They get at least what the stricter gives alone, and
/// at most what the two give together.
///
/// A count that is taken just after both settings would have refilled alone can find them behind. So
/// one pair in a thousand may take longer to draw level, but it must do so to the last permit.
///
/// `unused` makes a limit on `clock`.
pub fn check<A: RandomSettings>(
    clock: &ManualClock,
    unused: impl Fn(A) -> Take<A>,
    seeds: Range<u64>,
) {
    let mut may_be_late = (seeds.end - seeds.start) / 1_000;
    for seed in seeds {
        let mut random = Rng::with_seed(seed);
        let pair = [A::random(&mut random), A::random(&mut random)];
        clock.advance(Duration::from_millis(random.u64(..100_000)));
        let alone = pair.clone().map(|settings| Limiter::with_clock(settings, clock.clone()));
        let (take, longest_run) = (unused(pair[0].clone()), [1, 3, 150][random.usize(..3)]);
        let (mut admitted, mut admitted_alone, mut run, mut turn) = (0, [0; 2], 0, 0);
        for step in 0..10 * STEPS {
            if step >= STEPS && admitted_alone.iter().any(|&alone| admitted >= alone) {
                break;
            }
            if step == STEPS {
                let Some(fewer) = may_be_late.checked_sub(1) else { break };
                may_be_late = fewer;
            }
            if run == 0 {
                (run, turn) = (random.u32(1..=longest_run), 1 - turn);
            }
            run -= 1;
            admitted += (0..).take_while(|_| take(&pair[turn])).count();
            for (limiter, admitted) in alone.iter().zip(&mut admitted_alone) {
                *admitted += (0..).take_while(|_| limiter.try_acquire().is_ok()).count();
            }
            clock.advance(Duration::from_millis(100));
        }
        let [one, other] = admitted_alone;
        assert!(
            (one.min(other)..=one + other).contains(&admitted),
            "seed {seed}: {admitted} admitted, and alone {admitted_alone:?}, runs of {longest_run}, {pair:?}"
        );
    }
}

fn quota(random: &mut Rng) -> Quota {
    let seconds = [2, 2, 3, 7, 20, 3_600][random.usize(..6)];
    Quota::new(random.u64(1..=12), Duration::from_secs(seconds)).expect("neither is zero")
}

fn margin(random: &mut Rng) -> Duration {
    Duration::from_millis([0, 250][random.usize(..2)])
}

/// An algorithm that [`check`] can try.
pub trait RandomSettings: Algorithm {
    /// Small quotas, of seconds or an hour.
    fn random(random: &mut Rng) -> Self;
}

impl RandomSettings for TokenBucket {
    fn random(random: &mut Rng) -> Self {
        Self::new(quota(random)).burst(random.u64(1..=20)).expect("a burst")
    }
}

impl RandomSettings for LeakyBucket {
    fn random(random: &mut Rng) -> Self {
        Self::new(quota(random)).capacity(random.u64(1..=20)).expect("a capacity")
    }
}

impl RandomSettings for FixedWindow {
    fn random(random: &mut Rng) -> Self {
        let window = Self::new(quota(random)).margin(margin(random)).expect("a short margin");
        if random.bool() { window.aligned() } else { window }
    }
}

impl RandomSettings for SlidingWindow {
    fn random(random: &mut Rng) -> Self {
        let window = Self::new(quota(random)).slots([1, 10, 60][random.usize(..3)]);
        window
            .and_then(|window| window.margin(margin(random)))
            .expect("few slots and a short margin")
    }
}

impl RandomSettings for SlidingLog {
    fn random(random: &mut Rng) -> Self {
        Self::new(quota(random)).margin(margin(random)).expect("a short margin")
    }
}
