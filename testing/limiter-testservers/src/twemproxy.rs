use std::fs;
use std::sync::OnceLock;

use tempfile::TempDir;

use crate::port::Port;
use crate::process::Process;
use crate::search::Wanted;
use crate::{Program, Server, install};

/// A real twemproxy, which spreads keys over servers.
#[derive(Debug)]
pub struct Twemproxy {
    _process: Process,
    port: Port,
    _stats_port: Port,
    _directory: TempDir,
}

impl Twemproxy {
    /// Starts the `nutcracker` that `LIMITER_TEST_TWEMPROXY` names, or else one on the `PATH`, or
    /// else one unpacked under `target/` from Debian's package. With `hash_tags`, only the part of
    /// a key between `{` and `}` chooses its server.
    ///
    /// # Panics
    ///
    /// If there is none, with a line that says what to install.
    pub fn start(backends: &[Server], hash_tags: bool) -> Self {
        let directory = TempDir::new().expect("a temporary directory");
        let (port, stats_port) = (Port::free(), Port::free());
        let config = config(port.number, backends, hash_tags);
        fs::write(directory.path().join("proxy.yml"), config).expect("a writable directory");
        let mut command = find().command();
        // Debian's build has system paths as the defaults for these files.
        command.args(["--conf-file=proxy.yml", "--output=log", "--pid-file=pid"]);
        command.args(["--stats-addr=127.0.0.1", &format!("--stats-port={}", stats_port.number)]);
        let process = Process::start(&mut command, directory.path(), &[port.number]);
        Self { _process: process, port, _stats_port: stats_port, _directory: directory }
    }

    /// Its `redis://` URL.
    pub fn url(&self) -> String {
        format!("redis://127.0.0.1:{}", self.port.number)
    }
}

fn config(port: u16, backends: &[Server], hash_tags: bool) -> String {
    // The default hash sends keys that differ only in their last byte to the same server.
    let mut config = format!("pool:\n  listen: 127.0.0.1:{port}\n  redis: true\n  hash: md5\n");
    if hash_tags {
        config += "  hash_tag: \"{}\"\n";
    }
    config += "  servers:\n";
    for (index, backend) in backends.iter().enumerate() {
        // With a name, a key's server does not depend on the ports, so every run is alike.
        config += &format!("    - {}:1 server{index}\n", backend.address());
    }
    config
}

fn find() -> &'static Program {
    static FOUND: OnceLock<Result<Program, String>> = OnceLock::new();
    let runs = |program: &Program| {
        let output = program.command().arg("--version").output();
        output.is_ok_and(|output| {
            String::from_utf8_lossy(&[output.stdout, output.stderr].concat()).contains("nutcracker")
        })
    };
    let found = FOUND.get_or_init(|| {
        let wanted = Wanted {
            name: "twemproxy",
            variable: "LIMITER_TEST_TWEMPROXY",
            executables: &["nutcracker"],
            sources: &[install::TWEMPROXY],
            install_commands: "`apt install nutcracker`, `brew install nutcracker`",
        };
        wanted.search(&runs)
    });
    found.as_ref().unwrap_or_else(|advice| panic!("{advice}"))
}
