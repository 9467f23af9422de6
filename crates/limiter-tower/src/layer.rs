use std::fmt;
use std::net::IpAddr;
use std::sync::Arc;

use bytes::Bytes;
use http::{Request, Response, request};
use limiter_bucket::TokenBucket;
use limiter_core::{Denied, Keyed, Limit, Quota};
use limiter_ipcooldown::IpKey;
use tower_layer::Layer;

use crate::address::peer;
use crate::headers::Label;
use crate::refusal::Protocol;
use crate::{ClientAddress, HeaderStyle, Proxies, RateLimit, Rule};

type EditRefusal = dyn Fn(Denied, &mut Response<Bytes>) + Send + Sync;

/// Limits the requests that reach a service. Clones, and every service made from it, share the
/// limits.
///
/// | Refusal | HTTP | gRPC |
/// |---|---|---|
/// | Over the limit | 429, with `Retry-After` | `RESOURCE_EXHAUSTED` |
/// | The table is full, or Redis is down | 503, with `Retry-After` | `UNAVAILABLE` |
/// | On a deny list | 403 | `PERMISSION_DENIED` |
/// | The client's address is needed and unknown | 500, naming the fix | `INTERNAL` |
#[derive(Clone)]
#[must_use]
pub struct RateLimitLayer(Arc<Config>);

#[derive(Clone)]
pub(crate) struct Config {
    pub(crate) rules: Rules,
    proxies: Option<Proxies>,
    pub(crate) style: HeaderStyle,
    edit_refusal: Option<Arc<EditRefusal>>,
}

#[derive(Clone)]
pub(crate) enum Rules {
    PerAddress(Arc<dyn Limit<IpKey>>),
    PerRequest(Arc<dyn Fn(&request::Parts) -> Rule + Send + Sync>),
}

impl RateLimitLayer {
    /// Gives each client address a token bucket of `quota`, in memory.
    pub fn per_address(quota: Quota) -> Self {
        Self::per_address_with(Keyed::<IpKey, _>::new(TokenBucket::new(quota)))
    }

    /// Limits each client address with `limit`: any algorithm, in memory or in Redis.
    pub fn per_address_with(limit: impl Limit<IpKey> + 'static) -> Self {
        Self::with_rules(Rules::PerAddress(Arc::new(limit)))
    }

    /// Asks `choose` for each request's [`Rule`].
    ///
    /// ```
    /// use limiter_bucket::{Keyed, TokenBucket};
    /// use limiter_tower::{ClientKey, RateLimitLayer, Rule};
    ///
    /// #[derive(Clone)]
    /// struct Account(u64); // put there by an authentication layer
    ///
    /// let anonymous = Keyed::<ClientKey, _>::new(TokenBucket::new("5/min".parse()?));
    /// let members = Keyed::<ClientKey, _>::new(TokenBucket::new("600/min".parse()?));
    /// let layer = RateLimitLayer::new(move |request| match request.extensions.get() {
    ///     _ if request.uri.path() == "/health" => Rule::exempt(),
    ///     Some(&Account(id)) => Rule::by_key(&members, id),
    ///     None => Rule::by_address(&anonymous),
    /// });
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    pub fn new(choose: impl Fn(&request::Parts) -> Rule + Send + Sync + 'static) -> Self {
        Self::with_rules(Rules::PerRequest(Arc::new(choose)))
    }

    fn with_rules(rules: Rules) -> Self {
        Self(Arc::new(Config {
            rules,
            proxies: None,
            style: HeaderStyle::default(),
            edit_refusal: None,
        }))
    }

    /// Looks for the client's address behind `proxies`. Without this it is the socket's peer, and no
    /// header is believed.
    pub fn behind(mut self, proxies: Proxies) -> Self {
        Arc::make_mut(&mut self.0).proxies = Some(proxies);
        self
    }

    /// Chooses the headers that tell a client of its limit.
    pub fn headers(mut self, style: HeaderStyle) -> Self {
        Arc::make_mut(&mut self.0).style = style;
        self
    }

    /// Lets `edit` change the status, headers and body of each refusal, except gRPC's.
    pub fn on_refusal(
        mut self,
        edit: impl Fn(Denied, &mut Response<Bytes>) + Send + Sync + 'static,
    ) -> Self {
        Arc::make_mut(&mut self.0).edit_refusal = Some(Arc::new(edit));
        self
    }
}

impl Config {
    /// Finds the client's address, and leaves it for handlers if it is not just the peer.
    #[inline]
    pub(crate) fn client<B>(&self, request: &mut Request<B>) -> Option<IpAddr> {
        let Some(proxies) = &self.proxies else {
            return ClientAddress::of(request.extensions()).map(|client| client.0);
        };
        let client = proxies.client(peer(request.extensions()), request.headers())?;
        request.extensions_mut().insert(ClientAddress(client));
        Some(client)
    }

    #[cold]
    pub(crate) fn refusal(
        &self,
        protocol: Protocol,
        denied: Denied,
        label: Label,
    ) -> Response<Bytes> {
        let mut response = protocol.refuse(denied, label);
        if let (Some(edit), Protocol::Http) = (&self.edit_refusal, protocol) {
            edit(denied, &mut response);
        }
        response
    }
}

impl<S> Layer<S> for RateLimitLayer {
    type Service = RateLimit<S>;

    fn layer(&self, inner: S) -> RateLimit<S> {
        RateLimit { inner, config: Arc::clone(&self.0) }
    }
}

impl fmt::Debug for RateLimitLayer {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Config { proxies, style, .. } = &*self.0;
        f.debug_struct("RateLimitLayer")
            .field("proxies", proxies)
            .field("headers", style)
            .finish_non_exhaustive()
    }
}
