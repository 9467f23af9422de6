use core::fmt;
use core::pin::Pin;
use core::task::{Context, Poll, ready};

use crate::claim::Wait;
use crate::{Alarm, Algorithm, Limiter, Reason};

/// Pays a limiter on behalf of an adapter. An adapter has nobody to tell of a refusal, so a cost
/// that is too large is split, and a full queue is tried again.
pub(super) struct Credit<A: Algorithm> {
    limiter: Limiter<A>,
    /// Paid for and not yet spent.
    paid: u64,
    paying: Option<(u64, Wait)>,
    retry: Option<Alarm>,
}

impl<A: Algorithm> Credit<A> {
    pub(super) fn new(limiter: &Limiter<A>) -> Self {
        Self { limiter: limiter.clone(), paid: 0, paying: None, retry: None }
    }

    /// As much of `wanted` as one payment can cover.
    pub(super) fn affordable(&self, wanted: usize) -> usize {
        if wanted <= 1 { wanted } else { at_most(wanted, self.limiter.algorithm().max_cost()) }
    }

    /// Waits until some of `wanted` is paid for, and says how much. It stays paid for until spent.
    pub(super) fn poll_credit(&mut self, cx: &mut Context<'_>, wanted: usize) -> Poll<usize> {
        while self.paid == 0 && wanted > 0 {
            let Some((cost, wait)) = &mut self.paying else {
                let cost = self.affordable(wanted) as u64;
                match self.limiter.take_before_queueing(cost) {
                    Ok(_) => self.paid = cost,
                    Err(_) => self.paying = Some((cost, self.limiter.claim(cost).into_wait(false))),
                }
                continue;
            };
            let result = ready!(Pin::new(wait).poll(cx)).map(|_| *cost);
            self.paying = None;
            match result {
                Ok(paid) => self.paid = paid,
                // The limit was made smaller meanwhile.
                Err(denied) if denied.reason == Reason::TooLarge => {}
                Err(denied) => {
                    let clock = &self.limiter.cell.context.clock;
                    self.retry = clock.alarm(clock.now() + denied.wait, cx.waker());
                    return Poll::Pending;
                }
            }
        }
        Poll::Ready(at_most(wanted, self.paid))
    }

    #[cfg(feature = "std")]
    pub(super) fn block_for_credit(&mut self, wanted: usize) -> usize {
        match self.poll_credit(&mut Context::from_waker(core::task::Waker::noop()), wanted) {
            Poll::Ready(credit) => credit,
            // Setting a thread up to sleep is only worth it now.
            Poll::Pending => {
                pollster::block_on(core::future::poll_fn(|cx| self.poll_credit(cx, wanted)))
            }
        }
    }

    pub(super) fn spend(&mut self, amount: usize) {
        self.paid = self.paid.saturating_sub(amount as u64);
    }
}

fn at_most(wanted: usize, permits: u64) -> usize {
    usize::try_from(permits).map_or(wanted, |permits| wanted.min(permits))
}

impl<A: Algorithm> fmt::Debug for Credit<A> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.limiter.fmt(f)
    }
}
