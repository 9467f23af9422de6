//! The contract suite through `Store`, and promise 11.

use std::cell::Cell;
use std::time::Duration;

use limiter_testkit::alternation::{self, RandomSettings, Take};
use limiter_testkit::{Kind, Subject, contract_suite};
use limiters::*;

use crate::support::*;

struct InStore {
    limit: KeyLimit,
    fleet: Fleet,
}

impl Subject for InStore {
    fn tick(&self) -> Duration {
        Duration::from_nanos(if self.fleet.server.is_some() { 1_000 } else { 1 })
    }

    fn clock(&self) -> &ManualClock {
        &self.fleet.clock
    }

    fn try_acquire_n(&self, n: u64) -> Decision {
        self.limit.try_acquire_n(n).blocking()
    }

    fn peek(&self, n: u64) -> Decision {
        self.limit.peek(n).blocking()
    }
}

fn subject(kind: StoreKind, plan: impl Into<Plan>) -> Box<dyn Subject> {
    let fleet = Fleet::start(kind).blocking();
    Box::new(InStore { limit: fleet.limiter("contract", plan).key("subject"), fleet })
}

fn check_plans_in_turn<A: RandomSettings>(kind: StoreKind)
where
    Plan: From<A>,
{
    let (fleet, made) = (Fleet::start(kind).blocking(), Cell::new(0));
    let unused = |first: A| -> Take<A> {
        let limiter = fleet.limiter(&made.replace(made.get() + 1).to_string(), first);
        Box::new(move |settings| {
            limiter.key_with("k", &settings.clone().into()).try_acquire().blocking().is_ok()
        })
    };
    alternation::check(&fleet.clock, unused, 8..11);
}

macro_rules! suites {
    ($($module:ident: $store:expr),*) => {$(
        mod $module {
            use super::*;

            contract_suite!(token_bucket, Kind::TokenBucket, |it| subject($store, TokenBucket::new(it)));
            contract_suite!(leaky_bucket, Kind::LeakyBucket, |it| subject($store, LeakyBucket::new(it)));
            contract_suite!(fixed_window, Kind::FixedWindow, |it| subject($store, FixedWindow::new(it)));
            contract_suite!(aligned_window, Kind::AlignedWindow, |it| {
                subject($store, FixedWindow::new(it).aligned())
            });
            contract_suite!(sliding_window, Kind::SlidingWindow, |it| {
                subject($store, SlidingWindow::new(it))
            });
            contract_suite!(sliding_log, Kind::SlidingLog, |it| subject($store, SlidingLog::new(it)));

            #[test]
            fn plans_in_turn_gain_and_lose_nothing() {
                check_plans_in_turn::<TokenBucket>($store);
                check_plans_in_turn::<LeakyBucket>($store);
                check_plans_in_turn::<FixedWindow>($store);
                check_plans_in_turn::<SlidingWindow>($store);
                check_plans_in_turn::<SlidingLog>($store);
            }
        }
    )*};
}

suites!(memory: StoreKind::Memory, sqlite: StoreKind::Sqlite, redis: StoreKind::Redis);
