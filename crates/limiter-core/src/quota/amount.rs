//! The permits of a quota as people type them: "100", "0.5", "10k", "64 KiB", "100 requests".

use num_integer::Integer;

use crate::duration_text::could_be_thousands;

const NUMBER: &str = "a positive number of permits below 2^64, with at most 9 decimals";
const WORD: &str = r#"a known word after the number, like "requests", "k", "MB" or "KiB""#;

/// Any other word might be a multiplier, as "million" is, and is not passed over.
const COUNTED: [&str; 21] = [
    "r",
    "req",
    "request",
    "call",
    "permit",
    "token",
    "op",
    "operation",
    "query",
    "queries",
    "msg",
    "message",
    "event",
    "attempt",
    "failure",
    "login",
    "hit",
    "job",
    "time",
    "b",
    "byte",
];

/// A whole number of permits, and the number of periods that they are spread over.
pub(super) struct Amount {
    pub(super) permits: u64,
    pub(super) periods: u32,
}

/// An error is what the text should have had.
pub(super) fn parse_amount(text: &str) -> Result<Amount, &'static str> {
    let (number, words) = text.split_at(text.find(char::is_alphabetic).unwrap_or(text.len()));
    let number = number.trim().replace('_', "");
    if could_be_thousands(&number) {
        return Err("a number that cannot be misread: 1500 or 1.5, not 1.500");
    }
    if number.contains('+') || words.contains(|c: char| c.is_ascii_digit()) {
        return Err(NUMBER);
    }
    let (whole, fraction) = number.split_once('.').unwrap_or((&number, ""));
    let digits = format!("{whole}{fraction}").parse::<u64>().ok().filter(|&n| n > 0);
    let (digits, scale) = digits.zip(10u32.checked_pow(fraction.len() as u32)).ok_or(NUMBER)?;
    let scaled = u128::from(digits) * u128::from(multiplier(words)?);
    let common = scaled.gcd(&scale.into());
    let permits = (scaled / common).try_into().map_err(|_| NUMBER)?;
    Ok(Amount { permits, periods: scale / common as u32 })
}

fn multiplier(words: &str) -> Result<u64, &'static str> {
    match words.split_whitespace().collect::<Vec<_>>()[..] {
        [] => Ok(1),
        [word] if is_counted(word) => Ok(1),
        [prefix] => prefix_value(prefix),
        [prefix, word] if is_counted(word) => prefix_value(prefix),
        _ => Err(WORD),
    }
}

fn is_counted(word: &str) -> bool {
    let word = word.to_ascii_lowercase();
    COUNTED.iter().any(|&noun| word == noun || word.strip_suffix('s') == Some(noun))
}

fn prefix_value(word: &str) -> Result<u64, &'static str> {
    let is_bits = word.starts_with(char::is_uppercase) && word.ends_with('b');
    let (prefix, unit) = word.split_at_checked(1).ok_or(WORD)?;
    let power = "kmgt".find(&prefix.to_ascii_lowercase()).ok_or(WORD)? as u32 + 1;
    match &*unit.to_ascii_lowercase() {
        unit if is_bits || unit.contains("bit") => {
            Err(r#"a size that cannot be misread: bytes, as in "MB", and not bits"#)
        }
        "" if prefix == "m" => Err(r#"a multiplier that cannot be misread: "M" for a million"#),
        "" | "b" => Ok(1_000u64.pow(power)),
        "i" | "ib" => Ok(1_024u64.pow(power)),
        _ => Err(WORD),
    }
}
