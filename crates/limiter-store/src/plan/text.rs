//! Plans as people type them.

use std::fmt;
use std::str::FromStr;

use limiter_core::{ConfigError, Quota};

const LONGEST_TEXT: usize = 1_000;

/// A plan's quotas, before any algorithm has been chosen for them.
#[derive(Clone, Debug, PartialEq)]
pub(crate) enum PlanText {
    Quotas(Vec<Quota>),
    Unlimited,
    Zero,
}

impl FromStr for PlanText {
    type Err = ConfigError;

    fn from_str(text: &str) -> Result<Self, ConfigError> {
        if text.len() > LONGEST_TEXT {
            return Err(ConfigError::new(
                "plan length",
                text.len(),
                format_args!("at most {LONGEST_TEXT} bytes"),
            ));
        }
        if text.trim().eq_ignore_ascii_case("unlimited") {
            return Ok(Self::Unlimited);
        }
        if text
            .as_bytes()
            .windows(3)
            .any(|it| it[0].is_ascii_digit() && it[1] == b',' && it[2].is_ascii_digit())
        {
            return Err(ConfigError::new(
                "quota",
                text,
                "a number that cannot be misread: 1000 or 1_000, not 1,000",
            ));
        }
        let (mut quotas, mut is_zero) = (Vec::new(), false);
        for piece in text.trim().trim_end_matches([',', ';']).split([',', ';']).map(str::trim) {
            // A quota cannot be zero, so the rest of such a piece is checked as that of a one.
            let after_zero = piece
                .strip_prefix('0')
                .filter(|rest| !rest.starts_with(|c: char| c.is_ascii_digit() || "._".contains(c)));
            match after_zero.map(|rest| format!("1{rest}").parse::<Quota>()) {
                Some(Ok(_)) => is_zero = true,
                _ => quotas.push(piece.parse()?),
            }
        }
        Ok(if is_zero { Self::Zero } else { Self::Quotas(quotas) })
    }
}

impl fmt::Display for PlanText {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Quotas(quotas) => {
                f.pad(&quotas.iter().map(Quota::to_string).collect::<Vec<_>>().join(", "))
            }
            Self::Unlimited => f.pad("unlimited"),
            Self::Zero => f.pad("0/s"),
        }
    }
}
