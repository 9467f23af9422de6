use std::fmt;
use std::time::Duration;

use limiter_core::{Decision, Denied, Nanos};

use crate::script::Goal;
use crate::subject::Subject;
use crate::{Confirmation, RedisReceipt};

mod attempt;
mod wait;

use attempt::{Answers, Attempt};

/// A cost against one key.
#[derive(Clone)]
struct Part {
    subject: Subject,
    cost: u64,
}

/// A request for permits from `N` limits in Redis, granted by all of them or by none.
///
/// Make one with [`RedisLimit::claim`](crate::RedisLimit::claim), add limits with `and`, then use
/// it:
///
/// | | At once | Waiting |
/// |---|---|---|
/// | The cost is known | [`try_acquire`](Self::try_acquire) | [`acquire`](Self::acquire) |
/// | The cost is an estimate | [`try_reserve`](Self::try_reserve) | [`reserve`](Self::reserve) |
///
/// ```no_run
/// # use limiter_redis::RedisLimiter;
/// # use limiter_window::SlidingLog;
/// # async fn call(requests: RedisLimiter<SlidingLog>, tokens: RedisLimiter<SlidingLog>)
/// # -> Result<(), Box<dyn std::error::Error>> {
/// let call = requests.key("alice").claim(1).and(tokens.key("alice").claim(4_000));
/// let receipt = call.reserve().await?;
/// receipt.settle([1, 900]).await?;
/// # Ok(()) }
/// ```
///
/// It is one atomic step on one server, and in a Cluster if every part has the same user key.
/// Otherwise it takes two round trips: one to look at every part, and one to charge them. If
/// another caller came in between, what was charged is refunded, so there may briefly be too few
/// permits but never too many.
#[derive(Clone)]
#[must_use = "a claim takes nothing until it is acquired or reserved"]
pub struct RedisClaim<const N: usize = 1> {
    parts: [Part; N],
    timeout: Nanos,
    jitter: Nanos,
}

impl RedisClaim {
    pub(crate) fn new(subject: Subject, cost: u64) -> Self {
        Self { parts: [Part { subject, cost }], timeout: Nanos::NEVER, jitter: Nanos::ZERO }
    }
}

impl<const N: usize> RedisClaim<N> {
    /// Waits no longer than `timeout`, and one last round trip. A wait that only another process's
    /// refund could shorten to that fails at once.
    pub fn timeout(self, timeout: Duration) -> Self {
        Self { timeout: timeout.into(), ..self }
    }

    /// When there is a wait, makes it longer by a random time of up to `most`.
    pub fn jitter(self, most: Duration) -> Self {
        Self { jitter: most.into(), ..self }
    }

    /// What [`try_acquire`](Self::try_acquire) would answer, without charging.
    pub async fn peek(&self) -> Decision {
        Attempt::new(&self.parts, Goal::Peek).run().await.decision()
    }

    /// Takes the permits if every limit has them now.
    pub async fn try_acquire(&self) -> Decision {
        Attempt::new(&self.parts, Goal::Take).run().await.report()
    }

    /// Waits until every limit has given its permits, in order among this process's waiters.
    ///
    /// Dropping the future costs nothing, except during the round trip that grants it.
    pub async fn acquire(&self) -> Decision {
        wait::in_line(self, Goal::Take).await.report()
    }

    /// Like [`try_acquire`](Self::try_acquire), with a receipt to settle at the true cost.
    pub async fn try_reserve(&self) -> Result<RedisReceipt<N>, Denied> {
        receipt(Attempt::new(&self.parts, Goal::Reserve).run().await)
    }

    /// Like [`acquire`](Self::acquire), with a receipt to settle at the true cost.
    pub async fn reserve(&self) -> Result<RedisReceipt<N>, Denied> {
        receipt(wait::in_line(self, Goal::Reserve).await)
    }

    fn extend<const M: usize>(self, other: RedisClaim) -> RedisClaim<M> {
        let [last] = &other.parts;
        RedisClaim {
            parts: std::array::from_fn(|index| self.parts.get(index).unwrap_or(last).clone()),
            timeout: self.timeout.min(other.timeout),
            jitter: self.jitter.max(other.jitter),
        }
    }
}

fn receipt<const N: usize>(mut answers: Answers<'_>) -> Result<RedisReceipt<N>, Denied> {
    let allowed = answers.report()?;
    Ok(RedisReceipt::new(std::array::from_fn(|index| answers.each[index].hold.take()), allowed))
}

// Stable Rust cannot write `RedisClaim<{ N + 1 }>`.
macro_rules! sizes {
    ($($size:literal),*) => {$(
        impl RedisClaim<{ $size - 1 }> {
            /// Adds a limit, up to eight. The shorter timeout and the longer jitter apply.
            pub fn and(self, other: RedisClaim) -> RedisClaim<$size> {
                self.extend(other)
            }
        }

        impl RedisReceipt<$size> {
            /// Replaces each estimate with its true cost, in the order of the claim.
            pub fn settle(self, actual: [u64; $size]) -> Confirmation {
                self.close(actual)
            }
        }
    )*};
}

sizes!(2, 3, 4, 5, 6, 7, 8);

impl<const N: usize> fmt::Debug for RedisClaim<N> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("RedisClaim").field("limits", &N).finish_non_exhaustive()
    }
}
