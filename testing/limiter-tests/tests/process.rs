//! Real time in a process that has no thread to spare, and in one that forks.

#[cfg(target_os = "linux")]
fn main() {
    // In this order, because the first needs a process that has started no timer.
    linux::with_no_thread_to_be_had_nothing_panics_or_hangs_and_sweeping_resumes();
    linux::a_forked_child_waits_and_sweeps();
    println!("2 passed, 0 failed");
}

#[cfg(not(target_os = "linux"))]
fn main() {
    println!("0 passed, 0 failed, 2 skipped: they need Linux");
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

    pub(super) fn with_no_thread_to_be_had_nothing_panics_or_hangs_and_sweeping_resumes() {
        let (table, limit) = (Keyed::<u32, _>::new(brief()), getrlimit(Resource::As));
        let status = std::fs::read_to_string("/proc/self/status").unwrap();
        let size = status.lines().find_map(|line| line.strip_prefix("VmSize:")).unwrap();
        let kilobytes: u64 = size.trim_end_matches("kB").trim().parse().unwrap();
        // Room for the heap to grow a little, and none for a thread's stack.
        setrlimit(Resource::As, Rlimit { current: Some((kilobytes + 1_000) * 1_024), ..limit })
            .unwrap();
        let has_no_thread = std::thread::Builder::new().spawn(|| ()).is_err();
        let works = table.try_acquire(&1).is_ok() && waits_its_turn();
        let keys = table.len();
        setrlimit(Resource::As, limit).unwrap();
        assert_eq!((has_no_thread, works, keys), (true, true, 1));
        assert!(empties(&table) && waits_its_turn());
    }

    pub(super) fn a_forked_child_waits_and_sweeps() {
        let table = Keyed::<u32, _>::new(brief());
        table.try_acquire(&1).unwrap();
        match fork::fork().unwrap() {
            fork::Fork::Child => {
                std::thread::spawn(|| {
                    std::thread::sleep(Duration::from_secs(60));
                    std::process::exit(2);
                });
                std::process::exit(if empties(&table) && waits_its_turn() { 0 } else { 1 });
            }
            fork::Fork::Parent(child) => assert_eq!(fork::waitpid(child).unwrap(), 0),
        }
        assert!(empties(&table) && waits_its_turn());
    }
}
