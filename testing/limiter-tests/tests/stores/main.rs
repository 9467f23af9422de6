//! `Store` and what it makes. Unless it is about Redis alone, each test runs unchanged in every store.

mod agreement;
mod bans;
mod contract;
mod leases;
mod operators;
mod own_backend;
mod plan_text;
mod plans;
mod policies;
mod released_format;
mod seats;
mod support;
mod waiting;
