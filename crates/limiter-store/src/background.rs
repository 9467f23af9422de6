//! Work that goes on by itself, on no runtime.

use std::cell::Cell;

use async_task::{Runnable, Task};
use futures_channel::oneshot;

thread_local!(static IS_RUNNING: Cell<bool> = const { Cell::new(false) });

/// Polls `future` now, and from then on inside each call of its waker. So it takes each of the store's
/// replies on the store's thread and in the store's order, however busy the application is.
///
/// Dropping the task cancels it, unless it has been detached.
pub(crate) fn spawn<T: Send + 'static>(
    future: impl Future<Output = T> + Send + 'static,
) -> Task<T> {
    let (runnable, task) = async_task::spawn(future, run);
    run(runnable);
    task
}

/// Whether this thread is in such a task, where blocking could stop the store's replies.
pub(crate) fn is_running() -> bool {
    IS_RUNNING.get()
}

fn run(runnable: Runnable) {
    let was_running = IS_RUNNING.replace(true);
    // A panic in the application's recorder must not end the store's thread. Its hook has reported it.
    _ = std::panic::catch_unwind(|| runnable.run());
    IS_RUNNING.set(was_running);
}

/// Runs `future` to its end, on no runtime, even if whoever awaits it goes away. It must not block.
pub async fn run_to_end<T: Send + 'static>(future: impl Future<Output = T> + Send + 'static) -> T {
    let (sender, output) = oneshot::channel();
    spawn(async { _ = sender.send(future.await) }).detach();
    output.await.expect("the future panicked")
}
