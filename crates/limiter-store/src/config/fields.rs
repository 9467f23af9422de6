use std::fmt;

use limiter_core::ConfigError;

use serde::{Deserialize, Serialize};

use crate::plan::PlanText;

pub(super) const NAMES: &[&str] = &[
    "algorithm",
    "quota",
    "burst",
    "starting_level",
    "capacity",
    "aligned",
    "zone",
    "starts_on",
    "slots",
    "margin",
    "store",
    "on_outage",
    "prefix",
    "deadline",
    "lease",
    "root_certificates",
    "client_certificate",
    "client_key",
    "shadow",
];

/// A policy as it is written, before any field has been checked against another.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
#[expect(missing_docs, reason = "`Policy` describes each")]
pub struct Fields {
    pub(super) algorithm: Option<String>,
    pub(super) quota: PlanText,
    pub(super) burst: Option<u64>,
    pub(super) starting_level: Option<u64>,
    pub(super) capacity: Option<u64>,
    pub(super) aligned: Option<bool>,
    pub(super) zone: Option<String>,
    pub(super) starts_on: Option<String>,
    pub(super) slots: Option<u64>,
    pub(super) margin: Option<String>,
    pub store: Option<Secret>,
    pub on_outage: Option<String>,
    pub prefix: Option<String>,
    pub deadline: Option<String>,
    pub lease: Option<String>,
    pub root_certificates: Option<String>,
    pub client_certificate: Option<String>,
    pub client_key: Option<String>,
    #[serde(default)]
    pub shadow: bool,
}

/// Text that may hold a password.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
#[serde(transparent)]
pub struct Secret(pub String);

impl fmt::Debug for Secret {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("(not shown)")
    }
}

/// Whether the two differ only in case, and in what separates their words.
pub(super) fn is_same_name(one: &str, other: &str) -> bool {
    let plain = |name: &str| name.replace(['_', '-', ' '], "").to_lowercase();
    plain(one) == plain(other)
}

/// The choice that `text` names.
pub fn choose<T: Copy>(
    field: &'static str,
    text: &str,
    choices: &[(&str, T)],
) -> Result<T, ConfigError> {
    let names = || choices.iter().map(|&(name, _)| name).collect::<Vec<_>>().join(", ");
    let choice =
        choices.iter().find(|(name, _)| is_same_name(name, text)).map(|&(_, choice)| choice);
    choice.ok_or_else(|| ConfigError::new(field, text, format_args!("one of {}", names())))
}
