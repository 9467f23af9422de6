//! Rate limits in a SQLite file: they outlive restarts, and processes on one machine share them exactly.
//!
//! Applications use this through `limiters::Store`. Alone, it gives an [`Engine`](limiter_store::Engine):
//!
//! ```
//! use limiter_sqlite::SqliteOptions;
//! use limiter_store::{Blocking, OnOutage};
//!
//! # let folder = tempfile::tempdir()?;
//! # let url = format!("sqlite:{}/limits.db", folder.path().display());
//! for expected in [999, 998] {
//!     let engine = limiter_sqlite::open(&url, SqliteOptions::new()).blocking()?;
//!     let mail = engine.limiter("mail", "1000/day".parse()?, OnOutage::Deny, engine.options())?;
//!     assert_eq!(mail.try_acquire("reports").blocking()?.remaining(), expected);
//! }
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```
//!
//! Calls wait in a queue. A thread takes the file's write lock, applies all that have queued with the
//! step that memory uses, commits them together, and only then answers.

mod backend;
mod batch;
mod checkpoint;
mod clock;
mod error;
mod file;
mod options;
mod queue;
mod sweep;
mod tables;
mod thread;
mod url;
mod writer;

pub use backend::open;
pub use options::SqliteOptions;
