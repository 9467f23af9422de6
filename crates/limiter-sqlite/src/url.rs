use std::path::PathBuf;

use limiter_core::ConfigError;

/// What a URL like `sqlite:limits.db?sync=full` says.
#[derive(Clone, Debug)]
pub(crate) struct Target {
    /// Absolute, so that it outlasts a change of directory, and SQLite takes it for no URI.
    pub(crate) path: PathBuf,
    pub(crate) syncs_each_commit: bool,
    /// Past this size, the file takes no new keys.
    pub(crate) max_bytes: u64,
}

impl Target {
    pub(crate) fn parse(url: &str) -> Result<Self, ConfigError> {
        let no_file =
            || ConfigError::new("store", url, r#"a file, like "sqlite:limits.db", or "memory""#);
        let (scheme, rest) = url.trim().split_once(':').ok_or_else(no_file)?;
        let rest = rest.trim_start();
        let (path, query) = rest.split_once('?').unwrap_or((rest, ""));
        let path = path.strip_prefix("//").unwrap_or(path);
        if !scheme.eq_ignore_ascii_case("sqlite") || path == ":memory:" {
            return Err(no_file());
        }
        let path = std::path::absolute(path).map_err(|_| no_file())?;
        let mut target = Self { path, syncs_each_commit: false, max_bytes: 1 << 30 };
        for (name, value) in form_urlencoded::parse(query.to_lowercase().as_bytes()) {
            match (&*name, &*value) {
                ("sync", "normal" | "full") => target.syncs_each_commit = value == "full",
                ("sync", _) => {
                    return Err(ConfigError::new("sync", value, r#""normal" or "full""#));
                }
                ("max_mib", _) => match value.parse::<u32>() {
                    Ok(mib @ 1..) => target.max_bytes = u64::from(mib) << 20,
                    _ => return Err(ConfigError::new("max_mib", value, "a whole number, from 1")),
                },
                _ => return Err(ConfigError::new("option", name, r#""sync" or "max_mib""#)),
            }
        }
        Ok(target)
    }
}
