//! Each algorithm written the slow and obvious way, sharing no code with the real one.

use std::ops::RangeInclusive;

use limiter_core::Quota;

/// Which rule a limit follows, with its default settings.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[expect(missing_docs, reason = "each is named for its algorithm")]
pub enum Kind {
    TokenBucket,
    LeakyBucket,
    FixedWindow,
    AlignedWindow,
    SlidingWindow,
    SlidingLog,
}

impl Kind {
    /// The most that a limit of `permits` admits in any span of one period.
    pub fn bound(self, permits: u64) -> u64 {
        match self {
            Self::SlidingWindow | Self::SlidingLog => permits,
            _ => 2 * permits,
        }
    }
}

const SLOTS: u128 = 10;
const DAY: u128 = 86_400_000_000_000;

/// The period of "1/year", which an aligned window takes from the calendar.
pub(crate) const YEAR: u128 = DAY * 1_461 / 4;

#[derive(Clone, Copy, Debug)]
struct Rate {
    permits: u128,
    period: u128,
}

impl From<Quota> for Rate {
    fn from(quota: Quota) -> Self {
        Self { permits: quota.permits().into(), period: quota.period().as_nanos() }
    }
}

#[derive(Clone, Copy, Debug)]
enum Event {
    Admission(Admission),
    Change { at: u128, rate: Rate },
}

#[derive(Clone, Copy, Debug)]
struct Admission {
    at: u128,
    /// What was charged, less what has been refunded.
    cost: u128,
    /// It expired under an earlier period, and so need not count under a longer one.
    has_expired: bool,
    /// A window does not know just when it was, so after a change of period it may count as of then,
    /// and at what it cost then.
    moved: Option<(u128, u128)>,
}

/// Remembers all that has happened, and goes through it again for each question. A refund rewrites
/// history: the admission never cost more. Times are nanoseconds.
#[derive(Clone, Debug)]
pub struct Model {
    kind: Kind,
    first_rate: Rate,
    rate: Rate,
    longest_period: u128,
    has_changed_period: bool,
    admitted: u128,
    events: Vec<Event>,
    /// For a fixed window: when the last one opened, or `None` if a change of period has hidden that.
    opened: Option<u128>,
}

impl Model {
    /// An unused limit.
    pub fn new(kind: Kind, quota: Quota) -> Self {
        let rate = Rate::from(quota);
        let longest_period = rate.period;
        Self {
            kind,
            first_rate: rate,
            rate,
            longest_period,
            has_changed_period: false,
            admitted: 0,
            events: Vec::new(),
            opened: Some(0),
        }
    }

    /// The whole permits that could be taken at `now`. That is one number, unless a change of
    /// settings has left the limit some freedom.
    pub fn available(&self, now: u128) -> RangeInclusive<u64> {
        let (least_used, most_used) = match self.kind {
            Kind::TokenBucket | Kind::LeakyBucket => {
                let (level, rounding) = self.level(now);
                let permits = |level: u128| level.div_ceil(self.rate.period);
                (permits(level.saturating_sub(rounding)), permits(level + rounding))
            }
            // Counts that are kept for other settings stop at this.
            _ if self.has_changed_period && self.admitted > u64::MAX.into() => (0, u128::MAX),
            _ => (self.least_used(now), self.most_used(now)),
        };
        let left = |used| self.rate.permits.saturating_sub(used) as u64;
        left(most_used)..=left(least_used)
    }

    /// Records an admission, and returns its number.
    pub fn admit(&mut self, now: u128, cost: u64) -> usize {
        if self.kind == Kind::FixedWindow && self.opened.is_some() && self.most_used(now) == 0 {
            self.opened = Some(now);
        }
        let admission = Admission { at: now, cost: cost.into(), has_expired: false, moved: None };
        self.admitted += admission.cost;
        self.events.push(Event::Admission(admission));
        self.events.len() - 1
    }

    /// Lowers the cost of the admission with this `number`.
    pub fn refund(&mut self, number: usize, amount: u64) {
        if let Event::Admission(admission) = &mut self.events[number] {
            admission.cost -= u128::from(amount);
        }
    }

