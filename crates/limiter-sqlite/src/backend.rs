//! The file, as the engine sees it.

use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use limiter_core::backend::SteadyClock;
use limiter_core::{ConfigError, Outage};
use limiter_store::backend::{
    Backend, BoxFuture, Namespace, Reply, ScanCursor, Scanned, Step, StoredKey, Unanswered,
    Verdicts, caller_is_blocking,
};
use limiter_store::{Engine, StoreError};

use crate::SqliteOptions;
use crate::error::FileError;
use crate::queue::{Operation, Output};
use crate::thread::FileThread;
use crate::url::Target;
use crate::writer::Writer;

/// Opens the file that a URL like `sqlite:limits.db` names, and creates it if there is none.
///
/// # Errors
///
/// If the file cannot be created or written, or is damaged, newer or not ours. A full disk or a held lock
/// is no error: `OnOutage` decides until it ends.
pub async fn open(url: &str, options: SqliteOptions) -> Result<Engine, StoreError> {
    let (target, deadline) = (Target::parse(url)?, options.deadline);
    if deadline.is_zero() {
        return Err(ConfigError::new("deadline", deadline, "more than zero").into());
    }
    let (path, limiter_options) = (target.path.clone(), options.limiter_options());
    let thread = FileThread::start(
        Writer::new(target, &options),
        SteadyClock::of(&limiter_options),
        deadline,
    );
    let thread = thread.await.map_err(|error| error.at(&path))?;
    Ok(Engine::new(SqliteBackend { thread, path, deadline }, limiter_options))
}

struct SqliteBackend {
    thread: FileThread,
    path: PathBuf,
    deadline: Duration,
}

impl SqliteBackend {
    fn call<T: 'static>(&self, call: Operation, read: fn(Output) -> Option<T>) -> Reply<T> {
        let (outcome, is_alone) = match self.thread.shared.queue.push(call) {
            Ok(queued) => queued,
            Err(outage) => return Reply::Ready(Err(outage)),
        };
        // Whoever serves the calls ahead of this one looks for more afterwards.
        match is_alone {
            true if caller_is_blocking() => self.thread.serve_here(),
            true => self.thread.wake(),
            false => {}
        }
        Reply::Pending(Box::pin(async move {
            let answer =
                outcome.await.map_err(|_| Unanswered::in_doubt(Outage::Disconnected))??;
            Ok(read(answer).expect("each kind of call has its kind of answer"))
        }))
    }
}

impl Backend for SqliteBackend {
    fn apply(&self, job: &[Step]) -> Reply<Verdicts> {
        let read = |answer| {
            if let Output::Verdicts(verdicts) = answer { Some(verdicts) } else { None }
        };
        self.call(Operation::Apply(job.into()), read)
    }

    fn scan(&self, table: &Namespace, from: ScanCursor) -> Reply<Scanned> {
        let read = |answer| if let Output::Keys(keys) = answer { Some(keys) } else { None };
        self.call(Operation::Scan { name: table.name().into(), from }, read)
    }

    fn can_join(&self, _one: &StoredKey, _other: &StoredKey) -> bool {
        true
    }

    fn deadline(&self) -> Duration {
        self.deadline
    }

    fn kind(&self) -> &'static str {
        "sqlite"
    }

    fn ready(&self) -> BoxFuture<Result<(), StoreError>> {
        let (reply, shared, path) = (
            self.call(Operation::Probe, |_| Some(())),
            Arc::clone(&self.thread.shared),
            self.path.clone(),
        );
        Box::pin(async move {
            let Err(failure) = reply.outcome().await else { return Ok(()) };
            Err(match (failure.outage, shared.problem.lock().clone()) {
                (Outage::Overloaded, _) => failure.into(),
                (_, problem) => problem.unwrap_or(FileError::Stalled).at(&path),
            })
        })
    }
}
