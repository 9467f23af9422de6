use std::hint::black_box;
use std::io::Write;
use std::path::PathBuf;
use std::sync::Barrier;
use std::time::{Duration, Instant};
use std::{env, fs, thread};

use criterion::{Criterion, SamplingMode};
use serde_json::{Value, json};

/// How long a side is timed for, if it does not take turns.
const ONE_GO: Duration = Duration::from_millis(600);

/// One benchmark program's run.
pub struct Bench {
    criterion: Criterion,
    results: PathBuf,
    filter: String,
    quick: bool,

    measurements: u32,
}

impl Bench {
    /// Reads the run's settings from the environment.
    pub fn from_env() -> Self {
        let default = || concat!(env!("CARGO_MANIFEST_DIR"), "/../target/criterion").into();
        let results = env::var_os("CRITERION_HOME").map_or_else(default, PathBuf::from);
        let quick = env::var_os("BENCH_QUICK").is_some();
        let criterion =
            Criterion::default().output_directory(&results).nresamples(1_001).without_plots();
        let filter = env::var("BENCH_FILTER").unwrap_or_default().to_lowercase();
        Self { criterion, results, filter, quick, measurements: 0 }
    }

    /// Whether the largest inputs are to be left out.
    pub fn is_quick(&self) -> bool {
        self.quick
    }

    /// Whether the filter lets a case of this name run.
    pub fn wants(&self, name: &str) -> bool {
        name.to_lowercase().contains(&self.filter)
    }

    /// Runs one case of the table, if the filter wants it. Set up inside `body`.
    pub fn case(&mut self, name: &str, body: impl FnOnce(&mut Case<'_>)) {
        if self.wants(name) {
            body(&mut Case { bench: self, name, unit: "ns" });
        }
    }
}

/// One case: ours, and each peer doing the same work.
///
/// A routine makes as many decisions as it is told and returns how long they took. A goal is how
/// many times faster than that peer we mean to be.
pub struct Case<'a> {
    pub(crate) bench: &'a mut Bench,
    name: &'a str,
    unit: &'static str,
}

impl Case<'_> {
    /// Times our side.
    pub fn ours(&mut self, routine: impl FnMut(u64) -> Duration) {
        self.peer("ours", None, routine);
    }

    /// Times our side, which aims to take no more than `most` nanoseconds.
    pub fn ours_within(
        &mut self,
        most: impl Into<Option<f64>>,
        routine: impl FnMut(u64) -> Duration,
    ) {
        self.peer("ours", most, routine);
    }

    /// Times a peer in one go, for a routine that must not be left idle. See [`in_turns`](Self::in_turns).
    pub fn peer(
        &mut self,
        peer: &str,
        goal: impl Into<Option<f64>>,
        routine: impl FnMut(u64) -> Duration,
    ) {
        let length = if self.bench.quick { ONE_GO / 3 } else { ONE_GO };
        let nanos = self.measure(length, routine);
        self.figure(peer, goal, nanos);
    }

    /// The median nanoseconds of a decision, over about `length`.
    pub(crate) fn measure(
        &mut self,
        length: Duration,
        mut routine: impl FnMut(u64) -> Duration,
    ) -> f64 {
        // Criterion rewrites and shortens names to make directories; a plain one is found again.
        self.bench.measurements += 1;
        let id = format!("{}-{}", std::process::id(), self.bench.measurements);
        let mut group = self.bench.criterion.benchmark_group(&id);
        group
            .warm_up_time(length / 4)
            .measurement_time(length)
            .sample_size(10)
            .sampling_mode(SamplingMode::Flat)
            .bench_function("time", |b| b.iter_custom(&mut routine));
        group.finish();

        let estimates = fs::read(self.bench.results.join(id).join("time/new/estimates.json"));
        let estimates: Value =
            serde_json::from_slice(&estimates.expect("criterion's estimates")).expect("JSON");
        estimates["median"]["point_estimate"].as_f64().expect("a median")
    }

    /// Sets the unit of the figures that follow, in which less is better. The default is `ns`.
    pub fn unit(&mut self, unit: &'static str) {
        self.unit = unit;
    }

    /// Records a figure that criterion did not measure. A goal for `ours` is the most it may be.
    pub fn figure(&mut self, who: &str, goal: impl Into<Option<f64>>, value: f64) {
        eprintln!("{}: {who} {value:.1} {}", self.name, self.unit);
        let row = json!({ "case": self.name, "who": who, "goal": goal.into(), "value": value, "unit": self.unit });
        fs::create_dir_all(&self.bench.results).expect("a directory for results");
        let rows = fs::File::options()
            .create(true)
            .append(true)
            .open(self.bench.results.join("rows.jsonl"));
        writeln!(rows.expect("a file for rows"), "{row}").expect("room for a row");
    }
}

impl std::fmt::Debug for Bench {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Bench").field("filter", &self.filter).finish_non_exhaustive()
    }
}

impl std::fmt::Debug for Case<'_> {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_tuple("Case").field(&self.name).finish()
    }
}

/// The routine that calls `decide` in a loop, and consumes the whole of each result.
pub fn each<R>(mut decide: impl FnMut() -> R) -> impl FnMut(u64) -> Duration {
    move |decisions| {
        let start = Instant::now();
        for _ in 0..decisions {
            black_box(&decide());
        }
        start.elapsed()
    }
}

/// The routine in which two threads share the decisions, so its figure is the inverse of their
/// joint throughput.
pub fn on_two_threads<R>(decide: impl Fn() -> R + Sync) -> impl FnMut(u64) -> Duration {
    move |decisions| {
        let barrier = Barrier::new(2);
        let half = || {
            barrier.wait();
            each(&decide)(decisions.div_ceil(2))
        };
        thread::scope(|scope| {
            let other = scope.spawn(half);
            half().max(other.join().expect("the other thread"))
        })
    }
}
