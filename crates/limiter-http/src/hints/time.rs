//! The ways that upstreams write a time.

use std::time::{Duration, SystemTime};

use limiter_core::Nanos;

/// From 2001 to 2286. Nobody asks for a pause of 31 years, so such a number is a date.
const EPOCH_SECONDS: std::ops::Range<u64> = 1_000_000_000..10_000_000_000;

pub(super) struct Times {
    pub(super) now: SystemTime,
}

impl Times {
    /// Reads seconds, a Unix time in seconds or milliseconds, a duration like `6m0s`, or a date of HTTP or
    /// RFC 3339. One in the past is zero.
    pub(super) fn until(&self, text: &str) -> Option<Duration> {
        let date = match seconds(text) {
            Some(number) if EPOCH_SECONDS.contains(&number.as_secs()) => {
                SystemTime::UNIX_EPOCH + number
            }
            Some(number) if EPOCH_SECONDS.contains(&(number.as_secs() / 1_000)) => {
                SystemTime::UNIX_EPOCH + number / 1_000
            }
            Some(number) => return Some(number),
            None => match httpdate::parse_http_date(text).ok().or_else(|| rfc_3339(text)) {
                Some(date) => date,
                None => return humantime::parse_duration(text).ok(),
            },
        };
        Some(date.duration_since(self.now).unwrap_or_default())
    }
}

/// Digits, with or without a fraction.
pub(super) fn seconds(text: &str) -> Option<Duration> {
    let is_plain = text.bytes().all(|byte| byte.is_ascii_digit() || byte == b'.');
    let number = text.parse().ok().filter(|_| is_plain)?;
    Some(Duration::try_from_secs_f64(number).unwrap_or(Duration::MAX))
}

fn rfc_3339(text: &str) -> Option<SystemTime> {
    let nanos = text.parse::<jiff::Timestamp>().ok()?.as_nanosecond();
    Some(SystemTime::UNIX_EPOCH + Duration::from(Nanos::saturating_from(nanos.max(0) as u128)))
}
