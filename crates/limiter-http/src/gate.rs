use std::fmt;
use std::sync::Arc;

use bytes::Bytes;
use http::Response;
use limiter_bucket::TokenBucket;
use limiter_core::backend::{Statuses, retry_time};
use limiter_core::{Admission, Ask, Decision, Denied, IpKey, Keyed, Limit, Nanos, Options, Quota};
use limiter_ipcooldown::Prefixes;

use crate::head::{Protocol, RequestHead};
use crate::pass::{Extra, Pass, Terms, spent};
use crate::refusal::{refusal, retry_after};
use crate::rule::{Pricer, Target};
use crate::stacking::{InnerLayers, Stacking, Stacks};
use crate::{ClientKey, CostMeter, HeaderStyle, Proxies, Rule};

mod check;

use check::Asking;
pub use check::{Check, PendingCheck};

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
    Plain(Arc<dyn Limit<IpKey>>),
    Grouped(Arc<dyn Limit<ClientKey>>, Prefixes),
}

impl Gate {
    /// A gate whose requests each come with a [`Rule`]. `missing_peer` tells the server's author how to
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

    /// Decides `request` by `rule`, or with none by this gate's limit for each address.
    #[inline]
    pub fn check(
        self: &Arc<Self>,
        stacking: &Stacking,
        request: &impl RequestHead,
        rule: Option<Rule>,
    ) -> Check {
        Stacking::announce_check();
        if let (None, Some(AddressLimit::Plain(limit)), Some(client)) =
            (&rule, &self.per_address, request.client())
            && !stacking.needs_receipt()
        {
            let terms = || Terms { key: Some(client.into()), ..Terms::default() };
            let result = match limit.ask(&client.into(), Ask::new(1)).now() {
                Ok(result) => result,
                Err(answer) => {
                    return PendingCheck::start(
                        self,
                        stacking,
                        request.protocol(),
                        terms(),
                        answer,
                    );
                }
            };
            let decision = result.as_ref().map(Admission::allowed).map_err(|denied| *denied);
            let statuses = self.status(&**limit, &client.into(), decision);
            return Check::Done(match decision {
                Ok(allowed) if allowed.remaining() > 0 => {
                    Ok(Pass::new(stacking, self.style, statuses, None))
                }
                _ => self.conclude(stacking, request.protocol(), terms(), result, statuses),
            });
        }
        self.check_in_full(stacking, request, rule)
    }

    #[inline(never)]
    fn check_in_full(
        self: &Arc<Self>,
        stacking: &Stacking,
        request: &impl RequestHead,
        rule: Option<Rule>,
    ) -> Check {
        let (target, mut ask, pricer) =
            rule.map_or((None, Ask::new(1), None), |it| (Some(it.target), it.ask, it.pricer));
        let is_stacked = stacking.needs_receipt();
        ask.is_estimate |= is_stacked;
        let terms =
            Terms { cost: ask.cost, pricer, has_receipt: ask.is_estimate, ..Terms::default() };
        let asking = Asking { gate: self, stacking, request, is_stacked, ask, terms };
        let group = |prefixes: Prefixes| {
            request.client().map(|client| ClientKey::from(prefixes.group(client)))
        };
        match (target, &self.per_address) {
            (Some(Target::Key(limit, key)), _) => asking.of(&*limit, Some(key)),
            (Some(Target::Address(limit, prefixes)), _) => asking.of(&*limit, group(prefixes)),
            (None, Some(AddressLimit::Grouped(limit, prefixes))) => {
                asking.of(&**limit, group(*prefixes))
            }
            (None, Some(AddressLimit::Plain(limit))) => {
                asking.of(&**limit, request.client().map(IpKey::from))
            }
            (Some(Target::Claim(claim)), _) => {
                let has_seats = claim.has_seats();
                let claim = ask.wait.into_iter().fold(*claim, |claim, wait| claim.timeout(wait));
                let answer = claim.into_answer(ask.wait.is_some(), ask.is_estimate || has_seats);
                let terms = Terms { has_seats, ..asking.terms };
                Asking { terms, ..asking }.wait_for(answer)
            }
            (Some(Target::Refused(denied)), _) => asking.conclude(Err(denied), Statuses::new()),
            (Some(Target::Exempt), _) | (None, None) => Check::Done(Ok(self.uncounted(stacking))),
        }
    }

    fn uncounted(&self, stacking: &Stacking) -> Pass {
        Pass::new(stacking, self.style, Statuses::new(), None)
    }

    /// With no headers to write, it is only needed to tell an outer layer of a key that is spent.
    #[inline]
    fn status<K>(&self, limit: &dyn Limit<K>, key: &K, decision: Decision) -> Statuses {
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
        terms: Terms,
        result: Result<Admission, Denied>,
        statuses: Statuses,
    ) -> Outcome {
        match result {
            Ok(admission) => {
                let is_plain =
                    !terms.has_receipt && !terms.has_seats && admission.allowed().remaining() > 0;
                let meter = matches!(terms.pricer, Some(Pricer::Body(_))).then(CostMeter::default);
                let extra = (!is_plain).then(|| Box::new(Extra { admission, terms, meter }));
                Ok(Pass::new(stacking, self.style, statuses, extra))
            }
            Err(denied) => {
                let inner = terms
                    .note
                    .map_or(Nanos::ZERO, |(id, clock)| stacking.spent_for(id, clock.now()));
                Err(self.refuse(protocol, denied, inner, terms.key, statuses))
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
