//! What a store has to do: apply steps atomically. Everything else is the [`Engine`](crate::Engine)'s.
//!
//! A *job* is a few [`Step`]s, each on one key under one [`LimitSpec`]. A store that can lock a key and
//! run Rust keeps a [`Record`] for each, and calls [`Record::apply`]:
//!
//! ```
//! use limiter_core::{Options, Outage};
//! use limiter_core::backend::SteadyClock;
//! use limiter_store::backend::*;
//! use limiter_store::{Blocking, Engine, OnOutage};
//! use std::collections::HashMap;
//! use std::sync::Mutex;
//!
//! struct OneMap(Mutex<HashMap<(String, KeyBytes), Record>>, SteadyClock);
//!
//! impl Backend for OneMap {
//!     fn apply(&self, job: &[Step]) -> Reply<Verdicts> {
//!         let key = (job[0].key.name().to_owned(), job[0].key.bytes().clone());
//!         let mut records = self.0.lock().unwrap();
//!         Reply::Ready(Ok(records.entry(key).or_default().apply(job, self.1.now())))
//!     }
//!
//!     fn scan(&self, _table: &Namespace, _from: ScanCursor) -> Reply<Scanned> {
//!         Reply::Ready(Err(Outage::Rejected))
//!     }
//! }
//!
//! let engine = Engine::new(OneMap(Mutex::default(), SteadyClock::of(&Options::new())), Options::new());
//! let api = engine.limiter("api", "2/s, 3/min".parse()?, OnOutage::Deny, Options::new())?;
//! assert_eq!(api.try_acquire("alice").blocking()?.remaining(), 1);
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

use std::fmt;
use std::pin::Pin;
use std::time::Duration;

pub use limiter_core::backend::ScanCursor;
use limiter_core::{ConfigError, Outage};

use crate::StoreError;
pub use crate::background::run_to_end;
pub use crate::blocking::caller_is_blocking;
pub use crate::key::KeyBytes;
pub use crate::namespace::{Namespace, StoredKey};
pub use crate::record::Record;
pub use crate::seats::{SEAT_LIFETIME, Seats};
pub use crate::settings::{AlgorithmKind, Lane, LimitSpec, Settings};
pub use crate::step::{Action, Demand, Goal, Mark, Start, Step, Verdict, Verdicts};
pub use crate::turns::{Turn, TurnKind};

/// What a store's slower calls return.
pub type BoxFuture<T> = Pin<Box<dyn Future<Output = T> + Send>>;

/// A place where limits are kept. Only the first two methods have to be written.
///
/// A store that has been silent for its [`deadline`](Self::deadline) must reply with an [`Outage`]. A
/// job whose outcome is unknown must never be applied again. Replies are polled by whichever thread
/// wakes them, so they must need no runtime of the caller's.
pub trait Backend: Send + Sync + 'static {
    /// Takes the steps in order, as one atomic change, and gives a verdict for each that decides.
    ///
    /// Jobs for one key are applied in the order of these calls. If the reply is dropped, the job need
    /// not be applied. A failure that is [`Reply::Ready`] says that it certainly was not.
    fn apply(&self, job: &[Step]) -> Reply<Verdicts>;

    /// Some of the keys in `table` that have not expired, from `from` on.
    fn scan(&self, table: &Namespace, from: ScanCursor) -> Reply<Scanned>;

    /// Whether one job may have steps on both keys. Otherwise the engine looks at each, charges
    /// each, and refunds if another caller came in between.
    fn can_join(&self, one: &StoredKey, other: &StoredKey) -> bool {
        one == other
    }

    /// Fails if the store cannot compute `spec` exactly.
    fn check(&self, _rule: &LimitSpec) -> Result<(), ConfigError> {
        Ok(())
    }

    /// How long a refusal may be repeated without asking again.
    fn remembers_refusals(&self) -> Duration {
        Duration::ZERO
    }

    /// How long the store may stay silent.
    fn deadline(&self) -> Duration {
        Duration::from_millis(250)
    }

    /// The word for this kind of store in the names of metrics.
    fn kind(&self) -> &'static str {
        "store"
    }

    /// Fails if the store cannot be used at present.
    fn ready(&self) -> BoxFuture<Result<(), StoreError>> {
        Box::pin(std::future::ready(Ok(())))
    }
}

/// A page of a scan.
#[derive(Debug, Default)]
pub struct Scanned {
    /// There may be none, even if more pages follow.
    pub keys: Vec<KeyBytes>,
    /// Where the next page starts.
    pub next: Option<ScanCursor>,
}

/// A store's answer, now or later.
#[must_use]
pub enum Reply<T> {
    /// It is known already.
    Ready(Result<T, Outage>),
    /// It is on its way.
    Pending(BoxFuture<Result<T, Unanswered>>),
}

/// Why a call has no answer.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Unanswered {
    /// What went wrong.
    pub outage: Outage,
    /// If it certainly was not, the engine can send the job's changes again.
    pub may_be_applied: bool,
}

impl Unanswered {
    /// A job that may or may not have been applied.
    pub fn in_doubt(outage: Outage) -> Self {
        Self { outage, may_be_applied: true }
    }

    /// A job that certainly was not applied.
    pub fn unapplied(outage: Outage) -> Self {
        Self { outage, may_be_applied: false }
    }
}

impl From<Unanswered> for StoreError {
    fn from(failure: Unanswered) -> Self {
        Self::Unanswered(failure.outage)
    }
}

impl<T> Reply<T> {
    /// Waits for the answer.
    pub async fn outcome(self) -> Result<T, Unanswered> {
        match self {
            Self::Ready(outcome) => outcome.map_err(Unanswered::unapplied),
            Self::Pending(outcome) => outcome.await,
        }
    }
}

impl<T> fmt::Debug for Reply<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(if matches!(self, Self::Ready(_)) { "Ready" } else { "Pending" })
    }
}
