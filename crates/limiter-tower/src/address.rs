use std::net::{IpAddr, SocketAddr};

#[cfg(feature = "axum")]
use axum::extract::connect_info::{ConnectInfo, MockConnectInfo};
use http::Extensions;

pub(crate) const MISSING_PEER: &str = "the rate limiter cannot see the client's address. With axum, serve \
    `app.into_make_service_with_connect_info::<SocketAddr>()`. With tonic, turn on the `tonic` feature. \
    With hyper, insert the peer's `SocketAddr` into the request's extensions.";

/// The client's address, as the rate limiter sees it. With axum, take it as a handler's argument.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct ClientAddress(pub IpAddr);

impl ClientAddress {
    /// The address that a layer found behind its [`Proxies`](crate::Proxies), or else the socket's
    /// peer.
    #[inline(always)]
    pub fn of(extensions: &Extensions) -> Option<Self> {
        match extensions.get() {
            Some(&client) => Some(client),
            None => peer(extensions).map(Self),
        }
    }
}

#[inline(always)]
pub(crate) fn peer(extensions: &Extensions) -> Option<IpAddr> {
    #[cfg(feature = "axum")]
    if let Some(ConnectInfo::<SocketAddr>(peer)) = extensions.get() {
        return Some(peer.ip().to_canonical());
    }
    other_peer(extensions).map(|peer| peer.ip().to_canonical())
}

fn other_peer(extensions: &Extensions) -> Option<SocketAddr> {
    let peer = None;
    #[cfg(feature = "tonic")]
    let peer = peer
        .or_else(|| extensions.get::<tonic::transport::server::TcpConnectInfo>()?.remote_addr());
    #[cfg(feature = "axum")]
    let peer = peer.or_else(|| extensions.get().map(|&MockConnectInfo(peer)| peer));
    peer.or_else(|| extensions.get().copied())
}

#[cfg(feature = "axum")]
impl<S: Sync> axum::extract::FromRequestParts<S> for ClientAddress {
    type Rejection = (http::StatusCode, &'static str);

    async fn from_request_parts(
        request: &mut http::request::Parts,
        _: &S,
    ) -> Result<Self, Self::Rejection> {
        Self::of(&request.extensions).ok_or((http::StatusCode::INTERNAL_SERVER_ERROR, MISSING_PEER))
    }
}
