//! A limit of ours that follows one of an upstream's, whether it is a `Limiter` or in a store.

use std::time::Duration;

use limiter_core::{Algorithm, Limit, Limiter, Nanos};
use limiter_store::KeyLimit;
use limiter_store::backend::BoxFuture;

pub(super) trait AnyLimiter: Send + Sync {
    fn now(&self) -> Nanos;

    /// It takes effect before any later call, whether or not it is awaited.
    fn block_for(&self, time: Duration) -> BoxFuture<()>;

    /// As [`KeyLimit::charge_for_others`].
    fn charge(
        &self,
        position: usize,
        cost: u64,
        span: Duration,
        own_charges: u64,
    ) -> BoxFuture<bool>;
}

impl<A: Algorithm> AnyLimiter for Limiter<A> {
    fn now(&self) -> Nanos {
        Limit::<()>::clock(self).now()
    }

    fn block_for(&self, time: Duration) -> BoxFuture<()> {
        self.block_for(time);
        Box::pin(async {})
    }

    fn charge(
        &self,
        _position: usize,
        cost: u64,
        _span: Duration,
        _own_charges: u64,
    ) -> BoxFuture<bool> {
        self.claim(0).try_reserve().into_iter().for_each(|nothing| nothing.settle(cost));
        Box::pin(async { true })
    }
}

/// During an outage the store keeps a change for later, so no error here is the caller's concern.
impl AnyLimiter for KeyLimit {
    fn now(&self) -> Nanos {
        Limit::<()>::clock(self).now()
    }

    fn block_for(&self, time: Duration) -> BoxFuture<()> {
        let blocked = self.block_for(time);
        Box::pin(async { _ = blocked.await })
    }

    fn charge(
        &self,
        position: usize,
        cost: u64,
        span: Duration,
        own_charges: u64,
    ) -> BoxFuture<bool> {
        let limit = self.clone();
        Box::pin(async move {
            limit.charge_for_others(position, cost, span, own_charges).await.unwrap_or(true)
        })
    }
}
