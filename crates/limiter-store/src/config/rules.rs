//! Lockouts and cooldowns.

use limiter_core::ConfigError;
use limiter_core::backend::parse_duration;
use limiter_ipcooldown::BanRule;
use serde::de::{Deserialize, Deserializer, Error};

use super::scalar::parse_count;
use super::written::{Table, Values, required};
use crate::CooldownRule;

/// A [`BanRule`] as configuration gives it.
///
/// | Field | Takes | Default |
/// |---|---|---|
/// | `failures` | A quota, such as `"5/10min"` | required |
/// | `ban` | A duration, such as `"15min"` | required |
/// | `longest_ban` | The duration that repeats grow to | `ban` |
/// | `growth` | How many times longer each repeat is | 2, with a `longest_ban` |
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct LockoutRule(pub BanRule);

impl From<LockoutRule> for BanRule {
    fn from(rule: LockoutRule) -> Self {
        rule.0
    }
}

impl<'de> Deserialize<'de> for LockoutRule {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let names = &["failures", "ban", "longest_ban", "growth"];
        let values = deserializer.deserialize_map(Table { names, lists: &[] })?;
        let (failures, ban) = (required(&values, "failures")?, required(&values, "ban")?);
        let longest = if values.contains_key("growth") {
            Some(required(&values, "longest_ban")?)
        } else {
            values.get("longest_ban").map(String::as_str)
        };
        let rule = || {
            let rule = BanRule::new(failures.parse()?, parse_duration("ban", ban)?)?;
            let Some(longest) = longest else { return Ok(rule) };
            rule.growing(number(&values, "growth", 2)?, parse_duration("longest_ban", longest)?)
        };
        rule().map(Self).map_err(Error::custom)
    }
}

/// Reads `period`, and if they are there `ipv4_prefix`, `ipv6_prefix`, `allow` and `deny`.
impl<'de> Deserialize<'de> for CooldownRule {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let names = &["period", "ipv4_prefix", "ipv6_prefix", "allow", "deny"];
        let values = deserializer.deserialize_map(Table { names, lists: &["allow", "deny"] })?;
        let period = required(&values, "period")?;
        let blocks = |name| {
            values
                .get(name)
                .into_iter()
                .flat_map(|list| list.split(','))
                .filter(|it| !it.trim().is_empty())
        };
        let rule = || {
            Self::new(parse_duration("period", period)?)?
                .prefixes(number(&values, "ipv4_prefix", 32)?, number(&values, "ipv6_prefix", 64)?)?
                .allow(blocks("allow"))?
                .deny(blocks("deny"))
        };
        rule().map_err(Error::custom)
    }
}

fn number<N: TryFrom<u64>>(
    values: &Values,
    name: &'static str,
    default: N,
) -> Result<N, ConfigError> {
    let Some(text) = values.get(name) else { return Ok(default) };
    N::try_from(parse_count(name, text)?)
        .map_err(|_| ConfigError::new(name, text, "a smaller number"))
}
