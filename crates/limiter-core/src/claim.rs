use alloc::sync::Arc;
use core::fmt;
use core::time::Duration;

use crate::cell::AnyCell;
use crate::{Decision, Denied, Nanos, Receipt};

mod attempt;
pub(crate) mod part;
mod wait;

use attempt::{Admitted, Attempt, Goal};
use part::Part;
pub(crate) use wait::Wait;

/// A request for permits from `N` limits, granted by all of them or by none.
///
/// Make one with [`Limiter::claim`](crate::Limiter::claim), add limits with `and`, then use it:
///
/// | | At once | Blocking | Async |
/// |---|---|---|---|
/// | The cost is known | [`try_acquire`](Self::try_acquire) | [`acquire`](Self::acquire) | [`acquire_async`](Self::acquire_async) |
/// | The cost is an estimate | [`try_reserve`](Self::try_reserve) | [`reserve`](Self::reserve) | [`reserve_async`](Self::reserve_async) |
///
/// ```
/// use limiter_bucket::TokenBucket;
/// use limiter_core::{Limiter, ManualClock};
/// use limiter_window::SlidingLog;
///
/// let clock = ManualClock::new();
/// let requests = Limiter::with_clock(TokenBucket::new("500/min".parse()?), clock.clone());
/// let tokens = Limiter::with_clock(SlidingLog::new("5_000/min".parse()?), clock);
/// let call = requests.claim(1).and(tokens.claim(4_000));
///
/// let receipt = call.reserve()?;
/// assert_eq!(call.try_acquire().unwrap_err().limit(), 1); // the tokens, not the requests
/// receipt.settle([1, 900]);
/// assert_eq!(call.try_acquire()?.remaining(), 100);
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
///
/// A waiter holds its place at each limit up to the first that refuses it, taking keys before
/// unkeyed limits and otherwise going by the order given. So list the narrowest first (user, then
/// organisation), and a user who is over quota holds nobody else up.
#[derive(Clone)]
#[must_use = "a claim takes nothing until it is acquired or reserved"]
pub struct Claim<const N: usize = 1> {
    parts: [Part; N],
    timeout: Nanos,
    jitter: Nanos,
}

impl Claim {
    #[inline]
    pub(crate) fn new(cell: Arc<dyn AnyCell>, cost: u64) -> Self {
        Self { parts: [Part { cell, cost }], timeout: Nanos::NEVER, jitter: Nanos::ZERO }
    }
}

impl<const N: usize> Claim<N> {
    /// Waits no longer than `timeout`. A wait that is certain to be longer fails at once.
    ///
    /// ```
    /// # use limiter_bucket::*;
    /// # use std::time::Duration;
    /// let clock = ManualClock::new();
    /// let limiter = Limiter::with_clock(TokenBucket::new("10/s".parse()?), clock.clone());
    /// limiter.try_acquire_n(10)?;
    /// let denied = limiter.claim(5).timeout(Duration::from_millis(499)).acquire().unwrap_err();
    /// assert_eq!(denied.reason(), Reason::TimedOut);
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    pub fn timeout(self, timeout: Duration) -> Self {
        Self { timeout: timeout.into(), ..self }
    }

    /// When there is a wait, makes it longer by a random time of up to `most`.
    ///
    /// ```
    /// # use limiter_bucket::*;
    /// # use std::time::Duration;
    /// let clock = ManualClock::new();
    /// let limiter = Limiter::with_clock(TokenBucket::new("10/s".parse()?), clock.clone());
    /// limiter.try_acquire_n(10)?;
    /// limiter.claim(1).jitter(Duration::from_millis(50)).acquire()?;
    /// assert!((100..=150).contains(&clock.now().as_millis()));
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    pub fn jitter(self, most: Duration) -> Self {
        Self { jitter: most.into(), ..self }
    }

    /// What [`try_acquire`](Self::try_acquire) would answer, without charging.
    pub fn peek(&self) -> Decision {
        self.attempt(Goal::Peek).map(|grant| grant.allowed)
    }

    /// Takes the permits if every limit has them now.
    ///
    /// ```
    /// # use limiter_bucket::*;
    /// let clock = ManualClock::new();
    /// let limiter = Limiter::with_clock(TokenBucket::new("10/s".parse()?), clock.clone());
    /// let small = Limiter::with_clock(TokenBucket::new("3/s".parse()?), clock);
    /// assert_eq!(limiter.claim(4).and(small.claim(4)).try_acquire().unwrap_err().limit(), 1);
    /// assert_eq!(limiter.peek(0)?.remaining(), 10);
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    #[inline]
    pub fn try_acquire(&self) -> Decision {
        match &self.parts[..] {
            [only] => only.cell.take(only.cost),
            _ => self.attempt(Goal::Acquire).map(|grant| grant.allowed),
        }
    }

