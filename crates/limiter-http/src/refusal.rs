//! The responses that are given in place of the service's.

use std::time::Duration;

use bytes::Bytes;
use http::header::{CONTENT_TYPE, RETRY_AFTER};
use http::{HeaderValue, Response, StatusCode};
use limiter_core::{Denied, Reason};

use crate::head::Protocol;
use crate::headers::whole_seconds;

/// The `Retry-After` of a refusal that should pass, but has no time to give.
const SOON: Duration = Duration::from_secs(1);

/// A status in both protocols.
type Status = (StatusCode, &'static str);

const RESOURCE_EXHAUSTED: Status = (StatusCode::TOO_MANY_REQUESTS, "8");
const PERMISSION_DENIED: Status = (StatusCode::FORBIDDEN, "7");
const INTERNAL: Status = (StatusCode::INTERNAL_SERVER_ERROR, "13");
const UNAVAILABLE: Status = (StatusCode::SERVICE_UNAVAILABLE, "14");

/// The response to a request that was `denied`: its status, any `Retry-After`, and a line of text.
pub fn refusal(denied: Denied) -> Response<Bytes> {
    let mut response = text(status(denied), denied.reason().to_string());
    let seconds = retry_after(denied).map(|wait| (RETRY_AFTER, whole_seconds(wait).max(1).into()));
    response.headers_mut().extend(seconds);
    response
}

pub(crate) fn retry_after(denied: Denied) -> Option<Duration> {
    use Reason::*;
    match denied.reason() {
        TooLarge | KeyTooLong | ZeroQuota | InvalidPlan | Forbidden => None,
        _ => denied.retry_after().or(Some(SOON)),
    }
}

fn status(denied: Denied) -> Status {
    match denied.reason() {
        Reason::InvalidPlan => INTERNAL,
        Reason::Forbidden => PERMISSION_DENIED,
        // The client did nothing wrong.
        Reason::TableFull | Reason::Unavailable | Reason::Closed => UNAVAILABLE,
        _ => RESOURCE_EXHAUSTED,
    }
}

fn text((status, _): Status, message: String) -> Response<Bytes> {
    let mut response = Response::new(Bytes::from(message + "\n"));
    *response.status_mut() = status;
    response
        .headers_mut()
        .insert(CONTENT_TYPE, HeaderValue::from_static("text/plain; charset=utf-8"));
    response
}

impl Protocol {
    /// Puts a [`refusal`] in this protocol's form.
    pub(crate) fn convert(self, response: &mut Response<Bytes>, denied: Denied) {
        if self != Self::Http {
            self.make_grpc(response, status(denied), &denied.reason().to_string());
            // A negative value asks a gRPC client not to retry.
            let millis = retry_after(denied).map_or(-1, |wait| {
                wait.as_nanos().div_ceil(1_000_000).try_into().unwrap_or(i32::MAX)
            });
            response.headers_mut().insert("grpc-retry-pushback-ms", millis.into());
        }
    }

    pub(crate) fn internal_error(self, message: &'static str) -> Response<Bytes> {
        let mut response = text(INTERNAL, message.into());
        if self != Self::Http {
            self.make_grpc(&mut response, INTERNAL, message);
        }
        response
    }

    /// `message` is our own: printable ASCII with no `%`, which `grpc-message` takes as it is.
    fn make_grpc(self, response: &mut Response<Bytes>, (_, status): Status, message: &str) {
        if self == Self::Grpc {
            *response.status_mut() = StatusCode::OK;
        }
        response.body_mut().clear();
        let headers = response.headers_mut();
        headers.insert(CONTENT_TYPE, HeaderValue::from_static("application/grpc"));
        headers.insert("grpc-status", HeaderValue::from_static(status));
        headers.extend(
            HeaderValue::from_str(message)
                .map(|it| (http::HeaderName::from_static("grpc-message"), it)),
        );
    }
}
