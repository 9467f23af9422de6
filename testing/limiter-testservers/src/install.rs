//! Unpacking a server under `target/`. It needs no root, and changes nothing else on the machine.

use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use rustix::fs::{FlockOperation, flock};

use crate::{Flavour, Program};

/// Packages that unpack into the directory `name`, and the path of `program` within it.
#[derive(Clone, Copy)]
pub(crate) enum Source {
    Debian { name: &'static str, packages: &'static [&'static str], program: &'static str },
    Conda { name: &'static str, package: &'static str, program: &'static str },
}

pub(crate) const TWEMPROXY: Source = Source::Debian {
    name: "twemproxy",
    packages: &["nutcracker", "libyaml-0-2"],
    program: "usr/sbin/nutcracker",
};
const DEBIAN_REDIS: Source = Source::Debian {
    name: "debian",
    packages: &["redis-server", "redis-tools", "libjemalloc2", "liblzf1", "libatomic1"],
    program: "usr/bin/redis-server",
};
const REDIS_7: Source =
    Source::Conda { name: "redis-7", package: "redis-server=7", program: "bin/redis-server" };
const REDIS_8: Source =
    Source::Conda { name: "redis-8", package: "redis-server=8", program: "bin/redis-server" };
const VALKEY: Source =
    Source::Conda { name: "valkey", package: "valkey-server", program: "bin/valkey-server" };

pub(crate) fn sources_of(wanted: Option<Flavour>) -> &'static [Source] {
    match wanted {
        None => &[DEBIAN_REDIS, REDIS_8],
        Some(Flavour::Redis7) => &[DEBIAN_REDIS, REDIS_7],
        Some(Flavour::Redis8) => &[REDIS_8, DEBIAN_REDIS],
        Some(Flavour::Valkey) => &[VALKEY],
    }
}

pub(crate) fn unpack(sources: &[Source], suits: &dyn Fn(&Program) -> bool) -> Option<Program> {
    let root = target_directory().join("test-servers");
    fs::create_dir_all(&root).ok()?;
    // Test processes run in parallel. One unpacks, and the others then find it done.
    let lock = File::create(root.join("lock")).ok()?;
    flock(&lock, FlockOperation::LockExclusive).ok()?;
    let ready = |source: &Source| source.program(&root).filter(suits);
    let fetch = |source: &Source| source.fetch(&root).and_then(|()| ready(source));
    sources.iter().find_map(ready).or_else(|| sources.iter().find_map(fetch))
}

fn target_directory() -> PathBuf {
    // A doctest runs from a temporary directory, so the executable's path does not always tell.
    let of_workspace = || Path::new(env!("CARGO_MANIFEST_DIR")).join("../../target");
    let configured = std::env::var_os("CARGO_TARGET_DIR").map(PathBuf::from);
    configured.filter(|path| path.is_absolute()).unwrap_or_else(of_workspace)
}

impl Source {
    fn directory(self, root: &Path) -> PathBuf {
        let (Self::Debian { name, .. } | Self::Conda { name, .. }) = self;
        root.join(name)
    }

    fn program(self, root: &Path) -> Option<Program> {
        let directory = self.directory(root);
        fs::metadata(directory.join("complete")).ok()?;
        Some(match self {
            Self::Debian { program, .. } => {
                let libraries = entries(&directory.join("usr/lib"))?;
                Program { path: directory.join(program), libraries }
            }
            Self::Conda { program, .. } => Program::at(directory.join(program)),
        })
    }

    fn fetch(self, root: &Path) -> Option<()> {
        let directory = self.directory(root);
        if self.program(root).is_some() {
            return Some(());
        }
        // An earlier try may have been interrupted.
        let _ = fs::remove_dir_all(&directory);
        let scratch = tempfile::tempdir_in(root).ok()?;
        match self {
            Self::Debian { packages, .. } => from_debian(packages, scratch.path(), &directory)?,
            Self::Conda { package, .. } => run(Command::new("micromamba")
                .env("MAMBA_ROOT_PREFIX", scratch.path())
                .args(["create", "--yes", "--channel", "conda-forge", package, "--prefix"])
                .arg(&directory))?,
        }
        fs::write(directory.join("complete"), "").ok()
    }
}

/// The system's package lists may be empty, and updating those needs root, so this keeps its own.
fn from_debian(packages: &[&str], scratch: &Path, directory: &Path) -> Option<()> {
    for needed in ["lists/partial", "cache/archives/partial", "packages"] {
        fs::create_dir_all(scratch.join(needed)).ok()?;
    }
    let apt = || {
        let mut apt = Command::new("apt-get");
        apt.current_dir(scratch.join("packages"));
        apt.arg(format!("-oDir::State::Lists={}", scratch.join("lists").display()));
        apt.arg(format!("-oDir::Cache={}", scratch.join("cache").display()));
        apt
    };
    // One source that fails makes this fail, though the others may well have the packages.
    let _ = run(apt().arg("update"));
    run(apt().arg("download").args(packages))?;
    let unpack = |package| run(Command::new("dpkg-deb").arg("-x").arg(package).arg(directory));
    entries(&scratch.join("packages"))?.into_iter().try_for_each(unpack)
}

fn entries(directory: &Path) -> Option<Vec<PathBuf>> {
    fs::read_dir(directory).ok()?.map(|entry| Some(entry.ok()?.path())).collect()
}

fn run(command: &mut Command) -> Option<()> {
    command.stdin(Stdio::null()).output().ok()?.status.success().then_some(())
}
