use std::net::IpAddr;

use http::header::CONTENT_TYPE;
use http::{Extensions, HeaderMap, HeaderValue, Method, Request, Uri, Version, request};
use limiter_http::adapter::{Protocol, RequestHead};

/// A request's head, whether or not it has been parted from its body.
pub(crate) struct Head<'a> {
    client: Option<IpAddr>,
    method: &'a Method,
    version: Version,
    uri: &'a Uri,
    headers: &'a HeaderMap,
    #[cfg_attr(not(feature = "tonic"), expect(dead_code))]
    extensions: &'a Extensions,
}

impl<'a> Head<'a> {
    #[inline]
    pub(crate) fn of<B>(request: &'a Request<B>, client: Option<IpAddr>) -> Self {
        let (method, uri, headers) = (request.method(), request.uri(), request.headers());
        Self {
            client,
            method,
            version: request.version(),
            uri,
            headers,
            extensions: request.extensions(),
        }
    }

    pub(crate) fn of_parts(parts: &'a request::Parts, client: Option<IpAddr>) -> Self {
        let request::Parts { method, version, uri, headers, extensions, .. } = parts;
        Self { client, method, version: *version, uri, headers, extensions }
    }
}

impl RequestHead for Head<'_> {
    #[inline]
    fn client(&self) -> Option<IpAddr> {
        self.client
    }

    fn path(&self) -> &str {
        self.uri.path()
    }

    fn protocol(&self) -> Protocol {
        let content_type = self.headers.get(CONTENT_TYPE).map_or(&[][..], HeaderValue::as_bytes);
        let is_grpc = content_type.starts_with(b"application/grpc")
            && self.method == Method::POST
            && (self.version == Version::HTTP_2
                || content_type.starts_with(b"application/grpc-web"));
        #[cfg(feature = "tonic")]
        if is_grpc && self.extensions.get::<tonic::transport::server::TcpConnectInfo>().is_some() {
            return Protocol::Grpc;
        }
        if is_grpc { Protocol::GrpcByItsOwnWord } else { Protocol::Http }
    }
}
