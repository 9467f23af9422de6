//! Every algorithm on live traffic, Guava's pacing, and a crowd against the cooldown table.

use std::error::Error;
use std::net::{IpAddr, Ipv4Addr};
use std::thread;
use std::time::{Duration, Instant};

use limiters::*;

fn main() -> Result<(), Box<dyn Error>> {
    compare_algorithms()?;
    pace_like_guava()?;
    cool_down_a_crowd()
}

type Row = (&'static str, Box<dyn Fn() -> Decision>, String);

fn row(name: &'static str, algorithm: impl Algorithm) -> Row {
    let limiter = Limiter::new(algorithm);
    (name, Box::new(move || limiter.try_acquire()), String::new())
}

fn compare_algorithms() -> Result<(), ConfigError> {
    let quota: Quota = "5/500ms".parse()?;
    let mut rows = [
        row("TokenBucket", TokenBucket::new(quota)),
        row("LeakyBucket", LeakyBucket::new(quota)),
        row("FixedWindow", FixedWindow::new(quota)),
        row("SlidingWindow", SlidingWindow::new(quota)),
        row("SlidingLog", SlidingLog::new(quota)),
    ];
    println!("A quota of {quota}. One request, a pause of 400 ms, then one every 30 ms.");
    println!("# admitted   > admitted with a delay   . refused\n");
    for step in 0..60 {
        let is_pause = (1..13).contains(&step);
        for (_, decide, marks) in &mut rows {
            marks.push(match (!is_pause).then(decide) {
                None => ' ',
                Some(Ok(allowed)) if allowed.delay().is_zero() => '#',
                Some(Ok(_)) => '>',
                Some(Err(_)) => '.',
            });
        }
        thread::sleep(Duration::from_millis(30));
    }
    for (name, _, marks) in rows {
        println!("  {name:<14} {marks}  {} admitted", marks.matches(['#', '>']).count());
    }
    Ok(())
}

fn pace_like_guava() -> Result<(), ConfigError> {
    println!("\nRateLimiter::create(5): a large request passes at once, and the next one pays.\n");
    let limiter = RateLimiter::create(5)?;
    for permits in [1, 1, 3, 1] {
        let waited = limiter.acquire_n(permits);
        println!("  acquire_n({permits}) waited {:>3.0} ms", waited.as_secs_f64() * 1e3);
    }
    Ok(())
}

fn cool_down_a_crowd() -> Result<(), Box<dyn Error>> {
    const THREADS: u32 = 8;
    const VISITS: u32 = 100_000;
    let ips = IpCooldown::new(Duration::from_secs(180))?;
    let address = |visit: u32| IpAddr::from(Ipv4Addr::new(192, 0, 2, (visit % 100) as u8));
    let visit_many =
        || (0..VISITS / THREADS).filter(|&visit| ips.try_visit(address(visit)).is_ok()).count();

    let start = Instant::now();
    let admitted: usize = thread::scope(|scope| {
        let threads: Vec<_> = (0..THREADS).map(|_| scope.spawn(visit_many)).collect();
        threads.into_iter().map(|thread| thread.join().expect("visits do not panic")).sum()
    });
    println!("\nIpCooldown: one visit per address per three minutes.\n");
    println!(
        "  {VISITS} visits from 100 addresses on {THREADS} threads: {admitted} admitted, in {:.1?}",
        start.elapsed()
    );
    if let Err(denied) = ips.try_visit(address(1)) {
        println!("  {} again: {denied}", address(1));
    }
    Ok(())
}
