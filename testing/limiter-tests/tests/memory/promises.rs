//! The short runs of what `cargo xtask stress` runs long.

use limiter_testkit::histories::{self, Time};
use limiter_testkit::{for_each_kind, sequences};

#[test]
fn mixed_sequences_keep_every_promise() {
    for_each_kind!(sequences::check, 0..300);
}

#[test]
fn racing_threads_stay_within_the_bound() {
    for_each_kind!(histories::check, Time::Manual, 4_000);
}
