//! Requests and responses, as little of them as is needed. Frameworks differ in their types for these.

use std::borrow::Cow;
use std::net::IpAddr;

use http::{HeaderMap, HeaderName, HeaderValue, StatusCode, response};

use crate::stacking::InnerLayers;

/// Headers that can be read.
pub trait Headers {
    /// The lines of the header `name`, in order.
    fn lines(&self, name: &HeaderName) -> impl DoubleEndedIterator<Item = &[u8]>;
}

/// A request, before its body.
pub trait RequestHead {
    /// The client's address, behind any proxies.
    fn client(&self) -> Option<IpAddr>;

    /// The path of its URL.
    fn path(&self) -> &str;

    /// How it is to be refused.
    fn protocol(&self) -> Protocol;
}

/// The form of a refusal.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Protocol {
    /// A status, and a line of text.
    Http,
    /// Status 200, and gRPC's headers. It is for a server that speaks nothing else.
    Grpc,
    /// The status of HTTP, and gRPC's headers, which a gRPC client goes by. It is for a request that says
    /// that it is gRPC, since anyone can say that.
    GrpcByItsOwnWord,
}

/// A response, before its body.
pub trait ResponseHead: Headers {
    /// Adds a line to the header `name`.
    fn append(&mut self, name: HeaderName, value: HeaderValue);

    /// Replaces the header `name`.
    fn insert(&mut self, name: HeaderName, value: HeaderValue);

    /// Its status.
    fn status(&self) -> StatusCode;

    /// All of it, for [`Rule::settle`](crate::Rule::settle).
    fn parts(&self) -> Cow<'_, response::Parts>;

    /// What is in its extensions of the limits that it has come through.
    fn inner_layers(&self) -> Option<InnerLayers>;

    /// Puts that in its extensions.
    fn set_inner_layers(&mut self, layers: InnerLayers);
}

impl Headers for HeaderMap {
    #[inline]
    fn lines(&self, name: &HeaderName) -> impl DoubleEndedIterator<Item = &[u8]> {
        self.get_all(name).into_iter().map(HeaderValue::as_bytes)
    }
}

impl Headers for response::Parts {
    #[inline]
    fn lines(&self, name: &HeaderName) -> impl DoubleEndedIterator<Item = &[u8]> {
        self.headers.lines(name)
    }
}

impl ResponseHead for response::Parts {
    #[inline]
    fn append(&mut self, name: HeaderName, value: HeaderValue) {
        self.headers.append(name, value);
    }

    #[inline]
    fn insert(&mut self, name: HeaderName, value: HeaderValue) {
        self.headers.insert(name, value);
    }

    fn status(&self) -> StatusCode {
        self.status
    }

    fn parts(&self) -> Cow<'_, response::Parts> {
        Cow::Borrowed(self)
    }

    #[inline]
    fn inner_layers(&self) -> Option<InnerLayers> {
        self.extensions.get().copied()
    }

    fn set_inner_layers(&mut self, layers: InnerLayers) {
        self.extensions.insert(layers);
    }
}
