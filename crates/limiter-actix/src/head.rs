//! actix-web has the types of `http` 0.2, and everything else those of 1.

use std::borrow::Cow;
use std::net::IpAddr;

use actix_web::http::header::{HeaderMap, HeaderName, HeaderValue};
use actix_web::{HttpRequest, HttpResponse};
use bytes::Bytes;
use limiter_http::adapter::{Headers, InnerLayers, Protocol, RequestHead, ResponseHead};

pub(crate) struct Request<'a> {
    pub(crate) request: &'a HttpRequest,
    pub(crate) client: Option<IpAddr>,
}

impl RequestHead for Request<'_> {
    #[inline]
    fn client(&self) -> Option<IpAddr> {
        self.client
    }

    fn path(&self) -> &str {
        self.request.path()
    }

    fn protocol(&self) -> Protocol {
        Protocol::Http
    }
}

fn lines<'a>(
    headers: &'a HeaderMap,
    name: &http::HeaderName,
) -> impl DoubleEndedIterator<Item = &'a [u8]> + use<'a> {
    headers.get_all(name_of(name)).map(HeaderValue::as_bytes)
}

impl Headers for Request<'_> {
    fn lines(&self, name: &http::HeaderName) -> impl DoubleEndedIterator<Item = &[u8]> {
        lines(self.request.headers(), name)
    }
}

pub(crate) struct Response<'a, B>(pub(crate) &'a mut HttpResponse<B>);

impl<B> Headers for Response<'_, B> {
    fn lines(&self, name: &http::HeaderName) -> impl DoubleEndedIterator<Item = &[u8]> {
        lines(self.0.headers(), name)
    }
}

impl<B> ResponseHead for Response<'_, B> {
    fn append(&mut self, name: http::HeaderName, value: http::HeaderValue) {
        let (name, value) = convert(&name, &value);
        self.0.headers_mut().append(name, value);
    }

    fn insert(&mut self, name: http::HeaderName, value: http::HeaderValue) {
        let (name, value) = convert(&name, &value);
        self.0.headers_mut().insert(name, value);
    }

    fn status(&self) -> http::StatusCode {
        http::StatusCode::from_u16(self.0.status().as_u16()).expect(ALIKE)
    }

    fn parts(&self) -> Cow<'_, http::response::Parts> {
        let headers = self.0.headers().iter();
        let head = headers.fold(http::Response::builder(), |head, (name, value)| {
            head.header(name.as_str(), value.as_bytes())
        });
        let (parts, ()) = head.status(self.status()).body(()).unwrap_or_default().into_parts();
        Cow::Owned(parts)
    }

    #[inline]
    fn inner_layers(&self) -> Option<InnerLayers> {
        self.0.extensions().get().copied()
    }

    fn set_inner_layers(&mut self, layers: InnerLayers) {
        self.0.extensions_mut().insert(layers);
    }
}

const ALIKE: &str = "what is valid in one version of `http` is valid in the other";

/// The names that go on every response, which then need no allocation.
static USUAL_NAMES: [HeaderName; 5] = [
    HeaderName::from_static("ratelimit"),
    HeaderName::from_static("ratelimit-policy"),
    HeaderName::from_static("x-ratelimit-limit"),
    HeaderName::from_static("x-ratelimit-remaining"),
    HeaderName::from_static("x-ratelimit-reset"),
];

fn name_of(name: &http::HeaderName) -> HeaderName {
    let usual = USUAL_NAMES.iter().find(|usual| usual.as_str() == name.as_str()).cloned();
    usual.unwrap_or_else(|| HeaderName::from_bytes(name.as_ref()).expect(ALIKE))
}

fn convert(name: &http::HeaderName, value: &http::HeaderValue) -> (HeaderName, HeaderValue) {
    (name_of(name), HeaderValue::from_bytes(value.as_bytes()).expect(ALIKE))
}

pub(crate) fn response_of(response: http::Response<Bytes>) -> HttpResponse<Bytes> {
    let (head, text) = response.into_parts();
    let status = actix_web::http::StatusCode::from_u16(head.status.as_u16()).expect(ALIKE);
    let mut response = HttpResponse::with_body(status, text);
    let mut converted = Response(&mut response);
    head.headers.iter().for_each(|(name, value)| converted.append(name.clone(), value.clone()));
    head.inner_layers().into_iter().for_each(|layers| converted.set_inner_layers(layers));
    response
}
