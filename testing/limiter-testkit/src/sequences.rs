//! Random sequences of every operation on one limit, at ordinary and extreme settings.

use std::ops::Range;
use std::time::Duration;

use fastrand::Rng;
use limiter_core::*;

use crate::bound::{Admitted, LATENESS, assert_within_bound};
use crate::{Kind, Model, Task};

const QUOTAS: [&str; 10] = [
    "1/s",
    "10/s",
    "7/3s",
    "100/25ms",
    "3/10ns",
    "1/year",
    "1000003/day",
    "999999937/s",
    "10000000000/s",
    "18446744073709551615/hour",
];

/// Runs one sequence for each seed. The oracle checks, all along, that:
///
/// - what is charged and not refunded stays within the algorithm's bound;
/// - what remains is what a naive model has, no more and no less, through refunds and new quotas;
/// - retry times are exact;
/// - waiters are served in order, never during a block, and none is left behind.
pub fn check<A: Algorithm>(kind: Kind, new: fn(Quota) -> A, seeds: Range<u64>) {
    for seed in seeds {
        let run = std::panic::catch_unwind(std::panic::AssertUnwindSafe(|| {
            Run::new(kind, new, seed).play()
        }));
        assert!(run.is_ok(), "{kind:?} broke a promise with seed {seed}");
    }
}

struct Reserved {
    receipt: Receipt,
    cost: u64,
    record: Record,
}

/// Where an admission is in the history and in the model, if it is still there.
#[derive(Clone, Copy)]
struct Record {
    in_history: Option<usize>,
    in_model: Option<usize>,
}

struct Run<A: Algorithm> {
    kind: Kind,
    new: fn(Quota) -> A,
    random: Rng,
    clock: ManualClock,
    /// The latest that the clock has read.
    now: Duration,
    one: Limiter<A>,
    /// On odd seeds the limit is a key of this table, and its handle is let go between steps.
    table: Option<Keyed<u8, A>>,
    quota: Quota,
    blocked_until: Duration,
    /// Since the last reset or new quota.
    history: Vec<Admitted>,
    /// `None` once something has happened that it does not model.
    model: Option<Model>,
    /// Whether a waiter may have been charged before the time that the model has for it.
    has_backdated: bool,
    /// Half of the runs have no waiters and no blocks, so that their model lasts, and more changes.
    is_plain: bool,
    receipts: Vec<Reserved>,
    waiters: Vec<(Task<Result<Receipt, Denied>>, u64)>,
}

impl<A: Algorithm> Run<A> {
    fn new(kind: Kind, new: fn(Quota) -> A, seed: u64) -> Self {
        let (mut random, clock) = (Rng::with_seed(seed), ManualClock::paused());
        let quota = random_quota(&mut random);
        Self {
            one: Limiter::with_clock(new(quota), clock.clone()),
            table: (seed % 2 == 1).then(|| Keyed::with_clock(new(quota), clock.clone())),
            model: Some(Model::new(kind, quota)),
            has_backdated: false,
            is_plain: seed % 4 < 2,
            now: Duration::ZERO,
            blocked_until: Duration::ZERO,
            history: Vec::new(),
            receipts: Vec::new(),
            waiters: Vec::new(),
            kind,
            new,
            random,
            clock,
            quota,
        }
    }

    fn limiter(&self) -> Limiter<A> {
        self.table
            .as_ref()
            .map_or_else(|| self.one.clone(), |table| table.key(&0).expect("there is room"))
    }

    fn take(&self, cost: u64) -> Decision {
        self.table
            .as_ref()
            .map_or_else(|| self.one.try_acquire_n(cost), |table| table.try_acquire_n(&0, cost))
    }

    fn remaining(&self) -> u64 {
        self.take(0).expect("nothing is always there").remaining()
    }

