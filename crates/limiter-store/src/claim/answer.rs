//! A claim as middleware makes it: with the status of each limit, for the headers.

use limiter_core::backend::{LimitRole, LimitStatus, Statuses};
use limiter_core::{Admission, Algorithm, Answer, Denied, Nanos};

use super::attempt::Attempt;
use super::outcome::{Outcomes, PartOutcome};
use super::{Part, StoreClaim, together, wait};
use crate::StoreReceipt;
use crate::settings::{AlgorithmKind, Settings};
use crate::step::Goal;

impl StoreClaim {
    /// The same claim, for `cost` permits of each limiter. Seats stay as they are.
    pub fn with_cost(mut self, cost: u64) -> Self {
        self.parts.iter_mut().filter(|part| !part.is_seats()).for_each(|part| part.cost = cost);
        self
    }

    /// Whether it takes a seat, which is held for as long as its receipt.
    pub fn has_seats(&self) -> bool {
        self.parts.iter().any(Part::is_seats)
    }

    /// For middleware. The claim waits if it has a timeout or `waits`, and has a receipt if it `reserves`.
    pub fn into_answer(self, waits: bool, reserves: bool) -> Answer {
        let goal = if reserves { Goal::Reserve } else { Goal::Take };
        Answer::pending(async move {
            let claim = Self { is_explained: true, ..self };
            let waits = waits || claim.timeout != Nanos::NEVER;
            let outcomes = match (!reserves).then(|| claim.take_leased(waits)).flatten() {
                Some(outcomes) => outcomes,
                None if waits => wait::in_line(&claim, goal).await,
                None => together::alone(Attempt::new(&claim, goal)).await,
            };
            let (by_part, mut statuses) = (outcomes.statuses(), Statuses::new());
            let result = match reserves {
                true => outcomes.into_receipt().map(|it| Admission::with_receipt(it.allowed(), it)),
                false => outcomes.report().map(Admission::from),
            };
            for (part, own) in claim.parts.iter().zip(by_part) {
                statuses.extend(part.subject.sharpen(own).await);
            }
            (result, statuses)
        })
    }

    fn take_leased(&self, waits: bool) -> Option<Outcomes<'_>> {
        let is_shared = self.parts.iter().all(|part| !part.subject.limiter.engine.is_memory);
        let (subject, decision) = is_shared.then(|| self.take_locally(waits))??;
        let mut outcome = PartOutcome::new(&[decision.into()], 0, false);
        outcome.by_limit = subject.limiter.leased_limits(&subject.key);
        Some(Outcomes { parts: &self.parts, each: vec![outcome] })
    }

    /// [`reserve`](Self::reserve), with the statuses of each part's limits.
    pub async fn reserve_with_statuses(self) -> Result<(StoreReceipt, Vec<Statuses>), Denied> {
        let claim = Self { is_explained: true, ..self };
        let outcomes = wait::in_line(&claim, Goal::Reserve).await;
        let statuses = outcomes.statuses();
        Ok((outcomes.into_receipt()?, statuses))
    }
}

impl Outcomes<'_> {
    fn statuses(&self) -> Vec<Statuses> {
        let refusal = self.refusal();
        let of_part = |(part, outcome): (&Part, &PartOutcome)| {
            let own = refusal.filter(|denied| outcome.obstacle() == Some(*denied));
            part.statuses(outcome, refusal.is_some(), own)
        };
        self.parts.iter().zip(&self.each).map(of_part).collect()
    }
}

impl Part {
    fn is_seats(&self) -> bool {
        self.subject.plan().has(AlgorithmKind::Seats)
    }

    /// `refusal` is the claim's, if it came from this part.
    fn statuses(
        &self,
        outcome: &PartOutcome,
        is_refused: bool,
        refusal: Option<Denied>,
    ) -> Statuses {
        let (plan, monitor) = (self.subject.plan(), &self.subject.limiter.context.monitor);
        let refuser = refusal.map(|it| it.limit() - outcome.first_limit);
        let role = match plan.specs() {
            _ if self.is_seats() => LimitRole::Seats,
            [_] => LimitRole::Only,
            _ => LimitRole::OneOfPlan,
        };
        let status = |(position, settings): (usize, Settings)| {
            let decision = match (refusal, outcome.by_limit.get(position)) {
                (Some(refusal), _) if refuser == Some(position) => Err(refusal),
                (_, Some(&own)) => own,
                (_, None) if is_refused => return None,
                (_, None) => outcome.decision,
            };
            let mut status = LimitStatus::new(monitor, &settings, decision);
            // The decision describes the limit after a charge that was not made.
            if let (true, Ok(allowed)) = (is_refused, decision) {
                status.remaining =
                    allowed.remaining().saturating_add(self.cost).min(settings.max_cost());
                status.needs_peek = false;
            }
            (status.role, status.claimed) = (role, Some(self.cost));
            status.needs_peek &= role != LimitRole::Seats;
            Some(status)
        };
        plan.settings().enumerate().filter_map(status).collect()
    }
}
