use std::path::PathBuf;

use anyhow::Context;
use xshell::{Shell, cmd};

use crate::{charts, report};

#[derive(clap::Args)]
pub(crate) struct Arguments {
    /// Runs only the cases whose names contain this, such as "address keys"
    filter: Option<String>,
    /// Measures briefly, and leaves out the largest inputs
    #[arg(long)]
    quick: bool,
    /// Also times the keys and costs of a `micros,key,cost` file
    #[arg(long, value_name = "FILE")]
    trace: Vec<PathBuf>,
}

pub(crate) fn run(shell: &Shell, arguments: &Arguments) -> anyhow::Result<()> {
    let results = shell.current_dir().join("target/bench");
    let traces = arguments
        .trace
        .iter()
        .map(|file| file.canonicalize().with_context(|| file.display().to_string()));
    let traces = traces.collect::<Result<Vec<_>, _>>()?;
    shell.remove_path(&results)?;
    // Criterion's own report is left out: the harness prints each figure as it is measured.
    cmd!(shell, "cargo bench --package limiter-benches -- --quiet")
        .env("CRITERION_HOME", &results)
        .envs(arguments.filter.as_ref().map(|filter| ("BENCH_FILTER", filter)))
        .envs(arguments.quick.then_some(("BENCH_QUICK", "1")))
        .envs((!traces.is_empty()).then_some(("BENCH_TRACES", std::env::join_paths(&traces)?)))
        .ignore_stdout()
        .run()?;

    let rows = report::rows(
        &shell.read_file(results.join("rows.jsonl")).context("no case matches the filter")?,
    )?;
    let table = report::table(&rows);
    println!("\n{table}");
    if arguments.filter.is_none() && !arguments.quick {
        shell.write_file(
            "docs/src/figures/benchmarks.md",
            format!("{}\n\n{table}", setup(shell)?),
        )?;
        charts::ratios(&shell.current_dir().join("docs/src/figures/ratios.svg"), &rows)?;
        println!("Wrote the book's figures in docs/src/figures");
    }
    Ok(())
}

/// The hardware, the compiler and the peers' versions.
fn setup(shell: &Shell) -> anyhow::Result<String> {
    let cpu_info = shell.read_file("/proc/cpuinfo").unwrap_or_default();
    let model = cpu_info.lines().find_map(|line| line.strip_prefix("model name")?.split_once(": "));
    let version = |peer| -> anyhow::Result<_> {
        let id = cmd!(shell, "cargo pkgid {peer}").read()?;
        Ok(format!("{peer} {}", id.rsplit('@').next().unwrap_or_default()))
    };
    let peers =
        ["governor", "ratelimit", "leaky-bucket", "tower_governor", "actix-governor"].map(version);
    Ok(format!(
        "Measured on {} cores of {} ({}), with {}. Peers: {}.",
        std::thread::available_parallelism()?,
        model.map_or(std::env::consts::ARCH, |(_, name)| name),
        std::env::consts::OS,
        cmd!(shell, "rustc --version").read()?,
        peers.into_iter().collect::<Result<Vec<_>, _>>()?.join(", "),
    ))
}
