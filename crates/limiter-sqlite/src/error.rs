use std::path::Path;
use std::{fmt, io};

use limiter_core::Outage;
use limiter_store::StoreError;
use rusqlite::ErrorCode;

/// Why the file cannot be used.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum FileError {
    /// Another connection has it locked.
    Locked,
    Stalled,
    DiskFull,
    /// It has reached its ceiling, of so many bytes.
    Full(u64),
    /// The disk failed a call, which it may not do next time.
    Disk(String),
    Foreign,
    Newer(i64),
    Damaged(String),
    /// It cannot be created, read or written by this program.
    Inaccessible(String),
}

impl FileError {
    pub(crate) fn outage(&self) -> Outage {
        match self {
            Self::Locked | Self::Stalled => Outage::Timeout,
            _ => Outage::Rejected,
        }
    }

    /// Whether it can end by itself. If not, opening the store fails.
    pub(crate) fn is_passing(&self) -> bool {
        matches!(
            self,
            Self::Locked | Self::Stalled | Self::DiskFull | Self::Full(_) | Self::Disk(_)
        )
    }

    /// At most once a second.
    #[cfg(feature = "tracing")]
    pub(crate) fn warn(&self) {
        use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
        static LAST_SECOND: AtomicU64 = AtomicU64::new(u64::MAX);
        let second = std::time::Duration::from(limiter_core::backend::uptime()).as_secs();
        if LAST_SECOND.swap(second, Relaxed) != second {
            tracing::warn!(cause = %self, "the file of rate limits turned calls away");
        }
    }

    pub(crate) fn at(&self, path: &Path) -> StoreError {
        let cause = format!("{}: {self}", path.display()).into();
        StoreError::Open { outage: Some(self.outage()), cause }
    }
}

impl fmt::Display for FileError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Locked => f.write_str("another program holds its lock"),
            Self::Stalled => f.write_str("its lock is held, or its disk has stalled"),
            Self::DiskFull => f.write_str("its disk is full"),
            Self::Full(bytes) => {
                write!(
                    f,
                    "it has reached its {} MiB (`max_mib`), and takes no new keys",
                    bytes >> 20
                )
            }
            Self::Foreign => f.write_str("it is not a file of rate limits, and was left as it is"),
            Self::Newer(format) => {
                write!(f, "it is in format {format}, which needs a newer version")
            }
            Self::Damaged(how) => write!(f, "it is damaged, and was left as it is ({how})"),
            Self::Disk(cause) | Self::Inaccessible(cause) => f.write_str(cause),
        }
    }
}

impl From<rusqlite::Error> for FileError {
    fn from(error: rusqlite::Error) -> Self {
        use ErrorCode::*;
        match error.sqlite_error_code() {
            Some(DatabaseBusy | DatabaseLocked | FileLockingProtocolFailed) => Self::Locked,
            Some(DiskFull) => Self::DiskFull,
            Some(NotADatabase) => Self::Foreign,
            Some(CannotOpen | PermissionDenied | ReadOnly) => Self::Inaccessible(error.to_string()),
            // The last two are a table or a column that is missing, and a value that is or has another type.
            Some(DatabaseCorrupt | Unknown) | None => Self::Damaged(error.to_string()),
            Some(_) => Self::Disk(error.to_string()),
        }
    }
}

impl From<io::Error> for FileError {
    fn from(error: io::Error) -> Self {
        match error.kind() {
            io::ErrorKind::StorageFull | io::ErrorKind::QuotaExceeded => Self::DiskFull,
            _ => Self::Inaccessible(error.to_string()),
        }
    }
}
