//! Replays a request trace through every algorithm, on a manual clock that starts at zero.
//!
//! `cargo run --release --example replay -- trace.csv 200000/min`

use std::error::Error;
use std::net::IpAddr;
use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::time::Duration;

use clap::Parser;
use limiters::*;

/// Prints what each algorithm would have admitted of a request trace.
#[derive(Parser)]
struct Arguments {
    /// A CSV file with the columns `micros,key,cost`, in order of time. Semicolons and tabs work too
    file: PathBuf,
    /// The quota for each key, such as 200000/min
    quota: Quota,
}

const COLUMNS: [&str; 3] = ["micros", "key", "cost"];
const DELIMITERS: [u8; 4] = *b",;\t|";

struct Request {
    at: Duration,
    key: String,
    cost: u64,
}

fn main() -> ExitCode {
    let Arguments { file, quota } = Arguments::parse();
    match read_trace(&file) {
        Ok(trace) => {
            compare(&trace, quota);
            ExitCode::SUCCESS
        }
        Err(error) => {
            eprintln!("{}: {error}", file.display());
            ExitCode::FAILURE
        }
    }
}

fn read_trace(file: &Path) -> Result<Vec<Request>, Box<dyn Error>> {
    let text = std::fs::read_to_string(file)?;
    // With one kind of line end, the reader's line numbers are the ones that an editor shows.
    let text = text.replace("\r\n", "\n").replace('\r', "\n");
    let (mut reader, header, [micros, key, cost]) = DELIMITERS
        .into_iter()
        .find_map(|delimiter| open(&text, delimiter))
        .ok_or(format!("line 1: expected the header {}", COLUMNS.join(",")))?;

    let mut trace = Vec::<Request>::new();
    for record in reader.records() {
        let record = record?;
        if record.iter().all(str::is_empty) {
            continue;
        }
        // A record's position is before the blank lines that were skipped to reach it.
        let start = record.position().expect("a reader's records have positions");
        let skipped =
            text[start.byte() as usize..].bytes().take_while(|&byte| byte == b'\n').count();
        let fault = |what: String| format!("line {}: {what}", start.line() as usize + skipped);
        if record.len() != header.len() {
            return Err(
                fault(format!("expected {} fields, found {}", header.len(), record.len())).into()
            );
        }
        let number = |column: usize| {
            let (name, value) = (&header[column], &record[column]);
            value
                .parse::<u64>()
                .map_err(|_| fault(format!("{name} is {value:?}, not a whole number")))
        };
        let request = Request {
            at: Duration::from_micros(number(micros)?),
            key: record[key].into(),
            cost: number(cost)?,
        };
        if trace.last().is_some_and(|previous| request.at < previous.at) {
            return Err(fault("the time is earlier than the row before".into()).into());
        }
        trace.push(request);
    }
    Ok(trace)
}

/// The reader, the header and the positions of our columns.
type Table<'a> = (csv::Reader<&'a [u8]>, csv::StringRecord, [usize; 3]);

/// `None` unless `delimiter` is the file's.
fn open(text: &str, delimiter: u8) -> Option<Table<'_>> {
    let mut format = csv::ReaderBuilder::new();
    format.delimiter(delimiter).trim(csv::Trim::All).flexible(true);
    let mut reader = format.from_reader(text.as_bytes());
    let header = reader.headers().ok()?.clone();
    let find = |name: &str| header.iter().position(|title| title.eq_ignore_ascii_case(name));
    let [micros, key, cost] = COLUMNS.map(find);
    Some((reader, header, [micros?, key?, cost?]))
}

fn compare(trace: &[Request], quota: Quota) {
    println!("{} requests under {quota}", trace.len());
    println!("{:<16} {:>9} {:>9} {:>19}", "algorithm", "admitted", "refused", "sum of row numbers");
    replay_keyed("token_bucket", trace, TokenBucket::new(quota));
    replay_keyed("leaky_bucket", trace, LeakyBucket::new(quota));
    replay_keyed("fixed_window", trace, FixedWindow::new(quota));
    replay_keyed("sliding_window", trace, SlidingWindow::new(quota));
    replay_keyed("sliding_log", trace, SlidingLog::new(quota));

    // The cooldown is one visit per period, and its keys are addresses.
    if quota.permits() == 1 && trace.iter().all(|request| request.key.parse::<IpAddr>().is_ok()) {
        let clock = ManualClock::new();
        let ips = IpCooldown::with_clock(quota.period(), clock.clone())
            .expect("a quota's period is valid");
        replay("ip_cooldown", trace, &clock, |request| {
            request.key.parse().is_ok_and(|ip| ips.try_visit(ip).is_ok())
        });
    }
}

fn replay_keyed(name: &str, trace: &[Request], algorithm: impl Algorithm) {
    let clock = ManualClock::new();
    let per_key: Keyed<String, _> = Keyed::with_clock(algorithm, clock.clone());
    replay(name, trace, &clock, |request| {
        per_key.try_acquire_n(&request.key, request.cost).is_ok()
    });
}

/// The sum of the admitted rows' numbers tells apart runs that admit as many, but different, rows.
fn replay(name: &str, trace: &[Request], clock: &ManualClock, admits: impl Fn(&Request) -> bool) {
    let (mut admitted, mut row_sum) = (0, 0u64);
    for (row, request) in (1..).zip(trace) {
        clock.set(request.at);
        if admits(request) {
            admitted += 1;
            row_sum += row;
        }
    }
    println!("{name:<16} {admitted:>9} {:>9} {row_sum:>19}", trace.len() - admitted);
}

#[cfg(test)]
fn read_text(name: &str, text: &str) -> Result<Vec<Request>, String> {
    let file = std::env::temp_dir().join(format!("replay-{}-{name}.csv", std::process::id()));
    std::fs::write(&file, text).unwrap();
    let trace = read_trace(&file).map_err(|error| error.to_string());
    std::fs::remove_file(file).unwrap();
    trace
}

#[test]
fn semicolons_and_tabs_give_the_same_trace() {
    for delimiter in [",", ";", "\t"] {
        let text = "micros,key,cost\n0,a,1\n5,b,20\n".replace(',', delimiter);
        let trace = read_text("delimiters", &text).unwrap();
        let rows: Vec<_> =
            trace.iter().map(|row| (row.at.as_micros(), &*row.key, row.cost)).collect();
        assert_eq!(rows, [(0, "a", 1), (5, "b", 20)]);
    }
}

#[test]
fn a_bad_row_is_named_by_its_line() {
    let fault = |name, text| read_text(name, text).err().unwrap_or_default();
    assert_eq!(
        fault("cost", "micros,key,cost\r\n0,a,1\r\n\r\n5,a,x\r\n"),
        r#"line 4: cost is "x", not a whole number"#
    );
    assert_eq!(fault("short", "micros,key,cost\n0,a\n"), "line 2: expected 3 fields, found 2");
    assert_eq!(
        fault("order", "micros,key,cost\n5,a,1\n4,a,1\n"),
        "line 3: the time is earlier than the row before"
    );
    assert_eq!(fault("header", "0,a,1\n"), "line 1: expected the header micros,key,cost");
    assert_eq!(fault("clean", "\u{feff}Cost, Key, Micros\n1, a, 0\n,,\n"), "");
}
