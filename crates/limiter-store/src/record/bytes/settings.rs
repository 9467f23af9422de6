//! A limit's settings, as the numbers that they were built from.

use std::sync::Arc;

use limiter_bucket::{LeakyBucket, TokenBucket};
use limiter_core::{Algorithm, ConfigError, Nanos, Quota};
use limiter_ipcooldown::BanRule;
use limiter_window::{FixedWindow, SlidingLog, SlidingWindow, StoredEdges};
use serde::{Deserialize, Deserializer, Serialize, Serializer};

use crate::seats::Seats;
use crate::settings::{LimitSpec, Settings};

#[derive(Serialize, Deserialize)]
pub(super) struct StoredSettings {
    permits: u64,
    period: Nanos,
    algorithm: StoredAlgorithm,
}

#[derive(Serialize, Deserialize)]
enum StoredAlgorithm {
    TokenBucket { burst: u64 },
    LeakyBucket { capacity: u64 },
    FixedWindow(StoredEdges),
    SlidingWindow { margin: Nanos, slots: u64 },
    SlidingLog { margin: Nanos },
    BanRule { first_ban: Nanos, longest_ban: Nanos, factor: u32 },
    Seats,
}

impl From<Settings> for StoredSettings {
    fn from(settings: Settings) -> Self {
        let algorithm = match settings {
            Settings::TokenBucket(it) => StoredAlgorithm::TokenBucket { burst: it.max_cost() },
            Settings::LeakyBucket(it) => StoredAlgorithm::LeakyBucket { capacity: it.max_cost() },
            Settings::FixedWindow(it) => StoredAlgorithm::FixedWindow(it.stored_edges()),
            Settings::SlidingWindow(it) => {
                let (margin, slots) = (it.margin_time().into(), it.slot_count());
                StoredAlgorithm::SlidingWindow { margin, slots }
            }
            Settings::SlidingLog(it) => {
                StoredAlgorithm::SlidingLog { margin: it.margin_time().into() }
            }
            Settings::BanRule(it) => {
                let (first_ban, longest_ban) = (it.ban(0).into(), it.longest_ban().into());
                StoredAlgorithm::BanRule { first_ban, longest_ban, factor: it.growth() }
            }
            Settings::Seats(_) => StoredAlgorithm::Seats,
        };
        let quota = settings.quota();
        Self { permits: quota.permits(), period: quota.period_nanos(), algorithm }
    }
}

impl TryFrom<StoredSettings> for Settings {
    type Error = ConfigError;

    fn try_from(stored: StoredSettings) -> Result<Self, ConfigError> {
        let quota = Quota::new(stored.permits, stored.period.into())?;
        Ok(match stored.algorithm {
            StoredAlgorithm::TokenBucket { burst } => TokenBucket::new(quota).burst(burst)?.into(),
            StoredAlgorithm::LeakyBucket { capacity } => {
                LeakyBucket::new(quota).capacity(capacity)?.into()
            }
            StoredAlgorithm::FixedWindow(edges) => {
                FixedWindow::new(quota).with_stored_edges(edges).into()
            }
            StoredAlgorithm::SlidingWindow { margin, slots } => {
                SlidingWindow::new(quota).margin(margin.into())?.slots(slots)?.into()
            }
            StoredAlgorithm::SlidingLog { margin } => {
                SlidingLog::new(quota).margin(margin.into())?.into()
            }
            StoredAlgorithm::BanRule { first_ban, longest_ban, factor } => {
                BanRule::new(quota, first_ban.into())?.growing(factor, longest_ban.into())?.into()
            }
            StoredAlgorithm::Seats => Seats::new(stored.permits)?.into(),
        })
    }
}

pub(crate) fn serialize<S: Serializer>(
    spec: &Arc<LimitSpec>,
    serializer: S,
) -> Result<S::Ok, S::Error> {
    StoredSettings::from(spec.settings).serialize(serializer)
}

pub(crate) fn deserialize<'de, D: Deserializer<'de>>(
    deserializer: D,
) -> Result<Arc<LimitSpec>, D::Error> {
    let settings = Settings::try_from(StoredSettings::deserialize(deserializer)?);
    Ok(Arc::new(LimitSpec::only(settings.map_err(serde::de::Error::custom)?)))
}
