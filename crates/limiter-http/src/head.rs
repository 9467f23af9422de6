//! Requests and responses, as little of them as is needed. Frameworks differ in their types for these.

use std::borrow::Cow;
use std::net::IpAddr;

use http::header::Entry;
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

/// A header that tells a client of its limit.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum LimitHeader {
    /// `RateLimit`.
    State,
    /// `RateLimit-Policy`.
    Policy,
    /// `X-RateLimit-Limit`.
    XLimit,
    /// `X-RateLimit-Remaining`.
    XRemaining,
    /// `X-RateLimit-Reset`.
    XReset,
}

impl LimitHeader {
    /// Its name, in lower case.
    pub const fn as_str(self) -> &'static str {
        match self {
            Self::State => "ratelimit",
            Self::Policy => "ratelimit-policy",
            Self::XLimit => "x-ratelimit-limit",
            Self::XRemaining => "x-ratelimit-remaining",
            Self::XReset => "x-ratelimit-reset",
        }
    }
}

/// A [`LimitHeader`](crate::adapter::LimitHeader) as the `HeaderName` that is in scope, which is checked
/// when it is compiled.
#[doc(hidden)]
#[macro_export]
macro_rules! header_name {
    ($header:expr) => {
        $crate::header_name!($header, State Policy XLimit XRemaining XReset)
    };
    ($header:expr, $($each:ident)*) => {{
        use $crate::adapter::LimitHeader;
        match $header {
            $(LimitHeader::$each => const { HeaderName::from_static(LimitHeader::$each.as_str()) },)*
        }
    }};
}

/// A response, before its body. Every value that it is given is printable ASCII.
pub trait ResponseHead {
    /// The lines of `header`, in order.
    fn lines(&self, header: LimitHeader) -> impl Iterator<Item = &[u8]>;

    /// Adds a line to `header`.
    fn append(&mut self, header: LimitHeader, value: &[u8]);

    /// Replaces `header`.
    fn insert(&mut self, header: LimitHeader, value: Cow<'static, str>);

    /// Sets `header` unless the response has it, and says whether it did.
    fn insert_new(&mut self, header: LimitHeader, value: Cow<'static, str>) -> bool;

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

const PRINTABLE: &str = "only printable ASCII is written";

#[inline(always)]
fn value_of(text: Cow<'static, str>) -> HeaderValue {
    match text {
        Cow::Borrowed(text) => HeaderValue::from_static(text),
        Cow::Owned(text) => text.try_into().expect(PRINTABLE),
    }
}

impl ResponseHead for response::Parts {
    #[inline(always)]
    fn lines(&self, header: LimitHeader) -> impl Iterator<Item = &[u8]> {
        self.headers.get_all(header_name!(header)).into_iter().map(HeaderValue::as_bytes)
    }

    #[inline(always)]
    fn append(&mut self, header: LimitHeader, value: &[u8]) {
        self.headers.append(header_name!(header), value.try_into().expect(PRINTABLE));
    }

    #[inline(always)]
    fn insert(&mut self, header: LimitHeader, value: Cow<'static, str>) {
        self.headers.insert(header_name!(header), value_of(value));
    }

    #[inline(always)]
    fn insert_new(&mut self, header: LimitHeader, value: Cow<'static, str>) -> bool {
        let Entry::Vacant(entry) = self.headers.entry(header_name!(header)) else { return false };
        entry.insert(value_of(value));
        true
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
