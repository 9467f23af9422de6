//! Keeping a seat for as long as its holder lives.

use std::sync::{Arc, Weak};
use std::task::{Wake, Waker};

use limiter_core::{Alarm, Nanos};
use parking_lot::Mutex;
use smallvec::smallvec;

use crate::key::KeyBytes;
use crate::seats::SEAT_LEASE;
use crate::settings::Rule;
use crate::shared::Shared;
use crate::step::{Action, Job, Mark};
use crate::subject::Subject;

/// Two renewals in a row can be lost before the seat is.
const INTERVAL: Nanos = Nanos(SEAT_LEASE.0 * 3 / 10);

/// Renews a seat until it is dropped. The limiter's clock does the work, on no runtime.
pub(crate) struct Renewal(Arc<Seat>);

struct Seat {
    limiter: Weak<Shared>,
    key: KeyBytes,
    rule: Arc<Rule>,
    mark: Mark,
    /// `None` once the seat is given up.
    alarm: Mutex<Option<Option<Alarm>>>,
}

impl Renewal {
    pub(crate) fn start(subject: &Subject, rule: &Arc<Rule>, mark: Mark) -> Self {
        let (limiter, key, rule) =
            (Arc::downgrade(&subject.limiter), subject.key.clone(), Arc::clone(rule));
        let seat = Arc::new(Seat { limiter, key, rule, mark, alarm: Mutex::new(Some(None)) });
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
    fn book(self: &Arc<Self>, limiter: &Shared) -> bool {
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
            let job: Job = smallvec![
                subject.step(subject.plan().successor_of(&self.rule).unwrap_or(&self.rule), action)
            ];
            drop(subject.change_alike(job));
        };
        send(Action::Renew(self.mark));
        // It may have been freed just before this took it again.
        if !self.book(&subject.limiter) {
            send(Action::Settle { mark: self.mark, actual: self.mark.cost });
        }
    }
}
