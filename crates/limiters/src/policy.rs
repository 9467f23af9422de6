use std::sync::Arc;
use std::time::Duration;

use limiter_core::backend::parse_duration;
use limiter_core::{ConfigError, Limit, Options, Quota};
use limiter_store::config::Fields;
use limiter_store::{Plan, StoreError, StoreKey, check_lease_time};
use serde::{Deserialize, Deserializer, Serialize, Serializer};

use crate::{PolicyLimiter, Store};

mod store;

pub(crate) use store::StoreSettings;

/// A [`Plan`] and a [`Store`] as a configuration file gives them, from any serde format.
///
/// | Field | Takes | Default |
/// |---|---|---|
/// | `quota` | A plan's text, such as `"100/min"` or `"10/s, 300/min"` | required |
/// | `algorithm` | `token_bucket`, `leaky_bucket`, `fixed_window`, `sliding_window`, `sliding_log` | `token_bucket` |
/// | `burst`, `starting_level` | Permits, for a token bucket | the quota's; full |
/// | `capacity` | Permits, for a leaky bucket | the quota's |
/// | `aligned` | A boolean, for a fixed window | `false` |
/// | `zone` | A time zone such as `"Asia/Tokyo"`, for a fixed window (feature `zones`) | UTC |
/// | `starts_on` | A day of the month or a weekday, for a fixed window | 1; `monday` |
/// | `slots` | 1 to 1,000, for a sliding window | 10 |
/// | `margin` | A duration such as `"250ms"`, for any window | none |
/// | `store` | `memory`, `sqlite:FILE` (feature `sqlite`) or a Redis URL (feature `redis`) | `memory` |
/// | `on_outage` | `local`, `allow` or `deny` | required, except in memory |
/// | `prefix`, `deadline` | As in [`StoreOptions`](crate::StoreOptions) | `rl:`; `250ms` |
/// | `lease` | A duration such as `"1s"`, as in [`StoreOptions`](crate::StoreOptions::lease) | no leases |
/// | `root_certificates`, `client_certificate`, `client_key` | PEM files | the system's; none |
/// | `shadow` | A boolean: count what would be refused, and refuse nothing | `false` |
///
/// Names may be in any case, with `-` or `_`. Numbers and booleans may be text, as environment
/// variables give them, and a blank value is no value. A field that is unknown, has a bad value or does not suit the algorithm is an error that names
/// it. `Debug` and errors never show a store's URL; `Serialize` does.
///
/// ```
/// use limiters::{Policy, PolicyLimiter};
///
/// # #[tokio::main(flavor = "current_thread")]
/// # async fn main() -> Result<(), Box<dyn std::error::Error>> {
/// let policy: Policy = toml::from_str("algorithm = 'sliding_log'\nquota = '10/hour'")?;
/// let api: PolicyLimiter<str> = policy.build("api").await?;
/// assert_eq!(api.try_acquire("alice").await?.remaining(), 9);
///
/// api.apply(&toml::from_str("algorithm = 'sliding_log'\nquota = '50/hour'")?).await?;
/// assert_eq!(api.try_acquire("alice").await?.remaining(), 48);
/// # Ok(()) }
/// ```
#[derive(Clone, Debug, PartialEq)]
pub struct Policy {
    /// As they were written, to be serialized the same.
    fields: Fields,
    plan: Plan,
    store: StoreSettings,
    lease: Option<Duration>,
}

impl Policy {
    /// The limiter that this describes. `name` labels its metrics, its headers and its keys in Redis.
    ///
    /// ```
    /// # use limiters::*;
    /// # pollster::block_on(async {
    /// let policy: Policy = toml::from_str("quota = '10/day'")?;
    /// assert_eq!(policy.build::<str>("api").await?.try_acquire("alice").await?.remaining(), 9);
    /// # Ok::<(), Box<dyn std::error::Error>>(()) }).unwrap();
    /// ```
    ///
    /// # Errors
    ///
    /// If the store is Redis and refuses this program, cannot compute these settings exactly, or has
    /// another of this process's policies under the same name.
    pub async fn build<Q: StoreKey + ?Sized>(
        &self,
        name: &str,
    ) -> Result<PolicyLimiter<Q>, StoreError> {
        self.build_with(Options::new().name(name)).await
    }

