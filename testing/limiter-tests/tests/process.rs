//! Real time in a process that has no thread to spare, and in one that forks.

#[cfg(target_os = "linux")]
fn main() {
    // In this order, because the first two need a process that has started no timer.
    linux::a_file_decides_with_no_thread_to_watch_its_deadline();

    linux::with_no_thread_to_be_had_nothing_panics_or_hangs_and_sweeping_resumes();
    linux::a_forked_child_waits_and_sweeps();
    println!("3 passed, 0 failed");
}

#[cfg(not(target_os = "linux"))]
fn main() {
    println!("0 passed, 0 failed, 3 skipped: they need Linux");
}

#[cfg(target_os = "linux")]
mod linux {
    use std::time::{Duration, Instant};

    use limiters::*;
    use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};

    fn brief() -> SlidingLog {
        SlidingLog::new("1/200ms".parse().unwrap())
    }

    fn waits_its_turn() -> bool {
        let limiter = Limiter::new(brief());
        limiter.acquire().is_ok() && limiter.acquire().is_ok() && limiter.try_acquire().is_err()
    }

    /// A peek reads the clock, and sweeps nothing itself.
    fn empties(table: &Keyed<u32, SlidingLog>) -> bool {
        let start = Instant::now();
        while !table.is_empty() && start.elapsed() < Duration::from_secs(30) {
            table.peek(&0, 0).unwrap();
            std::thread::sleep(Duration::from_millis(10));
        }
        table.is_empty()
    }

    fn with_no_thread_to_be_had<R>(work: impl FnOnce() -> R) -> R {
        let limit = getrlimit(Resource::As);
        let status = std::fs::read_to_string("/proc/self/status").unwrap();
        let size = status.lines().find_map(|line| line.strip_prefix("VmSize:")).unwrap();
        let kilobytes: u64 = size.trim_end_matches("kB").trim().parse().unwrap();
        // Room for the heap to grow a little, and none for a thread's stack.
        setrlimit(Resource::As, Rlimit { current: Some((kilobytes + 1_000) * 1_024), ..limit })
            .unwrap();
        let has_no_thread = std::thread::Builder::new().spawn(|| ()).is_err();
        let result = work();
        setrlimit(Resource::As, limit).unwrap();
        assert!(has_no_thread);
        result
    }

    /// A child that hangs is ended after a minute.
    fn holds_in_a_child(check: impl FnOnce() -> bool) -> bool {
        match fork::fork().unwrap() {
            fork::Fork::Child => {
                std::thread::spawn(|| {
                    std::thread::sleep(Duration::from_secs(60));
                    std::process::exit(2);
                });
                std::process::exit(if check() { 0 } else { 1 });
            }
            fork::Fork::Parent(child) => fork::waitpid(child).unwrap() == 0,
        }
    }

    pub(super) fn a_file_decides_with_no_thread_to_watch_its_deadline() {
        let folder = tempfile::tempdir().unwrap();
        let url = format!("sqlite:{}/limits.db", folder.path().display());
        assert!(holds_in_a_child(|| {
            let store = Store::open(&url, OnOutage::Deny).blocking().unwrap();
            let api = store.limiter::<str>("api", "2/day".parse::<Plan>().unwrap()).unwrap();
            // The threads that have just started are still reserving their heaps.
            std::thread::sleep(Duration::from_millis(200));
            let ask = |()| {
                api.try_acquire("k").blocking().map(|it| it.remaining()).map_err(|it| it.reason())
            };
            with_no_thread_to_be_had(|| [(); 3].map(ask)) == [Ok(1), Ok(0), Err(Reason::Limited)]
        }));
    }

    pub(super) fn with_no_thread_to_be_had_nothing_panics_or_hangs_and_sweeping_resumes() {
        let table = Keyed::<u32, _>::new(brief());
        let work = || (table.try_acquire(&1).is_ok() && waits_its_turn(), table.len());
        assert_eq!(with_no_thread_to_be_had(work), (true, 1));
        assert!(empties(&table) && waits_its_turn());
    }

    pub(super) fn a_forked_child_waits_and_sweeps() {
        let table = Keyed::<u32, _>::new(brief());
        table.try_acquire(&1).unwrap();
        assert!(holds_in_a_child(|| empties(&table) && waits_its_turn()));
        assert!(empties(&table) && waits_its_turn());
    }
}