    fn play(mut self) {
        for _ in 0..120 {
            match self.random.u8(..100) {
                0..20 => self.try_acquire(),
                20..36 => self.reserve(),
                36..44 if self.is_plain => self.reserve(),
                44..48 | 94..96 if self.is_plain => self.reconfigure(),
                36..48 => self.wait(),
                48..52 if !self.waiters.is_empty() => {
                    drop(self.waiters.remove(self.random.usize(..self.waiters.len())))
                }
                52..70 => self.settle(),
                70..94 => {
                    let pause = self.random_time();
                    self.advance(pause);
                }
                94..96 => self.block(),
                96 => self.step_back(),
                97 => self.reset(),
                98 => self.reconfigure(),
                _ => {}
            }
            self.serve_waiters();
            self.compare_with_model();
        }
        self.end_history();
        self.drain();
    }

    fn compare_with_model(&self) {
        let Some(model) = self.model.as_ref().filter(|_| self.waiters.is_empty()) else { return };
        let (remaining, expected) = (self.remaining(), model.available(self.now.as_nanos()));
        assert!(remaining >= *expected.start(), "too few: {remaining}, not {expected:?}");
        assert!(
            remaining <= *expected.end() || self.has_backdated,
            "too many: {remaining}, not {expected:?}"
        );
    }

    fn random_cost(&mut self) -> u64 {
        let permits = self.quota.permits();
        match self.random.u8(..12) {
            0 => u64::MAX,
            1 => permits,
            2 | 3 => 1,
            _ => self.random.u64(1..=permits.div_ceil(2)),
        }
    }

    fn random_time(&mut self) -> Duration {
        let period = self.quota.period();
        match self.random.u8(..16) {
            0 => Duration::from_nanos(1),
            1 => period,
            2 => period.mul_f64(3.0 * self.random.f64()),
            3 if self.random.u8(..10) == 0 => Duration::from_secs(10 * 365 * 86_400),
            _ => period.mul_f64(self.random.f64() / 4.0),
        }
    }

    fn advance(&mut self, by: Duration) {
        self.now += by;
        self.clock.set(self.now);
        // The limiter learns the time only by being called.
        self.remaining();
    }

    fn step_back(&mut self) {
        let before = self.remaining();
        self.clock.set(self.now / 2);
        assert_eq!(self.remaining(), before);
        self.clock.set(self.now);
    }

    fn record(&mut self, cost: u64, lateness: Duration) -> Record {
        assert!(self.now >= self.blocked_until, "admitted during a block");
        self.history.push(Admitted {
            earliest: self.now.saturating_sub(lateness),
            latest: self.now,
            permits: cost.into(),
        });
        let in_model = self.model.as_mut().map(|model| model.admit(self.now.as_nanos(), cost));
        Record { in_history: Some(self.history.len() - 1), in_model }
    }

    fn try_acquire(&mut self) {
        let cost = self.random_cost();
        let Err(denied) = self.take(cost) else {
            assert!(self.waiters.is_empty(), "jumped the queue");
            self.record(cost, Duration::ZERO);
            return;
        };
        assert_eq!(denied.reason() == Reason::TooLarge, cost > self.quota.permits());
        if !self.waiters.is_empty() {
            return;
        }
        assert!(self.remaining() < cost, "refused what remains");
        if let Some(wait) = denied
            .retry_after()
            .filter(|&wait| wait < 9 * self.quota.period() && self.random.bool())
        {
            self.advance(wait - Duration::from_nanos(1));
            assert!(self.take(cost).is_err(), "the retry time was late");
            self.advance(Duration::from_nanos(1));
            self.take(cost).expect("the retry time was early");
            self.record(cost, Duration::ZERO);
        }
    }

    fn reserve(&mut self) {
        let cost = self.random_cost();
        if let Ok(receipt) = self.limiter().claim(cost).try_reserve() {
            let record = self.record(cost, Duration::ZERO);
            self.receipts.push(Reserved { receipt, cost, record });
        }
    }

    fn wait(&mut self) {
        let cost = self.random_cost();
        let timeout = if self.random.bool() { Duration::MAX } else { self.random_time() };
        let claim = self.limiter().claim(cost).timeout(timeout);
        self.waiters.push((Task::start(async move { claim.reserve_async().await }), cost));
    }

