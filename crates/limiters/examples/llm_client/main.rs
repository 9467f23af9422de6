//! Two processes call an LLM service through reqwest, and share its quota through a file. A third party
//! spends half of that quota, and only the headers say so.
//!
//! `cargo run --example llm_client --features reqwest,sqlite`. The client is in `client.rs`.

mod client;
mod service;

use std::error::Error;
use std::process::Command;
use std::time::{Duration, Instant};

use clap::Parser;
use limiters::{OnOutage, Store};
use tokio::task::JoinSet;
use tokio::time::{sleep, timeout};

const RUN: Duration = Duration::from_secs(8);
const BATCH_WORKERS: usize = 16;

/// Runs two clients against a mock service on loopback.
#[derive(Parser)]
struct Arguments {
    /// What the processes share: sqlite:FILE or a Redis URL. The default is a temporary file.
    #[arg(long)]
    store: Option<String>,
    /// Be one of the clients, of the mock on this port
    #[arg(long, hide = true)]
    port: Option<u16>,
}

#[tokio::main]
async fn main() -> Result<(), Box<dyn Error>> {
    let (Arguments { store, port }, folder) = (Arguments::parse(), tempfile::tempdir()?);
    let store = store.unwrap_or(format!("sqlite:{}/limits.db", folder.path().display()));
    if let Some(port) = port {
        return work(&store, port).await;
    }
    let ((service, books), listener) =
        (service::new(), tokio::net::TcpListener::bind("127.0.0.1:0").await?);
    let mut command = Command::new(std::env::current_exe()?);
    command.args(["--store", &store, "--port", &listener.local_addr()?.port().to_string()]);
    tokio::spawn(axum::serve(listener, service).into_future());
    let mut failed = 0;
    for mut process in [command.spawn()?, command.spawn()?] {
        failed += u32::from(!tokio::task::spawn_blocking(move || process.wait()).await??.success());
    }
    let books = books.lock().expect("the mock does not panic");
    // Half of a minute's requests, and what refills during the run.
    let possible = 300 + 10 * RUN.as_secs();
    println!("served {} of a possible {possible} calls, with {} 429s", books.served, books.refused);
    if failed > 0 || books.refused > 0 {
        return Err("a client failed, or drew a 429".into());
    }
    Ok(())
}

/// Batch workers take all that they can, and now and then a person asks something.
async fn work(store: &str, port: u16) -> Result<(), Box<dyn Error>> {
    let store = Store::open(store, OnOutage::Deny).await?;
    let (client, mut callers) = (client::new(&store)?, JoinSet::new());
    for priority in [0; BATCH_WORKERS].into_iter().chain([1]) {
        let (client, url) = (client.clone(), format!("http://127.0.0.1:{port}/v1/completions"));
        callers.spawn(async move {
            let mut longest = Duration::ZERO;
            let calls = async {
                loop {
                    sleep(Duration::from_millis(500 * priority as u64)).await;
                    let start = Instant::now();
                    _ = client::complete(&client, &url, priority)
                        .await
                        .inspect_err(|error| eprintln!("{error}"));
                    longest = longest.max(start.elapsed());
                }
            };
            _ = timeout(RUN, calls).await;
            (priority, longest)
        });
    }
    let waits = callers.join_all().await;
    let longest = |priority| {
        waits.iter().filter(|it| it.0 == priority).map(|it| it.1).max().unwrap_or_default()
    };
    println!(
        "longest call: {:.1?} for a batch one, {:.1?} for an interactive one",
        longest(0),
        longest(1)
    );
    if longest(1) >= longest(0) {
        return Err("interactive calls did not overtake".into());
    }
    Ok(store.flush().await?)
}
