//! The headers that tell a client of its limit.

use std::time::Duration;

use bytes::Bytes;
use http::{HeaderMap, HeaderName, HeaderValue};
use limiter_core::{Limit, Quota};
use percent_encoding::{AsciiSet, CONTROLS, utf8_percent_encode};

const RATELIMIT: HeaderName = HeaderName::from_static("ratelimit");
const RATELIMIT_POLICY: HeaderName = HeaderName::from_static("ratelimit-policy");
const X_LIMIT: HeaderName = HeaderName::from_static("x-ratelimit-limit");
const X_REMAINING: HeaderName = HeaderName::from_static("x-ratelimit-remaining");
const X_RESET: HeaderName = HeaderName::from_static("x-ratelimit-reset");

/// The largest integer in a structured field (RFC 9651).
const LARGEST_INTEGER: u64 = 999_999_999_999_999;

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

/// What the headers say of the limit itself, noted when the request arrives.
pub(crate) enum Label {
    Ietf { policy: HeaderValue, name_len: usize },
    XRateLimit { permits: u64 },
    Silent,
}

impl Label {
    #[inline]
    pub(crate) fn new<Q>(style: HeaderStyle, limit: &dyn Limit<Q>) -> Self {
        match style {
            HeaderStyle::Silent => Self::Silent,
            // A client that obeyed the headers would be limited after all.
            _ if limit.monitor().is_shadow() => Self::Silent,
            HeaderStyle::XRateLimit => Self::XRateLimit { permits: limit.quota().permits() },
            HeaderStyle::Ietf => Self::ietf(limit.monitor().name(), limit.quota()),
        }
    }

    fn ietf(name: &str, quota: Quota) -> Self {
        // The window is whole seconds, so the quota is scaled to it, rounding down.
        let window = whole_seconds(quota.period());
        let permits = match quota.period().subsec_nanos() {
            0 => quota.permits(),
            _ => (quota.permits() as f64 * window as f64 / quota.period().as_secs_f64()) as u64,
        };
        let mut text = Vec::with_capacity(name.len() + 40);
        text.push(b'"');
        utf8_percent_encode(name, NOT_IN_STRING)
            .for_each(|piece| text.extend_from_slice(piece.as_bytes()));
        text.push(b'"');
        let name_len = text.len();
        Self::Ietf { policy: item(text, [(b";q=", permits), (b";w=", window)]), name_len }
    }

    /// With several layers, the IETF fields list each limit, and the others show the tightest.
    #[inline]
    pub(crate) fn write(self, headers: &mut HeaderMap, remaining: u64, reset_after: Duration) {
        let reset = whole_seconds(reset_after);
        match self {
            Self::Ietf { policy, name_len } => {
                let mut text = Vec::with_capacity(name_len + 38);
                text.extend_from_slice(&policy.as_bytes()[..name_len]);
                headers.append(RATELIMIT, item(text, [(b";r=", remaining), (b";t=", reset)]));
                headers.append(RATELIMIT_POLICY, policy);
            }
            Self::XRateLimit { permits } => {
                let inner = headers
                    .get(X_REMAINING)
                    .and_then(|value| value.to_str().ok()?.parse::<u64>().ok());
                if inner.is_none_or(|inner| remaining < inner) {
                    headers.insert(X_LIMIT, permits.into());
                    headers.insert(X_REMAINING, remaining.into());
                    headers.insert(X_RESET, reset.into());
                }
            }
            Self::Silent => {}
        }
    }
}

fn item(mut text: Vec<u8>, parameters: [(&[u8; 3], u64); 2]) -> HeaderValue {
    for (key, value) in parameters {
        text.extend_from_slice(key);
        text.extend_from_slice(itoa::Buffer::new().format(value.min(LARGEST_INTEGER)).as_bytes());
    }
    HeaderValue::from_maybe_shared(Bytes::from(text)).expect("only printable ASCII was written")
}

/// Rounds up, so that a client never comes back too early.
pub(crate) fn whole_seconds(duration: Duration) -> u64 {
    duration.as_secs() + u64::from(duration.subsec_nanos() > 0)
}
