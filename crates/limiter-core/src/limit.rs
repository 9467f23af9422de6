//! One interface over keyed limits, wherever they are kept.

use std::borrow::Borrow;
use std::fmt;
use std::pin::Pin;
use std::task::{Context, Poll};
use std::time::Duration;

use crate::clock::SteadyClock;
use crate::{
    Algorithm, Allowed, Decision, Denied, Key, KeyRef, Keyed, Limiter, Monitor, Quota, Receipt,
};

mod status;

pub use status::{LimitRole, LimitStatus, Statuses};

/// A limit for keys of type `Q`, in memory or in another store. Middleware is written against this.
///
/// ```
/// use limiter_bucket::TokenBucket;
/// use limiter_core::{Ask, Keyed, Limit};
///
/// # #[tokio::main(flavor = "current_thread")]
/// # async fn main() -> Result<(), Box<dyn std::error::Error>> {
/// let per_user: Keyed<String, _> = Keyed::new(TokenBucket::new("10/min".parse()?));
/// let limit: &dyn Limit<str> = &per_user;
/// assert_eq!(limit.ask("alice", Ask::new(3)).await?.allowed().remaining(), 7);
/// # Ok(()) }
/// ```
pub trait Limit<Q: ?Sized>: Send + Sync {
    /// The quota in force.
    fn quota(&self) -> Quota;

    /// The limit's name and shadow mode.
    fn monitor(&self) -> &Monitor;

    /// The limit's time.
    fn clock(&self) -> SteadyClock {
        SteadyClock::of(&crate::Options::new())
    }

    /// Describes the limit after `decision`, which it has just made on the spot.
    fn status(&self, _key: &Q, _decision: Decision) -> Option<LimitStatus> {
        None
    }

    /// Starts a request against `key`'s limit.
    fn ask(&self, key: &Q, ask: Ask) -> Answer;
}

/// What is asked of a [`Limit`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Ask {
    /// How many permits.
    pub cost: u64,
    /// How long to wait for them. With `None` the answer is as from `try_acquire_n`.
    pub wait: Option<Duration>,
    /// Whether the cost is an estimate, to be [settled](Admission::settle).
    pub is_estimate: bool,
}

impl Ask {
    /// Asks for `cost` permits now.
    pub const fn new(cost: u64) -> Self {
        Self { cost, wait: None, is_estimate: false }
    }
}

/// A store's receipt, with its type hidden.
pub trait Settle: Send + Sync {
    /// Replaces each estimate with its true cost, without waiting for the store. One cost is that of all.
    fn settle(self: Box<Self>, actual: &[u64]);
}

impl Settle for Receipt {
    fn settle(self: Box<Self>, actual: &[u64]) {
        if let [actual] = *actual {
            Receipt::<1>::settle(*self, actual);
        }
    }
}

/// A request that a [`Limit`] admitted.
pub struct Admission {
    allowed: Allowed,
    receipt: Option<Box<dyn Settle>>,
}

impl Admission {
    /// An admission whose cost can be settled through `receipt`.
    pub fn with_receipt(allowed: Allowed, receipt: impl Settle + 'static) -> Self {
        Self { allowed, receipt: Some(Box::new(receipt)) }
    }

    /// The limit just after the charge.
    pub fn allowed(&self) -> Allowed {
        self.allowed
    }

    /// Replaces the cost with the true one, if it was [asked](Ask::is_estimate) as an estimate.
    pub fn settle(self, actual: u64) {
        self.settle_each(&[actual]);
    }

    /// [`settle`](Self::settle), with a cost for each part of a claim.
    pub fn settle_each(self, actual: &[u64]) {
        if let Some(receipt) = self.receipt {
            receipt.settle(actual);
        }
    }
}

impl From<Allowed> for Admission {
    #[inline]
    fn from(allowed: Allowed) -> Self {
        Self { allowed, receipt: None }
    }
}

impl From<Receipt> for Admission {
    fn from(receipt: Receipt) -> Self {
        Self::with_receipt(receipt.allowed(), receipt)
    }
}

impl fmt::Debug for Admission {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Admission").field("allowed", &self.allowed).finish_non_exhaustive()
    }
}

/// The future of [`Limit::ask`]. In memory it is complete, and allocates nothing, unless it has
/// to queue.
#[must_use = "the request may not have been decided yet"]
pub struct Answer(Progress);

/// A result, and the status of each limit if that is not left to [`Limit::status`].
pub type Explained = (Result<Admission, Denied>, Statuses);