    /// Like [`build`](Self::build), with a name, a clock, a ceiling or other options of your choice.
    pub async fn build_with<Q: StoreKey + ?Sized>(
        &self,
        options: Options,
    ) -> Result<PolicyLimiter<Q>, StoreError> {
        let (store, name) = (self.open_store_with(&options).await?, options.given_name());
        let limiter =
            store.limiter_with(name.unwrap_or("default"), self.plan(), options.clone())?;
        if let Some(names) = self.store.names() {
            // Nobody chose to give two unnamed policies one name.
            names.add(&limiter.0.current.load(), name.is_none())?;
        }
        limiter.0.store.store(Some(Arc::new(self.store.clone())));
        limiter.monitor().set_shadow(self.fields.shadow || limiter.0.stays_shadow);
        Ok(limiter)
    }

    /// Opens the store that this names, for more limiters, lockouts and seats on one connection.
    pub async fn open_store(&self) -> Result<Store, StoreError> {
        self.open_store_with(&Options::new()).await
    }

    async fn open_store_with(&self, options: &Options) -> Result<Store, StoreError> {
        Ok(Store { lease: self.lease, ..self.store.open(options).await? })
    }

    /// The plan.
    pub fn plan(&self) -> Plan {
        self.plan.clone()
    }

    /// [`Plan::first_quota`].
    pub fn quota(&self) -> Quota {
        self.plan.first_quota()
    }

    fn check(fields: Fields) -> Result<Self, ConfigError> {
        let lease =
            fields.lease.as_deref().map(|text| check_lease_time(parse_duration("lease", text)?));
        Ok(Self {
            plan: fields.plan()?,
            store: StoreSettings::new(&fields)?,
            lease: lease.transpose()?,
            fields,
        })
    }
}

impl<Q: StoreKey + ?Sized> PolicyLimiter<Q> {
    /// Puts a changed policy in force, for every clone.
    ///
    /// Usage is kept while the algorithm and the store stay the same. Another algorithm or store
    /// starts with none. A limiter from a [`Store`] stays there unless the policy names a store.
    ///
    /// ```
    /// # use limiters::*;
    /// # pollster::block_on(async {
    /// let api = toml::from_str::<Policy>("quota = '10/day'")?.build::<str>("api").await?;
    /// api.apply(&toml::from_str("quota = 'unlimited'")?).await?;
    /// assert_eq!(api.plan(), Plan::unlimited());
    /// # Ok::<(), Box<dyn std::error::Error>>(()) }).unwrap();
    /// ```
    ///
    /// # Errors
    ///
    /// As for [`Policy::build`]. The old policy then stays in force.
    pub async fn apply(&self, policy: &Policy) -> Result<(), StoreError> {
        let (shared, old_store) = (&self.0, self.0.store.load_full());
        if old_store.as_ref().map_or(policy.fields.store.is_none(), |old| **old == policy.store) {
            self.reconfigure(policy.plan())?;
        } else {
            let store = policy.store.open(&shared.options).await?;
            let limiter = store.engine.limiter(
                &shared.name,
                policy.plan(),
                store.on_outage,
                shared.options.clone(),
            )?;
            let old_names = old_store.and_then(|old| old.names());
            // In the same place, the only limiter that it can clash with is the one that it replaces.
            if let Some(names) = policy
                .store
                .names()
                .filter(|new| !old_names.is_some_and(|old| Arc::ptr_eq(new, &old)))
            {
                names.add(&limiter, false)?;
            }
            shared.current.store(Arc::new(limiter));
            shared.store.store(Some(Arc::new(policy.store.clone())));
        }
        // A limiter from a `Store` keeps that store's leases unless the policy has its own.
        if policy.lease.is_some() || shared.store.load().is_some() {
            self.set_lease(policy.lease)?;
        }
        self.monitor().set_shadow(policy.fields.shadow || shared.stays_shadow);
        Ok(())
    }
}

impl<'de> Deserialize<'de> for Policy {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        Self::check(Fields::read(deserializer)?).map_err(serde::de::Error::custom)
    }
}

impl Serialize for Policy {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        self.fields.serialize(serializer)
    }
}
