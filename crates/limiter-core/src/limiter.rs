use alloc::boxed::Box;
use alloc::sync::Arc;
use core::fmt;
use core::time::Duration;

use crate::cell::{Cell, LimitState, Signal};
use crate::context::Context;
use crate::step::Request;
use crate::{Algorithm, Claim, Clock, Decision, Denied, Monitor, Options};

/// One limit. Clones are cheap and share it.
///
/// A server that turns requests away wants [`try_acquire`](Self::try_acquire). A client that paces
/// itself wants [`acquire`](Self::acquire) or [`acquire_async`](Self::acquire_async). Timeouts,
/// estimates and several limits at once start from [`claim`](Self::claim).
///
/// ```
/// use limiter_bucket::TokenBucket;
/// use limiter_core::{Limiter, ManualClock};
/// use std::time::Duration;
///
/// let bucket = TokenBucket::new("10/s".parse()?).burst(2)?;
/// let limiter = Limiter::with_clock(bucket, ManualClock::new());
/// assert_eq!(limiter.try_acquire()?.remaining(), 1);
/// assert_eq!(limiter.try_acquire()?.remaining(), 0);
/// assert_eq!(limiter.try_acquire().unwrap_err().retry_after(), Some(Duration::from_millis(100)));
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Clone)]
pub struct Limiter<A: Algorithm> {
    pub(crate) cell: Arc<Cell<A>>,
}

impl<A: Algorithm> Limiter<A> {
    /// A limiter on real time.
    #[cfg(feature = "std")]
    pub fn new(algorithm: A) -> Self {
        Self::with_options(algorithm, Options::new())
    }

    /// A limiter on the time of `clock`.
    pub fn with_clock(algorithm: A, clock: impl Clock) -> Self {
        Self::with_options(algorithm, Options::with_clock(clock))
    }

    /// A limiter with a name, a clock, a queue length or shadow mode of your choice.
    ///
    /// ```
    /// # use limiter_bucket::*;
    /// let limiter = Limiter::with_options(TokenBucket::new("10/s".parse()?), Options::new().name("api"));
    /// assert_eq!(limiter.monitor().name(), "api");
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    pub fn with_options(algorithm: A, options: Options) -> Self {
        let (now, algorithm) = (options.clock.now(), options.clock.adapt(algorithm));
        let unused = algorithm.starting(now);
        let limit =
            LimitState { algorithm, state: unused.clone(), unused, has_own_settings: false };
        let cell = Arc::new(Cell::new(limit, Arc::new(Context::new(&options)), now, false));
        cell.context.wake_on_shadow(Arc::downgrade(&cell));
        Self { cell }
    }

    /// Takes one permit if it is there now.
    ///
    /// ```
    /// # use limiter_bucket::*;
    /// let clock = ManualClock::new();
    /// let limiter = Limiter::with_clock(TokenBucket::new("10/s".parse()?), clock.clone());
    /// assert_eq!(limiter.try_acquire()?.remaining(), 9);
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    #[inline]
    pub fn try_acquire(&self) -> Decision {
        self.cell.decide(Request::take(1))
    }

    /// Takes `n` permits if they are all there now.
    ///
    /// ```
    /// # use limiter_bucket::*;
    /// # use std::time::Duration;
    /// let clock = ManualClock::new();
    /// let limiter = Limiter::with_clock(TokenBucket::new("10/s".parse()?), clock.clone());
    /// assert_eq!(limiter.try_acquire_n(8)?.remaining(), 2);
    /// assert_eq!(limiter.try_acquire_n(3).unwrap_err().retry_after(), Some(Duration::from_millis(100)));
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    #[inline]
    pub fn try_acquire_n(&self, n: u64) -> Decision {
        self.cell.decide(Request::take(n))
    }

    /// Like [`try_acquire_n`](Self::try_acquire_n), but refuses rather than admit with a
    /// [`delay`](crate::Allowed::delay) above `max_delay`.
    ///
    /// ```
    /// # use limiter_bucket::*;
    /// # use std::time::Duration;
    /// let limiter = Limiter::with_clock(LeakyBucket::new("10/s".parse()?), ManualClock::new());
    /// let soon = || limiter.try_acquire_within(1, Duration::from_millis(150)).is_ok();
    /// assert_eq!([soon(), soon(), soon()], [true, true, false]);
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    #[inline(always)]
    pub fn try_acquire_within(&self, n: u64, max_delay: Duration) -> Decision {
        let request = Request { max_delay: max_delay.into(), ..Request::take(n) };
        self.cell.decide(request)
    }

