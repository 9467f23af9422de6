use limiter_core::{
    Algorithm, Allowed, Charge, ConfigError, Decision, Denied, Nanos, Quota, Reason,
};

/// A seat that is not renewed for this long is free again: its holder is taken to have died.
pub const SEAT_LIFETIME: Nanos = Nanos(30_000_000_000);

/// Each seat that is taken is an entry in its key's record.
const MOST_SEATS: u64 = 10_000;

/// So many requests at a time. A seat is taken when its receipt opens, and freed when that closes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Seats(Quota);

#[derive(Clone, Copy, Debug)]
#[cfg_attr(feature = "bytes", derive(serde::Serialize, serde::Deserialize))]
pub struct Held {
    receipt: u64,
    seats: u64,
    until: Nanos,
}

impl Seats {
    /// `most` seats.
    ///
    /// # Errors
    ///
    /// If that is outside 1 to 10,000.
    pub fn new(most: u64) -> Result<Self, ConfigError> {
        if !(1..=MOST_SEATS).contains(&most) {
            return Err(ConfigError::new("seats", most, format_args!("1 to {MOST_SEATS}")));
        }
        Quota::new(most, SEAT_LIFETIME.into()).map(Self)
    }
}

impl Algorithm for Seats {
    type State = Vec<Held>;

    fn quota(&self) -> Quota {
        self.0
    }

    fn fresh(&self) -> Vec<Held> {
        Vec::new()
    }

    fn check(&self, held: &Vec<Held>, now: Nanos, cost: u64) -> Decision {
        let taken: u64 = held.iter().filter(|it| now < it.until).map(|it| it.seats).sum();
        let left = self.0.permits().saturating_sub(taken).checked_sub(cost);
        left.map(|left| Allowed::new(left, Nanos::ZERO))
            .ok_or(Denied::new(Reason::Busy, Nanos::NEVER))
    }

    fn charge(&self, held: &mut Vec<Held>, now: Nanos, _cost: u64) {
        held.retain(|it| now < it.until);
    }

    /// Opening a receipt again renews it.
    fn open_receipt(&self, held: &mut Vec<Held>, charge: &Charge) {
        self.close_receipt(held, charge);
        held.push(Held {
            receipt: charge.receipt,
            seats: charge.cost,
            until: charge.at + SEAT_LIFETIME,
        });
    }

    fn close_receipt(&self, held: &mut Vec<Held>, charge: &Charge) {
        held.retain(|it| it.receipt != charge.receipt);
    }

    fn idle_at(&self, held: &Vec<Held>) -> Nanos {
        held.last().map_or(Nanos::ZERO, |last| last.until)
    }

    fn refund(&self, _held: &mut Vec<Held>, _now: Nanos, _charge: &Charge, _amount: u64) {}

    fn rescale(&self, _old: &Self, _held: &mut Vec<Held>, _now: Nanos) {}

    fn heap_bytes(&self, held: &Vec<Held>) -> usize {
        held.capacity() * size_of::<Held>()
    }
}
