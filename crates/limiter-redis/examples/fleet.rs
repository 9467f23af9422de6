//! Four processes hammer one key, and together admit exactly the limit, under each algorithm.
//!
//! `cargo run -p limiter-redis --example fleet [URL]`. Without a URL it starts a server of its own.

use std::error::Error;
use std::io::{BufRead, BufReader, Write};
use std::process::{Command, Stdio};
use std::time::Duration;
use std::{env, io};

use futures_util::future::join_all;
use limiter_bucket::{LeakyBucket, TokenBucket};
use limiter_redis::{OnOutage, Redis, RedisAlgorithm, RedisLimiter, RedisOptions};
use limiter_testservers::Server;
use limiter_window::{FixedWindow, SlidingLog, SlidingWindow};

const PROCESSES: usize = 4;
const TASKS: usize = 10;
const TRIES: usize = 100;
const LIMIT: u64 = 1_000;
const ALGORITHMS: [&str; 5] =
    ["TokenBucket", "LeakyBucket", "FixedWindow", "SlidingWindow", "SlidingLog"];

fn main() -> Result<(), Box<dyn Error>> {
    match env::args().skip(1).collect::<Vec<_>>().as_slice() {
        [] => lead(&Server::start().url()),
        [url] => lead(url),
        [url, key] => work(url, key),
        _ => Err("usage: fleet [URL]".into()),
    }
}

/// Starts the workers, and names each algorithm to all of them at once.
fn lead(url: &str) -> Result<(), Box<dyn Error>> {
    let key = format!("run-{}", fastrand::u64(..));
    let mut worker = Command::new(env::current_exe()?);
    worker.args([url, &key]).stdin(Stdio::piped()).stdout(Stdio::piped());
    let mut workers = (0..PROCESSES).map(|_| worker.spawn()).collect::<Result<Vec<_>, _>>()?;

    for algorithm in ALGORITHMS {
        for worker in &mut workers {
            writeln!(worker.stdin.as_mut().expect("piped"), "{algorithm}")?;
        }
        let mut shares = Vec::new();
        for worker in &mut workers {
            let line = BufReader::new(worker.stdout.as_mut().expect("piped")).lines().next();
            shares.push(line.ok_or("a worker failed")??.parse::<u64>()?);
        }
        let (admitted, tried) = (shares.iter().sum::<u64>(), PROCESSES * TASKS * TRIES);
        println!("{algorithm:13}  admitted {admitted} of {tried}, limit {LIMIT}  {shares:?}");
        if admitted != LIMIT {
            return Err("that is not the limit".into());
        }
    }
    Ok(workers.iter_mut().try_for_each(|worker| worker.wait().map(drop))?)
}

#[tokio::main(flavor = "current_thread")]
async fn work(url: &str, key: &str) -> Result<(), Box<dyn Error>> {
    let options = RedisOptions::new().deadline(Duration::from_secs(5));
    let redis = Redis::connect_with(url, options).await?;
    let quota = format!("{LIMIT}/day").parse()?;
    for algorithm in io::stdin().lines() {
        let admitted = match algorithm?.as_str() {
            "TokenBucket" => hammer(&redis, TokenBucket::new(quota), key).await?,
            "LeakyBucket" => hammer(&redis, LeakyBucket::new(quota), key).await?,
            "FixedWindow" => hammer(&redis, FixedWindow::new(quota), key).await?,
            "SlidingWindow" => hammer(&redis, SlidingWindow::new(quota), key).await?,
            _ => hammer(&redis, SlidingLog::new(quota), key).await?,
        };
        println!("{admitted}");
    }
    Ok(())
}

async fn hammer(
    redis: &Redis,
    algorithm: impl RedisAlgorithm,
    key: &str,
) -> Result<u64, Box<dyn Error>> {
    let limiter = RedisLimiter::new(redis, "fleet", algorithm, OnOutage::Deny)?;
    let task = async |_| {
        let mut admitted = 0;
        for _ in 0..TRIES {
            admitted += u64::from(limiter.try_acquire(key).await.is_ok());
        }
        admitted
    };
    Ok(join_all((0..TASKS).map(task)).await.into_iter().sum())
}
