use limiter_core::{Algorithm, Allowed, Charge, Decision, Denied, Nanos, Quota};

/// One admission per period. The state is when the next is due.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Once(pub(crate) Quota);

impl Algorithm for Once {
    type State = Nanos;

    fn quota(&self) -> Quota {
        self.0
    }

    #[inline]
    fn max_cost(&self) -> u64 {
        1
    }

    fn fresh(&self) -> Nanos {
        Nanos::ZERO
    }

    #[inline]
    fn check(&self, &due: &Nanos, now: Nanos, cost: u64) -> Decision {
        if now < due {
            Err(Denied::limited(due - now))
        } else {
            Ok(Allowed::new(1 - cost, self.0.period_nanos()))
        }
    }

    #[inline]
    fn charge(&self, due: &mut Nanos, now: Nanos, _cost: u64) {
        *due = now + self.0.period_nanos();
    }

    #[inline]
    fn idle_at(&self, &due: &Nanos) -> Nanos {
        due
    }

    /// `IpCooldown` gives no receipts.
    fn refund(&self, _due: &mut Nanos, _now: Nanos, _charge: &Charge, _amount: u64) {}

    /// Nor does its period change.
    fn rescale(&self, _old: &Self, _due: &mut Nanos, _now: Nanos) {}
}
