//! The server's time, as well as this process knows it.

use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicI64, AtomicU64};

use limiter_core::backend::SteadyClock;
use limiter_core::{ManualClock, Nanos};

use super::link::Link;
use crate::algorithm::from_micros;
use crate::script::{Moment, ScriptClock};
use crate::{RedisError, RedisOptions};

/// How long a reading is good for. Two clocks drift apart by a millisecond or so in this time.
const READING_LIFE: Nanos = Nanos(60_000_000_000);

pub(super) struct ServerClock {
    local: SteadyClock,
    manual: Option<ManualClock>,
    /// The nanoseconds by which the server's clock is ahead, once that has mattered.
    lead: AtomicI64,
    /// Zero unless the service does not let scripts read the time, and this process does it for them.
    read_at: AtomicU64,
}

impl ServerClock {
    pub(super) fn new(options: &RedisOptions) -> Self {
        Self {
            local: SteadyClock::of(&options.limiter_options()),
            manual: options.manual_clock.clone(),
            lead: 0.into(),
            read_at: 0.into(),
        }
    }

    pub(super) fn moment(&self) -> Moment {
        let local = self.local.now();
        let estimate = Nanos(local.0.saturating_add_signed(self.lead.load(Relaxed)));
        let clock = match (&self.manual, self.read_at.load(Relaxed)) {
            (Some(manual), _) => ScriptClock::Manual(manual.now().into()),
            (None, 0) => ScriptClock::Own,
            (None, _) => ScriptClock::Estimated,
        };
        Moment { local, server: estimate, clock }
    }

    /// The script has just said that it was `time`.
    pub(super) fn note(&self, time: Nanos) {
        if self.read_at.load(Relaxed) == 0 {
            self.lead.store(time.0.wrapping_sub(self.local.now().0) as i64, Relaxed);
        }
    }

    /// Whether the caller is to [`read`](Self::read) the time again.
    pub(super) fn needs_reading(&self, moment: Moment) -> bool {
        let is_due = moment.clock == ScriptClock::Estimated
            && moment.local >= Nanos(self.read_at.load(Relaxed)) + READING_LIFE;
        is_due.then(|| self.read_at.store(moment.local.0, Relaxed)).is_some()
    }

    /// Asks the server, and gives scripts the time from now on.
    pub(super) async fn read(&self, link: &Link) -> Result<(), RedisError> {
        let (session, asked_at) = (link.session().await?, self.local.now());
        let (seconds, micros): (u64, u64) = session.query(&redis::cmd("TIME")).await?;
        let halfway = asked_at.0.midpoint(self.local.now().0);
        let time = from_micros(seconds.saturating_mul(1_000_000).saturating_add(micros));
        self.lead.store(time.0.wrapping_sub(halfway) as i64, Relaxed);
        self.read_at.store(asked_at.0, Relaxed);
        Ok(())
    }
}
