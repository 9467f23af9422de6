use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;

type SettleCost = Box<dyn FnOnce(u64) + Send>;

/// One call's cost, priority and patience. Put a clone among the request's extensions.
///
/// ```
/// use limiter_http::Call;
///
/// let call = Call::new().cost(4_000).priority(1);
/// let request = http::Request::post("https://llm.example.com").extension(call.clone()).body(())?;
/// // Send it, read how many tokens it used, and then:
/// call.settle(900);
/// # Ok::<(), http::Error>(())
/// ```
#[derive(Clone)]
#[must_use]
pub struct Call {
    pub(super) cost: Option<u64>,
    pub(super) priority: i32,
    pub(super) timeout: Duration,
    /// That of the last time that it was sent.
    pub(super) settlement: Arc<Mutex<Option<SettleCost>>>,
}

impl Call {
    /// A call that costs 1, and waits for as long as that takes.
    pub fn new() -> Self {
        Self { cost: None, priority: 0, timeout: Duration::MAX, settlement: Arc::default() }
    }

    /// Its cost, or an estimate to [settle](Self::settle). That is charged to the limit on
    /// [tokens](crate::Upstream::tokens) if there is one, and otherwise to the limit on requests.
    pub fn cost(self, cost: u64) -> Self {
        Self { cost: Some(cost), ..self }
    }

    /// Goes ahead of this process's calls that have a lower priority. The default is 0. Only limits in a
    /// store have priorities: a `Limiter` serves in the order of arrival.
    pub fn priority(self, priority: i32) -> Self {
        Self { priority, ..self }
    }

    /// Fails, unsent, rather than wait for longer than `timeout`.
    pub fn timeout(self, timeout: Duration) -> Self {
        Self { timeout, ..self }
    }

    /// Once the response has come, replaces the [cost](Self::cost) with the true one. Otherwise the
    /// estimate stands.
    pub fn settle(&self, actual: u64) {
        let settlement = self.settlement.lock().take();
        settlement.into_iter().for_each(|settle| settle(actual));
    }
}

impl Default for Call {
    fn default() -> Self {
        Self::new()
    }
}

impl fmt::Debug for Call {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Call")
            .field("cost", &self.cost)
            .field("priority", &self.priority)
            .finish_non_exhaustive()
    }
}
