//! What the benchmarks share: a harness that times ours beside peers, and inputs to time them on.
//!
//! `cargo xtask bench` sets `BENCH_FILTER` and `BENCH_QUICK`, and makes its table from the rows
//! that the harness appends to `rows.jsonl` under `CRITERION_HOME`.

mod harness;
pub mod inputs;
mod tasks;
mod turns;

pub use harness::{Bench, Case, each, on_two_threads};
pub use tasks::in_tasks;
pub use turns::Turns;
