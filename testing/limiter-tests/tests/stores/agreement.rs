//! Promise 9: one random program gives the same decisions in every store.

use std::time::Duration;

use fastrand::Rng;
use limiters::*;

use crate::support::*;

/// Redis counts in microseconds, so every rate here is a whole number of them for each permit.
fn random_plan(random: &mut Rng) -> Plan {
    let mut periods = [1, 10, 60, 3_600];
    random.shuffle(&mut periods);
    let (length, usual) = (random.usize(1..=3), random.u8(..5));
    let limits = periods[..length].iter().map(|&period| {
        let quota = Quota::new([4, 5, 10, 20][random.usize(..4)], secs(period)).unwrap();
        match if random.u8(..3) == 0 { random.u8(..5) } else { usual } {
            0 => Plan::from(TokenBucket::new(quota)),
            1 => LeakyBucket::new(quota).into(),
            2 => FixedWindow::new(quota).into(),
            3 => SlidingWindow::new(quota).into(),
            _ => SlidingLog::new(quota).into(),
        }
    });
    limits.reduce(Plan::and).unwrap()
}

/// What a step gave: all but its time as text, and that time.
#[derive(Debug, PartialEq)]
struct Outcome(String, Duration);

impl Outcome {
    fn of(decision: Decision) -> Self {
        match decision {
            Ok(it) => Self(format!("{} left", it.remaining()), it.reset_after()),
            Err(it) => Self(
                format!("{:?} at {}", it.reason(), it.limit()),
                it.retry_after().unwrap_or(Duration::MAX),
            ),
        }
    }

    fn untimed(result: impl std::fmt::Debug) -> Self {
        Self(format!("{result:?}"), Duration::ZERO)
    }

    /// A change of rate rounds a bucket's level to the store's tick, and a slower rate stretches that.
    fn agrees_with(&self, other: &Self) -> bool {
        self.0 == other.0 && self.1.abs_diff(other.1) < ms(1)
    }
}

async fn trace(fleet: &Fleet, seed: u64) -> Vec<Outcome> {
    let mut random = Rng::with_seed(seed);
    let plans = [random_plan(&mut random), random_plan(&mut random)];
    let users = fleet.limiter(&format!("users{seed}"), plans[0].clone());
    let teams = fleet.limiter(&format!("teams{seed}"), random_plan(&mut random));
    let (mut lines, mut receipts, mut turn) = (vec![Outcome::untimed(&plans)], Vec::new(), 0);
    for _ in 0..120 {
        fleet.clock.advance(ms([0, 50, 400, 7_000][random.usize(..4)] * random.u64(..4)));
        turn ^= usize::from(random.u8(..15) == 0);
        let (key, cost) = (users.key_with("ann", &plans[turn]), random.u64(1..=5));
        let (action, Outcome(text, time)) = match random.u8(..20) {
            0..7 => ("take", Outcome::of(key.try_acquire_n(cost).await)),
            7..9 => ("peek", Outcome::of(key.peek(cost).await)),
            9..12 => (
                "both",
                Outcome::of(key.claim(cost).and(teams.key("t").claim(1)).try_acquire().await),
            ),
            12..15 => {
                let receipt = key.claim(cost).try_reserve().await;
                let decision =
                    receipt.as_ref().map(StoreReceipt::allowed).map_err(|denied| *denied);
                receipts.extend(receipt);
                ("reserve", Outcome::of(decision))
            }
            15..17 if !receipts.is_empty() => {
                let receipt = receipts.swap_remove(random.usize(..receipts.len()));
                ("settle", Outcome::untimed(receipt.settle(cost - 1).await))
            }
            17 if cost == 1 => {
                ("block", Outcome::untimed(users.key("ann").block_for(secs(2)).await))
            }
            _ => ("usage", Outcome::untimed(remaining(&key).await)),
        };
        let now = fleet.clock.now();
        lines.push(Outcome(format!("{now:?} plan {turn} {action} {cost}: {text}"), time));
    }
    lines
}

#[tokio::test]
async fn random_programs_give_the_same_decisions_in_memory_and_in_redis() {
    let (memory, redis) =
        (Fleet::start(StoreKind::Memory).await, Fleet::start(StoreKind::Redis).await);
    for seed in 0..150 {
        let (expected, got) = (trace(&memory, seed).await, trace(&redis, seed).await);
        for (step, got) in got.iter().enumerate() {
            let story = &expected[..=step];
            assert!(
                expected[step].agrees_with(got),
                "seed {seed}: {got:?} in Redis, {story:?} in memory"
            );
        }
    }
}

#[tokio::test]
async fn random_programs_give_the_same_decisions_in_memory_and_in_a_file_to_the_nanosecond() {
    let (memory, file) =
        (Fleet::start(StoreKind::Memory).await, Fleet::start(StoreKind::Sqlite).await);
    for seed in 0..150 {
        assert_eq!(trace(&file, seed).await, trace(&memory, seed).await, "seed {seed}");
    }
}
