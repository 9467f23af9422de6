//! What an upstream's response says of its limits.

use std::sync::LazyLock;
use std::time::{Duration, SystemTime};

use http::header::{AGE, AsHeaderName, DATE, RETRY_AFTER};
use http::{HeaderMap, HeaderName, StatusCode};

mod ietf;
mod time;

use time::Times;

/// Longer than any date or useful number.
const LONGEST_VALUE: usize = 64;

/// What one response says of its server's limits. Whatever is malformed is left out.
///
/// | Headers | Sent by |
/// |---|---|
/// | `Retry-After`, `retry-after-ms`, `x-ms-retry-after-ms` | Anyone, with an error |
/// | `RateLimit` and `RateLimit-Policy`; `RateLimit-Remaining` and its kin | The IETF's drafts |
/// | `X-RateLimit-Remaining`, `-Limit` and `-Reset` | GitHub, and many more |
/// | `x-ratelimit-remaining-requests`, `-tokens` and their kin | OpenAI |
/// | `anthropic-ratelimit-requests-remaining`, `-tokens-` and their kin | Anthropic |
///
/// ```
/// use limiter_http::{Hints, Reset, Unit};
/// use std::time::Duration;
///
/// let response = http::Response::builder()
///     .header("x-ratelimit-limit-requests", "60")
///     .header("x-ratelimit-remaining-requests", "0")
///     .header("x-ratelimit-reset-requests", "6m0s")
///     .body(())?;
/// let hints = Hints::of(response.status(), response.headers());
/// let allowance = hints.allowances[0];
/// assert_eq!((allowance.unit, allowance.remaining), (Unit::Requests, 0));
/// assert_eq!(allowance.reset, Some(Reset::RefilledAfter(Duration::from_secs(360))));
/// assert_eq!(hints.pause(), Some(Duration::from_secs(6))); // for one request, and not for all 60
/// # Ok::<(), http::Error>(())
/// ```
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Hints {
    /// How long an error response asks its client to stay away.
    pub retry_after: Option<Duration>,
    /// What is left of each limit.
    pub allowances: Vec<Allowance>,
}

/// What is left of one of an upstream's limits.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Allowance {
    /// What it counts.
    pub unit: Unit,
    /// How many are left.
    pub remaining: u64,
    /// How many it holds.
    pub limit: Option<u64>,
    /// When there are more.
    pub reset: Option<Reset>,
    /// The period of `limit`, if the upstream states it.
    pub window: Option<Duration>,
}

/// What a limit counts.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Unit {
    /// Requests, or whatever points the upstream charges for them.
    Requests,
    /// An LLM's tokens, in and out.
    Tokens,
    /// Only those of the prompt.
    InputTokens,
    /// Only those of the answer.
    OutputTokens,
}

/// The two things that upstreams mean by a reset.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Reset {
    /// There are no more until then.
    MoreAfter(Duration),
    /// It refills all the time, and will be whole by then.
    RefilledAfter(Duration),
}

/// The names of a set of headers, with `*` for `limit`, `remaining` or `reset`.
type Family = (&'static str, Unit, fn(Duration) -> Reset);

const FAMILIES: [Family; 10] = [
    ("x-ratelimit-*", Unit::Requests, Reset::MoreAfter),
    ("x-rate-limit-*", Unit::Requests, Reset::MoreAfter),
    ("ratelimit-*", Unit::Requests, Reset::MoreAfter),
    ("x-ratelimit-*-requests", Unit::Requests, Reset::RefilledAfter),
    ("x-ratelimit-*-tokens", Unit::Tokens, Reset::RefilledAfter),
    ("x-ratelimit-*-project-tokens", Unit::Tokens, Reset::RefilledAfter),
    ("anthropic-ratelimit-requests-*", Unit::Requests, Reset::RefilledAfter),
    ("anthropic-ratelimit-tokens-*", Unit::Tokens, Reset::RefilledAfter),
    ("anthropic-ratelimit-input-tokens-*", Unit::InputTokens, Reset::RefilledAfter),
    ("anthropic-ratelimit-output-tokens-*", Unit::OutputTokens, Reset::RefilledAfter),
];

/// Each family's `limit`, `remaining` and `reset`.
static NAMES: LazyLock<[[HeaderName; 3]; FAMILIES.len()]> = LazyLock::new(|| {
    let name = |names: &str, field| names.replace('*', field).parse().expect("a valid name");
    FAMILIES.map(|(names, ..)| ["limit", "remaining", "reset"].map(|field| name(names, field)))
});

fn text(headers: &HeaderMap, name: impl AsHeaderName) -> Option<&str> {
    headers.get(name).filter(|value| value.len() <= LONGEST_VALUE)?.to_str().ok().map(str::trim)
}

impl Hints {
    /// Reads a response. Dates are measured from its own `Date`, so that the two clocks need not agree.
    ///
    /// No time is capped, so cap what you obey.
    pub fn of(status: StatusCode, headers: &HeaderMap) -> Self {
        let is_error = status.is_client_error() || status.is_server_error();
        if !is_error && !headers.keys().any(|name| name.as_str().contains("limit")) {
            return Self::default();
        }
        let date = text(headers, DATE).and_then(|date| httpdate::parse_http_date(date).ok());
        let times = Times { now: date.unwrap_or_else(SystemTime::now) };
        let millis = |name: &str| Some(time::seconds(text(headers, name)?)? / 1_000);
        let retry_after = || {
            millis("retry-after-ms")
                .or(millis("x-ms-retry-after-ms"))
                .or_else(|| times.until(text(headers, RETRY_AFTER)?))
        };
        let read = |(&(_, unit, kind), [limit, remaining, reset]): (&Family, &[HeaderName; 3])| {
            Some(Allowance {
                unit,
                remaining: text(headers, remaining)?.parse().ok()?,
                limit: text(headers, limit).and_then(|limit| limit.parse().ok()),
                reset: text(headers, reset).and_then(|text| times.until(text)).map(kind),
                window: None,
            })
        };
        // What a cache has kept is no longer so.
        let is_fresh = text(headers, AGE).is_none_or(|age| age == "0");
        let allowances =
            FAMILIES.iter().zip(&*NAMES).filter_map(read).chain(ietf::allowances(headers));
        Self {
            retry_after: is_error.then(retry_after).flatten(),
            allowances: allowances.filter(|_| is_fresh).collect(),
        }
    }

    /// How long to send nothing: `retry_after`, or else until every limit that is spent has more.
    pub fn pause(&self) -> Option<Duration> {
        let spent = self.allowances.iter().filter(|allowance| allowance.remaining == 0);
        let waits = spent.filter_map(|allowance| match allowance.reset? {
            Reset::MoreAfter(time) => Some(time),
            Reset::RefilledAfter(time) => Some(time / u32::try_from(allowance.limit?.max(1)).ok()?),
        });
        self.retry_after.or(waits.max())
    }
}
