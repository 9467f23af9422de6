use crate::{Algorithm, Denied, Limiter, Receipt};

/// One thread's stock of permits from a [`Limiter`], for loops in which a clock read is too much.
///
/// The permits are charged when a batch is taken and spent later, so the bound is looser: any span
/// of time may see up to one batch more for each lease. Permits in stock do not notice a block or a
/// new quota. Dropping the lease refunds them.
///
/// ```
/// use limiter_core::Limiter;
/// use limiter_window::FixedWindow;
///
/// let limiter = Limiter::new(FixedWindow::new("1000/hour".parse()?));
/// let mut lease = limiter.lease(64);
/// lease.try_acquire()?;
/// assert_eq!(limiter.peek(0)?.remaining(), 936);
/// drop(lease);
/// assert_eq!(limiter.peek(0)?.remaining(), 999);
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Debug)]
pub struct Lease<A: Algorithm> {
    in_stock: u64,
    batch: u64,
    /// The size of the current batch, and its receipt.
    taken: Option<(u64, Receipt)>,
    limiter: Limiter<A>,
}

impl<A: Algorithm> Limiter<A> {
    /// A handle for one thread, which takes up to `batch` permits at a time and spends them without
    /// reading the clock.
    pub fn lease(&self, batch: u64) -> Lease<A> {
        Lease { in_stock: 0, batch: batch.max(1), taken: None, limiter: self.clone() }
    }
}

impl<A: Algorithm> Lease<A> {
    /// Spends a permit from the stock, which is refilled with what the limiter has when it is empty.
    #[inline]
    pub fn try_acquire(&mut self) -> Result<(), Denied> {
        if self.in_stock == 0 {
            self.restock()?;
        }
        self.in_stock -= 1;
        Ok(())
    }

    #[cold]
    fn restock(&mut self) -> Result<(), Denied> {
        let taken = self.limiter.take_up_to(self.batch, |n| self.limiter.claim(n).try_reserve())?;
        self.in_stock = taken.0;
        self.taken = Some(taken);
        Ok(())
    }
}

impl<A: Algorithm> Drop for Lease<A> {
    fn drop(&mut self) {
        if let Some((taken, receipt)) = self.taken.take() {
            receipt.settle(taken - self.in_stock);
        }
    }
}
