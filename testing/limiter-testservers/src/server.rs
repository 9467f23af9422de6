use std::time::Duration;
use std::{env, fs};

use redis::{FromRedisValue, RedisResult, ToRedisArgs};
use rustix::process::Signal;
use tempfile::TempDir;

use crate::port::Port;
use crate::process::Process;
use crate::{Certificates, Program, Proxy, wait_until};

/// One running server. It keeps nothing on disk.
#[derive(Debug)]
pub struct Server {
    /// First, so that it ends before its ports and its directory are given up.
    process: Process,
    program: Program,
    arguments: &'static [&'static str],
    directory: TempDir,
    port: Port,
    tls_port: Option<Port>,
    proxy: Option<Proxy>,
}

impl Server {
    /// A server with default settings. If `LIMITER_TEST_ROUND_TRIP_MS` is set, its
    /// [`url`](Self::url) leads through a [`Proxy`] with that round trip.
    pub fn start() -> Self {
        let mut server = Self::start_with(Program::find(), "");
        server.proxy = configured_round_trip().map(|round_trip| {
            let proxy = Proxy::start(&server);
            proxy.set_round_trip(round_trip);
            proxy
        });
        server
    }

    /// A server with these lines added to its configuration.
    pub fn start_with(program: &Program, config: &str) -> Self {
        Self::start_member(program, config, None)
    }

    /// With certificates it also has a TLS port, and uses TLS towards other servers.
    pub(crate) fn start_member(
        program: &Program,
        config: &str,
        tls: Option<&Certificates>,
    ) -> Self {
        Self::launch(program, &[], &format!("save \"\"\n{config}"), tls)
    }

    pub(crate) fn launch(
        program: &Program,
        arguments: &'static [&'static str],
        config: &str,
        tls: Option<&Certificates>,
    ) -> Self {
        let directory = TempDir::new().expect("a temporary directory");
        let (port, tls_port) = (Port::free(), tls.map(|_| Port::free()));
        let mut config = format!("bind 127.0.0.1\nport {}\n{config}\n", port.number);
        if let Some((certificates, port)) = tls.zip(tls_port.as_ref()) {
            config += &format!("tls-port {}\ntls-replication yes\ntls-cluster yes\n", port.number);
            config += &certificates.write(directory.path());
        }
        fs::write(directory.path().join("server.conf"), config).expect("a writable directory");
        let process = spawn(program, arguments, &directory, &port, tls_port.as_ref());
        Self {
            process,
            program: program.clone(),
            arguments,
            directory,
            port,
            tls_port,
            proxy: None,
        }
    }

    /// Its port.
    pub fn port(&self) -> u16 {
        self.port.number
    }

    /// `127.0.0.1:PORT`.
    pub fn address(&self) -> String {
        format!("127.0.0.1:{}", self.port())
    }

    /// The port by which other servers know it: the one with TLS, if it has one.
    pub(crate) fn announced_port(&self) -> u16 {
        self.tls_port.as_ref().unwrap_or(&self.port).number
    }

    /// Its `redis://` URL, or that of the proxy which [`start`](Self::start) put in front of it.
    pub fn url(&self) -> String {
        self.proxy.as_ref().map_or_else(|| self.direct_url(), Proxy::url)
    }

    /// Its own `redis://` URL, past any proxy.
    pub fn direct_url(&self) -> String {
        format!("redis://{}", self.address())
    }

    /// Runs a command, given as its words, on a new connection.
    pub fn try_run<T: FromRedisValue>(&self, words: impl ToRedisArgs) -> RedisResult<T> {
        let patience = Duration::from_secs(20);
        let mut connection =
            redis::Client::open(self.direct_url())?.get_connection_with_timeout(patience)?;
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
        self.process.kill();
    }

    /// Kills the process and starts another on the same port, with no data.
    pub fn restart(&mut self) {
        self.kill();
        let tls_port = self.tls_port.as_ref();
        self.process = spawn(&self.program, self.arguments, &self.directory, &self.port, tls_port);
    }

    /// Suspends the process. Its sockets stay open and nothing answers.
    pub fn freeze(&self) {
        self.process.signal(Signal::STOP);
    }

    /// Undoes [`freeze`](Self::freeze).
    pub fn thaw(&self) {
        self.process.signal(Signal::CONT);
    }
}

/// The URL that names `servers`, which is for TLS and `localhost` if they have TLS ports.
pub(crate) fn group_url(kind: &str, servers: &[Server]) -> String {
    let is_tls = servers.iter().all(|server| server.tls_port.is_some());
    let (scheme, host) = if is_tls { ("rediss", "localhost") } else { ("redis", "127.0.0.1") };
    let hosts: Vec<_> =
        servers.iter().map(|server| format!("{host}:{}", server.announced_port())).collect();
    format!("{scheme}+{kind}://{}", hosts.join(","))
}

fn configured_round_trip() -> Option<Duration> {
    let value = env::var_os("LIMITER_TEST_ROUND_TRIP_MS")?;
    let millis = value.to_str().and_then(|text| text.parse::<f64>().ok());
    let round_trip = millis.and_then(|millis| Duration::try_from_secs_f64(millis / 1e3).ok());
    assert!(round_trip.is_some(), "LIMITER_TEST_ROUND_TRIP_MS is {value:?}, not milliseconds");
    round_trip
}

fn spawn(
    program: &Program,
    arguments: &[&str],
    directory: &TempDir,
    port: &Port,
    tls_port: Option<&Port>,
) -> Process {
    let ports: Vec<_> = tls_port.into_iter().chain([port]).map(|port| port.number).collect();
    let mut command = program.command();
    command.arg(directory.path().join("server.conf")).args(arguments);
    Process::start(&mut command, directory.path(), &ports)
}

impl Proxy {
    /// A proxy for `server`, which passes everything on.
    pub fn start(server: &Server) -> Self {
        Self::to(&server.address())
    }
}
