//! Rate limiting in HTTP terms, with no framework.
//!
//! For a server, a [`Rule`] says what a request costs, and [`Proxies`] who sent it. For a client, [`Hints`]
//! reads what an upstream says of its limits, and a [`Pacer`] keeps within them.
//!
//! `limiter-tower`, `limiter-actix` and `limiter-reqwest` fit this to their frameworks. To write another
//! adapter, start at [`adapter`].

mod body_end;
mod forwarded;
mod gate;
mod head;
mod headers;
mod hints;
mod key;
mod pacer;
mod pass;
mod proxies;
mod refusal;
mod rule;
mod stacking;

pub use body_end::{BodyEnd, CostMeter};
pub use headers::HeaderStyle;
pub use hints::{Allowance, Hints, Reset, Unit};
pub use key::ClientKey;
pub use pacer::{Call, PacedBody, PacedLimits, Pacer, SentCall, Upstream};
pub use proxies::{Proxies, ProxyHeader};
pub use rule::Rule;

/// What an adapter for a server's framework is made of.
///
/// Keep one [`Gate`](adapter::Gate) for a middleware, and one [`Stacking`](adapter::Stacking) for each
/// service that it wraps. Check each request at the gate. If it gets a [`Pass`](adapter::Pass), call the
/// service under that, and give it the response.
pub mod adapter {
    pub use crate::body_end::BodyWatch;
    pub use crate::gate::check::{Check, PendingCheck};
    pub use crate::gate::{Gate, Outcome};
    pub use crate::head::{Headers, LimitHeader, Protocol, RequestHead, ResponseHead};
    pub use crate::pass::Pass;
    pub use crate::refusal::refusal;
    pub use crate::stacking::{ChecksOnThread, InnerLayers, Stacking};
}
