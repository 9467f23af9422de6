use std::fmt;
use std::time::Duration;

use limiter_core::Nanos;
use smallvec::SmallVec;

use crate::lines::Lines;

use crate::subject::Subject;

mod answer;
mod attempt;
pub(crate) mod mailbox;
mod outcome;
mod places;
mod round;
mod spare;
mod together;
mod verbs;
mod wait;

/// A cost against one key.
#[derive(Clone)]
struct Part {
    subject: Subject,
    cost: u64,
}

impl Part {
    fn lines(&self) -> &Lines {
        &self.subject.limiter.namespace.lines
    }

    fn now(&self) -> Nanos {
        self.subject.limiter.context.clock.now()
    }

    /// Whether a waiter has to queue for it.
    fn is_enforced(&self) -> bool {
        self.cost > 0 && !self.subject.limiter.context.monitor.is_shadow()
    }
}

/// A request for permits from any number of keys and limiters, granted by all of them or by none.
///
/// Make one with [`KeyLimit::claim`](crate::KeyLimit::claim). Add more with [`and`](Self::and), or
/// collect a list of claims into one. Then use it:
///
/// | | At once | Waiting |
/// |---|---|---|
/// | The cost is known | [`try_acquire`](Self::try_acquire) | [`acquire`](Self::acquire) |
/// | The cost is an estimate, or there is a seat to hold | [`try_reserve`](Self::try_reserve) | [`reserve`](Self::reserve) |
///
/// ```
/// use limiter_core::Options;
/// use limiter_store::{Blocking, Engine, OnOutage, StoreClaim};
///
/// let engine = Engine::in_memory(Options::new());
/// let tokens = engine.limiter("tokens", "5_000/day".parse()?, OnOutage::Deny, Options::new())?;
/// let claim: StoreClaim = ["alice", "bob"].map(|user| tokens.key(user).claim(4_000)).into_iter().collect();
/// claim.try_reserve().blocking()?.settle([4_000, 900]);
/// assert_eq!(tokens.peek("bob", 0).blocking()?.remaining(), 4_100);
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
///
/// It is one atomic step if the store can make it one: on one Redis server, or when every part has
/// the same key. Otherwise every part is looked at and then charged. If another caller came in between,
/// what was charged is refunded, so there may briefly be too few permits but never too many.
#[derive(Clone)]
#[must_use = "a claim takes nothing until it is acquired or reserved"]
pub struct StoreClaim {
    parts: SmallVec<Part, 1>,
    timeout: Nanos,
    jitter: Nanos,
    priority: Option<i32>,
    /// Whether each limit's own decision is wanted.
    is_explained: bool,
}

impl StoreClaim {
    pub(crate) fn new(subject: Subject, cost: u64) -> Self {
        Self { parts: [Part { subject, cost }].into(), ..Self::from_iter([]) }
    }

    /// Adds the parts of `other`. The shorter timeout, the longer jitter and the higher priority apply.
    ///
    /// ```
    /// # use limiters::*;
    /// # pollster::block_on(async {
    /// # let store = Store::open("memory", OnOutage::Local).await?;
    /// let alice = store.limiter::<str>("api", "10/day".parse::<Plan>()?)?.key("alice");
    /// let team = store.limiter::<str>("teams", "3/day".parse::<Plan>()?)?.key("acme");
    /// assert_eq!(alice.claim(4).and(team.claim(4)).try_acquire().await.unwrap_err().limit(), 1);
    /// assert_eq!(alice.peek(0).await?.remaining(), 10);
    /// # Ok::<(), Box<dyn std::error::Error>>(()) }).unwrap();
    /// ```
    pub fn and(mut self, other: Self) -> Self {
        self.parts.extend(other.parts);
        Self {
            parts: self.parts,
            is_explained: false,
            timeout: self.timeout.min(other.timeout),
            jitter: self.jitter.max(other.jitter),
            priority: self.priority.max(other.priority),
        }
    }

    /// Waits no longer than `timeout`, and one last round trip. A wait that only another process's
    /// refund could shorten to that fails at once.
    ///
    /// ```
    /// # use limiters::*;
    /// # use std::time::Duration;
    /// # pollster::block_on(async {
    /// # let store = Store::open("memory", OnOutage::Local).await?;
    /// let alice = store.limiter::<str>("api", "10/day".parse::<Plan>()?)?.key("alice");
    /// alice.try_acquire_n(10).await?;
    /// let denied = alice.claim(1).timeout(Duration::from_secs(5)).acquire().await.unwrap_err();
    /// assert_eq!(denied.reason(), Reason::TimedOut);
    /// # Ok::<(), Box<dyn std::error::Error>>(()) }).unwrap();
    /// ```
    pub fn timeout(self, timeout: Duration) -> Self {
        Self { timeout: timeout.into(), ..self }
    }

    /// When there is a wait, makes it longer by a random time of up to `most`.
    pub fn jitter(self, most: Duration) -> Self {
        Self { jitter: most.into(), ..self }
    }

    /// Goes ahead of this process's waiters that have a lower priority. The default is 0, and equal
    /// ones are served in the order of arrival.
    pub fn priority(self, priority: i32) -> Self {
        Self { priority: Some(priority), ..self }
    }
}

/// A claim on nothing is always granted.
impl FromIterator<Self> for StoreClaim {
    fn from_iter<I: IntoIterator<Item = Self>>(claims: I) -> Self {
        let nothing = Self {
            parts: SmallVec::new(),
            timeout: Nanos::NEVER,
            jitter: Nanos::ZERO,
            priority: None,
            is_explained: false,
        };
        claims.into_iter().fold(nothing, Self::and)
    }
}

impl fmt::Debug for StoreClaim {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let costs: Vec<_> = self.parts.iter().map(|part| part.cost).collect();
        f.debug_struct("StoreClaim").field("costs", &costs).finish_non_exhaustive()
    }
}
