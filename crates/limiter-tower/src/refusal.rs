use std::fmt;

use bytes::Bytes;
use http::Response;
use limiter_core::Denied;
use limiter_http::adapter::refusal;

/// A [`Denied`] as a handler's error. It becomes the response that the layer would give.
///
/// ```
/// use limiter_core::{Denied, Nanos};
/// use limiter_tower::Refusal;
///
/// fn handler() -> Result<&'static str, Refusal> {
///     Err(Denied::limited(Nanos(1_500_000_000)))?
/// }
/// let response = http::Response::from(handler().unwrap_err());
/// assert_eq!((response.status().as_u16(), &response.headers()["retry-after"]), (429, &2.into()));
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Refusal(pub Denied);

impl From<Denied> for Refusal {
    fn from(denied: Denied) -> Self {
        Self(denied)
    }
}

impl From<Refusal> for Response<Bytes> {
    fn from(Refusal(denied): Refusal) -> Self {
        refusal(denied)
    }
}

#[cfg(feature = "axum")]
impl axum::response::IntoResponse for Refusal {
    fn into_response(self) -> axum::response::Response {
        refusal(self.0).map(Into::into)
    }
}

impl fmt::Display for Refusal {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

impl std::error::Error for Refusal {}
