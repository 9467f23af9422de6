use std::any::Any;

use limiter_core::{Algorithm, ConfigError, Key, Keyed, Limit, Options};
#[cfg(feature = "redis")]
use limiter_redis::{OnOutage, Redis, RedisAlgorithm, RedisLimiter};

use super::fields::{Fields, Secret};
use super::settings::{Settings, with_algorithm};
use super::{PolicyError, PolicyKey};

/// Where a policy keeps its state.
#[derive(Clone, Debug, PartialEq)]
pub(super) enum Store {
    Memory,
    #[cfg(feature = "redis")]
    Redis(Secret, OnOutage),
}

impl Store {
    pub(super) fn new(fields: &Fields) -> Result<Self, ConfigError> {
        match &fields.store {
            Some(url) if url.0.contains("://") => {
                Self::redis(Secret(url.0.trim().into()), fields.on_outage.as_deref())
            }
            Some(other) if !other.0.trim().eq_ignore_ascii_case("memory") => Err(ConfigError::new(
                "store",
                other,
                r#""memory", or a URL like "redis://127.0.0.1""#,
            )),
            _ => match &fields.on_outage {
                Some(choice) => {
                    Err(ConfigError::new("on_outage", choice, "none, since memory has no outages"))
                }
                None => Ok(Self::Memory),
            },
        }
    }

    #[cfg(feature = "redis")]
    fn redis(url: Secret, on_outage: Option<&str>) -> Result<Self, ConfigError> {
        let choices =
            [("local", OnOutage::Local), ("allow", OnOutage::Allow), ("deny", OnOutage::Deny)];
        Ok(Self::Redis(
            url,
            super::fields::choose("on_outage", on_outage.unwrap_or_default(), &choices)?,
        ))
    }

    #[cfg(not(feature = "redis"))]
    fn redis(url: Secret, _on_outage: Option<&str>) -> Result<Self, ConfigError> {
        Err(ConfigError::new("store", url, r#""memory", or a build with the `redis` feature"#))
    }

    #[cfg_attr(
        not(feature = "redis"),
        expect(unused_variables, reason = "only Redis needs the name")
    )]
    pub(super) async fn open<Q: PolicyKey + ?Sized>(
        &self,
        name: &str,
        settings: Settings,
        options: Options,
    ) -> Result<Box<dyn Stored<Q>>, PolicyError> {
        match self {
            Self::Memory => Ok(with_algorithm!(settings, |algorithm| Box::new(
                Keyed::<Q::Owned, _>::with_options(algorithm, options)
            ))),
            #[cfg(feature = "redis")]
            Self::Redis(url, on_outage) => {
                let redis =
                    Redis::connect(&url.0).await.map_err(|error| PolicyError(error.into()))?;
                with_algorithm!(settings, |algorithm| {
                    let limiter =
                        RedisLimiter::with_options(&redis, name, algorithm, *on_outage, options);
                    Ok(Box::new(limiter.map_err(|error| PolicyError(error.into()))?))
                })
            }
        }
    }
}

/// A limit in either store.
pub(super) trait Stored<Q: ?Sized>: Limit<Q> {
    /// Takes new settings in place, keeping usage. `None` if they are another algorithm's.
    fn adopt(&self, settings: Settings) -> Option<Result<(), ConfigError>>;
}

impl<K: Key, Q: ?Sized, A: Algorithm> Stored<Q> for Keyed<K, A>
where
    Self: Limit<Q>,
{
    fn adopt(&self, settings: Settings) -> Option<Result<(), ConfigError>> {
        self.reconfigure(as_algorithm(settings)?);
        Some(Ok(()))
    }
}

#[cfg(feature = "redis")]
impl<Q: PolicyKey + ?Sized, A: RedisAlgorithm> Stored<Q> for RedisLimiter<A> {
    fn adopt(&self, settings: Settings) -> Option<Result<(), ConfigError>> {
        Some(self.reconfigure(as_algorithm(settings)?))
    }
}

fn as_algorithm<A: Algorithm>(settings: Settings) -> Option<A> {
    with_algorithm!(settings, |algorithm| (&algorithm as &dyn Any).downcast_ref().cloned())
}
