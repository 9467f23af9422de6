use core::time::Duration;

use limiter_core::{ConfigError, Nanos, Quota};

/// A safety margin that leaves `quota` some time to admit in.
pub(crate) fn checked_margin(margin: Duration, quota: Quota) -> Result<Nanos, ConfigError> {
    let period = quota.period();
    if margin >= period {
        return Err(ConfigError::new(
            "margin",
            margin,
            format_args!("less than the period, {period:?}"),
        ));
    }
    Ok(margin.into())
}
