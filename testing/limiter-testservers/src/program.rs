use std::path::PathBuf;
use std::process::Command;

use std::{env, fmt};

/// A kind of server that the limiters support.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[expect(missing_docs, reason = "each is named for its server")]
pub enum Flavour {
    Redis7,
    Redis8,
    Valkey,
}

impl Flavour {
    /// Every flavour.
    pub const ALL: [Self; 3] = [Self::Redis7, Self::Redis8, Self::Valkey];

    pub(crate) fn variable(self) -> &'static str {
        match self {
            Self::Redis7 => "LIMITER_TEST_REDIS_7",
            Self::Redis8 => "LIMITER_TEST_REDIS_8",
            Self::Valkey => "LIMITER_TEST_VALKEY",
        }
    }
}

impl fmt::Display for Flavour {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Redis7 => "Redis 7",
            Self::Redis8 => "Redis 8",
            Self::Valkey => "Valkey",
        })
    }
}

/// A server's executable.
#[derive(Clone, Debug)]
pub struct Program {
    pub(crate) path: PathBuf,
    /// Where the libraries that were unpacked with it are.
    pub(crate) libraries: Vec<PathBuf>,
}

impl Program {
    pub(crate) fn at(path: impl Into<PathBuf>) -> Self {
        Self { path: path.into(), libraries: Vec::new() }
    }

    pub(crate) fn flavour(&self) -> Option<Flavour> {
        let output = self.command().arg("--version").output().ok()?;
        let text = String::from_utf8(output.stdout).ok()?;
        let (_, version) = text.split_once("v=")?;
        match version.split('.').next()?.parse().ok()? {
            ..7u32 => None,
            _ if !text.starts_with("Redis") => Some(Flavour::Valkey),
            7 => Some(Flavour::Redis7),
            _ => Some(Flavour::Redis8),
        }
    }

    pub(crate) fn command(&self) -> Command {
        let mut command = Command::new(&self.path);
        if !self.libraries.is_empty() {
            let libraries = env::join_paths(&self.libraries).expect("no path has a colon");
            command.env("LD_LIBRARY_PATH", libraries);
        }
        command
    }
}
