use alloc::boxed::Box;
use core::pin::Pin;
use core::task::{Context, Poll};

use crate::claim::Wait;
use crate::{Algorithm, Decision, Limiter};

/// The future of `acquire_async`. It is written out because an `async fn` would carry a whole waiter
/// and could not be inlined, which doubles the cost of a permit that is free.
pub(super) struct Acquire<'a, A: Algorithm> {
    limiter: &'a Limiter<A>,
    cost: u64,
    wait: Option<Box<Wait>>,
}

impl<'a, A: Algorithm> Acquire<'a, A> {
    #[inline]
    pub(super) fn new(limiter: &'a Limiter<A>, cost: u64) -> Self {
        Self { limiter, cost, wait: None }
    }

    #[inline(never)]
    fn poll_queue(&mut self, cx: &mut Context<'_>) -> Poll<Decision> {
        let wait = self
            .wait
            .get_or_insert_with(|| Box::new(self.limiter.claim(self.cost).into_wait(false)));
        Pin::new(wait).poll(cx).map_ok(|(allowed, _)| allowed)
    }
}

impl<A: Algorithm> Future for Acquire<'_, A> {
    type Output = Decision;

    #[inline(always)]
    fn poll(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Decision> {
        if self.wait.is_none()
            && let Ok(allowed) = self.limiter.take_before_queueing(self.cost)
        {
            return Poll::Ready(Ok(allowed));
        }
        self.poll_queue(cx)
    }
}