    fn serve_waiters(&mut self) {
        while self
            .waiters
            .iter_mut()
            .rev()
            .map(|(task, _)| task.step())
            .filter(|&stepped| stepped)
            .count()
            > 0
        {}
        for (mut task, cost) in std::mem::take(&mut self.waiters) {
            match task.take() {
                None => self.waiters.push((task, cost)),
                Some(Err(denied)) => {
                    assert!(matches!(denied.reason(), Reason::TimedOut | Reason::TooLarge))
                }
                Some(Ok(receipt)) => {
                    assert!(self.waiters.is_empty(), "served out of order");
                    // A backdated charge can move where a fixed window opens, unseen by the model.
                    self.model.take_if(|_| self.kind == Kind::FixedWindow);
                    self.has_backdated = true;
                    let record = self.record(cost, LATENESS);
                    self.receipts.push(Reserved { receipt, cost, record });
                }
            }
        }
    }

    fn settle(&mut self) {
        if self.receipts.is_empty() {
            return;
        }
        let Reserved { receipt, cost: estimate, record } =
            self.receipts.swap_remove(self.random.usize(..self.receipts.len()));
        let actual = match self.random.u8(..40) {
            0 => self.random_cost().saturating_add(estimate),
            1..20 => 0,
            _ => self.random.u64(..=estimate),
        };
        receipt.settle(actual);
        // Debt stops growing somewhere.
        self.model
            .take_if(|_| actual > estimate && actual.max(self.quota.permits()) > u64::MAX / 1_000);
        match (&mut self.model, record.in_model) {
            (Some(model), _) if actual > estimate => {
                _ = model.admit(self.now.as_nanos(), actual - estimate)
            }
            (Some(model), Some(number)) => model.refund(number, estimate - actual),
            _ => {}
        }
        if let Some(index) = record.in_history {
            self.history[index].permits = actual.min(estimate).into();
        }
    }

    fn block(&mut self) {
        let duration = self.random_time();
        self.limiter().block_for(duration);
        (self.blocked_until, self.model) = (self.blocked_until.max(self.now + duration), None);
    }

    fn reset(&mut self) {
        self.end_history();
        self.table.as_ref().map_or_else(|| self.one.reset(), |table| table.reset(&0));
        (self.blocked_until, self.model) =
            (Duration::ZERO, Some(Model::new(self.kind, self.quota)));
        self.has_backdated = false;
        self.receipts.iter_mut().for_each(|reserved| reserved.record.in_model = None);
    }

    fn reconfigure(&mut self) {
        self.end_history();
        let (permits, period, other) =
            (self.quota.permits(), self.quota.period(), random_quota(&mut self.random));
        let (permits, period) = match self.random.u8(..6) {
            0 | 1 => (permits.saturating_add(self.random.u64(1..=permits)), period),
            2 => (permits.div_ceil(2), period),
            3 if period < Duration::from_secs(3_600) => (permits, period * 3),
            _ => (other.permits(), other.period()),
        };
        self.quota = Quota::new(permits, period).expect("neither is zero");
        self.model =
            self.model.take().and_then(|model| model.change(self.now.as_nanos(), self.quota));
        let algorithm = (self.new)(self.quota);
        match &self.table {
            Some(table) => table.reconfigure(algorithm),
            None => self.one.reconfigure(algorithm),
        }
    }

    fn end_history(&mut self) {
        assert_within_bound(self.kind, self.quota, &std::mem::take(&mut self.history));
        self.receipts.iter_mut().for_each(|reserved| reserved.record.in_history = None);
    }

    /// Every waiter is served without anything but time, and then the key goes.
    fn drain(&mut self) {
        self.reset();
        for _ in 0..=self.waiters.len() {
            self.serve_waiters();
            self.advance(2 * self.quota.period());
        }
        assert!(self.waiters.is_empty(), "a waiter was left behind");
        self.receipts.clear();
        self.advance(Duration::from_secs(2));
        assert!(self.table.as_ref().is_none_or(Keyed::is_empty), "the key stayed");
    }
}

fn random_quota(random: &mut Rng) -> Quota {
    QUOTAS[random.usize(..QUOTAS.len())].parse().expect("the quotas are valid")
}
