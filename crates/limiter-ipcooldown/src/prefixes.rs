use std::net::{IpAddr, Ipv4Addr, Ipv6Addr};

use limiter_core::backend::client_address;
use limiter_core::{ConfigError, IpKey};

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

    /// The group that `address` is in.
    #[inline]
    pub fn group(self, address: IpAddr) -> AddressGroup {
        AddressGroup(match client_address(address) {
            IpAddr::V4(v4) => (v4 & self.v4_mask).into(),
            IpAddr::V6(v6) => (v6 & self.v6_mask).into(),
        })
    }

    /// Whether every group has an `IpKey` of its own.
    pub(crate) fn fit_a_key(self) -> bool {
        self.v6_mask.to_bits() as u64 == 0
    }
}

impl Default for Prefixes {
    fn default() -> Self {
        Self { v4_mask: Ipv4Addr::BROADCAST, v6_mask: Ipv6Addr::from_bits(u128::MAX << 64) }
    }
}

/// The addresses that count as one client under some [`Prefixes`]. It is no plain address, so that a key
/// made from it does not group it again.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct AddressGroup(IpAddr);

impl AddressGroup {
    /// Its first address.
    #[inline]
    pub fn address(self) -> IpAddr {
        self.0
    }
}

/// An `IpKey` has room for a /64, and no longer prefix.
impl From<AddressGroup> for IpKey {
    #[inline]
    fn from(group: AddressGroup) -> Self {
        group.0.into()
    }
}
