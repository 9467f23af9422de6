//! Leases: permits that a process takes ahead for a busy key, and spends in memory.
//!
//! A key's [`Stock`](stock::Stock) counts its calls. Once there are enough, an [`Order`] reserves permits in the store,
//! and becomes a [`Grant`]. Halfway through that a timer orders the next one, and when that arrives what is
//! left of the old one goes back. No caller waits for any of this: without stock, it asks the store itself.

use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use std::sync::{Arc, Weak};
use std::task::{Wake, Waker};
use std::time::Duration;

use limiter_core::{Allowed, ConfigError, Decision, Nanos};

use crate::Plan;
use crate::blocking::in_background;
use crate::dispatcher::Dispatcher;
use crate::key::KeyBytes;
use crate::limiter_state::LimiterState;
use crate::lines::Rank;
use crate::namespace::{Namespace, StoredKey};
use crate::plan_id::PlanId;

mod grant;
mod order;
pub(crate) mod stock;
mod terms;

use grant::{Ended, Grant};
use order::Order;
use stock::Stocks;
use terms::Terms;

const SHORTEST_LEASE: Duration = Duration::from_millis(10);
const LONGEST_LEASE: Duration = Duration::from_secs(60);

/// Keys that find no room go without leases.
const MOST_BYTES: usize = 64 << 20;

/// Fails if `time` is outside 10 ms to a minute.
pub fn check_lease_time(time: Duration) -> Result<Duration, ConfigError> {
    match (SHORTEST_LEASE..=LONGEST_LEASE).contains(&time) {
        true => Ok(time),
        false => Err(ConfigError::new("lease", format_args!("{time:?}"), "10 ms to 1 minute")),
    }
}

impl LimiterState {
    pub(crate) fn set_lease_time(&self, time: Option<Duration>) -> Result<(), ConfigError> {
        let time = Nanos::from(time.map(check_lease_time).transpose()?.unwrap_or_default());
        if !self.engine.is_memory && time > Nanos::ZERO {
            // On the store's clock, since that is what a lease is measured by.
            let options = self.engine.options.clone().max_bytes(MOST_BYTES);
            let label = format!("{}/leases", self.context.monitor.name());
            self.namespace.stocks.get_or_init(|| Stocks::new(&options.name(label)));
        }
        if self.lease_time.swap(time.0, SeqCst) != time.0 {
            self.end_leases();
        }
        Ok(())
    }

    #[inline(always)]
    fn stocks(&self) -> Option<&Stocks> {
        self.namespace.stocks.get().filter(|_| self.lease_time.load(Relaxed) > 0)
    }

    fn terms(&self, plan: &Plan) -> Option<Terms> {
        Terms::of(plan, Nanos(self.lease_time.load(Relaxed)))
    }

    /// Takes `cost` from the stock, if there is plenty.
    #[inline(always)]
    pub(crate) fn spend_stock(&self, key: &KeyBytes, plan: PlanId, cost: u64) -> Option<Allowed> {
        self.stocks()?.edit_known(
            key,
            false,
            #[inline(always)]
            |stock, now| stock.spend_plenty(plan, cost, now),
        )
    }

    /// Takes `cost` from the stock if it is there, and orders or returns stock as the call shows the need.
    pub(crate) fn take_leased(
        self: &Arc<Self>,
        key: &KeyBytes,
        own_plan: Option<&Plan>,
        cost: u64,
    ) -> Option<Allowed> {
        let stocks = self.stocks().filter(|_| cost > 0 && !self.has_waiters(key))?;
        let usual = self.plan.load();
        let plan = own_plan.unwrap_or(&usual);
        let Some(terms) = self.terms(plan) else {
            self.end_lease(key);
            return None;
        };
        let call = stocks.edit(key, |stock, now| stock.serve(plan, terms, cost, now)).ok()?;
        self.give_back(key, call.ended);
        call.order.into_iter().for_each(|order| self.send(key, order));
        call.allowed
    }

    /// What [`take_leased`](Self::take_leased) would admit with.
    pub(crate) fn peek_leased(&self, key: &KeyBytes, plan: &Plan, cost: u64) -> Option<Allowed> {
        let stocks = self.stocks().filter(|_| !self.has_waiters(key))?;
        stocks.edit_known(key, false, |stock, now| stock.peek(plan, cost, now))
    }

