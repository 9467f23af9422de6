use std::time::Duration;

use http::Extensions;
use limiter_http::{Call, PacedBody, Pacer};
use reqwest::{Body, Request, Response, ResponseBuilderExt};
use reqwest_middleware::{Error, Middleware, Next};

/// Makes each request wait for its permits, and follows the upstream's headers.
///
/// A 429 goes to the caller and is not retried; it is the later requests that wait. Add a middleware that
/// retries before this one, so that each try is paced. `with_extension` gives a request its [`Call`].
///
/// A request that is not sent fails with `Error::Middleware`, which downcasts to a `Denied`.
#[derive(Clone, Debug)]
#[must_use]
pub struct PaceMiddleware(Pacer);

impl PaceMiddleware {
    /// Makes each request wait for `limits`: a key in a store, an [`Upstream`](crate::Upstream), a
    /// `Limiter`, or a [`Pacer`] with limits for each host.
    pub fn new(limits: impl Into<Pacer>) -> Self {
        Self(limits.into())
    }

    /// Obeys no pause for longer than this. The default is a day.
    pub fn longest_block(self, longest_block: Duration) -> Self {
        Self(self.0.longest_block(longest_block))
    }
}

#[async_trait::async_trait]
impl Middleware for PaceMiddleware {
    async fn handle(
        &self,
        request: Request,
        extensions: &mut Extensions,
        next: Next<'_>,
    ) -> Result<Response, Error> {
        let call = extensions.get::<Call>().cloned().unwrap_or_default();
        let admission = self.0.admit(request.url().host_str().unwrap_or_default(), &call);
        let sent = admission.await.map_err(Error::middleware)?;
        let response = next.run(request, extensions).await?;
        let Some(seat) = sent.follow(response.status(), response.headers()).await else {
            return Ok(response);
        };
        // The way through `http` loses the URL, unless a builder puts it among the extensions.
        let (with_url, ()) = http::Response::builder()
            .url(response.url().clone())
            .body(())
            .map_err(Error::middleware)?
            .into_parts();
        let mut response = http::Response::from(response);
        response.extensions_mut().extend(with_url.extensions);
        Ok(response.map(|body| Body::wrap(PacedBody::new(body, Some(seat)))).into())
    }
}
