//! actix-web has the types of `http` 0.2, and everything else those of 1.

use std::borrow::Cow;
use std::net::IpAddr;

use actix_web::http::header::{HeaderName, HeaderValue};
use actix_web::{HttpRequest, HttpResponse};
use bytes::Bytes;
use limiter_http::adapter::{
    Headers, InnerLayers, LimitHeader, Protocol, RequestHead, ResponseHead,
};
use limiter_http::header_name;

use crate::ClientAddress;

pub(crate) struct Request<'a>(pub(crate) &'a HttpRequest);

impl RequestHead for Request<'_> {
    #[inline(always)]
    fn client(&self) -> Option<IpAddr> {
        ClientAddress::of(self.0).map(|client| client.0)
    }

    fn path(&self) -> &str {
        self.0.path()
    }

    fn protocol(&self) -> Protocol {
        Protocol::Http
    }
}

impl Headers for Request<'_> {
    fn lines(&self, name: &http::HeaderName) -> impl DoubleEndedIterator<Item = &[u8]> {
        self.0.headers().get_all(name.as_str()).map(HeaderValue::as_bytes)
    }
}

pub(crate) struct Response<'a, B>(pub(crate) &'a mut HttpResponse<B>);

impl<B> ResponseHead for Response<'_, B> {
    #[inline(always)]
    fn lines(&self, header: LimitHeader) -> impl Iterator<Item = &[u8]> {
        self.0.headers().get_all(header_name!(header)).map(HeaderValue::as_bytes)
    }

    #[inline(always)]
    fn append(&mut self, header: LimitHeader, value: &[u8]) {
        self.0.headers_mut().append(header_name!(header), value.try_into().expect(ALIKE));
    }

    #[inline(always)]
    fn insert(&mut self, header: LimitHeader, value: Cow<'static, str>) {
        let value = match value {
            Cow::Borrowed(text) => HeaderValue::from_static(text),
            Cow::Owned(text) => text.try_into().expect(ALIKE),
        };
        self.0.headers_mut().insert(header_name!(header), value);
    }

    #[inline(always)]
    fn insert_new(&mut self, header: LimitHeader, value: Cow<'static, str>) -> bool {
        let is_new = self.lines(header).next().is_none();
        if is_new {
            self.insert(header, value);
        }
        is_new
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

pub(crate) fn response_of(response: http::Response<Bytes>) -> HttpResponse<Bytes> {
    let (head, text) = response.into_parts();
    let status = actix_web::http::StatusCode::from_u16(head.status.as_u16()).expect(ALIKE);
    let mut response = HttpResponse::with_body(status, text);
    for (name, value) in &head.headers {
        let name = HeaderName::from_bytes(name.as_ref()).expect(ALIKE);
        response.headers_mut().append(name, value.as_bytes().try_into().expect(ALIKE));
    }
    if let Some(layers) = head.inner_layers() {
        Response(&mut response).set_inner_layers(layers);
    }
    response
}
