use std::fmt;
use std::net::IpAddr;
use std::sync::Arc;
use std::task::{Context, Poll};

use http::{Request, Response};
use limiter_core::{Admission, Answer, Ask, Denied};
use tower_service::Service;

use crate::future::{Held, Stamp};
use crate::headers::Label;
use crate::layer::{Config, Rules};
use crate::refusal::Protocol;
use crate::rule::{Pricer, Target};
use crate::{ClientKey, RateLimitBody, RateLimitFuture};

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
        let client = config.client(&mut request);
        if let (Rules::PerAddress(limit), Some(client)) = (&config.rules, client)
            && let Some(decision) = limit.try_acquire_now(&client.into())
        {
            let label = Label::new(config.style, &**limit);
            return self.conclude(request, decision.map(Admission::from), label, None);
        }
        self.ask(request, client)
    }
}

impl<S> RateLimit<S> {
    #[inline(never)]
    fn ask<In>(
        &mut self,
        mut request: Request<In>,
        client: Option<IpAddr>,
    ) -> RateLimitFuture<S, In>
    where
        S: Service<Request<In>> + Clone,
    {
        let style = self.config.style;
        let (answer, label, pricer) = match &self.config.rules {
            Rules::PerAddress(limit) => {
                let Some(client) = client else { return missing_peer(&request) };
                (limit.ask(&client.into(), Ask::new(1)), Label::new(style, &**limit), None)
            }
            Rules::PerRequest(choose) => {
                let (head, body) = request.into_parts();
                let rule = choose(&head);
                request = Request::from_parts(head, body);
                match rule.target {
                    Target::Exempt => {
                        return RateLimitFuture::called(self.inner.call(request), None);
                    }
                    Target::Refused(denied) => (Answer::ready(Err(denied)), Label::Silent, None),
                    Target::Limit(limit, key) => {
                        let Some(key) = key.or_else(|| client.map(ClientKey::from)) else {
                            return missing_peer(&request);
                        };
                        (limit.ask(&key, rule.ask), Label::new(style, &*limit), rule.pricer)
                    }
                }
            }
        };
        match answer.now() {
            Ok(decision) => self.conclude(request, decision, label, pricer),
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

    #[inline(always)]
    pub(crate) fn conclude<In>(
        &mut self,
        request: Request<In>,
        decision: Result<Admission, Denied>,
        label: Label,
        pricer: Option<Pricer>,
    ) -> RateLimitFuture<S, In>
    where
        S: Service<Request<In>>,
    {
        match decision {
            Ok(admission) => RateLimitFuture::called(
                self.inner.call(request),
                Stamp::new(admission, label, pricer),
            ),
            Err(denied) => RateLimitFuture::refused(self.config.refusal(
                Protocol::of(request.headers()),
                denied,
                label,
            )),
        }
    }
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
