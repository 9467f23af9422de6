use std::fmt;
use std::sync::Arc;

use bytes::Bytes;
use http::Response;
use limiter_bucket::TokenBucket;
use limiter_core::backend::{Statuses, retry_time};
use limiter_core::{Admission, Decision, Denied, IpKey, Keyed, Limit, Nanos, Options, Quota};
use limiter_ipcooldown::Prefixes;

use crate::head::Protocol;
use crate::pass::{Extra, Pass, RequestFacts, spent};
use crate::refusal::{refusal, retry_after};
use crate::rule::Pricer;
use crate::stacking::{InnerLayers, Stacking, Stacks};
use crate::{ClientKey, CostMeter, HeaderStyle, Proxies};

mod by_address;
pub(crate) mod check;

use by_address::PerAddress;

type EditRefusal = dyn Fn(Denied, &mut Response<Bytes>) + Send + Sync;

/// A request's pass, or the response that refuses it.
pub type Outcome = Result<Pass, Box<Response<Bytes>>>;

/// Where a server's requests are admitted or refused: all of a middleware that no framework has a say in.
#[derive(Clone)]
#[must_use]
pub struct Gate {
    /// The proxies that the client's address is looked for behind.
    pub proxies: Option<Proxies>,
    /// The headers that tell a client of its limits.
    pub style: HeaderStyle,
    /// Changes each refusal.
    pub edit_refusal: Option<Arc<EditRefusal>>,
    per_address: Option<AddressLimit>,
    missing_peer: &'static str,
    stacks: Arc<Stacks>,
}

#[derive(Clone)]
enum AddressLimit {
    Plain(Arc<dyn PerAddress>),
    Grouped(Arc<dyn Limit<ClientKey>>, Prefixes),
}

impl Gate {
    /// A gate whose requests each come with a [`Rule`](crate::Rule). `missing_peer` tells the server's author how to
    /// make the client's address known, in printable ASCII.
    pub fn new(missing_peer: &'static str) -> Self {
        let (proxies, style, edit_refusal, per_address, stacks) = Default::default();
        Self { proxies, style, edit_refusal, per_address, missing_peer, stacks }
    }

    /// Gives each address a token bucket of `quota`, in memory. Its name is the quota's text.
    pub fn per_address(self, quota: Quota) -> Self {
        let options = Options::new().name(quota.to_string());
        self.per_address_with(Keyed::<IpKey, _>::with_options(TokenBucket::new(quota), options))
    }

    /// [`per_address`](Self::per_address), with a name, and for each group of addresses.
    pub fn per_network(self, name: &str, quota: Quota, prefixes: Prefixes) -> Self {
        let table =
            Keyed::<ClientKey, _>::with_options(TokenBucket::new(quota), Options::new().name(name));
        Self { per_address: Some(AddressLimit::Grouped(Arc::new(table), prefixes)), ..self }
    }

    /// Limits each address with `limit`.
    pub fn per_address_with(self, limit: impl Limit<IpKey> + 'static) -> Self {
        Self { per_address: Some(AddressLimit::Plain(Arc::new(limit))), ..self }
    }

    /// For one more service behind this gate.
    pub fn stacking(&self) -> Stacking {
        Stacking::new(&self.stacks)
    }

    /// With no headers to write, it is only needed to tell an outer layer of a key that is spent.
    #[inline]
    fn status<K>(&self, limit: &(impl Limit<K> + ?Sized), key: &K, decision: Decision) -> Statuses {
        let is_needed =
            self.style != HeaderStyle::Silent || !decision.is_ok_and(|it| it.remaining() > 0);
        is_needed
            .then(|| limit.status(key, decision))
            .flatten()
            .map_or_else(Statuses::new, |it| [it].into())
    }

    fn conclude(
        &self,
        stacking: &Stacking,
        protocol: Protocol,
        facts: RequestFacts,
        result: Result<Admission, Denied>,
        statuses: Statuses,
    ) -> Outcome {
        match result {
            Ok(admission) => {
                let is_plain =
                    !facts.has_receipt && !facts.has_seats && admission.allowed().remaining() > 0;
                let meter = matches!(facts.pricer, Some(Pricer::Body(_))).then(CostMeter::default);
                let extra = (!is_plain).then(|| Box::new(Extra { admission, facts, meter }));
                Ok(Pass::new(stacking, self.style, statuses, extra))
            }
            Err(denied) => {
                let inner = facts
                    .note
                    .map_or(Nanos::ZERO, |(id, clock)| stacking.spent_for(id, clock.now()));
                Err(self.refuse(protocol, denied, inner, facts.key, statuses))
            }
        }
    }

    /// `inner` is how long the layers inside are known to refuse the request for.
    #[cold]
    fn refuse(
        &self,
        protocol: Protocol,
        mut denied: Denied,
        inner: Nanos,
        key: Option<ClientKey>,
        mut statuses: Statuses,
    ) -> Box<Response<Bytes>> {
        for status in statuses.iter_mut().filter(|status| status.more_after.is_none()) {
            status.more_after = retry_after(denied);
        }
        if inner > retry_time(denied) {
            denied = Denied::new(denied.reason(), inner);
        }
        let (mut head, text) = refusal(denied).into_parts();
        self.style.write(&mut head, &statuses);
        let mut response = Response::from_parts(head, text);
        if let (Some(edit), false) = (&self.edit_refusal, protocol == Protocol::Grpc) {
            edit(denied, &mut response);
        }
        protocol.convert(&mut response, denied);
        let spent = spent(key, &statuses).map(|(key, time)| (key, time.max(inner.into())));
        response.extensions_mut().insert(InnerLayers { has_refused: true, spent });
        Box::new(response)
    }
}

impl fmt::Debug for Gate {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Gate")
            .field("proxies", &self.proxies)
            .field("headers", &self.style)
            .finish_non_exhaustive()
    }
}
