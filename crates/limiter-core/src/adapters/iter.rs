use super::credit::Credit;
use crate::{Algorithm, Limiter};

impl<A: Algorithm> Limiter<A> {
    /// Blocks for one permit before yielding each item.
    ///
    /// ```
    /// # use limiter_bucket::LeakyBucket;
    /// # use limiter_core::{Limiter, ManualClock};
    /// let clock = ManualClock::new();
    /// let limiter = Limiter::with_clock(LeakyBucket::new("4/s".parse()?), clock.clone());
    /// let times: Vec<_> = limiter.pace_iter(0..3).map(|_| clock.now().as_millis()).collect();
    /// assert_eq!(times, [0, 250, 500]);
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    pub fn pace_iter<I: IntoIterator>(
        &self,
        items: I,
    ) -> impl Iterator<Item = I::Item> + use<A, I> {
        let mut credit = Credit::new(self);
        items.into_iter().inspect(move |_| {
            credit.block_for_credit(1);
            credit.spend(1);
        })
    }
}
