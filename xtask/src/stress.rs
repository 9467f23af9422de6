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
    let suites = [
        ("In memory, overflow checks off", memory("release")),
        ("In memory, overflow checks on", memory("checked")),
        ("Models, up to five preemptions", crate::test::models(shell, "5").args(["--quiet"])),
        (
            "Redis",
            cmd!(
                shell,
                "cargo run --quiet --release --package limiter-redis --example stress_redis"
            ),
        ),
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

/// Shows the suite's lines as they come, and returns its counts. Dying without any is a failure.
fn run_suite(mut command: Command) -> anyhow::Result<(u32, u32)> {
    let mut child = command.stdout(Stdio::piped()).spawn()?;
    let mut counts = (0, 1);
    for line in BufReader::new(child.stdout.take().expect("it is piped")).lines() {
        let line = line?;
        let count = |word| line.split_once(word)?.0.split_whitespace().last()?.parse().ok();
        counts = count(" passed").zip(count(" failed")).unwrap_or(counts);
        println!("  {line}");
    }
    Ok((counts.0, counts.1.max((!child.wait()?.success()).into())))
}
