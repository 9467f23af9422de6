use std::net::IpAddr;
use std::time::Duration;

use limiter_core::{Clock, ConfigError, Decision, Keyed, Monitor, Options, Quota};

use crate::once::Once;
use crate::{IpFilter, IpKey, Networks, Prefixes};

/// One visit per address per period, counted from the last admitted visit.
///
/// The table cleans itself, and takes 16 bytes an entry. Clones share it.
///
/// ```
/// use limiter_ipcooldown::{IpCooldown, ManualClock};
/// use std::time::Duration;
///
/// let clock = ManualClock::new();
/// let ips = IpCooldown::with_clock(Duration::from_secs(180), clock.clone())?.allow(["10.0.0.0/8"])?;
/// let (visitor, office) = ("192.0.2.1".parse()?, "10.0.0.5".parse()?);
/// ips.try_visit(visitor)?;
/// clock.advance(Duration::from_secs(60));
/// assert_eq!(ips.try_visit(visitor).unwrap_err().retry_after(), Some(Duration::from_secs(120)));
/// assert!(ips.try_visit(office).is_ok() && ips.try_visit(office).is_ok());
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Clone, Debug)]
pub struct IpCooldown {
    table: Table,
    prefixes: Prefixes,
    /// `None` spares the usual case two searches.
    filter: Option<IpFilter>,
    options: Options,
}

#[derive(Clone, Debug)]
enum Table {
    Compact(Keyed<IpKey, Once>),
    /// For IPv6 prefixes longer than an `IpKey` holds.
    Wide(Keyed<IpAddr, Once>),
}

/// Runs the same code on either table.
macro_rules! on_table {
    ($self:ident, |$table:ident| $body:expr) => {
        match &$self.table {
            Table::Compact($table) => $body,
            Table::Wide($table) => $body,
        }
    };
}

impl IpCooldown {
    /// A table on real time.
    ///
    /// # Errors
    ///
    /// If `period` is outside 1 ns to 584 years.
    pub fn new(period: Duration) -> Result<Self, ConfigError> {
        Self::with_options(period, Options::new())
    }

    /// A table on the time of `clock`.
    pub fn with_clock(period: Duration, clock: impl Clock) -> Result<Self, ConfigError> {
        Self::with_options(period, Options::with_clock(clock))
    }

    /// A table with a ceiling, a name, a clock or other options of your choice.
    pub fn with_options(period: Duration, options: Options) -> Result<Self, ConfigError> {
        let table =
            Table::Compact(Keyed::with_options(Once(Quota::new(1, period)?), options.clone()));
        Ok(Self { table, prefixes: Prefixes::default(), filter: None, options })
    }

    /// Treats each IPv4 /`v4` and each IPv6 /`v6` as one visitor, in a new and empty table.
    ///
    /// ```
    /// # use limiter_ipcooldown::*;
    /// # use std::time::Duration;
    /// let ips = IpCooldown::with_clock(Duration::from_secs(180), ManualClock::new())?;
    /// let ips = ips.prefixes(24, 48)?;
    /// ips.try_visit("192.0.2.1".parse()?)?;
    /// assert!(ips.try_visit("192.0.2.99".parse()?).is_err());
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    ///
    /// # Errors
    ///
    /// If `v4` is above 32 or `v6` above 128.
    pub fn prefixes(self, v4: u8, v6: u8) -> Result<Self, ConfigError> {
        let (prefixes, options) = (Prefixes::new(v4, v6)?, self.options.clone());
        let once = on_table!(self, |table| table.algorithm());
        let table = match prefixes.fit_a_key() {
            true => Table::Compact(Keyed::with_options(once, options)),
            false => Table::Wide(Keyed::with_options(once, options)),
        };
        Ok(Self { table, prefixes, ..self })
    }

    /// Sets the CIDR blocks and addresses that are always admitted, and never stored.
    ///
    /// ```
    /// # use limiter_ipcooldown::*;
    /// # use std::time::Duration;
    /// let ips = IpCooldown::with_clock(Duration::from_secs(180), ManualClock::new())?;
    /// let (ips, office) = (ips.allow(["10.0.0.0/8"])?, "10.1.2.3".parse()?);
    /// assert!(ips.try_visit(office).is_ok() && ips.try_visit(office).is_ok());
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    pub fn allow(
        mut self,
        blocks: impl IntoIterator<Item = impl AsRef<str>>,
    ) -> Result<Self, ConfigError> {
        self.filter.get_or_insert_default().allow = Networks::new(blocks)?;
        Ok(self)
    }

    /// Sets the CIDR blocks and addresses that are never admitted, even if they are also allowed.
    ///
    /// ```
    /// # use limiter_ipcooldown::*;
    /// # use std::time::Duration;
    /// let ips = IpCooldown::with_clock(Duration::from_secs(180), ManualClock::new())?;
    /// let denied = ips.deny(["203.0.113.0/24"])?.try_visit("203.0.113.7".parse()?).unwrap_err();
    /// assert_eq!(denied.reason(), Reason::Forbidden);
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    pub fn deny(
        mut self,
        blocks: impl IntoIterator<Item = impl AsRef<str>>,
    ) -> Result<Self, ConfigError> {
        self.filter.get_or_insert_default().deny = Networks::new(blocks)?;
        Ok(self)
    }

    /// Admits `address` if its cooldown is over, and starts a new one.
    ///
    /// ```
    /// # use limiter_ipcooldown::*;
    /// # use std::time::Duration;
    /// let ips = IpCooldown::with_clock(Duration::from_secs(180), ManualClock::new())?;
    /// let client = "192.0.2.1".parse()?;
    /// ips.try_visit(client)?;
    /// assert_eq!(ips.try_visit(client).unwrap_err().retry_after(), Some(Duration::from_secs(180)));
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    #[inline]
    pub fn try_visit(&self, address: IpAddr) -> Decision {
        let group = self.prefixes.group(address).address();
        self.listed(address)
            .unwrap_or_else(|| on_table!(self, |table| table.try_acquire(&key(table, group))))
    }

    /// What [`try_visit`](Self::try_visit) would answer, without starting a cooldown.
    pub fn peek(&self, address: IpAddr) -> Decision {
        let group = self.prefixes.group(address).address();
        self.listed(address)
            .unwrap_or_else(|| on_table!(self, |table| table.peek(&key(table, group), 1)))
    }

    /// Ends `address`'s cooldown.
    pub fn reset(&self, address: IpAddr) {
        on_table!(self, |table| table.reset(&key(table, self.prefixes.group(address).address())));
    }

    /// How many visitors the table holds. An expired one counts until it is swept.
    pub fn len(&self) -> usize {
        on_table!(self, |table| table.len())
    }

    /// Whether the table holds no visitors.
    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    /// The table's name and shadow mode. The deny list holds in shadow mode too.
    pub fn monitor(&self) -> &Monitor {
        on_table!(self, |table| table.monitor())
    }

    #[inline]
    fn listed(&self, address: IpAddr) -> Option<Decision> {
        self.filter.as_ref()?.decide(address)
    }
}

#[inline]
fn key<K: From<IpAddr>>(_table: &Keyed<K, Once>, group: IpAddr) -> K {
    group.into()
}
