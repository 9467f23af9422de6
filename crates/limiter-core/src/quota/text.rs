//! Quotas as people type them.

use std::fmt;
use std::str::FromStr;

use super::amount::{Amount, parse_amount};
use crate::duration_text::read_duration;
use crate::{ConfigError, Quota};

const LONGEST_TEXT: usize = 100;
const ACCEPTED_FORMS: &str = r#"a form like "100/min", "100 per minute", "5/3m" or "0.5/s""#;

/// Abbreviations that name both what is counted and the period.
const RATE_WORDS: [(&str, &str); 6] =
    [("rps", "s"), ("qps", "s"), ("rpm", "min"), ("tpm", "min"), ("rph", "hour"), ("rpd", "day")];

/// Reads `PERMITS/PERIOD` or `PERMITS per PERIOD`, in any case and with any spacing.
///
/// The permits may have underscores, a decimal point, a multiplier (`10k`, `64 KiB`) and a word for
/// what is counted (`10r/s`, `100 requests per minute`). A fraction stretches the period until the
/// permits are whole: `0.5/s` is 1 per 2 s. The period is a unit (`s`, `min`, `hour`, `day`...) or
/// a duration (`3m`, `1h 30m`). Text that could be misread is refused, as is text over 100 bytes.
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
    let (permits, period) = split(text.trim()).ok_or("permits and a period")?;
    let Amount { permits, periods } = parse_amount(permits.trim())?;
    let period = period.trim();
    let count = if period.starts_with(char::is_alphabetic) { "1" } else { "" };
    read_duration(&format!("{count}{period}"))?
        .checked_mul(periods)
        .and_then(|period| Quota::new(permits, period).ok())
        .ok_or("a period of 1 ns to 584 years")
}

fn split(text: &str) -> Option<(&str, &str)> {
    let lower = text.to_ascii_lowercase();
    // From the right, because "permits" and "operations" have a "per" in them and no period does.
    let at_per = || lower.rfind("per").map(|at| (&text[..at], &text[at + "per".len()..]));
    let at_rate_word = || {
        let mut words = RATE_WORDS.iter();
        words.find_map(|&(word, period)| Some((&text[..lower.strip_suffix(word)?.len()], period)))
    };
    text.split_once('/').or_else(at_per).or_else(at_rate_word)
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
            "1month" => "month",
            "1year" => "year",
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
