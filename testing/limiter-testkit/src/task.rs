use std::pin::Pin;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::task::{Context, Poll, Wake, Waker};

/// A future that a test runs by hand. It is polled only after it has been woken, so a lost wake-up
/// shows as a task that never finishes.
pub struct Task<T> {
    future: Option<Pin<Box<dyn Future<Output = T> + Send>>>,
    woken: Arc<Flag>,
    output: Option<T>,
}

struct Flag(AtomicBool);

impl Wake for Flag {
    fn wake(self: Arc<Self>) {
        self.0.store(true, SeqCst);
    }
}

impl<T> Task<T> {
    /// Polls `future` once.
    pub fn start(future: impl Future<Output = T> + Send + 'static) -> Self {
        let mut task = Self {
            future: Some(Box::pin(future)),
            woken: Arc::new(Flag(true.into())),
            output: None,
        };
        task.step();
        task
    }

    /// Polls the task if it has been woken, and says whether it had.
    pub fn step(&mut self) -> bool {
        let Some(future) = self.future.as_mut().filter(|_| self.woken.0.swap(false, SeqCst)) else {
            return false;
        };
        let waker = Waker::from(Arc::clone(&self.woken));
        if let Poll::Ready(output) = future.as_mut().poll(&mut Context::from_waker(&waker)) {
            (self.future, self.output) = (None, Some(output));
        }
        true
    }

    /// Steps every task until none has been woken.
    pub fn run_all(tasks: &mut [Self]) {
        while tasks.iter_mut().map(Self::step).filter(|&stepped| stepped).count() > 0 {}
    }

    /// The result, once the task has finished.
    pub fn output(&self) -> Option<&T> {
        self.output.as_ref()
    }

    /// Steps the task, and takes its result if it has finished.
    pub fn take(&mut self) -> Option<T> {
        while self.step() {}
        self.output.take()
    }
}

impl<T> std::fmt::Debug for Task<T> {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Task").field("is_finished", &self.future.is_none()).finish()
    }
}
