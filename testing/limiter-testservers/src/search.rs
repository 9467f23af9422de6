use std::env;

use crate::install::{self, Source};
use crate::{Flavour, Program};
use std::sync::OnceLock;

/// A program, and the places to look for it, in order.
pub(crate) struct Wanted<'a> {
    pub(crate) name: &'a str,
    pub(crate) variable: &'a str,
    /// Its names on the `PATH`.
    pub(crate) executables: &'a [&'a str],
    pub(crate) sources: &'a [Source],
    pub(crate) install_commands: &'a str,
}

impl Wanted<'_> {
    /// The error says what to install.
    pub(crate) fn search(&self, suits: &dyn Fn(&Program) -> bool) -> Result<Program, String> {
        let Self { name, variable, install_commands, .. } = self;
        if let Some(path) = env::var_os(variable) {
            let advice = format!("{variable} is {path:?}, which does not run as {name}");
            return Some(Program::at(path)).filter(suits).ok_or(advice);
        }
        let on_path = self.executables.iter().map(Program::at).find(suits);
        on_path.or_else(|| install::unpack(self.sources, suits)).ok_or(format!(
            "install {name} ({install_commands}), or set {variable} to its server program"
        ))
    }
}

impl Program {
    /// The one that `LIMITER_TEST_REDIS` names, or else one on the `PATH`, or else one unpacked
    /// under `target/` from Debian's or conda-forge's packages.
    ///
    /// # Panics
    ///
    /// If there is none, with a line that says what to install.
    pub fn find() -> &'static Self {
        static FOUND: OnceLock<Result<Program, String>> = OnceLock::new();
        let found = FOUND.get_or_init(|| Self::search("LIMITER_TEST_REDIS", None));
        found.as_ref().unwrap_or_else(|advice| panic!("{advice}"))
    }

    /// Like [`find`](Self::find) for one flavour, whose variable is `LIMITER_TEST_REDIS_7`,
    /// `LIMITER_TEST_REDIS_8` or `LIMITER_TEST_VALKEY`. The error says what to install.
    pub fn of(flavour: Flavour) -> Result<Self, String> {
        Self::search(flavour.variable(), Some(flavour))
    }

    fn search(variable: &str, wanted: Option<Flavour>) -> Result<Self, String> {
        let name = wanted.map_or("Redis 7 or later, or Valkey".into(), |wanted| wanted.to_string());
        let suits = |program: &Self| {
            program.flavour().is_some_and(|flavour| wanted.is_none_or(|wanted| wanted == flavour))
        };
        let wanted = Wanted {
            name: &name,
            variable,
            executables: &["redis-server", "valkey-server"],
            sources: install::sources_of(wanted),
            install_commands: "`apt install redis-server`, `brew install redis`",
        };
        wanted.search(&suits)
    }
}
