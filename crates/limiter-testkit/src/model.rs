//! Each algorithm written the slow and obvious way, sharing no code with the real one.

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

/// Remembers every admission, and replays them all for each question. Times are nanoseconds.
#[derive(Clone, Debug)]
pub struct Model {
    kind: Kind,
    permits: u128,
    period: u128,
    admitted: Vec<(u128, u128)>,
}

impl Model {
    /// An unused limit.
    pub fn new(kind: Kind, quota: Quota) -> Self {
        Self {
            kind,
            permits: quota.permits().into(),
            period: quota.period().as_nanos(),
            admitted: Vec::new(),
        }
    }

    /// The whole permits that could be taken at `now`.
    pub fn available(&self, now: u128) -> u64 {
        let Self { permits, period, .. } = *self;
        let sum_where = |counts: &dyn Fn(u128) -> bool| {
            self.admitted.iter().filter(|&&(at, _)| counts(at)).map(|&(_, cost)| cost).sum::<u128>()
        };
        let used = match self.kind {
            Kind::TokenBucket | Kind::LeakyBucket => self.level(now).div_ceil(period),
            Kind::FixedWindow => {
                let reopen = |opened: Option<u128>, at| {
                    opened.filter(|opened| at < opened + period).or(Some(at))
                };
                let times = self.admitted.iter().map(|&(at, _)| at).chain([now]);
                let opened = times.fold(None, reopen).unwrap_or(now);
                sum_where(&|at| at >= opened)
            }
            Kind::AlignedWindow => sum_where(&|at| at / period == now / period),
            Kind::SlidingWindow => {
                sum_where(&|at| at * SLOTS / period + SLOTS >= now * SLOTS / period)
            }
            Kind::SlidingLog => sum_where(&|at| now < at + period),
        };
        permits.saturating_sub(used) as u64
    }

    /// Records an admission.
    pub fn admit(&mut self, now: u128, cost: u64) {
        self.admitted.push((now, cost.into()));
    }

    /// The nanoseconds, rounded up, for a bucket's level to drain.
    pub fn time_to_drain(&self, now: u128) -> u128 {
        self.level(now).div_ceil(self.permits)
    }

    /// A bucket's level, in permits times the period.
    fn level(&self, now: u128) -> u128 {
        let (mut level, mut then) = (0u128, 0);
        for (at, cost) in self.admitted.iter().copied().chain([(now, 0)]) {
            level =
                level.saturating_sub((at - then).saturating_mul(self.permits)) + cost * self.period;
            then = at;
        }
        level
    }
}
