use std::fmt;

use limiter_core::{ConfigError, Quota};
use serde::{Deserialize, Serialize};

/// A policy as it is written, before any field has been checked against another.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields, expecting = "a policy: a table with a `quota`")]
pub(super) struct Fields {
    pub(super) algorithm: Option<String>,
    pub(super) quota: Quota,
    pub(super) burst: Option<u64>,
    pub(super) starting_level: Option<u64>,
    pub(super) capacity: Option<u64>,
    pub(super) aligned: Option<bool>,
    pub(super) slots: Option<u64>,
    pub(super) margin: Option<String>,
    pub(super) store: Option<Secret>,
    pub(super) on_outage: Option<String>,
    #[serde(default)]
    pub(super) shadow: bool,
}

/// Text that may hold a password.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
#[serde(transparent)]
pub(super) struct Secret(pub(super) String);

impl fmt::Debug for Secret {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("(not shown)")
    }
}

/// The choice that `text` names, in any case and with any separator between its words.
pub(super) fn choose<T: Copy>(
    field: &'static str,
    text: &str,
    choices: &[(&str, T)],
) -> Result<T, ConfigError> {
    let plain = |name: &str| name.replace(['_', '-', ' '], "").to_lowercase();
    let names = || choices.iter().map(|&(name, _)| name).collect::<Vec<_>>().join(", ");
    let choice =
        choices.iter().find(|(name, _)| plain(name) == plain(text)).map(|&(_, choice)| choice);
    choice.ok_or_else(|| ConfigError::new(field, text, format_args!("one of {}", names())))
}
