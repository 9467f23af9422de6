use alloc::format;
use alloc::string::String;
use core::fmt::{self, Display};

/// A setting that cannot be used. The message names the setting, its value and what is accepted.
///
/// ```
/// # use limiter_core::Quota;
/// # use std::time::Duration;
/// let error = Quota::new(0, Duration::from_secs(1)).unwrap_err();
/// assert_eq!(error.setting(), "permits");
/// assert_eq!(error.to_string(), "invalid permits 0: expected at least 1");
/// ```
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ConfigError {
    setting: &'static str,
    message: String,
}

impl ConfigError {
    /// Reports that `setting` was given `value` where it takes `expected`.
    pub fn new(setting: &'static str, value: impl fmt::Debug, expected: impl Display) -> Self {
        Self { setting, message: format!("invalid {setting} {value:?}: expected {expected}") }
    }

    /// The name of the setting at fault.
    pub fn setting(&self) -> &'static str {
        self.setting
    }
}

impl Display for ConfigError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.message)
    }
}

impl core::error::Error for ConfigError {}
