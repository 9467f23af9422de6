use std::fmt;
use std::marker::PhantomData;
use std::time::Duration;

use limiter_core::{ConfigError, Denied, Monitor, Options, Outage};

use crate::seats::Seats;
use crate::{
    Confirmation, Engine, KeyLimit, OnOutage, StoreClaim, StoreKey, StoreLimiter, StoreReceipt,
};

/// At most so many requests at a time for each key, in any store. Clones share it.
///
/// A seat renews itself while its guard lives. If the holder dies, the seat is free within 30 s.
pub struct StoreInFlight<Q: ?Sized>(StoreLimiter, PhantomData<fn(&Q)>);

/// One key's seats.
#[derive(Clone, Debug)]
pub struct KeySeats(KeyLimit);

/// A request in flight. Dropping it lets the next one in.
#[derive(Debug)]
#[must_use = "the request stops counting when this is dropped"]
pub struct SeatGuard(StoreReceipt);

impl<Q: StoreKey + ?Sized> StoreInFlight<Q> {
    /// The seats called `name`, `most` for each key, as [`Engine::limiter`] makes a limiter.
    pub fn new(
        engine: &Engine,
        name: &str,
        most: u64,
        on_outage: OnOutage,
        options: Options,
    ) -> Result<Self, ConfigError> {
        Ok(Self(
            engine.limiter_of_one_algorithm(name, Seats::new(most)?.into(), on_outage, options)?,
            PhantomData,
        ))
    }

    /// Takes a seat if `key` has one free now.
    ///
    /// ```
    /// # use limiters::*;
    /// # pollster::block_on(async {
    /// # let store = Store::open("memory", OnOutage::Local).await?;
    /// let exports = store.in_flight::<str>("exports", 3)?;
    /// let running = exports.try_acquire("alice").await?;
    /// assert_eq!(exports.key("alice").free().await?, 2);
    /// drop(running);
    /// assert_eq!(exports.key("alice").free().await?, 3);
    /// # Ok::<(), Box<dyn std::error::Error>>(()) }).unwrap();
    /// ```
    pub fn try_acquire(
        &self,
        key: &Q,
    ) -> impl Future<Output = Result<SeatGuard, Denied>> + Send + use<Q> {
        let claim = self.key(key).claim(1);
        async move { claim.try_reserve().await.map(SeatGuard) }
    }

    /// Waits for a seat, for up to `timeout`. `Duration::MAX` is no timeout.
    ///
    /// ```
    /// # use limiters::*;
    /// # use std::time::Duration;
    /// # pollster::block_on(async {
    /// # let store = Store::open("memory", OnOutage::Local).await?;
    /// let exports = store.in_flight::<str>("exports", 3)?;
    /// let _running = exports.acquire("alice", Duration::from_secs(5)).await?;
    /// assert_eq!(exports.key("alice").free().await?, 2);
    /// # Ok::<(), Box<dyn std::error::Error>>(()) }).unwrap();
    /// ```
    pub fn acquire(
        &self,
        key: &Q,
        timeout: Duration,
    ) -> impl Future<Output = Result<SeatGuard, Denied>> + Send + use<Q> {
        let claim = self.key(key).claim(1).timeout(timeout);
        async move { claim.reserve().await.map(SeatGuard) }
    }

    /// One key's seats, to join a claim.
    pub fn key(&self, key: &Q) -> KeySeats {
        KeySeats(self.0.key(key))
    }

    /// Changes the number of seats. Those that are taken stay taken.
    pub fn reconfigure(&self, most: u64) -> Result<(), ConfigError> {
        self.0.reconfigure(Seats::new(most)?.into())
    }

    /// For shutdown, as [`StoreLimiter::close`].
    pub fn close(&self) {
        self.0.close();
    }

    /// Its name and shadow mode.
    pub fn monitor(&self) -> &Monitor {
        self.0.monitor()
    }
}

impl KeySeats {
    /// A request for `seats`. Reserve it: they are held until the receipt is settled or dropped.
    pub fn claim(&self, seats: u64) -> StoreClaim {
        self.0.claim(seats)
    }

    /// How many are free.
    pub async fn free(&self) -> Result<u64, Denied> {
        Ok(self.0.peek(0).await?.remaining())
    }
}

impl SeatGuard {
    /// Why the store did not give this seat, if it did not.
    pub fn degraded(&self) -> Option<Outage> {
        self.0.allowed().degraded()
    }

    /// Frees the seat, as dropping the guard does, and confirms that.
    pub fn release(self) -> Confirmation {
        self.0.cancel()
    }
}

impl<Q: ?Sized> Clone for StoreInFlight<Q> {
    fn clone(&self) -> Self {
        Self(self.0.clone(), PhantomData)
    }
}

impl<Q: ?Sized> fmt::Debug for StoreInFlight<Q> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("StoreInFlight").field(&self.0).finish()
    }
}
