use std::fmt;
use std::num::NonZeroU32;
use std::str::FromStr;
use std::sync::{Arc, LazyLock, OnceLock};

use limiter_bucket::{LeakyBucket, TokenBucket};
use limiter_core::backend::{Rate, SteadyClock};
use limiter_core::{Algorithm, ConfigError, Nanos, Quota, Reason, nonzero};
use limiter_window::{FixedWindow, SlidingLog, SlidingWindow};

use crate::plan_id::{PlaceInPlan, PlanId};
use crate::settings::{AlgorithmKind, Lane, LimitSpec, Settings};

mod text;

pub(crate) use text::PlanText;

const MOST_LIMITS: usize = 8;

/// Up to eight limits that decide as one: all are charged, or none is. Clones are cheap.
///
/// Text gives a token bucket for each quota. Any algorithm converts into a plan, or joins one.
///
/// ```
/// use limiter_store::Plan;
/// use limiter_window::FixedWindow;
///
/// let free: Plan = "10/s, 300/min".parse()?;
/// let pro = "100/s".parse::<Plan>()?.and(FixedWindow::new("100_000/month".parse()?).aligned());
/// assert_eq!(free.to_string(), "10/s, 300/min");
/// assert_eq!(pro.quotas().nth(1).map(|quota| quota.permits()), Some(100_000));
/// assert_eq!("unlimited".parse::<Plan>()?, Plan::unlimited());
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Clone)]
pub struct Plan(Arc<Limits>);

struct Limits {
    id: PlanId,
    /// Never empty. A plan with no limits has one that only looks for a block.
    specs: Vec<Arc<LimitSpec>>,
    kind: PlanKind,
    fault: Option<ConfigError>,
    on_real_time: OnceLock<Plan>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum PlanKind {
    Limited,
    Unlimited,
    Zero,
}

impl Plan {
    /// Admits everything and counts nothing. A block still holds.
    pub fn unlimited() -> Self {
        Self::without_limits(PlanKind::Unlimited)
    }

    /// Refuses everything, with [`Reason::ZeroQuota`].
    pub fn zero() -> Self {
        Self::without_limits(PlanKind::Zero)
    }

    /// This plan's limits, and then those of `other`.
    ///
    /// ```
    /// # use limiters::*;
    /// let plan = "10/s".parse::<Plan>()?.and(SlidingLog::new("300/min".parse()?));
    /// assert_eq!(plan.to_string(), "10/s, 300/min");
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    #[must_use]
    pub fn and(self, other: impl Into<Self>) -> Self {
        let other = other.into();
        match (self.0.kind, other.0.kind) {
            (PlanKind::Zero, _) | (_, PlanKind::Unlimited) => self,
            (PlanKind::Unlimited, _) | (_, PlanKind::Zero) => other,
            _ => Self::of(self.settings().chain(other.settings()).collect()),
        }
    }

    /// Each limit's quota, in the order that [`Denied::limit`](limiter_core::Denied::limit) counts.
    pub fn quotas(&self) -> impl Iterator<Item = Quota> {
        self.settings().map(|settings| settings.quota())
    }

    /// The first limit's quota. A plan that is unlimited or zero has none, and gives the largest.
    pub fn first_quota(&self) -> Quota {
        self.quotas().next().unwrap_or(Quota::per_second(NonZeroU32::MAX))
    }

    /// Whether the plan can be used. One that comes with a call, and cannot, refuses that call with
    /// [`Reason::InvalidPlan`].
    ///
    /// ```
    /// # use limiters::*;
    /// let plan: Plan = "10/s".parse()?;
    /// assert!(plan.check().is_ok());
    /// assert!(plan.and(TokenBucket::new("20/s".parse()?)).check().is_err());
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    ///
    /// # Errors
    ///
    /// If it has over eight limits, or two of one algorithm and period.
    pub fn check(&self) -> Result<(), ConfigError> {
        self.0.fault.clone().map_or(Ok(()), Err)
    }

    /// Each limit's algorithm and settings.
    pub fn settings(&self) -> impl Iterator<Item = Settings> {
        self.specs().iter().filter(|_| self.is_limited()).map(|spec| spec.settings)
    }

    #[inline]
    pub(crate) fn id(&self) -> PlanId {
        self.0.id
    }