    /// Takes as many permits as there are, from one up to `most`, and says how many that was. In
    /// shadow mode the answer is always `most`.
    ///
    /// ```
    /// # use limiter_bucket::*;
    /// let clock = ManualClock::new();
    /// let limiter = Limiter::with_clock(TokenBucket::new("10/s".parse()?), clock.clone());
    /// assert_eq!(limiter.try_acquire_up_to(7)?, 7);
    /// assert_eq!(limiter.try_acquire_up_to(7)?, 3);
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    pub fn try_acquire_up_to(&self, most: u64) -> Result<u64, Denied> {
        let (taken, _) = self.take_up_to(most, |n| self.try_acquire_n(n))?;
        Ok(if self.monitor().is_shadow() { most } else { taken })
    }

    pub(crate) fn take_up_to<T>(
        &self,
        most: u64,
        take: impl Fn(u64) -> Result<T, Denied>,
    ) -> Result<(u64, T), Denied> {
        let mut asked = most;
        loop {
            asked = asked.min(self.peek(0)?.remaining.max(1));
            match take(asked) {
                // Another thread got in between. Asking for less each time bounds the loop.
                Err(_) if asked > 1 => asked -= 1,
                result => return result.map(|taken| (asked, taken)),
            }
        }
    }

    /// What [`try_acquire_n`](Self::try_acquire_n) would answer, without charging. `peek(0)` always
    /// passes, and tells what remains.
    ///
    /// ```
    /// # use limiter_bucket::*;
    /// let clock = ManualClock::new();
    /// let limiter = Limiter::with_clock(TokenBucket::new("10/s".parse()?), clock.clone());
    /// assert_eq!(limiter.peek(4)?.remaining(), 6);
    /// assert_eq!(limiter.peek(0)?.remaining(), 10);
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    #[inline]
    pub fn peek(&self, n: u64) -> Decision {
        self.cell.decide(Request::peek(n))
    }

    /// Blocks the thread until it has a permit. Waiters are served in the order of arrival.
    ///
    /// ```
    /// # use limiter_bucket::*;
    /// # use std::time::Duration;
    /// let clock = ManualClock::new();
    /// let limiter = Limiter::with_clock(TokenBucket::new("10/s".parse()?), clock.clone());
    /// limiter.try_acquire_n(10)?;
    /// limiter.acquire()?;
    /// assert_eq!(clock.now(), Duration::from_millis(100));
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    #[cfg(feature = "std")]
    pub fn acquire(&self) -> Decision {
        self.acquire_n(1)
    }

    /// Blocks the thread until it has `n` permits. Fails if they can never fit or the queue is full.
    ///
    /// ```
    /// # use limiter_bucket::*;
    /// # use std::time::Duration;
    /// let clock = ManualClock::new();
    /// let limiter = Limiter::with_clock(TokenBucket::new("10/s".parse()?), clock.clone());
    /// limiter.acquire_n(10)?;
    /// limiter.acquire_n(5)?;
    /// assert_eq!(clock.now(), Duration::from_millis(500));
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    #[cfg(feature = "std")]
    pub fn acquire_n(&self, n: u64) -> Decision {
        self.take_before_queueing(n).or_else(|_| self.claim(n).acquire())
    }

    /// Waits, on any runtime, until it has a permit. Dropping the future before then costs nothing.
    ///
    /// ```
    /// # use limiter_bucket::*;
    /// # use std::time::Duration;
    /// # pollster::block_on(async {
    /// let clock = ManualClock::new();
    /// let limiter = Limiter::with_clock(TokenBucket::new("10/s".parse()?), clock.clone());
    /// limiter.try_acquire_n(10)?;
    /// limiter.acquire_async().await?;
    /// assert_eq!(clock.now(), Duration::from_millis(100));
    /// # Ok::<(), Box<dyn std::error::Error>>(()) }).unwrap();
    /// ```
    #[inline]
    pub fn acquire_async(&self) -> impl Future<Output = Decision> + Send {
        self.acquire_n_async(1)
    }

