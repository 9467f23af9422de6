//! A record as bytes. The book's page on the SQLite format describes them, and a test there pins them:
//! a change to any type that is serialized here is a change of that format.

use std::sync::Arc;

use limiter_core::backend::WallClock;
use limiter_core::{Algorithm, Outage};

use super::{Record, Stored};
use crate::settings::{LimitSpec, Settings};
use crate::turns::Turns;

pub(super) mod settings;

use settings::StoredSettings;

impl Record {
    /// Its bytes, which end with their checksum.
    pub fn to_bytes(&self) -> Vec<u8> {
        let mut bytes = Vec::with_capacity(128);
        postcard::to_extend(&(&*self.limits, &self.turns), &mut bytes)
            .expect("a vector takes any bytes");
        bytes.extend(crc32fast::hash(&bytes).to_le_bytes());
        bytes
    }

    /// Undoes [`to_bytes`](Self::to_bytes). `wall_clock` is as for [`LimitSpec::as_stored`].
    ///
    /// # Errors
    ///
    /// [`Outage::BadValue`], if the bytes are damaged.
    pub fn from_bytes(
        bytes: &[u8],
        wall_clock: Option<&'static WallClock>,
    ) -> Result<Self, Outage> {
        let (content, checksum) = bytes.split_last_chunk().ok_or(Outage::BadValue)?;
        if crc32fast::hash(content).to_le_bytes() != *checksum {
            return Err(Outage::BadValue);
        }
        let (mut limits, turns): (Vec<Stored>, Option<Box<Turns>>) =
            postcard::from_bytes(content).map_err(|_| Outage::BadValue)?;
        for stored in &mut limits {
            if stored.state.kind() != stored.spec.settings.kind() {
                return Err(Outage::BadValue);
            } else if wall_clock.is_some() {
                stored.spec = Arc::new(stored.spec.as_stored(wall_clock));
            }
        }
        Ok(Self { limits: limits.into(), turns })
    }
}

impl LimitSpec {
    /// This limit as a record's bytes keep it, which is without what belongs to one process: a bucket's
    /// starting level, and how the wall clock stands. Steps on such a record must have it in this form.
    ///
    /// `wall_clock` is how the wall clock stands to the store's time, if they differ.
    pub fn as_stored(&self, wall_clock: Option<&'static WallClock>) -> Self {
        let settings = Settings::try_from(StoredSettings::from(self.settings));
        let settings = settings.expect("they were valid").with_wall_clock(wall_clock);
        Self::new(settings, self.lane.clone(), self.is_charged)
    }
}
