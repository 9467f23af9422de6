//! Following an upstream's headers.
//!
//! "N remain" was true when the upstream took the call, and calls that have left since are not in it. So N
//! is compared with what our own limit had left when it admitted that same call. If ours had more, somebody
//! else has spent the difference, and it is charged here too. Calls that were in flight together see the same
//! difference, so what has been charged since is taken off.
//!
//! An open estimate makes our limit look lower than it will be, and can hide such usage. So a refund is
//! given only as far as the upstream had more left than we did.

use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use http::{HeaderMap, StatusCode};
use limiter_core::Nanos;
use limiter_core::backend::{LimitStatus, Rate};
use limiter_store::StoreReceipt;
use limiter_store::backend::{BoxFuture, run_to_end};

use super::Call;
use super::history::{Account, CallHistory, SharedHistory, Totals, UpstreamLimit};
use super::upstream::{Charged, Granted};
use crate::{Allowance, Hints, Reset, Unit};

/// A charge for others' usage that began this long before an admission may not have been made by then.
const TIME_TO_CHARGE: Nanos = Nanos(50_000_000);
/// No store looks back further for such charges.
const LONGEST_CALL: Nanos = Nanos(600_000_000_000);

/// A call that a [`Pacer`](crate::Pacer) has admitted. If it gets no response, drop this: it stays
/// charged, and its seat is freed.
#[must_use]
pub struct SentCall {
    requests: Followed,
    tokens: Option<Followed>,
    seat: Option<StoreReceipt>,
    call: Call,
    longest_block: Duration,
}

/// One of our limiters, as a call found it.
struct Followed {
    charged: Charged,
    history: SharedHistory,
    account: fn(&mut CallHistory) -> &mut Account,
    admitted_at: Nanos,
    at_admission: Totals,
    /// For each of its limits, the least that the upstream says is left.
    upstream: Vec<Option<u64>>,
}

impl SentCall {
    pub(super) fn new(
        granted: Granted,
        history: SharedHistory,
        call: Call,
        longest_block: Duration,
    ) -> Self {
        let requests = Followed::new(granted.requests, &history, |it| &mut it.requests);
        let tokens =
            granted.tokens.map(|charged| Followed::new(charged, &history, |it| &mut it.tokens));
        drop(requests.stop_at_upstream_limit());
        Self { requests, tokens, seat: granted.seat, call, longest_block }
    }

    /// Follows what the response says. Returns the call's seat, if it has one: keep that until the body has
    /// been read.
    pub async fn follow(self, status: StatusCode, headers: &HeaderMap) -> Option<StoreReceipt> {
        match Hints::of(status, headers) {
            hints if hints == Hints::default() => self.obey(hints).await,
            // A caller that gives up must not lose a pause, or leave a charge half booked.
            hints => run_to_end(self.obey(hints)).await,
        }
    }

    async fn obey(self, hints: Hints) -> Option<StoreReceipt> {
        let Self { mut requests, mut tokens, seat, call, longest_block } = self;
        requests.lower(&hints, Unit::Requests).await;
        if let Some(tokens) = &mut tokens {
            tokens.lower(&hints, Unit::Tokens).await;
        }
        requests.set_upstream_limit(&hints, longest_block);
        let pause = hints.pause().filter(|pause| !pause.is_zero());
        let block = pause.map(|pause| requests.charged.limiter.block_for(pause.min(longest_block)));
        if let Some(block) = block.or_else(|| requests.stop_at_upstream_limit()) {
            block.await;
        }
        if call.cost.is_some() {
            let priced = tokens.unwrap_or(requests);
            let _earlier_attempt =
                call.settlement.lock().replace(Box::new(|actual| priced.settle(actual)));
        }
        seat
    }
}

impl Followed {
    fn new(
        charged: Charged,
        history: &SharedHistory,
        account: fn(&mut CallHistory) -> &mut Account,
    ) -> Self {
        let (admitted_at, mut open) = (charged.limiter.now(), history.lock());
        let totals = &mut account(&mut open).totals;
        totals.sent += i128::from(charged.cost);
        Self {
            charged,
            history: Arc::clone(history),
            account,
            admitted_at,
            at_admission: *totals,
            upstream: Vec::new(),
        }
    }

    /// How many more the upstream had left than the limit at `position`, less what has changed that since.
    fn surplus(&self, now: &Totals, position: usize) -> Option<i128> {
        let (before, ours) = (&self.at_admission, self.charged.statuses[position].remaining);
        let change =
            (now.refunded - before.refunded) - (now.lowered[position] - before.confirmed[position]);
        Some(i128::from((*self.upstream.get(position)?)?) - i128::from(ours) - change)
    }

