//! The algorithms that a store runs, as one type.

use std::any::Any;
use std::ops::Range;
use std::sync::{Arc, OnceLock};

use limiter_bucket::{LeakyBucket, TokenBucket};
use limiter_core::backend::{Rate, WallClock};
use limiter_core::{Algorithm, Allowed, Charge, Decision, Nanos, Quota};
use limiter_ipcooldown::BanRule;
use limiter_window::{FixedWindow, SlidingLog, SlidingWindow};

use crate::plan_id::PlaceInPlan;
use crate::seats::Seats;

/// Runs `$body` on the algorithm and the state inside two enums of the same kind.
macro_rules! with_both {
    ($($kind:ident),*; $settings:expr, $state:expr, |$algorithm:ident, $inner:ident| $body:expr) => {
        match ($settings, $state) {
            $((Settings::$kind($algorithm), State::$kind($inner)) => $body,)*
            _ => unreachable!("a state is kept with settings of its own algorithm"),
        }
    };
}

macro_rules! algorithms {
    ($($kind:ident),*) => {
        /// Any algorithm that a store can run, with its settings.
        #[derive(Clone, Copy, Debug, PartialEq)]
        #[expect(missing_docs, reason = "each is named for its algorithm")]
        pub enum Settings { $($kind($kind)),* }

        /// Which algorithm. A key's limits of one kind share a record.
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
        #[expect(missing_docs, reason = "each is named for its algorithm")]
        pub enum AlgorithmKind { $($kind),* }

        #[derive(Clone, Debug)]
        #[cfg_attr(feature = "bytes", derive(serde::Serialize, serde::Deserialize))]
        pub enum State { $($kind(Box<<$kind as Algorithm>::State>)),* }

        #[cfg(feature = "bytes")]
        impl State {
            pub(crate) fn kind(&self) -> AlgorithmKind {
                match self { $(Self::$kind(_) => AlgorithmKind::$kind),* }
            }
        }

        $(impl From<$kind> for Settings {
            fn from(algorithm: $kind) -> Self {
                Self::$kind(algorithm)
            }
        })*

        impl Settings {
            /// Which algorithm these are for.
            pub fn kind(&self) -> AlgorithmKind {
                match self { $(Self::$kind(_) => AlgorithmKind::$kind),* }
            }

            pub(crate) fn grows(&self) -> bool {
                match self { $(Self::$kind(_) => $kind::GROWS),* }
            }

            /// The algorithm, if it is an `A`.
            pub fn downcast<A: Algorithm>(&self) -> Option<&A> {
                match self { $(Self::$kind(it) => (it as &dyn Any).downcast_ref()),* }
            }
        }

        impl Algorithm for Settings {
            type State = State;

            const GROWS: bool = true;

            fn quota(&self) -> Quota {
                match self { $(Self::$kind(it) => it.quota()),* }
            }

            fn max_cost(&self) -> u64 {
                match self { $(Self::$kind(it) => it.max_cost()),* }
            }

            fn fresh(&self) -> State {
                match self { $(Self::$kind(it) => State::$kind(Box::new(it.fresh()))),* }
            }

            fn starting(&self, created: Nanos) -> State {
                match self { $(Self::$kind(it) => State::$kind(Box::new(it.starting(created)))),* }
            }

            fn with_wall_clock(self, wall_clock: Option<&'static WallClock>) -> Self {
                match self { $(Self::$kind(it) => it.with_wall_clock(wall_clock).into()),* }
            }

            #[inline(always)]
            fn check(&self, state: &State, now: Nanos, cost: u64) -> Decision {
                with_both!($($kind),*; self, state, |it, state| it.check(state, now, cost))
            }

            #[inline(always)]
            fn charge(&self, state: &mut State, now: Nanos, cost: u64) {
                with_both!($($kind),*; self, state, |it, state| it.charge(state, now, cost))
            }

            fn next_permit_after(&self, allowed: &Allowed) -> Option<Nanos> {
                match self { $(Self::$kind(it) => it.next_permit_after(allowed)),* }
            }

            fn idle_at(&self, state: &State) -> Nanos {
                with_both!($($kind),*; self, state, |it, state| it.idle_at(state))
            }

            #[inline(always)]
            fn forget_at(&self, state: &State) -> Nanos {
                with_both!($($kind),*; self, state, |it, state| it.forget_at(state))
            }

            fn refund(&self, state: &mut State, now: Nanos, charge: &Charge, amount: u64) {
                with_both!($($kind),*; self, state, |it, state| it.refund(state, now, charge, amount))
            }

            fn open_receipt(&self, state: &mut State, charge: &Charge) {
                with_both!($($kind),*; self, state, |it, state| it.open_receipt(state, charge))
            }

            fn close_receipt(&self, state: &mut State, charge: &Charge) {
                with_both!($($kind),*; self, state, |it, state| it.close_receipt(state, charge))
            }

            fn rescale(&self, old: &Self, state: &mut State, now: Nanos) {
                with_both!($($kind),*; self, state, |it, state| {
                    it.rescale(old.downcast().expect("only settings change, and no algorithm"), state, now)
                })
            }

            fn hold(&self, state: &mut State, from: Nanos, until: Nanos) {
                with_both!($($kind),*; self, state, |it, state| it.hold(state, from, until))
            }

            #[inline]
            fn heap_bytes(&self, state: &State) -> usize {
                with_both!($($kind),*; self, state, |it, state| size_of_val(&**state) + it.heap_bytes(state))
            }

            fn compact(&self, state: &mut State) {
                with_both!($($kind),*; self, state, |it, state| it.compact(state))
            }
        }
    };
}

