use core::pin::Pin;
use core::task::{Context, Poll};

use super::attempt::{Attempt, Goal, Outcome, Place};
use super::part::Part;
use crate::clock::{Alarm, SteadyClock};
use crate::{Allowed, Denied, Nanos, Receipt};

/// A claim that is being waited for. Nothing is charged until the poll that completes it.
pub(crate) struct Wait<const N: usize = 1> {
    parts: [Part; N],
    timeout: Nanos,
    most_jitter: Nanos,
    goal: Goal,
    arrived: Option<Nanos>,
    /// `None` while it is in no queue.
    place: Option<Place>,
    alarm: Option<Alarm>,
}

impl<const N: usize> Wait<N> {
    pub(super) fn new(parts: [Part; N], timeout: Nanos, most_jitter: Nanos, goal: Goal) -> Self {
        Self { parts, timeout, most_jitter, goal, arrived: None, place: None, alarm: None }
    }

    fn clock(&self) -> &SteadyClock {
        &self.parts[0].cell.context().clock
    }

    /// The same on every poll, and unlike other waiters' and other processes'.
    fn jitter(&self, arrived: Nanos) -> Nanos {
        let seed = arrived.0 ^ self.place.as_ref().map_or(0, |place| place.ticket.0);
        Nanos(fastrand::Rng::with_seed(seed).u64(..=self.most_jitter.0))
    }

    fn finish(&mut self, waited: Nanos) {
        self.alarm = None;
        if self.place.take().is_some() {
            self.parts.iter().for_each(|part| part.cell.context().report_wait(waited));
        }
    }
}

impl<const N: usize> Future for Wait<N> {
    type Output = Result<(Allowed, Option<Receipt<N>>), Denied>;

    fn poll(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Self::Output> {
        let this = self.get_mut();
        if let Some(place) = &this.place {
            place.signal.listen(cx.waker());
        }
        loop {
            let now = this.clock().now();
            let attempt = Attempt::new(&this.parts, this.goal);
            let arrived = *this.arrived.get_or_insert(now);
            let deadline = arrived + this.timeout;
            let patience = if deadline == Nanos::NEVER { deadline } else { deadline - now };
            let due = match attempt.in_line(&mut this.place, patience) {
                Outcome::Queued(due) => due,
                Outcome::Refused(denied) => {
                    this.finish(now - arrived);
                    return Poll::Ready(Err(denied));
                }
                Outcome::Granted(grant) => {
                    this.finish(now - arrived);
                    let receipt = (this.goal == Goal::Reserve)
                        .then(|| Receipt::new(this.parts.clone(), grant.charges, grant.allowed));
                    return Poll::Ready(Ok((grant.allowed, receipt)));
                }
            };
            // A new place had no waker while the locks were let go, and may have been signalled.
            if !this.place.as_ref().is_some_and(|place| place.signal.listen(cx.waker())) {
                let wake_at = deadline.min(due + this.jitter(arrived));
                this.alarm = this.clock().alarm(wake_at, cx.waker());
                return Poll::Pending;
            }
        }
    }
}

impl<const N: usize> Drop for Wait<N> {
    fn drop(&mut self) {
        if let Some(place) = &self.place {
            for part in &self.parts {
                part.cell.change(|contents| contents.line.give_up(place.ticket));
            }
        }
    }
}