    /// Waits, on any runtime, until it has `n` permits.
    ///
    /// ```
    /// # use limiter_bucket::*;
    /// # pollster::block_on(async {
    /// let clock = ManualClock::new();
    /// let limiter = Limiter::with_clock(TokenBucket::new("10/s".parse()?), clock.clone());
    /// assert_eq!(limiter.acquire_n_async(4).await?.remaining(), 6);
    /// # Ok::<(), Box<dyn std::error::Error>>(()) }).unwrap();
    /// ```
    #[inline]
    pub async fn acquire_n_async(&self, n: u64) -> Decision {
        match self.take_before_queueing(n) {
            Ok(allowed) => Ok(allowed),
            // Boxed, so that the future of a permit that is free stays small.
            Err(_) => Ok(Box::pin(self.claim(n).into_wait(false)).await?.0),
        }
    }

    /// A refusal here is not final, so it is not reported.
    #[inline(always)]
    pub(crate) fn take_before_queueing(&self, n: u64) -> Decision {
        self.cell.decide(Request::take_or_queue(n))
    }

    /// Describes a request for `n` permits, to give it a timeout, jitter, a receipt or more limits.
    ///
    /// ```
    /// # use limiter_bucket::*;
    /// # use std::time::Duration;
    /// let clock = ManualClock::new();
    /// let limiter = Limiter::with_clock(TokenBucket::new("10/s".parse()?), clock.clone());
    /// assert_eq!(limiter.claim(4).timeout(Duration::from_secs(1)).acquire()?.remaining(), 6);
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    pub fn claim(&self, n: u64) -> Claim {
        Claim::new(self.cell.clone(), n)
    }

    /// Admits nothing for `duration`, as after an upstream's `Retry-After`. Waiters are held too.
    ///
    /// This never shortens a block. A bucket saves up no permits meanwhile, so no flood follows.
    ///
    /// ```
    /// # use limiter_bucket::*;
    /// # use std::time::Duration;
    /// let clock = ManualClock::new();
    /// let limiter = Limiter::with_clock(TokenBucket::new("10/s".parse()?), clock.clone());
    /// limiter.block_for(Duration::from_secs(30));
    /// assert_eq!(limiter.try_acquire().unwrap_err().retry_after(), Some(Duration::from_secs(30)));
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    pub fn block_for(&self, duration: Duration) {
        self.cell.with_contents(|contents| contents.block_for(duration.into()));
    }

    /// Forgets all usage and ends any block.
    ///
    /// ```
    /// # use limiter_bucket::*;
    /// let clock = ManualClock::new();
    /// let limiter = Limiter::with_clock(TokenBucket::new("10/s".parse()?), clock.clone());
    /// limiter.try_acquire_n(10)?;
    /// limiter.reset();
    /// assert_eq!(limiter.peek(0)?.remaining(), 10);
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    pub fn reset(&self) {
        Signal::wake(self.cell.with_contents(|contents| contents.reset()));
    }

    /// Changes the quota or other settings. What has been used stays used.
    ///
    /// ```
    /// # use limiter_bucket::*;
    /// let clock = ManualClock::new();
    /// let limiter = Limiter::with_clock(TokenBucket::new("10/s".parse()?), clock.clone());
    /// limiter.try_acquire_n(8)?;
    /// limiter.reconfigure(TokenBucket::new("100/s".parse()?));
    /// assert_eq!(limiter.peek(0)?.remaining(), 92);
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    pub fn reconfigure(&self, algorithm: A) {
        let algorithm = self.cell.context.clock.adapt(algorithm);
        Signal::wake(self.cell.with_contents(|contents| {
            contents.limit.has_own_settings = true;
            contents.reconfigure(&algorithm)
        }));
    }

    /// The settings now in force.
    pub fn algorithm(&self) -> A {
        self.cell.with_contents(|contents| contents.limit.algorithm.clone())
    }

    #[cfg(feature = "std")]
    pub(crate) fn context(&self) -> &Context {
        &self.cell.context
    }

    /// The limiter's name and shadow mode.
    pub fn monitor(&self) -> &Monitor {
        &self.cell.context.monitor
    }
}

impl<A: Algorithm> fmt::Debug for Limiter<A> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Limiter").field(&self.algorithm()).finish()
    }
}