    /// Changes the quota. Gives up if that makes a bucket too small for its level.
    pub fn change(mut self, now: u128, quota: Quota) -> Option<Self> {
        let (before, rate) = (self.clone(), Rate::from(quota));
        if rate.period != self.rate.period {
            (self.opened, self.has_changed_period) = (None, true);
            self.longest_period = self.longest_period.max(rate.period);
            let memory = 2 * self.longest_period;
            for event in &mut self.events {
                let Event::Admission(admission) = event else { continue };
                admission.has_expired |= !before.counts(admission.at, now);
                let (latest, cost) = admission.moved.unwrap_or((admission.at, admission.cost));
                if self.kind != Kind::SlidingLog && now < latest + memory {
                    admission.moved = Some((now, cost));
                }
            }
        }
        self.rate = rate;
        self.events.push(Event::Change { at: now, rate });
        let is_bucket = matches!(self.kind, Kind::TokenBucket | Kind::LeakyBucket);
        let (level, rounding) = self.level(now);
        (!is_bucket || level + rounding <= rate.permits * rate.period).then_some(self)
    }

    /// The nanoseconds, rounded up, for a bucket's level to drain.
    pub fn time_to_drain(&self, now: u128) -> u128 {
        self.level(now).0.div_ceil(self.rate.permits)
    }

    fn admissions(&self) -> impl Iterator<Item = Admission> {
        self.events.iter().filter_map(|event| match *event {
            Event::Admission(admission) => Some(admission),
            Event::Change { .. } => None,
        })
    }

    /// Whether a window counts at `now` what was admitted at `at`, or may if that cannot be told.
    fn counts(&self, at: u128, now: u128) -> bool {
        let period = self.rate.period;
        match (self.kind, self.opened) {
            (Kind::FixedWindow, Some(opened)) => at >= opened && now < opened + period,
            (Kind::AlignedWindow, _) if period == YEAR => year_of(at) == year_of(now),
            (Kind::AlignedWindow, _) => at / period == now / period,
            (Kind::SlidingWindow, _) => at * SLOTS / period + SLOTS >= now * SLOTS / period,
            _ => now < at + period,
        }
    }

    fn least_used(&self, now: u128) -> u128 {
        let is_certain = |it: &Admission| match self.kind {
            Kind::FixedWindow => self.opened.is_some(),
            Kind::AlignedWindow => it.moved.is_none() && !it.has_expired,
            _ => !it.has_expired,
        };
        self.admissions()
            .filter(|it| is_certain(it) && self.counts(it.at, now))
            .map(|it| it.cost)
            .sum()
    }

    fn most_used(&self, now: u128) -> u128 {
        let each = self.admissions().map(|it| it.moved.unwrap_or((it.at, it.cost)));
        each.filter(|&(at, _)| self.counts(at, now)).map(|(_, cost)| cost).sum()
    }

    /// A bucket's level, in permits times the period, and how far changes of rate may have rounded it.
    fn level(&self, now: u128) -> (u128, u128) {
        let (mut level, mut rounding, mut then, mut rate) = (0u128, 0, 0, self.first_rate);
        for event in self.events.iter().copied().chain([Event::Change { at: now, rate: self.rate }])
        {
            let (Event::Admission(Admission { at, .. }) | Event::Change { at, .. }) = event;
            level = level.saturating_sub((at - then).saturating_mul(rate.permits));
            then = at;
            match event {
                Event::Admission(admission) => level += admission.cost * rate.period,
                Event::Change { rate: new, .. }
                    if (new.permits, new.period) != (rate.permits, rate.period) =>
                {
                    let convert = |amount: u128| {
                        amount / rate.period * new.period
                            + amount % rate.period * new.period / rate.period
                    };
                    // What one nanosecond drains, for the level and again for a receipt's mark.
                    rounding = convert(rounding) + 2 * new.permits.min(new.period) + 2;
                    (level, rate) = (convert(level), new);
                }
                Event::Change { .. } => {}
            }
        }
        (level, rounding)
    }
}

fn year_of(time: u128) -> u128 {
    let is_leap = |year: u128| {
        year.is_multiple_of(4) && (!year.is_multiple_of(100) || year.is_multiple_of(400))
    };
    let (mut year, mut days) = (1970, time / DAY);
    while days >= 365 + u128::from(is_leap(year)) {
        (year, days) = (year + 1, days - 365 - u128::from(is_leap(year)));
    }
    year
}
