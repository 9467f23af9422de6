use std::io::{BufRead, BufReader};
use std::process::{Command, Stdio};

use anyhow::ensure;
use xshell::{Shell, cmd};

pub(crate) fn run(shell: &Shell) -> anyhow::Result<()> {
    let memory = |profile| {
        cmd!(
            shell,
            "cargo run --quiet --profile {profile} --package limiter-testkit --example stress"
        )
    };
    let tests = || {
        cmd!(shell, "cargo test --quiet --workspace --all-features --exclude limiter-benches --no-fail-fast --test redis --test sqlite --test stores")
            .env("LIMITER_TEST_DEFAULT_DEADLINE", "1")
    };
    cmd!(shell, "cargo build --quiet --release --example cron --features sqlite").run()?;
    let suites = [
        ("In memory, overflow checks off", memory("release")),
        ("In memory, overflow checks on", memory("checked")),
        ("Models, up to five preemptions", crate::test::models(shell, "5").args(["--quiet"])),
        (
            "SQLite",
            cmd!(
                shell,
                "cargo run --quiet --release --package limiter-sqlite --example stress_sqlite -- target/release/examples/cron"
            ),
        ),
        (
            "An LLM client in two processes",
            cmd!(
                shell,
                "cargo run --quiet --release --example llm_client --features reqwest,sqlite"
            ),
        ),
        (
            "Redis",
            cmd!(
                shell,
                "cargo run --quiet --release --package limiter-redis --example stress_redis"
            ),
        ),
        (
            "Leases",
            cmd!(
                shell,
                "cargo run --quiet --release --package limiter-tests --example stress_leases"
            ),
        ),
        ("The stores' tests, on the default deadline", tests()),
        ("The same, a millisecond away", tests().env("LIMITER_TEST_ROUND_TRIP_MS", "1")),
    ];
    let (mut passed, mut failed) = (0, 0);
    for (title, command) in suites {
        println!("{title}");
        let counts = run_suite(command.into())?;
        (passed, failed) = (passed + counts.0, failed + counts.1);
    }
    println!("{passed} passed, {failed} failed");
    ensure!(failed == 0, "a promise was broken");
    Ok(())
}

/// Shows the suite's lines as they come, and returns its counts. One that gives none counts as one, by its status.
fn run_suite(mut command: Command) -> anyhow::Result<(u32, u32)> {
    let mut child = command.stdout(Stdio::piped()).spawn()?;
    let mut counts = None;
    for line in BufReader::new(child.stdout.take().expect("it is piped")).lines() {
        let line = line?;
        let count = |word| line.split_once(word)?.0.split_whitespace().last()?.parse::<u32>().ok();
        if let Some((passed, failed)) = count(" passed").zip(count(" failed")) {
            let sum = counts.get_or_insert((0, 0));
            *sum = (sum.0 + passed, sum.1 + failed);
        }
        println!("  {line}");
    }
    let is_success = child.wait()?.success();
    let (passed, failed) = counts.unwrap_or((is_success.into(), 0));
    Ok((passed, failed.max((!is_success).into())))
}
