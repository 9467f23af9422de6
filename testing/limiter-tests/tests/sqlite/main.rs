//! What is particular to a file. All else that a store does is in `stores`.

mod bounds;
mod clocks;
mod format;
mod opening;
mod outages;
mod sharing;
mod support;
