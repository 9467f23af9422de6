use std::error::Error;
use std::fmt;

use limiter_core::{ConfigError, Outage};

/// A store could not be opened or used. The message never contains a password.
#[derive(Debug)]
#[non_exhaustive]
pub enum StoreError {
    /// A setting cannot be used.
    Config(ConfigError),
    /// The store could not be opened.
    Open {
        /// What went wrong with it, or `None` if its URL or options are at fault.
        outage: Option<Outage>,
        /// The store's own error.
        cause: Box<dyn Error + Send + Sync>,
    },
    /// The store did not answer a call. A change may or may not have been made.
    Unanswered(Outage),
}

impl StoreError {
    /// What went wrong with the store, or `None` if a setting is at fault.
    pub fn outage(&self) -> Option<Outage> {
        match *self {
            Self::Config(_) => None,
            Self::Open { outage, .. } => outage,
            Self::Unanswered(outage) => Some(outage),
        }
    }
}

impl From<ConfigError> for StoreError {
    fn from(error: ConfigError) -> Self {
        Self::Config(error)
    }
}

impl fmt::Display for StoreError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Config(error) => error.fmt(f),
            Self::Open { cause, .. } => write!(f, "cannot open the limiter's store: {cause}"),
            Self::Unanswered(outage) => f.write_str(match outage {
                Outage::Timeout => "the store did not answer in time",
                Outage::Disconnected => "there is no connection to the store",
                Outage::Overloaded => "the queue of calls to the store is full",
                Outage::BadValue => "the value under the key is not a limiter's record",
                _ => "the store answered with an error",
            }),
        }
    }
}

impl Error for StoreError {
    fn source(&self) -> Option<&(dyn Error + 'static)> {
        match self {
            Self::Config(error) => Some(error),
            Self::Open { cause, .. } => Some(&**cause),
            Self::Unanswered(_) => None,
        }
    }
}
