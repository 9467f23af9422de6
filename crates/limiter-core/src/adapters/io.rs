use std::io::{self, Read, Write};

use super::credit::Credit;
use crate::{Algorithm, Limiter};

/// A reader or writer that takes one permit a byte. See [`Limiter::throttle`].
#[derive(Debug)]
pub struct Throttled<T, A: Algorithm> {
    inner: T,
    credit: Credit<A>,
}

impl<A: Algorithm> Limiter<A> {
    /// Limits the bandwidth of a reader or writer. A buffer larger than the burst is split.
    ///
    /// ```
    /// # use limiter_bucket::TokenBucket;
    /// # use limiter_core::{Limiter, ManualClock};
    /// use std::io::Write;
    ///
    /// let clock = ManualClock::new();
    /// let bytes = Limiter::with_clock(TokenBucket::new("1000/s".parse()?), clock.clone());
    /// bytes.throttle(std::io::sink()).write_all(&[0; 3_500])?;
    /// assert_eq!(clock.now().as_millis(), 2_500);
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    pub fn throttle<T>(&self, inner: T) -> Throttled<T, A> {
        Throttled { inner, credit: Credit::new(self) }
    }
}

impl<T, A: Algorithm> Throttled<T, A> {
    /// The reader or writer inside.
    pub fn get_ref(&self) -> &T {
        &self.inner
    }

    /// Takes the reader or writer back.
    pub fn into_inner(self) -> T {
        self.inner
    }
}

impl<T: Read, A: Algorithm> Read for Throttled<T, A> {
    /// Reads first and pays after, so that a short read or the end costs only what arrived.
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let room = self.credit.affordable(buffer.len());
        let read = self.inner.read(&mut buffer[..room])?;
        let mut owed = read;
        while owed > 0 {
            let paid = self.credit.block_for_credit(owed);
            self.credit.spend(paid);
            owed -= paid;
        }
        Ok(read)
    }
}

impl<T: Write, A: Algorithm> Write for Throttled<T, A> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let paid = self.credit.block_for_credit(bytes.len());
        self.inner.write(&bytes[..paid]).inspect(|&written| self.credit.spend(written))
    }

    fn flush(&mut self) -> io::Result<()> {
        self.inner.flush()
    }
}
