//! A limiter's keys, for operators.

use std::collections::HashSet;
use std::fmt;
use std::str::FromStr;
use std::sync::Arc;
use std::time::Duration;

use limiter_core::backend::ScanCursor;
use limiter_core::{ConfigError, Nanos};

use crate::step::{Action, Demand, Goal, Job, Verdict};
use crate::subject::Subject;
use crate::{Plan, StoreError, StoreLimiter};

/// Some of a limiter's keys. A page can be empty although more follow.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Page {
    /// In no order. A key can be on more than one page.
    pub keys: Vec<ListedKey>,
    /// Where the next page starts, or `None` after the last.
    pub next: Option<PageCursor>,
}

/// A key that the store holds.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct ListedKey {
    /// Its bytes, or the SHA-256 of them in hex if there were over 64.
    pub key: Vec<u8>,
    /// How much longer it is blocked or banned, if it is.
    pub blocked_for: Option<Duration>,
}

/// Where a [`Page`] starts. It converts to and from text, to go in a URL.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct PageCursor(ScanCursor);

impl fmt::Display for PageCursor {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}-{}", self.0.shard, self.0.position)
    }
}

impl FromStr for PageCursor {
    type Err = ConfigError;

    fn from_str(text: &str) -> Result<Self, ConfigError> {
        let parse = |(shard, position): (&str, &str)| {
            Some(ScanCursor { shard: shard.parse().ok()?, position: position.parse().ok()? })
        };
        text.split_once('-')
            .and_then(parse)
            .map(Self)
            .ok_or_else(|| ConfigError::new("cursor", text, "a page's `next`"))
    }
}

impl StoreLimiter {
    /// The page of live keys that starts at `from`, or the first. It writes nothing.
    ///
    /// # Errors
    ///
    /// If the store does not answer.
    pub async fn keys(&self, from: Option<PageCursor>) -> Result<Page, StoreError> {
        let (backend, own_plan) = (&self.0.engine.dispatcher.backend, self.plan());
        let scan = backend.scan(&self.0.namespace, from.map(|cursor| cursor.0).unwrap_or_default());
        let (scanned, mut seen) = (scan.outcome().await?, HashSet::new());
        let is_lockout = own_plan
            .settings()
            .any(|settings| matches!(settings, crate::settings::Settings::BanRule(_)));
        // A ban shows only to a request, and a block under whichever algorithm it was made.
        let (plan, cost) = if is_lockout { (own_plan, 1) } else { (Plan::of_every_algorithm(), 0) };
        let looks = scanned.keys.into_iter().filter(|key| seen.insert(key.clone())).map(|key| {
            let subject = Subject { limiter: Arc::clone(&self.0), key, own_plan: None };
            let steps = plan
                .specs()
                .iter()
                .map(|spec| subject.step(spec, Action::Decide(Demand::new(Goal::Peek, cost))));
            (backend.apply(&steps.collect::<Job>()), subject.key)
        });
        let mut keys = Vec::new();
        for (reply, key) in looks.collect::<Vec<_>>() {
            let verdicts = reply.outcome().await?;
            let block = verdicts
                .iter()
                .map(Verdict::time_blocked)
                .max()
                .filter(|&block| block > Nanos::ZERO);
            keys.push(ListedKey {
                key: key.as_bytes().into(),
                blocked_for: block.map(Duration::from),
            });
        }
        Ok(Page { keys, next: scanned.next.map(PageCursor) })
    }

    /// Those of [`keys`](Self::keys) that are blocked or banned.
    pub async fn blocked_keys(&self, from: Option<PageCursor>) -> Result<Page, StoreError> {
        let mut page = self.keys(from).await?;
        page.keys.retain(|key| key.blocked_for.is_some());
        Ok(page)
    }
}
