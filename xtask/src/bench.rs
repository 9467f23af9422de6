use std::num::NonZeroUsize;
use std::path::PathBuf;

use anyhow::Context;
use xshell::{Shell, cmd};

use crate::{charts, report};

/// One run can be far off, so the book's figures are never from fewer.
const FEWEST_RUNS: usize = 3;

#[derive(clap::Args)]
pub(crate) struct Arguments {
    /// Runs only the cases whose names contain this, such as "address keys"
    filter: Option<String>,
    /// Measures briefly, and leaves out the largest inputs
    #[arg(long)]
    quick: bool,
    /// How often to run everything. The table shows each row's median. [default: 3, or 1 with --quick]
    #[arg(long)]
    runs: Option<NonZeroUsize>,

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
    let runs = arguments.runs.map_or(if arguments.quick { 1 } else { FEWEST_RUNS }, usize::from);
    let run_once = |_| {
        shell.remove_path(&results)?;
        // Criterion's own report is left out: the harness prints each figure as it is measured.
        cmd!(shell, "cargo bench --package limiter-benches -- --quiet")
            .env("CRITERION_HOME", &results)
            .envs(arguments.filter.as_ref().map(|filter| ("BENCH_FILTER", filter)))
            .envs(arguments.quick.then_some(("BENCH_QUICK", "1")))
            .envs((!traces.is_empty()).then_some(("BENCH_TRACES", std::env::join_paths(&traces)?)))
            .ignore_stdout()
            .run()?;
        shell.read_file(results.join("rows.jsonl")).context("no case matches the filter")
    };
    let rows = report::rows(&(0..runs).map(run_once).collect::<Result<Vec<_>, _>>()?)?;
    let table = report::table(&rows);
    println!("\n{table}");
    if arguments.filter.is_none() && !arguments.quick && runs >= FEWEST_RUNS {
        shell.write_file(
            "docs/src/figures/benchmarks.md",
            format!("{}\n\n{table}", setup(shell, runs)?),
        )?;
        charts::ratios(&shell.current_dir().join("docs/src/figures/ratios.svg"), &rows)?;
        println!("Wrote the book's figures in docs/src/figures");
    }
    Ok(())
}

/// The hardware, the compiler and the peers' versions.
fn setup(shell: &Shell, runs: usize) -> anyhow::Result<String> {
    let cpu_info = shell.read_file("/proc/cpuinfo").unwrap_or_default();
    let model = cpu_info.lines().find_map(|line| line.strip_prefix("model name")?.split_once(": "));
    let version = |peer| -> anyhow::Result<_> {
        let id = cmd!(shell, "cargo pkgid {peer}").read()?;
        Ok(format!("{peer} {}", id.rsplit('@').next().unwrap_or_default()))
    };
    let peers = [
        "governor",
        "ratelimit",
        "leaky-bucket",
        "tower_governor",
        "actix-governor",
        "trypema",
        "limitador",
    ]
    .map(version);
    Ok(format!(
        "The median of {runs} runs, on {} cores of {} ({}), with {}. Peers: {}.",
        std::thread::available_parallelism()?,
        model.map_or(std::env::consts::ARCH, |(_, name)| name),
        std::env::consts::OS,
        cmd!(shell, "rustc --version").read()?,
        peers.into_iter().collect::<Result<Vec<_>, _>>()?.join(", "),
    ))
}
