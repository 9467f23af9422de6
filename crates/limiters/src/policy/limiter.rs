use std::fmt;
use std::hash::Hash;
use std::net::IpAddr;
use std::sync::Arc;

use arc_swap::ArcSwap;
use limiter_core::backend::Context;
use limiter_core::{Answer, Ask, Decision, Key, Limit, Monitor, Options, Quota};
use limiter_ipcooldown::IpKey;

use super::store::{Store, Stored};
use super::{Policy, PolicyError};

/// A key that works in either store: `str`, `[u8]`, `u64`, `IpAddr`, [`IpKey`], or the HTTP layer's
/// `ClientKey`.
pub trait PolicyKey: Hash + Eq + ToOwned<Owned: Key> + sealed::Storable + 'static {}

// Sealed, because what a key must do depends on the features, and turning one on must break nothing.
mod sealed {
    #[cfg(feature = "redis")]
    pub trait Storable: limiter_redis::RedisKey {}
    #[cfg(not(feature = "redis"))]
    pub trait Storable {}
}

macro_rules! policy_keys {
    ($($key:ty),*) => {$(
        impl sealed::Storable for $key {}
        impl PolicyKey for $key {}
    )*};
}

policy_keys!(str, [u8], u64, IpAddr, IpKey);
#[cfg(feature = "tower")]
policy_keys!(limiter_tower::ClientKey);

/// The limiter that a [`Policy`] builds, of one type whatever the policy says. Clones share it.
///
/// It is a [`Limit`], so the HTTP layer takes it, and [`Limit::ask`] waits or settles.
pub struct PolicyLimiter<Q: ?Sized>(Arc<Shared<Q>>);

struct Shared<Q: ?Sized> {
    current: ArcSwap<Current<Q>>,
    monitor: Monitor,
    options: Options,
}

struct Current<Q: ?Sized> {
    store: Store,
    limit: Box<dyn Stored<Q>>,
}

impl<Q: PolicyKey + ?Sized> Current<Q> {
    async fn open(
        policy: &Policy,
        monitor: &Monitor,
        options: &Options,
    ) -> Result<Self, PolicyError> {
        let limit = policy
            .store
            .open(monitor.name(), policy.settings, options.clone().monitor(monitor))
            .await?;
        Ok(Self { store: policy.store.clone(), limit })
    }
}

impl<Q: PolicyKey + ?Sized> PolicyLimiter<Q> {
    pub(super) async fn new(policy: &Policy, options: Options) -> Result<Self, PolicyError> {
        let monitor = Context::new(&options.clone().shadow(policy.fields.shadow)).monitor;
        let current = ArcSwap::from_pointee(Current::open(policy, &monitor, &options).await?);
        Ok(Self(Arc::new(Shared { current, monitor, options })))
    }

    /// Takes one of `key`'s permits if it is there now.
    #[inline]
    pub fn try_acquire(&self, key: &Q) -> impl Future<Output = Decision> + Send + use<Q> {
        self.try_acquire_n(key, 1)
    }

    /// Takes `n` of `key`'s permits if they are all there now.
    #[inline]
    pub fn try_acquire_n(&self, key: &Q, n: u64) -> impl Future<Output = Decision> + Send + use<Q> {
        let answer = self.ask(key, Ask::new(n));
        async move { Ok(answer.await?.allowed()) }
    }

    /// Puts a changed policy in force, for every clone.
    ///
    /// Usage is kept while the algorithm and the store stay the same. Another algorithm or store
    /// starts with none.
    ///
    /// # Errors
    ///
    /// As for [`Policy::build`]. The old policy then stays in force.
    pub async fn apply(&self, policy: &Policy) -> Result<(), PolicyError> {
        let Shared { current, monitor, options } = &*self.0;
        let old = current.load_full();
        match (old.store == policy.store).then(|| old.limit.adopt(policy.settings)).flatten() {
            Some(adopted) => adopted.map_err(|error| PolicyError(error.into()))?,
            None => current.store(Arc::new(Current::open(policy, monitor, options).await?)),
        }
        monitor.set_shadow(policy.fields.shadow);
        Ok(())
    }
}

impl<Q: ?Sized> Limit<Q> for PolicyLimiter<Q> {
    fn quota(&self) -> Quota {
        self.0.current.load().limit.quota()
    }

    fn monitor(&self) -> &Monitor {
        &self.0.monitor
    }

    fn try_acquire_now(&self, key: &Q) -> Option<Decision> {
        self.0.current.load().limit.try_acquire_now(key)
    }

    #[inline]
    fn ask(&self, key: &Q, ask: Ask) -> Answer {
        self.0.current.load().limit.ask(key, ask)
    }
}

impl<Q: ?Sized> Clone for PolicyLimiter<Q> {
    fn clone(&self) -> Self {
        Self(Arc::clone(&self.0))
    }
}

impl<Q: ?Sized> fmt::Debug for PolicyLimiter<Q> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("PolicyLimiter")
            .field("name", &self.monitor().name())
            .field("quota", &self.quota())
            .finish()
    }
}