    #[inline]
    pub(crate) fn specs(&self) -> &[Arc<LimitSpec>] {
        &self.0.specs
    }

    /// Whether it has limits, and so is neither unlimited nor zero.
    #[inline]
    pub fn is_limited(&self) -> bool {
        self.0.kind == PlanKind::Limited
    }

    /// The only limit, if the plan is that plain.
    #[inline]
    pub(crate) fn only_spec(&self) -> Option<&Arc<LimitSpec>> {
        self.specs().first().filter(|_| self.specs().len() == 1 && self.is_limited())
    }

    /// Why a request of `cost` can never pass, and at which limit.
    #[inline]
    pub(crate) fn never_admits(&self, cost: u64) -> Option<(Reason, usize)> {
        match self.0.kind {
            PlanKind::Zero if cost > 0 => Some((Reason::ZeroQuota, 0)),
            PlanKind::Limited => {
                let too_small =
                    self.specs().iter().position(|spec| cost > spec.settings.max_cost());
                too_small.map(|limit| (Reason::TooLarge, limit))
            }
            _ => None,
        }
    }

    /// The limit of this plan that keeps its usage where `earlier` did.
    pub(crate) fn successor_of(&self, earlier: &LimitSpec) -> Option<&Arc<LimitSpec>> {
        let period = |spec: &LimitSpec| spec.settings.quota().period_nanos();
        self.specs().iter().find(|spec| {
            let are_alone = spec.lane == Lane::Only && earlier.lane == Lane::Only;
            spec.is_charged
                && spec.settings.kind() == earlier.settings.kind()
                && (are_alone || period(spec) == period(earlier))
        })
    }

    /// How many permits its slowest limit gives in `time`.
    pub(crate) fn permits_in(&self, time: Nanos) -> u64 {
        let each = self.quotas().map(Rate::new).map(|rate| rate.permits(rate.time_ticks(time)));
        each.min().unwrap_or(u64::MAX)
    }

    /// A number below 2^52 that stands for its quotas, in every process.
    pub(crate) fn fingerprint(&self) -> u64 {
        let numbers = self.quotas().flat_map(|quota| [quota.permits(), quota.period_nanos().0]);
        numbers.fold(0, |sum: u64, number| sum.wrapping_mul(1_000_003).wrapping_add(number))
            % (1 << 52)
    }

    pub(crate) fn has(&self, kind: AlgorithmKind) -> bool {
        self.settings().any(|settings| settings.kind() == kind)
    }

    pub(crate) fn shares_an_algorithm_with(&self, other: &Self) -> bool {
        self.settings().any(|settings| other.has(settings.kind()))
    }

    /// The same plan, for use on `clock`. Only a fixed window can depend on that.
    pub(crate) fn on_clock(&self, clock: &SteadyClock) -> Self {
        if self.has(AlgorithmKind::FixedWindow) {
            let adapted =
                || Self::of(self.settings().map(|settings| clock.adapt(settings)).collect());
            return if clock.is_real() {
                self.0.on_real_time.get_or_init(adapted).clone()
            } else {
                adapted()
            };
        }
        self.clone()
    }

    /// One limit of each algorithm that a plan can have, to reach all of a key's records by.
    pub(crate) fn of_every_algorithm() -> Self {
        static EVERY: LazyLock<Plan> = LazyLock::new(|| {
            let quota = Quota::per_second(nonzero!(1u32));
            let buckets = Plan::from(quota).and(LeakyBucket::new(quota));
            buckets
                .and(FixedWindow::new(quota))
                .and(SlidingWindow::new(quota))
                .and(SlidingLog::new(quota))
        });
        EVERY.clone()
    }

    fn without_limits(kind: PlanKind) -> Self {
        let roomy = TokenBucket::new(Quota::per_second(nonzero!(1_000_000u32)));
        let specs = vec![Arc::new(LimitSpec::new(roomy.into(), Lane::Only, false))];
        Self(Arc::new(Limits {
            id: PlanId::new(0, false),
            specs,
            kind,
            fault: None,
            on_real_time: OnceLock::new(),
        }))
    }

