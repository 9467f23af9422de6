use std::io::{BufRead, BufReader, Lines};
use std::process::{Child, ChildStdout, Command, Stdio};
use std::time::Instant;

use crate::worker::Tally;

const PROCESSES: usize = 4;

/// Worker processes under load. They end when it is dropped, because their input closes.
pub(crate) struct Fleet {
    workers: Vec<(Child, Lines<BufReader<ChildStdout>>)>,
    started: Instant,
}

impl Fleet {
    pub(crate) fn start(url: &str) -> Self {
        let mut command = Command::new(std::env::current_exe().expect("this program's path"));
        command.args(["--worker", url]).stdin(Stdio::piped()).stdout(Stdio::piped());
        let start = |_| {
            let mut worker = command.spawn().expect("a new process");
            let mut output = BufReader::new(worker.stdout.take().expect("piped")).lines();
            output.next().expect("the worker connects").expect("text");
            (worker, output)
        };
        Self { workers: (0..PROCESSES).map(start).collect(), started: Instant::now() }
    }

    /// The workers' tally, and the seconds in which they made it.
    pub(crate) fn finish(mut self) -> (Tally, f64) {
        self.workers.iter_mut().for_each(|(worker, _)| drop(worker.stdin.take()));
        let seconds = self.started.elapsed().as_secs_f64();
        let tallies = self.workers.into_iter().map(|(mut worker, mut output)| {
            let line = output.next().expect("the worker reports").expect("text");
            worker.wait().expect("the worker ends");
            serde_json::from_str(&line).expect("a tally")
        });
        (tallies.fold(Tally::default(), Tally::and), seconds)
    }
}
