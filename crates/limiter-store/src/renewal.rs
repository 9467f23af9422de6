//! Keeping a seat for as long as its holder lives.

use std::sync::{Arc, Weak};
use std::task::{Wake, Waker};

use limiter_core::{Alarm, Nanos};
use parking_lot::Mutex;

use crate::key::KeyBytes;
use crate::limiter_state::LimiterState;
use crate::seats::SEAT_LIFETIME;
use crate::settings::LimitSpec;
use crate::step::{Action, Job, Mark};
use crate::subject::Subject;

/// Two renewals in a row can be lost before the seat is.
const INTERVAL: Nanos = Nanos(SEAT_LIFETIME.0 * 3 / 10);

/// Renews a seat until it is dropped. The limiter's clock does the work, on no runtime.
pub(crate) struct Renewal(Arc<Seat>);

struct Seat {
    limiter: Weak<LimiterState>,
    key: KeyBytes,
    spec: Arc<LimitSpec>,
    mark: Mark,
    /// `None` once the seat is given up.
    alarm: Mutex<Option<Option<Alarm>>>,
}

impl Renewal {
    pub(crate) fn start(subject: &Subject, spec: &Arc<LimitSpec>, mark: Mark) -> Self {
        let (limiter, key, spec) =
            (Arc::downgrade(&subject.limiter), subject.key.clone(), Arc::clone(spec));
        let seat = Arc::new(Seat { limiter, key, spec, mark, alarm: Mutex::new(Some(None)) });
        seat.book(&subject.limiter);
        Self(seat)
    }
}

impl Drop for Renewal {
    fn drop(&mut self) {
        let alarm = self.0.alarm.lock().take();
        drop(alarm);
    }
}

impl Seat {
    /// Books the next renewal, and says whether the seat is still held.
    fn book(self: &Arc<Self>, limiter: &LimiterState) -> bool {
        let clock = &limiter.context.clock;
        let mut alarm = Some(clock.chore(clock.now() + INTERVAL, Waker::from(Arc::clone(self))));
        let is_held = self.alarm.lock().as_mut().map(|booked| std::mem::swap(booked, &mut alarm));
        is_held.is_some()
    }
}

impl Wake for Seat {
    fn wake(self: Arc<Self>) {
        let Some(limiter) = self.limiter.upgrade() else { return };
        let subject = Subject { limiter, key: self.key.clone(), own_plan: None };
        let send = |action| {
            let job: Job =
                [subject
                    .step(subject.plan().successor_of(&self.spec).unwrap_or(&self.spec), action)]
                .into();
            drop(subject.change_alike(job));
        };
        send(Action::Renew(self.mark));
        // It may have been freed just before this took it again.
        if !self.book(&subject.limiter) {
            send(Action::Settle { mark: self.mark, actual: self.mark.cost });
        }
    }
}
