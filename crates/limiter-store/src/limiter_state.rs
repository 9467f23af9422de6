//! A limiter's settings and counters.

use std::sync::Arc;
use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use std::sync::atomic::{AtomicBool, AtomicU64};

use arc_swap::ArcSwap;
use limiter_core::backend::{Context, HasWaiters};
use limiter_core::{Algorithm, Decision, Nanos, Options};
use parking_lot::Mutex;

use crate::engine_state::EngineState;
use crate::key::KeyBytes;
use crate::most_refused::MostRefused;
use crate::namespace::Namespace;
use crate::plan_id::PlanId;
use crate::settings::{AlgorithmKind, LimitSpec, Settings};
use crate::step::Start;
use crate::{OnOutage, Plan};

/// What the clones of one limiter share.
pub(crate) struct LimiterState {
    pub(crate) engine: Arc<EngineState>,
    pub(crate) namespace: Arc<Namespace>,
    pub(crate) context: Context,
    pub(crate) on_outage: OnOutage,
    /// Whether a key may have usage under algorithms that its present plan does not have.
    pub(crate) takes_any_algorithm: bool,
    pub(crate) most_refused: MostRefused,
    pub(crate) is_closed: AtomicBool,
    pub(crate) plan: ArcSwap<Plan>,
    /// That of `plan`, which most decisions then need not load.
    plan_id: AtomicU64,
    /// Keeps those two in step.
    changing_plan: Mutex<()>,
    /// In nanoseconds. Zero is no leases.
    pub(crate) lease_time: AtomicU64,
    /// A bucket's starting level, and when it has refilled.
    pub(crate) start: Option<(Start, Nanos)>,
}

impl LimiterState {
    pub(crate) fn new(
        engine: Arc<EngineState>,
        namespace: Arc<Namespace>,
        plan: Plan,
        on_outage: OnOutage,
        options: &Options,
        takes_any_algorithm: bool,
    ) -> Arc<Self> {
        let context = Context::new(options);
        let plan = plan.on_clock(&context.clock);
        let shared = Arc::new(Self {
            start: plan
                .only_spec()
                .and_then(|spec| start_of(&spec.settings, engine.dispatcher.clock.now())),
            plan_id: plan.id().0.into(),
            plan: ArcSwap::from_pointee(plan),
            changing_plan: Mutex::default(),
            lease_time: 0.into(),
            engine,
            namespace,
            context,
            on_outage,
            takes_any_algorithm,
            most_refused: MostRefused::default(),
            is_closed: false.into(),
        });
        shared.context.wake_on_shadow(Arc::downgrade(&shared));
        shared
    }

    pub(crate) fn plan(&self) -> Plan {
        Plan::clone(&self.plan.load())
    }

    #[inline]
    pub(crate) fn plan_id(&self) -> PlanId {
        PlanId(self.plan_id.load(Relaxed))
    }

    pub(crate) fn set_plan(&self, plan: &Plan) {
        let (plan, _one_at_a_time) =
            (plan.on_clock(&self.context.clock), self.changing_plan.lock());
        self.plan_id.store(plan.id().0, SeqCst);
        self.plan.store(Arc::new(plan));
    }

    #[inline]
    pub(crate) fn is_closed(&self) -> bool {
        self.is_closed.load(SeqCst) || self.engine.is_closed.load(SeqCst)
    }

    #[inline]
    pub(crate) fn start(&self, spec: &LimitSpec) -> Start {
        let applies = |&(_, ends): &(_, Nanos)| {
            spec.settings.kind() == AlgorithmKind::TokenBucket
                && self.engine.dispatcher.clock.now() < ends
        };
        self.start.filter(applies).unwrap_or_default().0
    }

    /// Counts a final decision, and returns it as the caller gets it.
    #[inline]
    pub(crate) fn report(&self, key: &KeyBytes, decision: Decision) -> Decision {
        if decision.is_err() {
            self.most_refused.count(key);
            // The permits that the caller lacks may be in this process's stock.
            self.end_lease(key);
        }
        self.context.report(decision)
    }
}

impl Drop for LimiterState {
    fn drop(&mut self) {
        self.end_leases();
    }
}

impl HasWaiters for LimiterState {
    fn wake_first_waiters(&self) {
        self.namespace.lines.wake_all();
    }
}

fn start_of(settings: &Settings, now: Nanos) -> Option<(Start, Nanos)> {
    let state = settings.starting(now);
    let refilled_at = Some(settings.idle_at(&state)).filter(|&at| at > now)?;
    let level = settings.check(&state, now, 0).map_or(0, |allowed| allowed.remaining());
    Some((Start { used: settings.max_cost() - level, at: now }, refilled_at))
}
