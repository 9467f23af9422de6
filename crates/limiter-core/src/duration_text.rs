//! Durations as people type them. `humantime` reads them, once what it would misread is refused.

use std::time::Duration;

use crate::ConfigError;

/// Reads the text of `setting`, such as `250ms` or `1h 30m`, in any case.
///
/// # Errors
///
/// If it is no duration, or could be misread.
pub fn parse_duration(setting: &'static str, text: &str) -> Result<Duration, ConfigError> {
    read_duration(text).map_err(|wanted| {
        ConfigError::new(setting, text, format_args!(r#"{wanted}, as in "250ms""#))
    })
}

/// An error is what the text should have had.
pub(crate) fn read_duration(text: &str) -> Result<Duration, &'static str> {
    if text.split(|c: char| !c.is_alphabetic()).any(|word| word == "M") {
        return Err(r#""min" or "month" in place of "M""#);
    }
    for number in text.split(char::is_alphabetic).map(str::trim) {
        if number.contains(char::is_whitespace) {
            return Err("a period that cannot be misread: one number before each unit");
        }
        if could_be_thousands(number) {
            return Err("a period that cannot be misread: 1000ms or 1ms, not 1.000ms");
        }
    }
    humantime::parse_duration(&text.to_lowercase())
        .map_err(|_| "a period in ns, us, ms, s, min, hours, days, weeks, months or years")
}

/// Whether the point in `number` could be a thousands separator, as it is in much of the world.
pub(crate) fn could_be_thousands(number: &str) -> bool {
    number.split_once('.').is_some_and(|(whole, fraction)| {
        fraction.len() == 3 && whole.len() <= 3 && !whole.trim_start_matches('0').is_empty()
    })
}
