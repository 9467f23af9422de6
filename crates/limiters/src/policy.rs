use limiter_core::{ConfigError, Options, Quota};
use serde::{Deserialize, Deserializer, Serialize, Serializer};

mod fields;
mod limiter;
mod scalar;
mod settings;
mod store;
mod written;

use fields::Fields;
pub use limiter::{PolicyKey, PolicyLimiter};
use settings::Settings;
use store::Store;
use written::Written;

/// A limit as a configuration file gives it: algorithm, quota and store, from any serde format.
///
/// | Field | Takes | Default |
/// |---|---|---|
/// | `quota` | Text such as `"100/min"` | required |
/// | `algorithm` | `token_bucket`, `leaky_bucket`, `fixed_window`, `sliding_window`, `sliding_log` | `token_bucket` |
/// | `burst`, `starting_level` | Permits, for a token bucket | the quota's; full |
/// | `capacity` | Permits, for a leaky bucket | the quota's |
/// | `aligned` | A boolean, for a fixed window | `false` |
/// | `zone` | A time zone such as `"Asia/Tokyo"`, for a fixed window (feature `zones`) | UTC |
/// | `starts_on` | A day of the month or a weekday, for a fixed window | 1; `monday` |
/// | `slots` | 1 to 1,000, for a sliding window | 10 |
/// | `margin` | A duration such as `"250ms"`, for any window | none |
/// | `store` | `memory`, or a Redis URL (feature `redis`) | `memory` |
/// | `on_outage` | `local`, `allow` or `deny` | required with Redis |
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
    settings: Settings,
    store: Store,
}

impl Policy {
    /// The limiter that this describes. `name` labels its metrics, its headers and its keys in Redis.
    ///
    /// # Errors
    ///
    /// If the store is Redis, and cannot be reached or cannot compute these settings exactly.
    pub async fn build<Q: PolicyKey + ?Sized>(
        &self,
        name: &str,
    ) -> Result<PolicyLimiter<Q>, PolicyError> {
        self.build_with(Options::new().name(name)).await
    }

    /// Like [`build`](Self::build), with a name, a clock, a ceiling or other options of your choice.
    pub async fn build_with<Q: PolicyKey + ?Sized>(
        &self,
        options: Options,
    ) -> Result<PolicyLimiter<Q>, PolicyError> {
        PolicyLimiter::new(self, options).await
    }

    /// The quota.
    pub fn quota(&self) -> Quota {
        self.fields.quota
    }

    fn check(fields: Fields) -> Result<Self, ConfigError> {
        Ok(Self { settings: Settings::new(&fields)?, store: Store::new(&fields)?, fields })
    }
}

impl<'de> Deserialize<'de> for Policy {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        use serde::de::Error;
        // Not every format says which field a bad value was in.
        let Written(fields) =
            serde_path_to_error::deserialize(deserializer).map_err(D::Error::custom)?;
        Self::check(fields).map_err(D::Error::custom)
    }
}

impl Serialize for Policy {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        self.fields.serialize(serializer)
    }
}

/// A policy's store could not be used. What was in force before still is.
#[derive(Debug)]
pub struct PolicyError(Box<dyn std::error::Error + Send + Sync>);

impl std::fmt::Display for PolicyError {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        self.0.fmt(f)
    }
}

impl std::error::Error for PolicyError {}