enum Progress {
    Decided(Option<Result<Admission, Denied>>),
    Pending(Pin<Box<dyn Future<Output = Explained> + Send>>),
}

impl Answer {
    /// An answer that is already known.
    #[inline]
    pub fn ready(result: Result<Admission, Denied>) -> Self {
        Self(Progress::Decided(Some(result)))
    }

    /// An answer that has to be waited for, in a queue or from another store.
    pub fn pending(answer: impl Future<Output = Explained> + Send + 'static) -> Self {
        Self(Progress::Pending(Box::pin(answer)))
    }

    /// Waits for the result, and the statuses that come with one that was not known at once.
    pub fn poll_explained(&mut self, cx: &mut Context<'_>) -> Poll<Explained> {
        match &mut self.0 {
            Progress::Decided(result) => {
                Poll::Ready((result.take().expect("polled after completion"), Statuses::new()))
            }
            Progress::Pending(answer) => answer.as_mut().poll(cx),
        }
    }

    /// The result if it is already known, or else the future back.
    #[inline]
    pub fn now(self) -> Result<Result<Admission, Denied>, Self> {
        match self.0 {
            Progress::Decided(Some(result)) => Ok(result),
            progress => Err(Self(progress)),
        }
    }

    #[inline]
    fn decided(decision: Decision) -> Self {
        Self::ready(decision.map(Admission::from))
    }
}

impl Future for Answer {
    type Output = Result<Admission, Denied>;

    fn poll(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Self::Output> {
        self.poll_explained(cx).map(|(result, _)| result)
    }
}

impl fmt::Debug for Answer {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Answer").finish_non_exhaustive()
    }
}

/// One limit for every key.
impl<Q: ?Sized, A: Algorithm> Limit<Q> for Limiter<A> {
    fn quota(&self) -> Quota {
        self.algorithm().quota()
    }

    fn monitor(&self) -> &Monitor {
        self.monitor()
    }

    fn clock(&self) -> SteadyClock {
        self.context().clock.clone()
    }

    fn status(&self, _key: &Q, decision: Decision) -> Option<LimitStatus> {
        Some(
            LimitStatus::new(self.monitor(), &self.algorithm(), decision)
                .sharpened(|| self.peek(1)),
        )
    }

    fn ask(&self, _key: &Q, ask: Ask) -> Answer {
        if ask.wait.is_some()
            && !ask.is_estimate
            && let Ok(allowed) = self.take_before_queueing(ask.cost)
        {
            return Answer::decided(Ok(allowed));
        }
        match ask.wait {
            Some(wait) => {
                let (limiter, wait) =
                    (self.clone(), self.claim(ask.cost).timeout(wait).into_wait(ask.is_estimate));
                Answer::pending(async move {
                    let result = wait.await;
                    let decision =
                        result.as_ref().map(|(allowed, _)| *allowed).map_err(|denied| *denied);
                    let admit = |(allowed, receipt): (Allowed, Option<Receipt>)| {
                        receipt.map_or(allowed.into(), Admission::from)
                    };
                    (result.map(admit), limiter.status(&(), decision).into_iter().collect())
                })
            }
            None if ask.is_estimate => {
                Answer::ready(self.claim(ask.cost).try_reserve().map(Admission::from))
            }
            None => Answer::decided(self.try_acquire_n(ask.cost)),
        }
    }
}

impl<K: Key + Borrow<Q>, Q: KeyRef<K> + ?Sized, A: Algorithm> Limit<Q> for Keyed<K, A> {
    #[inline]
    fn quota(&self) -> Quota {
        self.algorithm().quota()
    }

    fn monitor(&self) -> &Monitor {
        self.monitor()
    }

    fn clock(&self) -> SteadyClock {
        self.context().clock.clone()
    }

    #[inline]
    fn status(&self, key: &Q, decision: Decision) -> Option<LimitStatus> {
        Some(
            LimitStatus::new(self.monitor(), &self.algorithm(), decision)
                .sharpened(|| self.peek(key, 1)),
        )
    }

    #[inline(always)]
    fn ask(&self, key: &Q, ask: Ask) -> Answer {
        let plain = match ask {
            Ask { is_estimate: true, .. } => None,
            Ask { wait: None, .. } => Some(self.try_acquire_n(key, ask.cost)),
            Ask { wait: Some(_), .. } => self.take_before_queueing(key, ask.cost),
        };
        match plain {
            Some(decision) => Answer::decided(decision),
            None => self
                .key(key)
                .map_or_else(|denied| Answer::ready(Err(denied)), |limiter| limiter.ask(key, ask)),
        }
    }
}
