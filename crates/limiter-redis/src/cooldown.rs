use std::net::IpAddr;
use std::time::Duration;

use limiter_core::{ConfigError, Decision, Monitor, Options, Quota};
use limiter_ipcooldown::{IpFilter, Networks, Prefixes};
use limiter_window::FixedWindow;

use crate::store::limiter_options;
use crate::{Confirmation, OnOutage, Redis, RedisLimiter};

/// [`IpCooldown`](limiter_ipcooldown::IpCooldown) across a fleet: one visit per address per period,
/// counted from the last admitted visit.
#[derive(Clone, Debug)]
pub struct RedisIpCooldown {
    /// A window of one permit opens at a visit and lasts the period, which is a cooldown.
    visits: RedisLimiter<FixedWindow>,
    prefixes: Prefixes,
    filter: IpFilter,
}

impl RedisIpCooldown {
    /// The cooldown called `name`.
    ///
    /// # Errors
    ///
    /// If `name` is empty or above 128 bytes, or `period` is not whole microseconds up to 10 years.
    pub fn new(
        redis: &Redis,
        name: &str,
        period: Duration,
        on_outage: OnOutage,
    ) -> Result<Self, ConfigError> {
        Self::with_options(redis, name, period, on_outage, limiter_options(&redis.store.options))
    }

    /// [`new`](Self::new) with options, as for [`RedisLimiter::with_options`].
    pub fn with_options(
        redis: &Redis,
        name: &str,
        period: Duration,
        on_outage: OnOutage,
        options: Options,
    ) -> Result<Self, ConfigError> {
        let once = FixedWindow::new(Quota::new(1, period)?);
        let visits = RedisLimiter::with_options(redis, name, once, on_outage, options)?;
        Ok(Self { visits, prefixes: Prefixes::default(), filter: IpFilter::default() })
    }

    /// Treats each IPv4 /`v4` and each IPv6 /`v6` as one visitor. The default is /32 and /64.
    pub fn prefixes(self, v4: u8, v6: u8) -> Result<Self, ConfigError> {
        Ok(Self { prefixes: Prefixes::new(v4, v6)?, ..self })
    }

    /// Sets the CIDR blocks and addresses that are always admitted, without asking Redis.
    pub fn allow(
        self,
        blocks: impl IntoIterator<Item = impl AsRef<str>>,
    ) -> Result<Self, ConfigError> {
        Ok(Self { filter: IpFilter { allow: Networks::new(blocks)?, ..self.filter }, ..self })
    }

    /// Sets the CIDR blocks and addresses that are never admitted, even if they are also allowed.
    pub fn deny(
        self,
        blocks: impl IntoIterator<Item = impl AsRef<str>>,
    ) -> Result<Self, ConfigError> {
        Ok(Self { filter: IpFilter { deny: Networks::new(blocks)?, ..self.filter }, ..self })
    }

    /// Admits `address` if its cooldown is over, and starts a new one.
    pub async fn try_visit(&self, address: IpAddr) -> Decision {
        match self.filter.decide(address) {
            Some(listed) => listed,
            None => self.visits.try_acquire(&self.prefixes.group(address)).await,
        }
    }

    /// What [`try_visit`](Self::try_visit) would answer, without starting a cooldown.
    pub async fn peek(&self, address: IpAddr) -> Decision {
        match self.filter.decide(address) {
            Some(listed) => listed,
            None => self.visits.peek(&self.prefixes.group(address), 1).await,
        }
    }

    /// Ends `address`'s cooldown.
    pub fn reset(&self, address: IpAddr) -> Confirmation {
        self.visits.reset(&self.prefixes.group(address))
    }

    /// The cooldown's name and shadow mode. The deny list holds in shadow mode too.
    pub fn monitor(&self) -> &Monitor {
        self.visits.monitor()
    }
}
