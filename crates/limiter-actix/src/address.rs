use std::future::{Ready, ready};
use std::net::IpAddr;

use actix_web::dev::Payload;
use actix_web::error::ErrorInternalServerError;
use actix_web::{FromRequest, HttpMessage, HttpRequest};

pub(crate) const MISSING_PEER: &str = "the rate limiter cannot see the client's address. On a Unix socket, \
    declare your proxy with `behind(Proxies::hops(..))`. In a test, set `TestRequest::peer_addr`.";

/// The client's address, as the rate limiter sees it. Take it as a handler's argument.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct ClientAddress(pub IpAddr);

impl ClientAddress {
    /// The address that a middleware found behind its [`Proxies`](crate::Proxies), or else the socket's
    /// peer.
    #[inline(always)]
    pub fn of(request: &HttpRequest) -> Option<Self> {
        match request.extensions().get() {
            Some(&client) => Some(client),
            None => peer(request).map(Self),
        }
    }
}

#[inline(always)]
pub(crate) fn peer(request: &HttpRequest) -> Option<IpAddr> {
    request.peer_addr().map(|peer| peer.ip().to_canonical())
}

impl FromRequest for ClientAddress {
    type Error = actix_web::Error;
    type Future = Ready<actix_web::Result<Self>>;

    fn from_request(request: &HttpRequest, _: &mut Payload) -> Self::Future {
        ready(Self::of(request).ok_or_else(|| ErrorInternalServerError(MISSING_PEER)))
    }
}