    async fn lower(&mut self, hints: &Hints, unit: Unit) {
        let least = |ours: &LimitStatus| {
            let alike = hints.allowances.iter().filter(|it| it.unit == unit && !outlasts(ours, it));
            alike.map(|allowance| allowance.remaining).min()
        };
        self.upstream = self.charged.statuses.iter().map(least).collect();
        for position in 0..self.upstream.len() {
            let (now, since) = (self.charged.limiter.now(), self.admitted_at - TIME_TO_CHARGE);
            let Some((deficit, own_charges)) = self.book_deficit(position, since, now) else {
                continue;
            };
            let span = Duration::from(now - self.admitted_at + TIME_TO_CHARGE);
            let is_charged =
                self.charged.limiter.charge(position, permits(deficit), span, own_charges).await;
            let mut history = self.history.lock();
            let Account { totals, lowered_at } = (self.account)(&mut history);
            if is_charged {
                totals.confirmed[position] += deficit;
            } else {
                // Another process has charged something, and later calls will show what is still missing.
                totals.lowered[position] -= deficit;
                lowered_at
                    .iter()
                    .rposition(|&at| at == now)
                    .into_iter()
                    .for_each(|own| _ = lowered_at.remove(own));
            }
        }
    }

    /// Returns what is to be charged, and how many such charges this process has made from `since` on.
    fn book_deficit(&self, position: usize, since: Nanos, now: Nanos) -> Option<(i128, u64)> {
        let mut history = self.history.lock();
        let Account { totals, lowered_at } = (self.account)(&mut history);
        // Refunds since were each held to their own call's surplus, and prove no usage.
        let refunds = totals.refunded - self.at_admission.refunded;
        let deficit = Some(-self.surplus(totals, position)? - refunds).filter(|&it| it > 0)?;
        totals.lowered[position] += deficit;
        lowered_at.retain(|&at| at + LONGEST_CALL > now);
        let own_charges = lowered_at.iter().filter(|&&at| at >= since).count() as u64;
        lowered_at.push(now);
        Some((deficit, own_charges))
    }

    fn settle(self, actual: u64) {
        let (estimate, mut history) = (self.charged.cost, self.history.lock());
        let totals = &mut (self.account)(&mut history).totals;
        let surplus =
            (0..self.upstream.len()).filter_map(|position| self.surplus(totals, position)).min();
        let actual = actual.max(estimate.saturating_sub(surplus.map_or(u64::MAX, permits)));
        totals.refunded += i128::from(estimate) - i128::from(actual);
        drop(history);
        self.charged.admission.settle(actual);
    }

    /// The latest call's response replaces what earlier ones said.
    fn set_upstream_limit(&self, hints: &Hints, longest: Duration) {
        let windows = hints.allowances.iter().filter_map(|it| match (it.unit, it.reset?) {
            (Unit::Requests, Reset::MoreAfter(time)) => {
                Some((it.remaining, std::cmp::Reverse(time)))
            }
            _ => None,
        });
        let Some((remaining, time)) = windows.min().filter(|_| hints.retry_after.is_none()) else {
            return;
        };
        let (said_at, until) =
            (self.at_admission.sent, self.charged.limiter.now() + time.0.min(longest).into());
        let upstream_limit = &mut self.history.lock().upstream_limit;
        if upstream_limit.is_none_or(|earlier| earlier.said_at < said_at) {
            *upstream_limit =
                Some(UpstreamLimit { said_at, reached_at: said_at + i128::from(remaining), until });
        }
    }

    fn stop_at_upstream_limit(&self) -> Option<BoxFuture<()>> {
        let mut history = self.history.lock();
        let sent = history.requests.totals.sent;
        let upstream_limit =
            history.upstream_limit.take_if(|upstream_limit| sent >= upstream_limit.reached_at)?;
        drop(history);
        let (limiter, until) = (&self.charged.limiter, upstream_limit.until);
        Some(until - limiter.now())
            .filter(|time| time.0 > 0)
            .map(|time| limiter.block_for(time.into()))
    }
}

fn permits(amount: i128) -> u64 {
    amount.max(0).try_into().unwrap_or(u64::MAX)
}

/// Whether usage counts for much longer in `ours` than in the upstream's limit. A budget for the day is not
/// to be cut to what is left of a minute.
fn outlasts(ours: &LimitStatus, theirs: &Allowance) -> bool {
    let rate = Rate::new(ours.quota);
    let time_for = |permits| Duration::from(rate.time(rate.permit_ticks(permits))).as_secs_f64();
    let used =
        theirs.limit.and_then(|limit| limit.checked_sub(theirs.remaining)).filter(|&used| used > 0);
    let window = match (theirs.window, theirs.reset, theirs.limit.zip(used)) {
        (Some(window), ..) => window.as_secs_f64(),
        // A date is rounded to the second.
        (_, Some(Reset::RefilledAfter(time)), Some((limit, used))) => {
            (time.as_secs_f64() + 1.0) * limit as f64 / used as f64
        }
        (_, Some(Reset::MoreAfter(time)), Some((limit, _))) => {
            time.as_secs_f64().max(time_for(limit))
        }
        _ => return theirs.limit.is_some_and(|limit| ours.size / 2 > limit),
    };
    time_for(ours.size) > 2.0 * window
}

impl fmt::Debug for SentCall {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("SentCall").field("call", &self.call).finish_non_exhaustive()
    }
}
