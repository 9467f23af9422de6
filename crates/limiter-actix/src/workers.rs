//! One limit for all of a server's workers.
//!
//! actix-web runs the closure that builds an app once on each worker's thread. A limit that was made there
//! would be one for each worker, and so let several times its quota through.

use std::panic::Location;
use std::sync::{Arc, Mutex, PoisonError, Weak};

use actix_web::rt::System;
use limiter_core::Quota;
use limiter_http::adapter::Gate;
use limiter_ipcooldown::Prefixes;

/// What tells one limit from another: the line that makes it, its arguments, and the server's system.
type Origin = (&'static Location<'static>, Quota, Option<(String, Prefixes)>, Option<usize>);

/// On a worker's thread, the gate that another worker has made in the same way, or else a new one.
#[track_caller]
pub(crate) fn shared_gate(
    quota: Quota,
    network: Option<(&str, Prefixes)>,
    new: impl FnOnce() -> Gate,
) -> Arc<Gate> {
    static GATES: Mutex<Vec<(Origin, Weak<Gate>)>> = Mutex::new(Vec::new());
    // actix-rt and actix-server name their threads so. Anywhere else, as in a test, each call is a new limit.
    if !std::thread::current().name().is_some_and(|name| name.starts_with("actix-")) {
        return Arc::new(new());
    }
    let network = network.map(|(name, prefixes)| (name.to_owned(), prefixes));
    let origin =
        (Location::caller(), quota, network, System::try_current().map(|system| system.id()));
    let mut gates = GATES.lock().unwrap_or_else(PoisonError::into_inner);
    gates.retain(|(_, gate)| gate.strong_count() > 0);
    gates
        .iter()
        .filter(|(its, _)| *its == origin)
        .find_map(|(_, gate)| gate.upgrade())
        .unwrap_or_else(|| {
            let gate = Arc::new(new());
            gates.push((origin, Arc::downgrade(&gate)));
            gate
        })
}
