use std::net::IpAddr;
use std::sync::Arc;

use ipnet::IpNet;
use limiter_core::backend::translated_ipv4;
use limiter_core::{Allowed, ConfigError, Decision, Denied, Nanos, Reason};

/// A set of addresses, given as CIDR blocks or single addresses. Cheap to clone.
///
/// ```
/// use limiter_ipcooldown::Networks;
///
/// let private = Networks::new(["10.0.0.0/8", "fd00::/8", "192.0.2.7"])?;
/// assert!(private.contains("::ffff:10.1.2.3".parse()?));
/// assert!(!private.contains("192.0.2.8".parse()?));
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Networks {
    /// The first and last address of each block: sorted, and no two overlap.
    v4: Arc<[(u32, u32)]>,
    v6: Arc<[(u128, u128)]>,
}

impl Networks {
    /// The union of `blocks`. An IPv4 address is the same as its IPv4-mapped and NAT64 forms.
    ///
    /// # Errors
    ///
    /// If an item is neither a CIDR block nor an address.
    pub fn new(blocks: impl IntoIterator<Item = impl AsRef<str>>) -> Result<Self, ConfigError> {
        let blocks =
            blocks.into_iter().map(|text| parse(text.as_ref())).collect::<Result<Vec<_>, _>>()?;
        let (mut v4, mut v6) = (Vec::new(), Vec::new());
        for block in IpNet::aggregate(&blocks) {
            match block {
                IpNet::V4(block) => {
                    v4.push((block.network().to_bits(), block.broadcast().to_bits()))
                }
                IpNet::V6(block) => {
                    v6.push((block.network().to_bits(), block.broadcast().to_bits()))
                }
            }
        }
        Ok(Self { v4: v4.into(), v6: v6.into() })
    }

    /// Whether `address` is in the set.
    #[inline]
    pub fn contains(&self, address: IpAddr) -> bool {
        match address.to_canonical() {
            IpAddr::V4(v4) => covers(&self.v4, v4.to_bits()),
            IpAddr::V6(v6) => {
                covers(&self.v6, v6.to_bits())
                    || translated_ipv4(v6).is_some_and(|v4| covers(&self.v4, v4.to_bits()))
            }
        }
    }
}

#[inline]
fn covers<T: Copy + Ord>(ranges: &[(T, T)], address: T) -> bool {
    let candidate = ranges.partition_point(|&(_, last)| last < address);
    ranges.get(candidate).is_some_and(|&(first, _)| first <= address)
}

fn parse(text: &str) -> Result<IpNet, ConfigError> {
    let block =
        text.trim().parse::<IpNet>().or_else(|_| text.trim().parse::<IpAddr>().map(IpNet::from));
    let block = block.map_err(|_| {
        ConfigError::new("network", text, r#"a block like "10.0.0.0/8", or an address"#)
    })?;
    let IpNet::V6(v6) = block else { return Ok(block) };
    // A translator's whole prefix names those who come through it, and not all of IPv4.
    let names_ipv4 = v6.prefix_len() > 96 || v6.network().to_ipv4_mapped().is_some();
    Ok(match translated_ipv4(v6.network()) {
        Some(v4) if names_ipv4 => IpNet::new_assert(v4.into(), v6.prefix_len() - 96),
        _ => block,
    })
}

/// Addresses that are always admitted, and addresses that never are. Deny wins.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct IpFilter {
    /// Admitted without being counted.
    pub allow: Networks,
    /// Refused with [`Reason::Forbidden`].
    pub deny: Networks,
}

impl IpFilter {
    /// The decision for a listed address, or `None` if the limit is to decide.
    #[inline]
    pub fn decide(&self, address: IpAddr) -> Option<Decision> {
        if self.deny.contains(address) {
            return Some(Err(Denied::new(Reason::Forbidden, Nanos::NEVER)));
        }
        self.allow.contains(address).then_some(Ok(Allowed::new(u64::MAX, Nanos::ZERO)))
    }
}