// The order is part of the format of a record's bytes.
algorithms!(TokenBucket, LeakyBucket, FixedWindow, SlidingWindow, SlidingLog, BanRule, Seats);

impl Settings {
    /// About how long usage counts. A limit that was stored alone does not say what its period was,
    /// and this stands in for it.
    pub fn span(&self) -> Nanos {
        match self {
            Self::TokenBucket(_) | Self::LeakyBucket(_) => {
                let rate = Rate::new(self.quota());
                rate.time(rate.permit_ticks(self.max_cost()))
            }
            Self::SlidingWindow(window) => {
                self.quota().period_nanos() + window.margin_time().into()
            }
            Self::SlidingLog(log) => self.quota().period_nanos() + log.margin_time().into(),
            _ => self.quota().period_nanos(),
        }
    }

    /// Charges permits that may be spent up to `lasts` later, and returns the time that a refund finds
    /// them by. Only a log can count from a later time; a lease allows for that in the others.
    pub(crate) fn charge_lasting(
        &self,
        state: &mut State,
        now: Nanos,
        cost: u64,
        lasts: Nanos,
    ) -> Nanos {
        let (Self::SlidingLog(log), State::SlidingLog(entries)) = (self, &mut *state) else {
            self.charge(state, now, cost);
            return now;
        };
        log.charge_as_of(entries, now, now + lasts, cost);
        log.idle_at(entries) - self.span()
    }

    /// Whether a store finds a receipt by [its number](crate::backend::Demand::receipt), so that
    /// ending one twice does no harm.
    pub(crate) fn knows_receipts_by_number(&self) -> bool {
        matches!(self, Self::BanRule(_) | Self::Seats(_))
    }

    /// Whether a store has to be told when a receipt ends, even if its cost stands.
    pub(crate) fn tracks_receipts(&self) -> bool {
        matches!(
            self,
            Self::TokenBucket(_) | Self::LeakyBucket(_) | Self::BanRule(_) | Self::Seats(_)
        )
    }
}

/// Which of a key's stored limits of one algorithm a [`LimitSpec`] applies to.
///
/// It is the one stored under the spec's period. Failing that it is one that was stored alone, and so
/// under no period, if this lane takes it. Otherwise it is a new one.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Lane {
    /// Its plan has no other limit of this algorithm. It takes any that was stored alone, and is
    /// stored alone itself unless the key has others.
    Only,
    /// It is one of several, and takes a limit that was stored alone if that has one of these
    /// [spans](Settings::span).
    OneOf(Range<Nanos>),
}

/// One limit of a plan.
#[derive(Debug)]
pub struct LimitSpec {
    /// Its algorithm and settings.
    pub settings: Settings,
    /// Where its usage is.
    pub lane: Lane,
    /// If not, it only checks usage that another limit of the plan records.
    pub(crate) is_charged: bool,
    pub(crate) place: PlaceInPlan,
    prepared: OnceLock<Arc<dyn Any + Send + Sync>>,
}

impl LimitSpec {
    /// The only limit of a plan.
    pub fn only(settings: impl Into<Settings>) -> Self {
        Self::new(settings.into(), Lane::Only, true)
    }

    pub(crate) fn new(settings: Settings, lane: Lane, is_charged: bool) -> Self {
        Self {
            settings,
            lane,
            is_charged,
            place: PlaceInPlan::default(),
            prepared: OnceLock::new(),
        }
    }

    pub(crate) fn placed(self, place: PlaceInPlan) -> Self {
        Self { place, ..self }
    }

    /// The spec in a store's own form. It is made once, and kept with the spec.
    pub fn prepared<T: Any + Send + Sync>(&self, prepare: impl Fn(&Self) -> T) -> Arc<T> {
        let kept = Arc::clone(self.prepared.get_or_init(|| Arc::new(prepare(self))));
        kept.downcast().unwrap_or_else(|_| Arc::new(prepare(self)))
    }

    pub(crate) fn is(&self, other: &Self) -> bool {
        std::ptr::eq(self, other) || (&self.settings, &self.lane) == (&other.settings, &other.lane)
    }
}
