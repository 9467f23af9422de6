use std::path::PathBuf;

use xshell::{Shell, cmd};

use crate::{charts, links};

const MDBOOK_VERSION: &str = "^0.5";

pub(crate) fn run(shell: &Shell) -> anyhow::Result<()> {
    charts::algorithms(&shell.current_dir().join("docs/src/figures/algorithms.svg"))?;
    let mdbook = mdbook(shell)?;
    cmd!(shell, "{mdbook} build docs").run()?;
    links::check(shell)?;
    cmd!(shell, "cargo test --package limiter-book --doc").run()?;
    cmd!(shell, "cargo doc --workspace --all-features --no-deps --lib --exclude limiter-benches")
        .env("RUSTDOCFLAGS", "-D warnings")
        .run()?;
    println!("The book is target/book/index.html, and the API is target/doc/limiters/index.html");
    Ok(())
}

/// The one on the path, or else one of our own, which is installed the first time.
fn mdbook(shell: &Shell) -> anyhow::Result<PathBuf> {
    let own = shell.current_dir().join("target/tools/bin/mdbook");
    let runs = |program: &&PathBuf| cmd!(shell, "{program} --version").quiet().output().is_ok();
    if let Some(found) = [PathBuf::from("mdbook"), own.clone()].iter().find(runs) {
        return Ok(found.clone());
    }
    cmd!(shell, "cargo install mdbook --version {MDBOOK_VERSION} --locked --debug --no-default-features --features search --root target/tools").run()?;
    Ok(own)
}
