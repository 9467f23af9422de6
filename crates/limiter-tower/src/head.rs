use std::net::IpAddr;

use http::header::CONTENT_TYPE;
use http::{Extensions, HeaderMap, HeaderValue, Method, Request, Version, request};
use limiter_http::adapter::{Protocol, RequestHead};

use crate::ClientAddress;

/// A request's head, whether or not it has been parted from its body.
pub(crate) struct Head<'a, R>(pub(crate) &'a R);

impl<B> RequestHead for Head<'_, Request<B>> {
    #[inline(always)]
    fn client(&self) -> Option<IpAddr> {
        ClientAddress::of(self.0.extensions()).map(|client| client.0)
    }

    fn path(&self) -> &str {
        self.0.uri().path()
    }

    fn protocol(&self) -> Protocol {
        protocol(self.0.method(), self.0.version(), self.0.headers(), self.0.extensions())
    }
}

impl RequestHead for Head<'_, request::Parts> {
    fn client(&self) -> Option<IpAddr> {
        ClientAddress::of(&self.0.extensions).map(|client| client.0)
    }

    fn path(&self) -> &str {
        self.0.uri.path()
    }

    fn protocol(&self) -> Protocol {
        protocol(&self.0.method, self.0.version, &self.0.headers, &self.0.extensions)
    }
}

#[cfg_attr(not(feature = "tonic"), expect(unused_variables))]
fn protocol(
    method: &Method,
    version: Version,
    headers: &HeaderMap,
    extensions: &Extensions,
) -> Protocol {
    let content_type = headers.get(CONTENT_TYPE).map_or(&[][..], HeaderValue::as_bytes);
    let is_grpc = content_type.starts_with(b"application/grpc")
        && method == Method::POST
        && (version == Version::HTTP_2 || content_type.starts_with(b"application/grpc-web"));
    #[cfg(feature = "tonic")]
    if is_grpc && extensions.get::<tonic::transport::server::TcpConnectInfo>().is_some() {
        return Protocol::Grpc;
    }
    if is_grpc { Protocol::GrpcByItsOwnWord } else { Protocol::Http }
}
