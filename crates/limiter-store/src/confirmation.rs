//! Changes that nobody has to wait for: settlements, blocks, resets and releases.

use std::collections::BTreeMap;
use std::fmt;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll, Waker};

use limiter_core::Outage;
use parking_lot::Mutex;

use crate::StoreError;

/// A change that is already on its way to the store. Await it to know that it was made, and that your
/// next call comes after it; or drop it, and it is made all the same.
///
/// After an error the change may or may not have been made. It is not sent again.
#[derive(Debug, Default)]
pub struct Confirmation {
    pending: Vec<Arc<Mutex<Progress>>>,
    failure: Option<StoreError>,
}

#[derive(Debug, Default)]
struct Progress {
    result: Option<Result<(), Outage>>,
    wakers: Vec<Waker>,
}

impl Confirmation {
    pub(crate) fn failed(error: impl Into<StoreError>) -> Self {
        Self { pending: Vec::new(), failure: Some(error.into()) }
    }

    pub(crate) fn and(mut self, other: Self) -> Self {
        self.pending.extend(other.pending);
        Self { failure: self.failure.or(other.failure), ..self }
    }
}

impl Future for Confirmation {
    type Output = Result<(), StoreError>;

    fn poll(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Self::Output> {
        while let Some(change) = self.pending.last() {
            let waker = cx.waker().clone();
            let mut progress = change.lock();
            let Some(result) = progress.result else {
                if !progress.wakers.iter().any(|known| known.will_wake(&waker)) {
                    progress.wakers.push(waker);
                }
                return Poll::Pending;
            };
            drop(progress);
            self.failure = self.failure.take().or(result.err().map(StoreError::Unanswered));
            self.pending.pop();
        }
        Poll::Ready(self.failure.take().map_or(Ok(()), Err))
    }
}

/// The changes that a store has been given and has not yet answered.
#[derive(Debug, Default)]
pub(crate) struct Outstanding(Mutex<Changes>);

#[derive(Debug, Default)]
struct Changes {
    by_number: BTreeMap<u64, Arc<Mutex<Progress>>>,
    started: u64,
    /// The first since the last flush.
    failure: Option<Outage>,
}

impl Outstanding {
    /// `then` runs when the store has answered, before the confirmation is woken.
    pub(crate) fn start(
        self: &Arc<Self>,
        then: impl FnOnce() + Send + Sync + 'static,
    ) -> (Delivery, Confirmation) {
        let (progress, mut changes) = (Arc::<Mutex<Progress>>::default(), self.0.lock());
        changes.started += 1;
        let number = changes.started;
        changes.by_number.insert(number, Arc::clone(&progress));
        let delivery = Delivery {
            outstanding: Arc::clone(self),
            number,
            then: Some(Box::new(then)),
            result: Err(Outage::Disconnected),
        };
        (delivery, Confirmation { pending: vec![progress], failure: None })
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.0.lock().by_number.is_empty()
    }

    /// Confirms every change so far.
    pub(crate) fn flush(&self) -> Confirmation {
        let mut changes = self.0.lock();
        let failure = changes.failure.take().map(StoreError::Unanswered);
        Confirmation { pending: changes.by_number.values().cloned().collect(), failure }
    }
}

/// How a store says what came of a change. Dropping it says that the connection was lost.
pub struct Delivery {
    outstanding: Arc<Outstanding>,
    number: u64,
    then: Option<Box<dyn FnOnce() + Send + Sync>>,
    result: Result<(), Outage>,
}

impl Delivery {
    /// Reports `result`. This wakes tasks, so no lock should be held.
    pub fn finish(mut self, result: Result<(), Outage>) {
        self.result = result;
    }
}

impl Drop for Delivery {
    fn drop(&mut self) {
        let mut changes = self.outstanding.0.lock();
        changes.failure = changes.failure.or(self.result.err());
        let progress = changes.by_number.remove(&self.number);
        drop(changes);
        self.then.take().into_iter().for_each(|then| then());
        let done = Progress { result: Some(self.result), wakers: Vec::new() };
        let before = progress.map(|progress| std::mem::replace(&mut *progress.lock(), done));
        before.into_iter().flat_map(|progress| progress.wakers).for_each(Waker::wake);
    }
}

impl fmt::Debug for Delivery {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Delivery").finish_non_exhaustive()
    }
}
