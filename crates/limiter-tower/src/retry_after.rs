use std::num::IntErrorKind;
use std::time::{Duration, SystemTime};

use http::HeaderMap;
use http::header::{DATE, RETRY_AFTER};

/// Longer than any date or useful number.
const LONGEST_VALUE: usize = 64;

/// How long a response asks its client to stay away (RFC 9110, section 10.2.3).
///
/// A date is measured from the response's own `Date`, so that the two clocks need not agree.
pub(crate) fn retry_after(headers: &HeaderMap) -> Option<Duration> {
    let text = |name| {
        headers.get(name).filter(|value| value.len() <= LONGEST_VALUE)?.to_str().ok().map(str::trim)
    };
    let date = |text| httpdate::parse_http_date(text).ok();
    let value = text(RETRY_AFTER)?;
    match value.parse() {
        Ok(seconds) => Some(Duration::from_secs(seconds)),
        Err(error) if *error.kind() == IntErrorKind::PosOverflow => Some(Duration::MAX),
        Err(_) => date(value)?
            .duration_since(text(DATE).and_then(date).unwrap_or_else(SystemTime::now))
            .ok(),
    }
}
