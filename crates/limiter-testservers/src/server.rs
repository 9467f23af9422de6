use std::fs::{self, File};
use std::net::{Ipv4Addr, TcpStream};
use std::process::{Child, Stdio};
use std::time::Duration;

use redis::{FromRedisValue, RedisResult, ToRedisArgs};
use rustix::process::{Pid, Signal, kill_process};
use tempfile::TempDir;

use crate::port::Port;
use crate::{Program, wait_until};

/// One running server. It keeps nothing on disk.
#[derive(Debug)]
pub struct Server {
    program: Program,
    arguments: &'static [&'static str],
    directory: TempDir,
    port: Port,
    process: Child,
}

impl Server {
    /// A server with default settings.
    pub fn start() -> Self {
        Self::start_with(Program::find(), "")
    }

    /// A server with these lines added to its configuration.
    pub fn start_with(program: &Program, config: &str) -> Self {
        Self::launch(program, &[], &format!("save \"\"\n{config}"))
    }

    pub(crate) fn launch(
        program: &Program,
        arguments: &'static [&'static str],
        config: &str,
    ) -> Self {
        let (directory, port) = (TempDir::new().expect("a temporary directory"), Port::free());
        let config = format!("bind 127.0.0.1\nport {}\n{config}\n", port.number);
        fs::write(directory.path().join("server.conf"), config).expect("a writable directory");
        let process = spawn(program, arguments, &directory);
        let mut server = Self { program: program.clone(), arguments, directory, port, process };
        server.wait_until_listening();
        server
    }

    /// Its port.
    pub fn port(&self) -> u16 {
        self.port.number
    }

    /// `127.0.0.1:PORT`.
    pub fn address(&self) -> String {
        format!("127.0.0.1:{}", self.port())
    }

    /// Its `redis://` URL.
    pub fn url(&self) -> String {
        format!("redis://{}", self.address())
    }

    /// Runs a command, given as its words, on a new connection.
    pub fn try_run<T: FromRedisValue>(&self, words: impl ToRedisArgs) -> RedisResult<T> {
        let patience = Duration::from_secs(20);
        let mut connection =
            redis::Client::open(self.url())?.get_connection_with_timeout(patience)?;
        connection.set_read_timeout(Some(patience))?;
        redis::Cmd::new().arg(words).query(&mut connection)
    }

    /// Runs a command that is expected to work, given as words with spaces between.
    pub fn run<T: FromRedisValue>(&self, command: &str) -> T {
        let words: Vec<_> = command.split(' ').collect();
        self.try_run(words).unwrap_or_else(|error| panic!("{command}: {error}"))
    }

    /// The value of `field` in the answer to `INFO everything`.
    pub fn info(&self, field: &str) -> Option<String> {
        let info: String = self.try_run(&["INFO", "everything"]).ok()?;
        info.lines().find_map(|line| Some(line.strip_prefix(field)?.strip_prefix(':')?.into()))
    }

    /// Waits until this replica has its primary's data.
    pub fn wait_until_in_step(&self) {
        let is_linked = || self.info("master_link_status").is_some_and(|status| status == "up");
        wait_until("the replica is in step", is_linked);
    }

    /// Ends the process without warning.
    pub fn kill(&mut self) {
        let _ = self.process.kill();
        let _ = self.process.wait();
    }

    /// Kills the process and starts another on the same port, with no data.
    pub fn restart(&mut self) {
        self.kill();
        self.process = spawn(&self.program, self.arguments, &self.directory);
        self.wait_until_listening();
    }

    /// Suspends the process. Its sockets stay open and nothing answers.
    pub fn freeze(&self) {
        self.signal(Signal::STOP);
    }

    /// Undoes [`freeze`](Self::freeze).
    pub fn thaw(&self) {
        self.signal(Signal::CONT);
    }

    fn signal(&self, signal: Signal) {
        kill_process(Pid::from_child(&self.process), signal).expect("the server is running");
    }

    fn wait_until_listening(&mut self) {
        wait_until("the server listens", || {
            if let Ok(Some(status)) = self.process.try_wait() {
                let log = fs::read_to_string(self.directory.path().join("log")).unwrap_or_default();
                panic!("the server ended with {status}:\n{log}");
            }
            TcpStream::connect((Ipv4Addr::LOCALHOST, self.port.number)).is_ok()
        });
    }
}

fn spawn(program: &Program, arguments: &[&str], directory: &TempDir) -> Child {
    let log = File::create(directory.path().join("log")).expect("a writable directory");
    let mut command = program.command();
    command.current_dir(directory).arg(directory.path().join("server.conf")).args(arguments);
    command.stdin(Stdio::null()).stderr(log.try_clone().expect("an open file")).stdout(log);
    command.spawn().expect("the program ran when it was found")
}

impl Drop for Server {
    fn drop(&mut self) {
        self.kill();
    }
}
