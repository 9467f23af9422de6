//! The workspace's tasks: `cargo xtask test`, `bench`, `stress`, `docs` and `lint`.

mod bench;
mod charts;
mod docs;
mod links;
mod lint;
mod report;
mod stress;
mod test;

use std::path::Path;

use clap::Parser;
use xshell::Shell;

/// The workspace's tasks.
#[derive(Parser)]
#[command(bin_name = "cargo xtask")]
enum Task {
    /// Runs every test. A Redis server is found, or unpacked under target/
    Test,
    /// Times this workspace beside its peers. A full run rewrites the book's figures
    Bench(bench::Arguments),
    /// Runs the long races, floods and Redis faults
    Stress,
    /// Builds the book and the API docs, and checks their links
    Docs,
    /// Checks format, clippy, each feature alone, no_std and packaging
    Lint,
}

fn main() -> anyhow::Result<()> {
    let (task, shell) = (Task::parse(), Shell::new()?);
    shell.change_dir(
        Path::new(env!("CARGO_MANIFEST_DIR")).parent().expect("xtask is in the workspace"),
    );
    match task {
        Task::Test => test::run(&shell),
        Task::Bench(arguments) => bench::run(&shell, &arguments),
        Task::Stress => stress::run(&shell),
        Task::Docs => docs::run(&shell),
        Task::Lint => lint::run(&shell),
    }
}
