//! The responses that the layer gives in place of the service's.

use std::time::Duration;

use bytes::Bytes;
use http::header::{CONTENT_TYPE, RETRY_AFTER};
use http::{HeaderMap, HeaderValue, Response, StatusCode};
use limiter_core::{Denied, Reason};

use crate::address::MISSING_PEER;
use crate::headers::{Label, whole_seconds};

/// The `Retry-After` of a refusal that should pass, but has no time to give.
const SOON: Duration = Duration::from_secs(1);

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Protocol {
    Http,
    Grpc,
}

/// A status in both protocols.
type Status = (StatusCode, &'static str);

const RESOURCE_EXHAUSTED: Status = (StatusCode::TOO_MANY_REQUESTS, "8");
const PERMISSION_DENIED: Status = (StatusCode::FORBIDDEN, "7");
const INTERNAL: Status = (StatusCode::INTERNAL_SERVER_ERROR, "13");
const UNAVAILABLE: Status = (StatusCode::SERVICE_UNAVAILABLE, "14");

impl Protocol {
    pub(crate) fn of(request: &HeaderMap) -> Self {
        let content_type = request.get(CONTENT_TYPE).map_or(&[][..], HeaderValue::as_bytes);
        if content_type.starts_with(b"application/grpc") { Self::Grpc } else { Self::Http }
    }

    pub(crate) fn missing_peer(self) -> Response<Bytes> {
        self.respond(INTERNAL, MISSING_PEER.into())
    }

    pub(crate) fn refuse(self, denied: Denied, label: Label) -> Response<Bytes> {
        let (status, wait) = match denied.reason() {
            Reason::TooLarge | Reason::KeyTooLong | Reason::ZeroQuota => (RESOURCE_EXHAUSTED, None),
            Reason::InvalidPlan => (INTERNAL, None),
            Reason::Forbidden => (PERMISSION_DENIED, None),
            // The client did nothing wrong.
            Reason::TableFull | Reason::Unavailable | Reason::Closed => {
                (UNAVAILABLE, denied.retry_after().or(Some(SOON)))
            }
            _ => (RESOURCE_EXHAUSTED, denied.retry_after().or(Some(SOON))),
        };
        let mut response = self.respond(status, denied.reason().to_string());
        let headers = response.headers_mut();
        let seconds = wait.map(|wait| whole_seconds(wait).max(1));
        label.write(headers, 0, Duration::from_secs(seconds.unwrap_or(0)));
        headers.extend(seconds.map(|seconds| (RETRY_AFTER, seconds.into())));
        if self == Self::Grpc {
            // A negative value asks a gRPC client not to retry.
            let millis = wait.map_or(-1, |wait| {
                wait.as_nanos().div_ceil(1_000_000).try_into().unwrap_or(i32::MAX)
            });
            headers.insert("grpc-retry-pushback-ms", millis.into());
        }
        response
    }

    /// `message` is our own: printable ASCII with no `%`, which `grpc-message` takes as it is.
    fn respond(self, (http_status, grpc_status): Status, message: String) -> Response<Bytes> {
        let response = match self {
            Self::Http => Response::builder()
                .status(http_status)
                .header(CONTENT_TYPE, "text/plain; charset=utf-8")
                .body((message + "\n").into()),
            Self::Grpc => Response::builder()
                .header(CONTENT_TYPE, "application/grpc")
                .header("grpc-status", grpc_status)
                .header("grpc-message", message)
                .body(Bytes::new()),
        };
        response.expect("the headers are printable ASCII")
    }
}
