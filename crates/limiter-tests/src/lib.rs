//! Checks that the tests run small and `cargo xtask stress` runs large.

mod task;

pub use task::Task;
