use std::net::IpAddr;
use std::sync::Arc;
use std::time::Duration;

use arc_swap::ArcSwap;
use limiter_core::{ConfigError, Decision, Monitor, Options, Quota};
use limiter_ipcooldown::{IpFilter, Networks, Prefixes};
use limiter_window::FixedWindow;

use crate::{Confirmation, Engine, OnOutage, Plan, StoreLimiter};

/// The settings of a [`StoreCooldown`].
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct CooldownRule {
    once: Quota,
    prefixes: Prefixes,
    filter: IpFilter,
}

impl CooldownRule {
    /// One visit per `period`.
    ///
    /// # Errors
    ///
    /// If `period` is outside 1 ns to 584 years.
    pub fn new(period: Duration) -> Result<Self, ConfigError> {
        Ok(Self {
            once: Quota::new(1, period)?,
            prefixes: Prefixes::default(),
            filter: IpFilter::default(),
        })
    }

    /// Treats each IPv4 /`v4` and each IPv6 /`v6` as one visitor. The default is /32 and /64.
    pub fn prefixes(self, v4: u8, v6: u8) -> Result<Self, ConfigError> {
        Ok(Self { prefixes: Prefixes::new(v4, v6)?, ..self })
    }

    /// Sets the CIDR blocks and addresses that are always admitted, without asking the store.
    pub fn allow(
        self,
        blocks: impl IntoIterator<Item = impl AsRef<str>>,
    ) -> Result<Self, ConfigError> {
        Ok(Self { filter: IpFilter { allow: Networks::new(blocks)?, ..self.filter }, ..self })
    }

    /// Sets the CIDR blocks and addresses that are never admitted, even if they are also allowed.
    pub fn deny(
        self,
        blocks: impl IntoIterator<Item = impl AsRef<str>>,
    ) -> Result<Self, ConfigError> {
        Ok(Self { filter: IpFilter { deny: Networks::new(blocks)?, ..self.filter }, ..self })
    }

    /// A window of one permit opens at a visit and lasts the period, which is a cooldown.
    fn plan(&self) -> Plan {
        FixedWindow::new(self.once).into()
    }
}

/// [`IpCooldown`](limiter_ipcooldown::IpCooldown) in any store: one visit per address per period,
/// counted from the last admitted visit. Clones share it.
#[derive(Clone, Debug)]
pub struct StoreCooldown {
    visits: StoreLimiter,
    rule: Arc<ArcSwap<CooldownRule>>,
}

impl StoreCooldown {
    /// The cooldown called `name`, as [`Engine::limiter`] makes a limiter.
    pub fn new(
        engine: &Engine,
        name: &str,
        rule: CooldownRule,
        on_outage: OnOutage,
        options: Options,
    ) -> Result<Self, ConfigError> {
        let visits = engine.limiter_of_one_algorithm(name, rule.plan(), on_outage, options)?;
        Ok(Self { visits, rule: Arc::new(ArcSwap::from_pointee(rule)) })
    }

    /// Admits `address` if its cooldown is over, and starts a new one.
    ///
    /// ```
    /// # use limiters::*;
    /// # use std::time::Duration;
    /// # pollster::block_on(async {
    /// # let store = Store::open("memory", OnOutage::Local).await?;
    /// let signups = store.cooldown("signup", CooldownRule::new(Duration::from_secs(180))?)?;
    /// signups.try_visit("2001:db8::1".parse()?).await?;
    /// assert!(signups.try_visit("2001:db8::2".parse()?).await.is_err()); // the same /64
    /// # Ok::<(), Box<dyn std::error::Error>>(()) }).unwrap();
    /// ```
    pub async fn try_visit(&self, address: IpAddr) -> Decision {
        match self.visitor(address) {
            Ok(visitor) => self.visits.try_acquire(&visitor).await,
            Err(listed) => listed,
        }
    }

    /// What [`try_visit`](Self::try_visit) would answer, without starting a cooldown.
    pub async fn peek(&self, address: IpAddr) -> Decision {
        match self.visitor(address) {
            Ok(visitor) => self.visits.peek(&visitor, 1).await,
            Err(listed) => listed,
        }
    }

    /// Ends `address`'s cooldown.
    pub fn reset(&self, address: IpAddr) -> Confirmation {
        self.visits.reset(&self.rule.load().prefixes.group(address).address())
    }

    /// The settings now in force.
    pub fn rule(&self) -> CooldownRule {
        CooldownRule::clone(&self.rule.load())
    }

    /// Changes the settings for every clone. Cooldowns that are running take the new period.
    pub fn reconfigure(&self, rule: CooldownRule) -> Result<(), ConfigError> {
        self.visits.reconfigure(rule.plan())?;
        self.rule.store(Arc::new(rule));
        Ok(())
    }

    /// The same visits, seen through other prefixes and lists. Clones keep theirs.
    pub fn with_rule(&self, rule: CooldownRule) -> Result<Self, ConfigError> {
        let apart =
            Self { visits: self.visits.clone(), rule: Arc::new(self.rule.load_full().into()) };
        apart.reconfigure(rule).map(|()| apart)
    }

    /// The cooldown's name and shadow mode. The deny list holds in shadow mode too.
    pub fn monitor(&self) -> &Monitor {
        self.visits.monitor()
    }

    /// Whom `address` counts as, or else the decision of the list that it is on.
    fn visitor(&self, address: IpAddr) -> Result<IpAddr, Decision> {
        let rule = self.rule.load();
        rule.filter.decide(address).map_or_else(|| Ok(rule.prefixes.group(address).address()), Err)
    }
}
