use std::time::Duration;

use limiter_core::{ManualClock, Options};

/// Everything about a file store that is not in its URL.
#[derive(Clone, Debug)]
#[must_use]
pub struct SqliteOptions {
    pub(crate) prefix: String,
    pub(crate) deadline: Duration,
    pub(crate) manual_clock: Option<ManualClock>,
}

impl SqliteOptions {
    /// The defaults.
    pub fn new() -> Self {
        Self { prefix: String::new(), deadline: Duration::from_millis(250), manual_clock: None }
    }

    /// What every limiter's name in the file begins with. There is none by default.
    pub fn prefix(self, prefix: impl Into<String>) -> Self {
        Self { prefix: prefix.into(), ..self }
    }

    /// How long a lock may be held, or the disk stall, before `OnOutage` decides. The default is 250 ms.
    pub fn deadline(self, deadline: Duration) -> Self {
        Self { deadline, ..self }
    }

    /// For tests: the store and its limiters run on `clock`.
    pub fn manual_clock(self, clock: ManualClock) -> Self {
        Self { manual_clock: Some(clock), ..self }
    }

    pub(crate) fn limiter_options(&self) -> Options {
        self.manual_clock.clone().map_or_else(Options::new, Options::with_clock)
    }
}

impl Default for SqliteOptions {
    fn default() -> Self {
        Self::new()
    }
}
