use core::fmt;
use core::hash::{Hash, Hasher};
use core::net::{IpAddr, Ipv4Addr, Ipv6Addr};

use crate::embedded_ipv4::client_address;

/// IPv4 keys are filed under `ffff:ffff::/32`. That is multicast, so no client has it.
const V4_TAG: u64 = 0xffff_ffff << 32;

/// The upper half of what an [`IpKey`] hashes, by which a table finds one inside any key.
const HASH_TAG: u64 = u64::from_be_bytes(*b"\xffaddress");

/// A client's address as a key of 8 bytes: all of an IPv4 address, or the /64 of an IPv6 one.
///
/// An IPv6 client is given a whole /64 and can take a new address for each request, so anything
/// finer is no limit. An IPv4-mapped or NAT64 address is its IPv4 address.
///
/// ```
/// use limiter_core::IpKey;
/// use std::net::IpAddr;
///
/// let key = |text: &str| IpKey::from(text.parse::<IpAddr>().unwrap());
/// assert_eq!(key("2001:db8::1"), key("2001:db8::2"));
/// assert_eq!(key("::ffff:192.0.2.1"), key("192.0.2.1"));
/// assert_ne!(key("::ffff:192.0.2.1"), key("::ffff:198.51.100.9"));
/// ```
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct IpKey(u64);

impl IpKey {
    /// The key that `Hasher::write_i128` was given, if it was given one.
    #[cfg(feature = "std")]
    #[inline]
    pub(crate) fn from_hashed(hashed: i128) -> Option<Self> {
        ((hashed >> 64) as u64 == HASH_TAG).then_some(Self(hashed as u64))
    }

    /// How many of three ever smaller networks the two share: the /24, /32 and /48 of IPv6, or the
    /// /8, /16 and /24 of IPv4.
    #[cfg(feature = "std")]
    pub(crate) fn shared_networks(self, other: Self) -> usize {
        let prefixes = if self.0 >= V4_TAG { [40, 48, 56] } else { [24, 32, 48] };
        prefixes.iter().filter(|&&bits| (self.0 ^ other.0).leading_zeros() >= bits).count()
    }

    /// The first address of those that share this key.
    pub fn address(self) -> IpAddr {
        if self.0 >= V4_TAG {
            Ipv4Addr::from_bits(self.0 as u32).into()
        } else {
            Ipv6Addr::from_bits(u128::from(self.0) << 64).into()
        }
    }
}

impl Hash for IpKey {
    #[inline]
    fn hash<H: Hasher>(&self, hasher: &mut H) {
        hasher.write_i128((u128::from(HASH_TAG) << 64 | u128::from(self.0)) as i128);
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
