use std::ops::Deref;
use std::time::Duration;

use limiter_core::{ConfigError, Options};
use limiter_store::{CooldownRule, StoreCooldown};

use crate::{OnOutage, Redis};

/// A [`StoreCooldown`] in Redis, with all of its calls: one visit per address per period.
#[derive(Clone, Debug)]
pub struct RedisIpCooldown(StoreCooldown);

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
        Self::with_options(redis, name, period, on_outage, redis.engine().options())
    }

    /// [`new`](Self::new) with options, as for [`RedisLimiter`](crate::RedisLimiter::with_options).
    pub fn with_options(
        redis: &Redis,
        name: &str,
        period: Duration,
        on_outage: OnOutage,
        options: Options,
    ) -> Result<Self, ConfigError> {
        StoreCooldown::new(redis.engine(), name, CooldownRule::new(period)?, on_outage, options)
            .map(Self)
    }

    /// As [`CooldownRule::prefixes`].
    pub fn prefixes(self, v4: u8, v6: u8) -> Result<Self, ConfigError> {
        self.with_rule(self.rule().prefixes(v4, v6)?).map(Self)
    }

    /// As [`CooldownRule::allow`].
    pub fn allow(
        self,
        blocks: impl IntoIterator<Item = impl AsRef<str>>,
    ) -> Result<Self, ConfigError> {
        self.with_rule(self.rule().allow(blocks)?).map(Self)
    }

    /// As [`CooldownRule::deny`].
    pub fn deny(
        self,
        blocks: impl IntoIterator<Item = impl AsRef<str>>,
    ) -> Result<Self, ConfigError> {
        self.with_rule(self.rule().deny(blocks)?).map(Self)
    }
}

impl Deref for RedisIpCooldown {
    type Target = StoreCooldown;

    fn deref(&self) -> &StoreCooldown {
        &self.0
    }
}
