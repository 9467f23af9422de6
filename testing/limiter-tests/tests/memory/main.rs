//! Everything that needs no server, through the facade, in one binary.

mod adapters;
mod addresses;
mod alternation;
mod calendar;
mod ceilings;
mod combined;
mod contract;
mod governor_agreement;
mod guava;
mod interface;
mod live_changes;
mod lockout;
mod overlap;
mod panics;
mod policy;
mod promises;
mod quota_text;
mod receipts;
mod settings;
mod support;
mod tables;
mod waiting;
