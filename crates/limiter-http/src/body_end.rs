//! What waits for the end of a response's body: a seat, or a cost that is only known then.

use std::fmt;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU64};

use http::StatusCode;
use limiter_core::Admission;

/// Gives the true costs of a request.
pub(crate) type Price<T> = Box<dyn FnOnce(&T) -> Vec<u64> + Send + Sync>;

/// How a response ended, for [`Rule::settle_after_body`](crate::Rule::settle_after_body).
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct BodyEnd {
    /// The response's status.
    pub status: StatusCode,
    /// The bytes of the body that were handed to the server.
    pub bytes: u64,
    /// Whether that was all of it. If not, the client went away or the body failed.
    pub is_complete: bool,
    /// What was added to the request's [`CostMeter`].
    pub metered: u64,
}

/// Counts what a request costs while its response is streamed. Clones share the count.
#[derive(Clone, Debug, Default)]
pub struct CostMeter(Arc<AtomicU64>);

impl CostMeter {
    /// Adds `cost`.
    pub fn add(&self, cost: u64) {
        self.0.update(Relaxed, Relaxed, |sum| sum.saturating_add(cost));
    }
}

pub(crate) enum Settlement {
    Estimate,
    Known(Vec<u64>),
    AtEnd(Price<BodyEnd>, CostMeter),
}

/// Goes with a response's body. Dropping it settles the cost, and frees the seats.
pub struct BodyWatch {
    status: StatusCode,
    bytes: u64,
    is_complete: AtomicBool,
    open: Option<(Admission, Settlement)>,
}

impl BodyWatch {
    pub(crate) fn new(admission: Admission, settlement: Settlement, status: StatusCode) -> Self {
        Self { status, bytes: 0, is_complete: false.into(), open: Some((admission, settlement)) }
    }

    /// Counts a piece of the body.
    pub fn note_sent(&mut self, bytes: usize) {
        self.bytes += bytes as u64;
    }

    /// The whole body has been sent. An empty one may only ever be looked at, so this takes `&self`.
    pub fn note_complete(&self) {
        self.is_complete.store(true, Relaxed);
    }
}

impl Drop for BodyWatch {
    fn drop(&mut self) {
        match self.open.take() {
            Some((admission, Settlement::Known(costs))) => admission.settle_each(&costs),
            Some((admission, Settlement::AtEnd(price, meter))) => {
                let (is_complete, metered) =
                    (self.is_complete.load(Relaxed), meter.0.load(Relaxed));
                let end = BodyEnd { status: self.status, bytes: self.bytes, is_complete, metered };
                admission.settle_each(&price(&end));
            }
            Some((_, Settlement::Estimate)) | None => {}
        }
    }
}

impl fmt::Debug for BodyWatch {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("BodyWatch").field("bytes", &self.bytes).finish_non_exhaustive()
    }
}