    pub(crate) fn of(limits: Vec<Settings>) -> Self {
        let id = PlanId::new(limits.len(), limits.iter().any(Settings::grows));
        let place = |position| PlaceInPlan { plan: id, position, limits: limits.len() };
        let specs =
            (0..limits.len()).map(|at| Arc::new(spec(&limits, at).placed(place(at)))).collect();
        Self(Arc::new(Limits {
            id,
            specs,
            kind: PlanKind::Limited,
            fault: fault(&limits),
            on_real_time: OnceLock::new(),
        }))
    }
}

fn spec(limits: &[Settings], index: usize) -> LimitSpec {
    let own = limits[index];
    // The position breaks a tie, so that each limit has a rank of its own.
    let rank = (own.span(), index);
    let ranks = limits
        .iter()
        .zip(0..)
        .filter(|(it, _)| it.kind() == own.kind())
        .map(|(it, at)| (it.span(), at));
    let (shorter, longer) =
        (ranks.clone().filter(|&it| it < rank).max(), ranks.filter(|&it| it > rank).min());
    if own.kind() == AlgorithmKind::SlidingLog || shorter.is_none() && longer.is_none() {
        // Logs would all hold the same admissions, so the shorter ones read the longest.
        return LimitSpec::new(own, Lane::Only, longer.is_none());
    }
    // In whole microseconds, which every store can tell apart.
    let between = |(other, _): (Nanos, usize)| {
        Nanos((u128::from(other.0) * u128::from(rank.0.0)).isqrt() as u64 / 1_000 * 1_000)
    };
    LimitSpec::new(
        own,
        Lane::OneOf(shorter.map_or(Nanos::ZERO, between)..longer.map_or(Nanos::NEVER, between)),
        true,
    )
}

fn fault(limits: &[Settings]) -> Option<ConfigError> {
    if limits.len() > MOST_LIMITS {
        return Some(ConfigError::new(
            "number of limits",
            limits.len(),
            format_args!("at most {MOST_LIMITS}"),
        ));
    }
    let place = |it: &Settings| (it.kind(), it.quota().period_nanos());
    let is_repeat = |&(index, it): &(usize, &Settings)| {
        limits[..index].iter().any(|other| place(other) == place(it))
    };
    let (_, repeat) = limits.iter().enumerate().find(is_repeat)?;
    Some(ConfigError::new(
        "plan",
        repeat.quota().to_string(),
        "one limit for each algorithm and period",
    ))
}

impl<A: Into<Settings>> From<A> for Plan {
    fn from(algorithm: A) -> Self {
        Self::of(vec![algorithm.into()])
    }
}

/// A token bucket.
impl From<Quota> for Settings {
    fn from(quota: Quota) -> Self {
        TokenBucket::new(quota).into()
    }
}

/// Reads quotas with commas between them, or `unlimited`. A quota may be zero, as in `0/day`.
impl FromStr for Plan {
    type Err = ConfigError;

    fn from_str(text: &str) -> Result<Self, ConfigError> {
        text.parse::<PlanText>()?.plan(|quota| Ok(quota.into()))
    }
}

impl PartialEq for Plan {
    fn eq(&self, other: &Self) -> bool {
        self.0.kind == other.0.kind && self.settings().eq(other.settings())
    }
}

/// Shows the quotas, and no other settings.
impl fmt::Display for Plan {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.0.kind {
            PlanKind::Limited => PlanText::Quotas(self.quotas().collect()),
            PlanKind::Unlimited => PlanText::Unlimited,
            PlanKind::Zero => PlanText::Zero,
        }
        .fmt(f)
    }
}

impl fmt::Debug for Plan {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let algorithms: Vec<_> = self.settings().map(|settings| settings.kind()).collect();
        write!(f, "Plan({self}: {algorithms:?})")
    }
}

impl PlanText {
    pub(crate) fn plan(
        &self,
        limit: impl Fn(Quota) -> Result<Settings, ConfigError>,
    ) -> Result<Plan, ConfigError> {
        let plan = match self {
            Self::Quotas(quotas) => {
                Plan::of(quotas.iter().copied().map(limit).collect::<Result<_, _>>()?)
            }
            Self::Unlimited => Plan::unlimited(),
            Self::Zero => Plan::zero(),
        };
        plan.check().map(|()| plan)
    }
}
