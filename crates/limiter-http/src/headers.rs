//! The headers that tell a client of its limit.

use std::borrow::Cow;
use std::sync::LazyLock;
use std::time::Duration;

use limiter_core::backend::{LimitRole, LimitStatus, Rate};
use percent_encoding::{AsciiSet, CONTROLS, utf8_percent_encode};

use crate::head::LimitHeader::{Policy, State, XLimit, XRemaining, XReset};
use crate::head::ResponseHead;

/// The largest integer in a structured field (RFC 9651).
const LARGEST_INTEGER: u64 = 999_999_999_999_999;

/// Enough for a name's quotes and two parameters of the largest integer.
const ROOM_FOR_PARAMETERS: usize = 38;

/// With everything beyond ASCII, what cannot stand for itself in a structured field's string.
const NOT_IN_STRING: &AsciiSet = &CONTROLS.add(b'"').add(b'\\').add(b'%');

/// Which headers tell a client of its limit. A refusal has `Retry-After` with any of them.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum HeaderStyle {
    /// `RateLimit-Policy: "name";q=100;w=60` and `RateLimit: "name";r=99;t=1`, as in
    /// draft-ietf-httpapi-ratelimit-headers-10.
    #[default]
    Ietf,
    /// `X-RateLimit-Limit`, `X-RateLimit-Remaining` and `X-RateLimit-Reset`, in seconds from now.
    XRateLimit,
    /// None.
    Silent,
}

impl HeaderStyle {
    /// The IETF fields list each limit, of this layer and those inside it. The others show the tightest.
    #[inline]
    pub(crate) fn write(self, response: &mut impl ResponseHead, statuses: &[LimitStatus]) {
        // A client that obeyed the headers of a limit in shadow mode would be limited after all.
        let shown = statuses.iter().filter(|status| !status.monitor.is_shadow());
        match self {
            Self::Ietf => shown.for_each(|status| write_ietf(response, status)),
            Self::XRateLimit => shown
                .filter(|status| status.role != LimitRole::Seats)
                .for_each(|status| write_if_tightest(response, status)),
            Self::Silent => {}
        }
    }
}

fn write_ietf(response: &mut impl ResponseHead, status: &LimitStatus) {
    let mut text = Vec::with_capacity(status.monitor.name().len() + ROOM_FOR_PARAMETERS);
    write_distinct_name(&mut text, response, status);
    let (name_len, is_seats) = (text.len(), status.role == LimitRole::Seats);
    parameter(&mut text, b";r=", status.remaining);
    if !is_seats {
        parameter(&mut text, b";t=", reset(status));
    }
    response.append(State, &text);
    text.truncate(name_len);
    if is_seats {
        parameter(&mut text, b";q=", status.size);
        text.extend_from_slice(br#";qu="concurrent-requests""#);
    } else {
        let (permits, window) = quota_and_window(status);
        parameter(&mut text, b";q=", permits);
        parameter(&mut text, b";w=", window);
    }
    response.append(Policy, &text);
}

/// The limit's name in quotes: its limiter's, then its period if that has several, then a number if the
/// response has the name already.
fn write_distinct_name(text: &mut Vec<u8>, response: &impl ResponseHead, status: &LimitStatus) {
    text.push(b'"');
    utf8_percent_encode(status.monitor.name(), NOT_IN_STRING)
        .for_each(|piece| text.extend_from_slice(piece.as_bytes()));
    if status.role == LimitRole::OneOfPlan {
        text.extend(status.quota.to_string().bytes().skip_while(|&byte| byte != b'/'));
    }
    let stem = text.len();
    for number in 2.. {
        text.push(b'"');
        if !response.lines(State).any(|line| line.starts_with(text)) {
            break;
        }
        text.truncate(stem);
        text.extend(format!("-{number}").bytes());
    }
}

/// The most that the limit holds, and the seconds that this takes to come back. The window is whole
/// seconds, so the quota is scaled to it, rounding down.
fn quota_and_window(&LimitStatus { quota, size, .. }: &LimitStatus) -> (u64, u64) {
    if size == quota.permits() && quota.period().subsec_nanos() == 0 {
        return (size, quota.period().as_secs());
    }
    let rate = Rate::new(quota);
    let window = whole_seconds(rate.time(rate.permit_ticks(size)).into());
    (rate.permits(rate.time_ticks(Duration::from_secs(window).into())).max(size), window)
}

fn write_if_tightest(response: &mut impl ResponseHead, status: &LimitStatus) {
    if !response.insert_new(XRemaining, number(status.remaining)) {
        if !is_tighter_than_shown(response, status) {
            return;
        }
        response.insert(XRemaining, number(status.remaining));
    }
    response.insert(XLimit, number(status.size));
    response.insert(XReset, number(reset(status)));
}

fn is_tighter_than_shown(response: &impl ResponseHead, status: &LimitStatus) -> bool {
    let shown = |header| str::from_utf8(response.lines(header).next()?).ok()?.parse::<u64>().ok();
    shown(XRemaining).is_none_or(|remaining| {
        status.remaining < remaining
            || status.remaining == remaining && Some(reset(status)) > shown(XReset)
    })
}

fn reset(status: &LimitStatus) -> u64 {
    status.more_after.map_or(0, whole_seconds)
}

/// Most counts are small, and their text is then borrowed instead of allocated.
#[inline]
fn number(number: u64) -> Cow<'static, str> {
    static SMALL: LazyLock<String> =
        LazyLock::new(|| (0..10_000).map(|n| format!("{n:4}")).collect());
    match number {
        0..10_000 => SMALL[number as usize * 4..][..4].trim_ascii_start().into(),
        _ => number.to_string().into(),
    }
}

#[inline]
fn parameter(text: &mut Vec<u8>, key: &[u8; 3], value: u64) {
    text.extend_from_slice(key);
    text.extend_from_slice(itoa::Buffer::new().format(value.min(LARGEST_INTEGER)).as_bytes());
}

/// Rounds up, so that a client never comes back too early.
pub(crate) fn whole_seconds(duration: Duration) -> u64 {
    duration.as_secs() + u64::from(duration.subsec_nanos() > 0)
}
