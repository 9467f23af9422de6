//! Time, and waking at a time.

#[cfg(feature = "std")]
mod agenda;
mod alarm;
#[cfg(feature = "std")]
mod machine;
#[cfg(feature = "std")]
mod manual;
mod source;
mod steady;
#[cfg(feature = "std")]
mod system;
#[cfg(feature = "std")]
mod timer;
#[cfg(feature = "tokio")]
mod tokio;
mod wall;

#[cfg(feature = "tokio")]
pub use self::tokio::TokioClock;
pub use alarm::Alarm;
pub use source::Clock;
pub use steady::SteadyClock;
pub use wall::WallClock;
#[cfg(feature = "std")]
pub use {machine::uptime, manual::ManualClock};
