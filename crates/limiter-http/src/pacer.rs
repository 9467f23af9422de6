//! Keeping a client within its upstream's limits.

use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use limiter_core::Denied;

mod any_limiter;
mod body;
mod call;
mod history;
mod sent;
mod upstream;

pub use body::PacedBody;
pub use call::Call;
use history::Histories;
pub use sent::SentCall;
pub use upstream::{PacedLimits, Upstream};

/// Makes a client's calls wait for their permits, and follows what the upstream's responses say. Clones
/// share it.
///
/// `PaceLayer` and `PaceMiddleware` do this for tower and reqwest. For any other client:
///
/// ```
/// use limiter_bucket::{Limiter, ManualClock, TokenBucket};
/// use limiter_http::{Call, Pacer};
/// use limiter_store::Blocking;
///
/// let limiter = Limiter::with_clock(TokenBucket::new("100/min".parse()?), ManualClock::new());
/// let pacer = Pacer::new(limiter.clone());
///
/// let sent = pacer.admit("api.example.com", &Call::new()).blocking()?;
/// let response = http::Response::builder().header("x-ratelimit-remaining", "40").body(())?;
/// sent.follow(response.status(), response.headers()).blocking();
/// assert_eq!(limiter.peek(0)?.remaining(), 40);
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Clone)]
#[must_use]
pub struct Pacer {
    limits: Limits,
    longest_block: Duration,
    histories: Arc<Histories>,
}

#[derive(Clone)]
enum Limits {
    ForAll(PacedLimits),
    PerHost(Arc<dyn Fn(&str) -> PacedLimits + Send + Sync>),
}

impl Pacer {
    /// Holds every call to `limits`: a key in a store, an [`Upstream`], or a `Limiter`.
    pub fn new(limits: impl Into<PacedLimits>) -> Self {
        Self::of(Limits::ForAll(limits.into()))
    }

    /// Asks `choose` for the limits of each call's host, which it gets in lower case and with no port.
    pub fn per_host<L: Into<PacedLimits>>(
        choose: impl Fn(&str) -> L + Send + Sync + 'static,
    ) -> Self {
        Self::of(Limits::PerHost(Arc::new(move |host| choose(host).into())))
    }

    fn of(limits: Limits) -> Self {
        Self { limits, longest_block: Duration::from_secs(24 * 3600), histories: Arc::default() }
    }

    /// Obeys no pause for longer than this. The default is a day.
    pub fn longest_block(self, longest_block: Duration) -> Self {
        Self { longest_block, ..self }
    }

    /// Waits until `call` may be sent to `host`.
    pub fn admit(
        &self,
        host: &str,
        call: &Call,
    ) -> impl Future<Output = Result<SentCall, Denied>> + Send + use<> {
        let (host, limits) = match &self.limits {
            Limits::ForAll(limits) => (String::new(), limits.clone()),
            Limits::PerHost(choose) => {
                let host = host.trim_end_matches('.').to_ascii_lowercase();
                let limits = choose(&host);
                (host, limits)
            }
        };
        let (pacer, call) = (self.clone(), call.clone());
        async move {
            let granted = limits.reserve(&call).await?;
            let history = pacer.histories.of(host, granted.requests.limiter.now());
            Ok(SentCall::new(granted, history, call, pacer.longest_block))
        }
    }
}

impl<L: Into<PacedLimits>> From<L> for Pacer {
    fn from(limits: L) -> Self {
        Self::new(limits)
    }
}

impl fmt::Debug for Pacer {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Pacer").field("longest_block", &self.longest_block).finish_non_exhaustive()
    }
}
