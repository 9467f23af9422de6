//! Quotas as people type them.

use std::fmt;
use std::str::FromStr;
use std::time::Duration;

use num_integer::Integer;

use crate::{ConfigError, Quota};

const LONGEST_TEXT: usize = 100;
const ACCEPTED_FORMS: &str = r#"a form like "100/min", "100 per minute", "5/3m" or "0.5/s""#;

/// Reads `PERMITS/PERIOD` or `PERMITS per PERIOD`, in any case and with any spacing.
///
/// The permits may have underscores or a decimal point. A fraction stretches the period until the
/// permits are whole: `0.5/s` is 1 per 2 s. The period is a unit (`s`, `min`, `hour`, `day`...) or
/// a duration (`3m`, `1h 30m`). Text over 100 bytes is refused.
impl FromStr for Quota {
    type Err = ConfigError;

    fn from_str(text: &str) -> Result<Self, ConfigError> {
        if text.len() > LONGEST_TEXT {
            let expected = format!("at most {LONGEST_TEXT} bytes, in {ACCEPTED_FORMS}");
            return Err(ConfigError::new("quota length", text.len(), expected));
        }
        parse(text).map_err(|wanted| {
            ConfigError::new("quota", text, format_args!("{wanted}, in {ACCEPTED_FORMS}"))
        })
    }
}

/// An error is what the text should have had.
fn parse(text: &str) -> Result<Quota, &'static str> {
    if text.split(|c: char| !c.is_alphabetic()).any(|word| word == "M") {
        return Err(r#""min" or "month" in place of "M""#);
    }
    let text = text.to_lowercase();
    let (permits, period) =
        text.split_once('/').or_else(|| text.split_once("per")).ok_or("permits and a period")?;
    let (permits, periods) = parse_permits(permits.trim())?;
    let period = parse_period(period.trim())?.checked_mul(periods);
    period
        .and_then(|period| Quota::new(permits, period).ok())
        .ok_or("a period of 1 ns to 584 years")
}

/// Returns a whole number of permits, and the number of periods that they are spread over.
fn parse_permits(text: &str) -> Result<(u64, u32), &'static str> {
    const NUMBER: &str = "a positive number of permits below 2^64, with at most 9 decimals";
    let digits = text.replace('_', "");
    let (whole, fraction) = digits.split_once('.').unwrap_or((&digits, ""));
    if fraction.len() == 3 && whole.len() <= 3 && !whole.trim_start_matches('0').is_empty() {
        return Err("a number that cannot be misread: 1500 or 1.5, not 1.500");
    }
    let scaled = format!("{whole}{fraction}").parse::<u64>().ok().filter(|&n| n > 0);
    let scale = 10u32.checked_pow(fraction.len() as u32);
    let (scaled, scale) = scaled.zip(scale).filter(|_| !text.contains('+')).ok_or(NUMBER)?;
    let common = scaled.gcd(&scale.into());
    Ok((scaled / common, scale / common as u32))
}

fn parse_period(text: &str) -> Result<Duration, &'static str> {
    let count = if text.starts_with(char::is_alphabetic) { "1" } else { "" };
    humantime::parse_duration(&format!("{count}{text}"))
        .map_err(|_| "a period in ns, us, ms, s, min, hours, days, weeks, months or years")
}

/// Writes text that parses back to the same quota.
impl fmt::Display for Quota {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let period = humantime::format_duration(self.period()).to_string();
        let period = match period.as_str() {
            "1s" => "s",
            "1m" => "min",
            "1h" => "hour",
            "1day" => "day",
            other => other,
        };
        f.pad(&format!("{}/{period}", self.permits()))
    }
}

#[cfg(feature = "serde")]
impl serde::Serialize for Quota {
    fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(self)
    }
}

#[cfg(feature = "serde")]
impl<'de> serde::Deserialize<'de> for Quota {
    fn deserialize<D: serde::Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        struct Text;

        impl serde::de::Visitor<'_> for Text {
            type Value = Quota;

            fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                write!(f, "a quota in {ACCEPTED_FORMS}")
            }

            fn visit_str<E: serde::de::Error>(self, text: &str) -> Result<Quota, E> {
                text.parse().map_err(E::custom)
            }
        }

        deserializer.deserialize_str(Text)
    }
}
