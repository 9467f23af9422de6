//! Every test here runs against real servers, which it starts and stops.

mod addresses;
mod agreement;
mod alternation;
mod calendar;
mod claims;
mod cluster;
mod connecting;
mod contract;
mod decisions;
mod format;
mod outages;
mod sentinel;
mod support;
mod values;
mod waiting;
