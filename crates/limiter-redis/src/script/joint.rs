//! A job that charges several limits, all or none.
//!
//! The engine writes one as a guard for each limit, and then a guarded charge for each. The script can do
//! the same with one step a limit, reading and writing each key once.

use limiter_core::Nanos;
use limiter_store::backend::{Action, Demand, Goal, Step, Verdict, Verdicts};

/// The action of each step that stands for a guard and its charge, if `job` has that shape.
pub(crate) fn actions(job: &[Step]) -> Option<impl Iterator<Item = Action>> {
    let (guards, charges) = job.split_at(job.len() / 2);
    let joined = guards.iter().zip(charges).map(|(guard, charge)| {
        let (Action::Decide(asked), Action::Decide(charged)) = (guard.action, charge.action) else {
            return None;
        };
        let is_pair = asked.goal == Goal::Guard
            && charged.is_guarded
            && (asked.cost, asked.as_of) == (charged.cost, Nanos::ZERO)
            && asked.cost > 0
            && std::sync::Arc::ptr_eq(&guard.spec, &charge.spec)
            && guard.key == charge.key;
        is_pair.then_some(Action::Decide(Demand { is_paced: asked.is_paced, ..charged }))
    });
    let has_shape = job.len().is_multiple_of(2) && (2..=u8::MAX.into()).contains(&guards.len());
    (has_shape && joined.clone().all(|action| action.is_some())).then(|| joined.flatten())
}

/// The verdicts on the engine's job, from those on the joint one.
pub(crate) fn verdicts(joint: Verdicts) -> Verdicts {
    joint.iter().map(|&it| Verdict { mark: None, ..it }).chain(joint.iter().copied()).collect()
}