    /// Each limit as the stock knows it, for headers.
    pub(crate) fn leased_limits(&self, key: &KeyBytes) -> Vec<Decision> {
        let limits =
            |stocks: &Stocks| stocks.edit_known(key, false, |stock, now| stock.limits(now));
        self.stocks().and_then(limits).unwrap_or_default()
    }

    /// Gives `key`'s stock back, and any that is on its way when that arrives.
    pub(crate) fn end_lease(&self, key: &KeyBytes) {
        if let Some(stocks) = self.namespace.stocks.get() {
            self.give_back(key, stocks.edit(key, |stock, _| stock.give_up()).ok().flatten());
        }
    }

    pub(crate) fn end_leases(&self) {
        end_all(&self.engine.dispatcher, &self.namespace);
    }

    fn has_waiters(&self, key: &KeyBytes) -> bool {
        self.namespace.lines.ahead_of(key, Rank::arriving(0)).is_some()
    }

    fn stored_key(&self, key: &KeyBytes) -> StoredKey {
        StoredKey { namespace: Arc::clone(&self.namespace), bytes: key.clone() }
    }

    fn give_back(&self, key: &KeyBytes, ended: Option<Ended>) {
        if let Some(ended) = ended {
            ended.settle(&self.engine.dispatcher, self.stored_key(key));
        }
    }

    fn send(self: &Arc<Self>, key: &KeyBytes, order: Order) {
        let (dispatcher, key) = (Arc::clone(&self.engine.dispatcher), self.stored_key(key));
        let (job, sent_at) = (order.job(&key, |spec| self.start(spec)), dispatcher.clock.now());
        let (reply, limiter) = (in_background(|| dispatcher.decide(&job)), Arc::downgrade(self));
        self.engine.dispatcher.track(async move {
            let reply = order.read(reply.outcome().await, sent_at);
            let stocks = key.namespace.stocks.get().expect("the order came from there");
            let ended = stocks.edit(&key.bytes, |stock, now| stock.receive(&order, &reply, now));
            let ended = ended.unwrap_or_else(|_| [reply.clone().ok().map(Ended::unspent), None]);
            ended.into_iter().flatten().for_each(|ended| ended.settle(&dispatcher, key.clone()));
            if let Ok(grant) = reply {
                Review::book(&limiter, &dispatcher, &key.bytes, &grant);
            }
        });
    }
}

/// Gives back the stock of every key under one name.
pub(crate) fn end_all(dispatcher: &Arc<Dispatcher>, namespace: &Arc<Namespace>) {
    let Some(stocks) = namespace.stocks.get() else { return };
    let mut all = Vec::new();
    stocks.edit_all(|key, stock| all.extend(stock.give_up().map(|ended| (key.clone(), ended))));
    for (bytes, ended) in all {
        ended.settle(dispatcher, StoredKey { namespace: Arc::clone(namespace), bytes });
    }
}

/// A timer's look at a grant: halfway through to order the next, and at its end to give it back.
struct Review {
    limiter: Weak<LimiterState>,
    key: KeyBytes,
    grant: Weak<Grant>,
    due: Nanos,
}

impl Review {
    fn book(
        limiter: &Weak<LimiterState>,
        dispatcher: &Dispatcher,
        key: &KeyBytes,
        grant: &Arc<Grant>,
    ) {
        let clock = &dispatcher.clock;
        let book = |due| {
            let review = Self {
                limiter: limiter.clone(),
                key: key.clone(),
                grant: Arc::downgrade(grant),
                due,
            };
            clock.punctual_chore(due, Waker::from(Arc::new(review)))
        };
        let halfway = Some(grant.halfway()).filter(|&halfway| halfway < grant.ends_at);
        grant.keep_alarms([halfway, Some(grant.ends_at)].map(|due| due.map(book)));
    }
}

impl Wake for Review {
    fn wake(self: Arc<Self>) {
        let (Some(limiter), Some(grant)) = (self.limiter.upgrade(), self.grant.upgrade()) else {
            return;
        };
        let stocks = limiter.namespace.stocks.get().expect("the grant was put there");
        if let Ok((ended, order)) =
            stocks.edit(&self.key, |stock, now| stock.review(&grant, self.due, now))
        {
            limiter.give_back(&self.key, ended);
            order.into_iter().for_each(|order| limiter.send(&self.key, order));
        }
    }
}
