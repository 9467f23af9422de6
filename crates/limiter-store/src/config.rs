//! Plans and rules from configuration, in any serde format.

mod fields;
mod rules;
mod scalar;
mod settings;
mod written;

pub use fields::{Fields, Secret, choose};
pub use rules::LockoutRule;
