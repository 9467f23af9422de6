//! What the workspace's tests share: the contract suite, and exact models to compare against.

pub mod contract;
mod model;
mod subject;

pub use model::{Kind, Model};
pub use subject::Subject;
