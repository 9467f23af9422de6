//! The `RateLimit` field of draft-ietf-httpapi-ratelimit-headers.

use std::time::Duration;

use http::HeaderMap;
use sfv::{Dictionary, Item, List, ListEntry, Parser};

use super::{Allowance, Reset, Unit};

/// A longer field is not read.
const LONGEST_FIELD: usize = 4_096;

pub(super) fn allowances(headers: &HeaderMap) -> Vec<Allowance> {
    let states = field(headers, "ratelimit");
    if states.is_empty() {
        return Vec::new();
    }
    let Ok(list) = Parser::new(&states).parse::<List>() else {
        return of_draft_7(&states).into_iter().collect();
    };
    let policies: List =
        Parser::new(&field(headers, "ratelimit-policy")).parse().unwrap_or_default();
    let read = |state: &Item| {
        let policy =
            policies.iter().filter_map(item).find(|policy| policy.bare_item == state.bare_item);
        let unit = policy.and_then(|policy| policy.params.get("qu")?.as_string());
        let number = |item: Option<&Item>, key: &str| integer(item?.params.get(key)?);
        Some(Allowance {
            unit: unit.is_none_or(|unit| unit.as_str() == "requests").then_some(Unit::Requests)?,
            remaining: number(Some(state), "r")?,
            limit: number(policy, "q"),
            reset: number(Some(state), "t").map(Duration::from_secs).map(Reset::MoreAfter),
            window: number(policy, "w").map(Duration::from_secs),
        })
    };
    list.iter().filter_map(item).filter_map(read).collect()
}

/// `limit=100, remaining=50, reset=5`, which servers still send.
fn of_draft_7(text: &[u8]) -> Option<Allowance> {
    let members: Dictionary = Parser::new(text).parse().ok()?;
    let number = |key: &str| integer(&item(members.get(key)?)?.bare_item);
    Some(Allowance {
        unit: Unit::Requests,
        remaining: number("remaining")?,
        limit: number("limit"),
        reset: number("reset").map(Duration::from_secs).map(Reset::MoreAfter),
        window: None,
    })
}

/// All its lines, as one.
fn field(headers: &HeaderMap, name: &str) -> Vec<u8> {
    let lines: Vec<_> = headers.get_all(name).iter().map(|line| line.as_bytes()).collect();
    let is_short = lines.iter().map(|line| line.len()).sum::<usize>() <= LONGEST_FIELD;
    if is_short { lines.join(&b',') } else { Vec::new() }
}

fn item(entry: &ListEntry) -> Option<&Item> {
    if let ListEntry::Item(item) = entry { Some(item) } else { None }
}

fn integer(value: &sfv::BareItem) -> Option<u64> {
    i64::from(value.as_integer()?).try_into().ok()
}
