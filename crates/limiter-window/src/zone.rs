//! Time zones by name.

use std::collections::BTreeMap;
use std::sync::{Mutex, PoisonError};

use jiff::tz::TimeZone;
use limiter_core::ConfigError;

/// The zone called `name`, in any case.
///
/// Each zone is kept for as long as the process runs, so that a window's settings stay `Copy`. There
/// are about 600.
pub(crate) fn find(name: &str) -> Result<&'static TimeZone, ConfigError> {
    static KEPT: Mutex<BTreeMap<&str, &TimeZone>> = Mutex::new(BTreeMap::new());
    let unknown = || ConfigError::new("zone", name, r#"an IANA time zone, like "Asia/Tokyo""#);
    let zone = TimeZone::get(name.trim()).map_err(|_| unknown())?;
    let own_name = zone.iana_name().ok_or_else(unknown)?;
    let mut kept = KEPT.lock().unwrap_or_else(PoisonError::into_inner);
    if let Some(&zone) = kept.get(own_name) {
        return Ok(zone);
    }
    let zone: &TimeZone = Box::leak(Box::new(zone));
    kept.extend(zone.iana_name().map(|name| (name, zone)));
    Ok(zone)
}
