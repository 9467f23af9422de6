use std::fs::{self, File};
use std::net::{Ipv4Addr, TcpStream};
use std::path::Path;
use std::process::{Child, Command, Stdio};

use rustix::process::{Pid, Signal, kill_process};

use crate::wait_until;

/// A child process that listens on loopback, and is killed when this is dropped.
#[derive(Debug)]
pub(crate) struct Process(Child);

impl Process {
    /// Runs `command` in `directory`, with its output in the file `log`, and waits for `ports`.
    pub(crate) fn start(command: &mut Command, directory: &Path, ports: &[u16]) -> Self {
        let log = File::create(directory.join("log")).expect("a writable directory");
        command.current_dir(directory).stdin(Stdio::null());
        command.stderr(log.try_clone().expect("an open file")).stdout(log);
        let mut process = Self(command.spawn().expect("the program ran when it was found"));
        wait_until("the server listens", || {
            if let Ok(Some(status)) = process.0.try_wait() {
                let log = fs::read_to_string(directory.join("log")).unwrap_or_default();
                panic!("the server ended with {status}:\n{log}");
            }
            ports.iter().all(|&port| TcpStream::connect((Ipv4Addr::LOCALHOST, port)).is_ok())
        });
        process
    }

    pub(crate) fn kill(&mut self) {
        let _ = self.0.kill();
        let _ = self.0.wait();
    }

    pub(crate) fn signal(&self, signal: Signal) {
        kill_process(Pid::from_child(&self.0), signal).expect("the server is running");
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        self.kill();
    }
}
