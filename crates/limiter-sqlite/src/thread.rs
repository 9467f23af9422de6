//! The thread that works on the file, so that no async caller does.

use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::{Arc, Weak, mpsc};
use std::task::{Wake, Waker};
use std::thread::{self, Thread};
use std::time::{Duration, Instant};

use futures_channel::oneshot;
use limiter_core::Nanos;
use limiter_core::backend::SteadyClock;
use parking_lot::Mutex;

use crate::error::FileError;
use crate::queue::Queue;
use crate::writer::{Served, Writer};

/// No transaction keeps other processes out for more than a few milliseconds.
const CALLS_IN_A_TRANSACTION: usize = 1_024;
/// How long opening waits for a lock, before the store starts in an outage.
const OPENING_TIME: Duration = Duration::from_secs(2);
const SWEEP_INTERVAL: Nanos = Nanos(10_000_000_000);

pub(crate) struct Shared {
    pub(crate) queue: Arc<Queue>,
    writer: Mutex<Writer>,
    /// What was wrong with the last transaction.
    pub(crate) problem: Mutex<Option<FileError>>,
    is_sweep_due: AtomicBool,
    is_closed: AtomicBool,
}

/// Dropping it closes the file.
pub(crate) struct FileThread {
    pub(crate) shared: Arc<Shared>,
    thread: Thread,
    has_ended: Mutex<mpsc::Receiver<()>>,
    deadline: Duration,
}

impl FileThread {
    /// Fails if the file is of no use, and will not become so by itself.
    pub(crate) async fn start(
        writer: Writer,
        clock: SteadyClock,
        deadline: Duration,
    ) -> Result<Self, FileError> {
        let shared = Arc::new(Shared {
            queue: Queue::new(deadline.into()),
            writer: writer.into(),
            problem: None.into(),
            is_sweep_due: false.into(),
            is_closed: false.into(),
        });
        let ((ends, has_ended), (opens, opened), its) =
            (mpsc::channel(), oneshot::channel(), Arc::clone(&shared));
        let thread = thread::Builder::new().name("limiter-sqlite".into()).spawn(move || {
            _ = opens.send(its.open());
            its.work(&clock);
            its.writer.lock().close();
            drop(ends);
        })?;
        let this =
            Self { shared, thread: thread.thread().clone(), has_ended: has_ended.into(), deadline };
        match opened.await.unwrap_or(Ok(())) {
            Err(error) if !error.is_passing() => Err(error),
            _ => Ok(this),
        }
    }

    pub(crate) fn wake(&self) {
        self.thread.unpark();
    }

    /// Serves one call on this thread if the file is free, and leaves anything else to the file's own.
    pub(crate) fn serve_here(&self) {
        let Shared { queue, writer, .. } = &*self.shared;
        let served = writer.try_lock().and_then(|mut writer| writer.serve(queue, 1));
        served.into_iter().for_each(|served| self.shared.reply(served));
        if queue.has_work() {
            self.wake();
        }
    }
}

impl Drop for FileThread {
    /// Waits a little, so that a program which is ending leaves one whole file and no log.
    fn drop(&mut self) {
        self.shared.is_closed.store(true, SeqCst);
        self.wake();
        if thread::current().id() != self.thread.id() {
            _ = self.has_ended.get_mut().recv_timeout(self.deadline);
        }
    }
}

impl Shared {
    fn open(&self) -> Result<(), FileError> {
        let start = Instant::now();
        loop {
            let opened = self.writer.lock().open().map(drop);
            if opened != Err(FileError::Locked)
                || start.elapsed() > OPENING_TIME
                || self.is_closed.load(SeqCst)
            {
                return opened;
            }
            pause();
        }
    }

    fn work(self: &Arc<Self>, clock: &SteadyClock) {
        let sweep_later = || {
            let waker = Waker::from(Arc::new(SweepAlarm(Arc::downgrade(self), thread::current())));
            clock.chore(clock.now() + SWEEP_INTERVAL, waker)
        };
        let mut _sweep_alarm = sweep_later();
        while !self.is_closed.load(SeqCst) {
            let mut writer = self.writer.lock();
            if self.is_sweep_due.swap(false, SeqCst) {
                _sweep_alarm = sweep_later();
                writer.sweep.ask_for_stretch();
            }
            let has_calls = self.queue.has_work();
            let served = (has_calls || writer.sweep.is_due())
                .then(|| writer.serve(&self.queue, CALLS_IN_A_TRANSACTION));
            drop(writer);
            match served {
                None => thread::park(),
                Some(Some(served)) => {
                    self.reply(served);
                    // A long sweep leaves the lock free now and then.
                    if !has_calls {
                        thread::park_timeout(Duration::from_micros(200));
                    }
                }
                Some(None) if has_calls && !self.queue.is_silent() => pause(),
                Some(None) => {
                    self.note(has_calls.then_some(FileError::Locked));
                    thread::park_timeout(Duration::from_millis(10));
                }
            }
        }
    }

    fn reply(&self, served: Served) {
        self.note(served.problem.clone());
        served.reply();
    }

    fn note(&self, problem: Option<FileError>) {
        #[cfg(feature = "tracing")]
        problem.iter().for_each(FileError::warn);
        *self.problem.lock() = problem;
    }
}

/// SQLite queues nobody for its lock. Its own pauses grow to 100 ms, in which a busy process would starve
/// the others.
fn pause() {
    thread::sleep(Duration::from_micros(fastrand::u64(20..300)));
}

struct SweepAlarm(Weak<Shared>, Thread);

impl Wake for SweepAlarm {
    fn wake(self: Arc<Self>) {
        self.0.upgrade().inspect(|shared| shared.is_sweep_due.store(true, SeqCst));
        self.1.unpark();
    }
}
