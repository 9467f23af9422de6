use std::hint::black_box;
use std::sync::Arc;
use std::time::{Duration, Instant};

use tokio::runtime::Runtime;

/// The routine in which `tasks` tasks share out the decisions, and go round the keys.
pub fn in_tasks<F: Future + Send>(
    runtime: &Runtime,
    tasks: u64,
    keys: Arc<[String]>,
    decide: impl Fn(&str) -> F + Send + Sync + 'static,
) -> impl FnMut(u64) -> Duration {
    let (decide, mut made) = (Arc::new(decide), 0);
    move |decisions| {
        let (start, turns) = (Instant::now(), made..made + decisions);
        made += decisions;
        let each = (0..tasks).map(|task| {
            let (decide, keys, turns) = (Arc::clone(&decide), Arc::clone(&keys), turns.clone());
            runtime.spawn(async move {
                for turn in turns.skip(task as usize).step_by(tasks as usize) {
                    black_box(decide(&keys[turn as usize % keys.len()]).await);
                }
            })
        });
        runtime.block_on(futures::future::try_join_all(each)).expect("no task panics");
        start.elapsed()
    }
}
