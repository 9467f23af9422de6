//! Every test here runs against real servers, which it starts and stops.

mod agreement;
mod contract;
mod support;
