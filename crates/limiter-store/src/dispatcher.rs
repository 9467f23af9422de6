//! The engine's one way to its backend. It keeps this process's copy of each key in step with the
//! store, and the store in step with what was done without it.

use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::{Arc, Weak};
use std::task::{Wake, Waker};

use async_task::Task;
use futures_channel::oneshot::Sender;
use limiter_core::backend::SteadyClock;
use limiter_core::{Alarm, Nanos, Options};
use parking_lot::Mutex;

use crate::backend::{Backend, Reply, Unanswered};
use crate::background::spawn;
use crate::backlog::{Backlog, Missed};
use crate::confirmation::Outstanding;
use crate::key::KeyBytes;
use crate::namespace::{Namespace, StoredKey};
use crate::refusals::Refusals;
use crate::step::{Action, Job, Mark, Step, Verdicts, with_verdicts};

mod catch_up;
mod changes;
mod stand_in;

/// How often a store that has missed something is tried, if nobody asks about that key.
const RETRY_INTERVAL: Nanos = Nanos(250_000_000);

pub(crate) struct Dispatcher {
    pub(crate) backend: Box<dyn Backend>,
    pub(crate) clock: SteadyClock,
    pub(crate) refusals: Option<Refusals>,
    backlog: Backlog,
    outstanding: Outstanding,
    is_retrying: AtomicBool,
    retry: Mutex<Option<Alarm>>,
}

/// The verdicts on a job that decides.
pub(crate) struct Answered {
    pub(crate) verdicts: Verdicts,
    pub(crate) local_receipts: Vec<LocalReceipt>,
}

/// A reservation in this process's copy of a key.
pub(crate) struct LocalReceipt {
    /// The position of its step in the job.
    pub(crate) step: usize,
    pub(crate) mark: Mark,
    /// If the store has yet to hear of it, where its true cost goes.
    pub(crate) actual: Option<Sender<u64>>,
}

/// A job that has been handed over.
pub(crate) enum Dispatched {
    Plain(Reply<Verdicts>),
    Followed(Task<Result<Answered, Unanswered>>),
}

impl Dispatched {
    pub(crate) async fn outcome(self) -> Result<Answered, Unanswered> {
        match self {
            Self::Plain(reply) => {
                Ok(Answered { verdicts: reply.outcome().await?, local_receipts: Vec::new() })
            }
            Self::Followed(task) => task.await,
        }
    }
}

impl Dispatcher {
    pub(crate) fn new(backend: Box<dyn Backend>, options: &Options) -> Arc<Self> {
        let lifetime = Some(backend.remembers_refusals()).filter(|time| !time.is_zero());
        Arc::new(Self {
            backend,
            clock: SteadyClock::of(options),
            refusals: lifetime.map(Refusals::new),
            backlog: Backlog::default(),
            outstanding: Outstanding::default(),
            is_retrying: false.into(),
            retry: Mutex::default(),
        })
    }

    /// Sends steps that all decide, after whatever the store has missed of their keys.
    pub(crate) fn decide(self: &Arc<Self>, job: &[Step]) -> Dispatched {
        if self.backlog.is_empty() && !job.iter().any(|step| step.key.namespace.is_followed()) {
            return Dispatched::Plain(self.backend.apply(job));
        }
        let (this, job) = (Arc::clone(self), Job::from(job));
        Dispatched::Followed(spawn(async move {
            this.catch_up_on(&job).await?;
            let verdicts = this.backend.apply(&job).outcome().await?;
            Ok(Answered { local_receipts: this.follow(&job, &verdicts), verdicts })
        }))
    }

    async fn catch_up_on(self: &Arc<Self>, job: &[Step]) -> Result<(), Unanswered> {
        for step in job.iter().filter(|step| self.backlog.has(&step.key)) {
            let caught_up = Box::pin(self.catch_up(&step.key)).await;
            caught_up.map_err(Unanswered::unapplied)?;
        }
        Ok(())
    }

    /// Runs `work` in the background. A flush waits for it.
    pub(crate) fn track(&self, work: impl Future<Output = ()> + Send + 'static) {
        drop(self.outstanding.track(async {
            work.await;
            Ok(())
        }));
    }

    /// Sends a step that nothing depends on.
    pub(crate) fn hint(&self, step: Step) {
        spawn(self.backend.apply(&[step]).outcome()).detach();
    }

    fn follow(&self, job: &[Step], verdicts: &Verdicts) -> Vec<LocalReceipt> {
        let mut receipts = Vec::new();
        for (index, (step, verdict, was_vetoed)) in with_verdicts(job, verdicts).enumerate() {
            let (Action::Decide(demand), key) = (step.action, &step.key) else { continue };
            let was_charged = demand.was_charged(verdict, was_vetoed);
            let is_news = was_charged || verdict.decision.is_err() || verdict.block > Nanos::ZERO;
            if !is_news || !key.namespace.is_followed() {
                continue;
            }
            let may_forget = !self.backlog.has(key);
            let mark = key.namespace.table().edit(&key.bytes, |record, now| {
                record.follow(&step.spec, (demand, verdict, was_charged), now, may_forget)
            });
            let receipt = |mark| LocalReceipt { step: index, mark, actual: None };
            receipts.extend(mark.ok().flatten().map(receipt));
        }
        receipts
    }

    pub(crate) fn forget_refusal(&self, namespace: &Arc<Namespace>, key: &KeyBytes) {
        self.refusals.iter().for_each(|refusals| refusals.forget(namespace, key));
    }

    /// Notes something that the store has missed, and says whether there was room for it.
    pub(crate) fn keep(self: &Arc<Self>, key: &StoredKey, add: impl FnOnce(&mut Missed)) -> bool {
        let is_kept = self.backlog.add(key, add);
        self.retry_later();
        is_kept
    }

    /// This is on real time, whatever the limiters' clock, since that is what ends an outage.
    fn retry_later(self: &Arc<Self>) {
        if !self.backlog.is_empty() && !self.is_retrying.swap(true, SeqCst) {
            let (clock, retry) = (SteadyClock::of(&Options::new()), Retry(Arc::downgrade(self)));
            *self.retry.lock() =
                Some(clock.chore(clock.now() + RETRY_INTERVAL, Waker::from(Arc::new(retry))));
        }
    }
}

struct Retry(Weak<Dispatcher>);

impl Wake for Retry {
    fn wake(self: Arc<Self>) {
        let Some(dispatcher) = self.0.upgrade() else { return };
        let retry = async move {
            _ = dispatcher.catch_up_all().await;
            dispatcher.is_retrying.store(false, SeqCst);
            dispatcher.retry_later();
        };
        spawn(retry).detach();
    }
}
