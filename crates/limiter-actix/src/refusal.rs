use std::fmt;

use actix_web::http::StatusCode;
use actix_web::{HttpResponse, ResponseError};
use limiter_core::Denied;
use limiter_http::adapter::refusal;

use crate::head::response_of;

/// A [`Denied`] as a handler's error. It becomes the response that the middleware would give.
///
/// ```
/// use actix_web::ResponseError;
/// use limiter_actix::Refusal;
/// use limiter_core::{Denied, Nanos};
///
/// fn handler() -> Result<&'static str, Refusal> {
///     Err(Denied::limited(Nanos(1_500_000_000)))?
/// }
/// let response = handler().unwrap_err().error_response();
/// assert_eq!((response.status().as_u16(), response.headers().get("retry-after")), (429, Some(&2.into())));
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Refusal(pub Denied);

impl From<Denied> for Refusal {
    fn from(denied: Denied) -> Self {
        Self(denied)
    }
}

impl ResponseError for Refusal {
    fn status_code(&self) -> StatusCode {
        self.error_response().status()
    }

    fn error_response(&self) -> HttpResponse {
        response_of(refusal(self.0)).map_into_boxed_body()
    }
}

impl fmt::Display for Refusal {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

impl std::error::Error for Refusal {}
