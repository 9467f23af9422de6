use std::fmt;
use std::sync::Arc;
use std::task::{Context, Poll};

use http::{Request, Response};
use limiter_core::{Answer, Ask, Limit};
use tower_service::Service;

use crate::address::peer;
use crate::future::{Held, Stamp};
use crate::headers::Label;
use crate::layer::{Config, Rules};
use crate::refusal::Protocol;
use crate::rule::{Pricer, Target};
use crate::{ClientAddress, RateLimitBody, RateLimitFuture};

/// A service behind a [`RateLimitLayer`](crate::RateLimitLayer).
#[derive(Clone)]
pub struct RateLimit<S> {
    pub(crate) inner: S,
    pub(crate) config: Arc<Config>,
}

impl<S, In, Out> Service<Request<In>> for RateLimit<S>
where
    S: Service<Request<In>, Response = Response<Out>> + Clone,
{
    type Response = Response<RateLimitBody<Out>>;
    type Error = S::Error;
    type Future = RateLimitFuture<S, In>;

    fn poll_ready(&mut self, cx: &mut Context<'_>) -> Poll<Result<(), S::Error>> {
        self.inner.poll_ready(cx)
    }

    #[inline]
    fn call(&mut self, mut request: Request<In>) -> Self::Future {
        let config = &*self.config;
        if let Some(proxies) = &config.proxies
            && let Some(client) = proxies.client(peer(request.extensions()), request.headers())
        {
            request.extensions_mut().insert(ClientAddress(client));
        }
        let (answer, label, pricer) = match &config.rules {
            Rules::PerAddress(limit) => match ClientAddress::of(request.extensions()) {
                Some(ClientAddress(client)) => {
                    ask(config, &**limit, &client.into(), Ask::new(1), None)
                }
                None => return missing_peer(&request),
            },
            Rules::PerRequest(choose) => {
                let (head, body) = request.into_parts();
                let rule = choose(&head);
                request = Request::from_parts(head, body);
                match rule.target {
                    Target::Exempt => {
                        return RateLimitFuture::called(self.inner.call(request), None);
                    }
                    Target::Refused(denied) => (Answer::ready(Err(denied)), Label::Silent, None),
                    Target::Limit(limit, key) => match key
                        .or_else(|| Some(ClientAddress::of(request.extensions())?.0.into()))
                    {
                        Some(key) => ask(config, &*limit, &key, rule.ask, rule.pricer),
                        None => return missing_peer(&request),
                    },
                }
            }
        };
        match answer.now() {
            Ok(Ok(admission)) => RateLimitFuture::called(
                self.inner.call(request),
                Some(Stamp { admission, label, pricer }),
            ),
            Ok(Err(denied)) => RateLimitFuture::refused(config.refusal(
                Protocol::of(request.headers()),
                denied,
                label,
            )),
            Err(answer) => {
                // The service that was made ready goes with the request, and its clone stays.
                let clone = self.clone();
                RateLimitFuture::held(
                    answer,
                    Held { service: std::mem::replace(self, clone), request, label, pricer },
                )
            }
        }
    }
}

#[inline]
fn ask<Q>(
    config: &Config,
    limit: &dyn Limit<Q>,
    key: &Q,
    ask: Ask,
    pricer: Option<Pricer>,
) -> (Answer, Label, Option<Pricer>) {
    (limit.ask(key, ask), Label::new(config.style, limit), pricer)
}

#[cold]
fn missing_peer<S: Service<Request<In>>, In>(request: &Request<In>) -> RateLimitFuture<S, In> {
    RateLimitFuture::refused(Protocol::of(request.headers()).missing_peer())
}

impl<S: fmt::Debug> fmt::Debug for RateLimit<S> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("RateLimit").field("inner", &self.inner).finish_non_exhaustive()
    }
}
