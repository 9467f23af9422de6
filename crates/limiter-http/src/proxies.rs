use std::net::IpAddr;

use http::HeaderName;
use limiter_core::ConfigError;
use limiter_ipcooldown::Networks;

use crate::forwarded::{forwarded_hops, listed_hops};
use crate::head::Headers;

/// The most proxies that are looked behind.
const MAX_HOPS: usize = 32;

/// The header that your proxies write. No other is read, because a client can send any of them.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum ProxyHeader {
    /// `X-Forwarded-For`: each proxy appends its peer.
    XForwardedFor,
    /// `Forwarded` (RFC 7239): each proxy appends its peer as `for=`.
    Forwarded,
    /// A header that the nearest proxy sets to the client, such as `X-Real-IP`.
    Single(HeaderName),
}

/// The proxies between clients and this server.
///
/// The header is read from the right, where your own proxies wrote, up to the first hop that is not
/// one of them. If a hop cannot be read, the proxy that wrote it counts as the client.
///
/// ```
/// use limiter_http::{Proxies, ProxyHeader};
///
/// let proxies = Proxies::trusted(ProxyHeader::XForwardedFor, ["10.0.0.0/8"])?;
/// let mut headers = http::HeaderMap::new();
/// headers.insert("x-forwarded-for", "1.1.1.1, 192.0.2.9, 10.0.0.2".parse()?);
/// assert_eq!(proxies.client("10.0.0.1".parse().ok(), &headers), "192.0.2.9".parse().ok());
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Proxies {
    header: ProxyHeader,
    /// `None` trusts any address.
    trusted: Option<Networks>,
    hops: usize,
}

impl Proxies {
    /// Proxies are the peers and hops inside `blocks`. Anyone else's header is ignored.
    ///
    /// # Errors
    ///
    /// If an item is neither a CIDR block nor an address.
    pub fn trusted(
        header: ProxyHeader,
        blocks: impl IntoIterator<Item = impl AsRef<str>>,
    ) -> Result<Self, ConfigError> {
        Ok(Self { header, trusted: Some(Networks::new(blocks)?), hops: MAX_HOPS })
    }

    /// Every request comes through exactly `hops` proxies. Safe only if clients cannot go around them.
    ///
    /// # Errors
    ///
    /// If `hops` is outside 1 to 32.
    pub fn hops(header: ProxyHeader, hops: usize) -> Result<Self, ConfigError> {
        if !(1..=MAX_HOPS).contains(&hops) {
            return Err(ConfigError::new("proxy hops", hops, format_args!("1 to {MAX_HOPS}")));
        }
        Ok(Self { header, trusted: None, hops })
    }

    /// The client of a request that came from `peer`, which a Unix socket does not have.
    pub fn client(&self, peer: Option<IpAddr>, headers: &impl Headers) -> Option<IpAddr> {
        static X_FORWARDED_FOR: HeaderName = HeaderName::from_static("x-forwarded-for");
        static FORWARDED: HeaderName = http::header::FORWARDED;
        let lines = |name| headers.lines(name).rev();
        match &self.header {
            ProxyHeader::XForwardedFor => {
                self.walk(peer, lines(&X_FORWARDED_FOR).flat_map(listed_hops))
            }
            ProxyHeader::Forwarded => self.walk(peer, lines(&FORWARDED).flat_map(forwarded_hops)),
            ProxyHeader::Single(name) => self.walk(peer, lines(name).flat_map(listed_hops).take(1)),
        }
    }

    fn walk(
        &self,
        peer: Option<IpAddr>,
        mut hops: impl Iterator<Item = Option<IpAddr>>,
    ) -> Option<IpAddr> {
        let is_proxy = |address: Option<IpAddr>| {
            self.trusted
                .as_ref()
                .is_none_or(|trusted| address.is_some_and(|address| trusted.contains(address)))
        };
        let mut client = peer;
        for _ in 0..self.hops {
            match is_proxy(client).then(|| hops.next()) {
                Some(Some(Some(hop))) => client = Some(hop),
                _ => break,
            }
        }
        client
    }
}
