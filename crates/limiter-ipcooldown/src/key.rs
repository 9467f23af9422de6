use std::fmt;
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr};

use limiter_core::ConfigError;

use crate::client_address;

/// IPv4 keys are filed under `ffff:ffff::/32`. That is multicast, so no client has it.
const V4_TAG: u64 = 0xffff_ffff << 32;

/// A client's address as a key of 8 bytes: all of an IPv4 address, or the /64 of an IPv6 one.
///
/// An IPv6 client is given a whole /64 and can take a new address for each request, so anything
/// finer is no limit. An IPv4-mapped or NAT64 address is its IPv4 address.
///
/// ```
/// use limiter_ipcooldown::IpKey;
/// use std::net::IpAddr;
///
/// let key = |text: &str| IpKey::from(text.parse::<IpAddr>().unwrap());
/// assert_eq!(key("2001:db8::1"), key("2001:db8::2"));
/// assert_eq!(key("::ffff:192.0.2.1"), key("192.0.2.1"));
/// assert_ne!(key("::ffff:192.0.2.1"), key("::ffff:198.51.100.9"));
/// ```
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct IpKey(u64);

impl IpKey {
    /// The first address of those that share this key.
    pub fn address(self) -> IpAddr {
        if self.0 >= V4_TAG {
            Ipv4Addr::from_bits(self.0 as u32).into()
        } else {
            Ipv6Addr::from_bits(u128::from(self.0) << 64).into()
        }
    }
}

impl From<IpAddr> for IpKey {
    #[inline]
    fn from(address: IpAddr) -> Self {
        match client_address(address) {
            IpAddr::V4(v4) => v4.into(),
            // A forged address inside the tag must not pass for someone's IPv4 address.
            IpAddr::V6(v6) => Self(((v6.to_bits() >> 64) as u64).min(V4_TAG - 1)),
        }
    }
}

impl From<Ipv4Addr> for IpKey {
    #[inline]
    fn from(address: Ipv4Addr) -> Self {
        Self(V4_TAG | u64::from(address.to_bits()))
    }
}

impl From<Ipv6Addr> for IpKey {
    #[inline]
    fn from(address: Ipv6Addr) -> Self {
        IpAddr::V6(address).into()
    }
}

impl fmt::Display for IpKey {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.address() {
            IpAddr::V4(v4) => v4.fmt(f),
            IpAddr::V6(v6) => write!(f, "{v6}/64"),
        }
    }
}

impl fmt::Debug for IpKey {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "IpKey({self})")
    }
}

/// How many leading bits make addresses one client. The default is /32 and /64.
///
/// ```
/// use limiter_ipcooldown::{IpKey, Prefixes};
///
/// let prefixes = Prefixes::new(24, 48)?;
/// let key = IpKey::from(prefixes.group("192.0.2.77".parse()?));
/// assert_eq!(key.to_string(), "192.0.2.0");
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Prefixes {
    v4_mask: Ipv4Addr,
    v6_mask: Ipv6Addr,
}

impl Prefixes {
    /// Groups IPv4 addresses by `v4` bits and IPv6 addresses by `v6` bits.
    ///
    /// # Errors
    ///
    /// If `v4` is above 32 or `v6` above 128.
    pub fn new(v4: u8, v6: u8) -> Result<Self, ConfigError> {
        let v4_net = ipnet::Ipv4Net::new(Ipv4Addr::UNSPECIFIED, v4);
        let v6_net = ipnet::Ipv6Net::new(Ipv6Addr::UNSPECIFIED, v6);
        Ok(Self {
            v4_mask: v4_net.map_err(|_| ConfigError::new("IPv4 prefix", v4, "0 to 32"))?.netmask(),
            v6_mask: v6_net.map_err(|_| ConfigError::new("IPv6 prefix", v6, "0 to 128"))?.netmask(),
        })
    }

    /// The first address of `address`'s group.
    #[inline]
    pub fn group(self, address: IpAddr) -> IpAddr {
        match client_address(address) {
            IpAddr::V4(v4) => (v4 & self.v4_mask).into(),
            IpAddr::V6(v6) => (v6 & self.v6_mask).into(),
        }
    }

    /// Whether every group has an [`IpKey`] of its own.
    pub(crate) fn fit_a_key(self) -> bool {
        self.v6_mask.to_bits() as u64 == 0
    }
}

impl Default for Prefixes {
    fn default() -> Self {
        Self { v4_mask: Ipv4Addr::BROADCAST, v6_mask: Ipv6Addr::from_bits(u128::MAX << 64) }
    }
}