    /// Blocks the thread until every limit has given its permits.
    ///
    /// ```
    /// # use limiter_bucket::*;
    /// # use std::time::Duration;
    /// let clock = ManualClock::new();
    /// let limiter = Limiter::with_clock(TokenBucket::new("10/s".parse()?), clock.clone());
    /// let both = limiter.claim(10).and(Limiter::with_clock(TokenBucket::new("1/min".parse()?), clock.clone()).claim(1));
    /// both.acquire()?;
    /// both.acquire()?;
    /// assert_eq!(clock.now(), Duration::from_secs(60));
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    #[cfg(feature = "std")]
    pub fn acquire(&self) -> Decision {
        pollster::block_on(self.acquire_async())
    }

    /// Waits, on any runtime, until every limit has given its permits. Dropping the future before
    /// then costs nothing.
    pub async fn acquire_async(&self) -> Decision {
        Ok(self.clone().into_wait(false).await?.0)
    }

    /// Like [`try_acquire`](Self::try_acquire), with a receipt to settle at the true cost.
    ///
    /// ```
    /// # use limiter_bucket::*;
    /// let clock = ManualClock::new();
    /// let limiter = Limiter::with_clock(TokenBucket::new("10/s".parse()?), clock.clone());
    /// limiter.claim(8).try_reserve()?.settle(3);
    /// assert_eq!(limiter.peek(0)?.remaining(), 7);
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    #[inline]
    pub fn try_reserve(&self) -> Result<Receipt<N>, Denied> {
        let grant = match &self.parts[..] {
            [only] => only
                .cell
                .reserve(only.cost)
                .map(|(allowed, charge)| Admitted { allowed, charges: [charge; N] })?,
            _ => self.attempt(Goal::Reserve)?,
        };
        Ok(Receipt::new(self.parts.clone(), grant.charges, grant.allowed))
    }

    /// Like [`acquire`](Self::acquire), with a receipt to settle at the true cost.
    #[cfg(feature = "std")]
    pub fn reserve(&self) -> Result<Receipt<N>, Denied> {
        pollster::block_on(self.reserve_async())
    }

    /// Like [`acquire_async`](Self::acquire_async), with a receipt to settle at the true cost.
    ///
    /// ```
    /// # use limiter_bucket::*;
    /// # pollster::block_on(async {
    /// let clock = ManualClock::new();
    /// let limiter = Limiter::with_clock(TokenBucket::new("10/s".parse()?), clock.clone());
    /// let receipt = limiter.claim(8).reserve_async().await?;
    /// assert_eq!(receipt.allowed().remaining(), 2);
    /// # Ok::<(), Box<dyn std::error::Error>>(()) }).unwrap();
    /// ```
    pub async fn reserve_async(&self) -> Result<Receipt<N>, Denied> {
        let (_, receipt) = self.clone().into_wait(true).await?;
        Ok(receipt.expect("a receipt was asked for"))
    }

    pub(crate) fn into_wait(self, reserves: bool) -> Wait<N> {
        Wait::new(
            self.parts,
            self.timeout,
            self.jitter,
            if reserves { Goal::Reserve } else { Goal::Acquire },
        )
    }

    fn attempt(&self, goal: Goal) -> Result<Admitted<N>, Denied> {
        Attempt::new(&self.parts, goal).at_once()
    }

    fn extend<const M: usize>(self, other: Claim) -> Claim<M> {
        const { assert!(M == N + 1) };
        let mut parts = self.parts.into_iter().chain(other.parts);
        Claim {
            parts: core::array::from_fn(|_| parts.next().expect("M is N + 1")),
            timeout: self.timeout.min(other.timeout),
            jitter: self.jitter.max(other.jitter),
        }
    }
}

// Stable Rust cannot write `Claim<{ N + 1 }>`.
macro_rules! claims_grow {
    ($($from:literal to $to:literal),*) => {$(
        impl Claim<$from> {
            /// Adds a limit, up to eight. The shorter timeout and the longer jitter apply.
            pub fn and(self, other: Claim) -> Claim<$to> {
                self.extend(other)
            }
        }

        impl Receipt<$to> {
            /// Replaces each estimate with its true cost, in the order of the claim.
            pub fn settle(mut self, actual: [u64; $to]) {
                self.close(actual);
            }
        }
    )*};
}

claims_grow!(1 to 2, 2 to 3, 3 to 4, 4 to 5, 5 to 6, 6 to 7, 7 to 8);

impl<const N: usize> fmt::Debug for Claim<N> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let costs = self.parts.each_ref().map(|part| part.cost);
        f.debug_struct("Claim").field("costs", &costs).finish_non_exhaustive()
    }
}
