//! IPv6 addresses that stand for an IPv4 client.

use core::net::{IpAddr, Ipv4Addr, Ipv6Addr};

/// The IPv4 address that a socket or a translator wrote as `address`.
#[inline]
pub fn translated_ipv4(address: Ipv6Addr) -> Option<Ipv4Addr> {
    match address.segments() {
        // Mapped (RFC 4291), translated (RFC 2765), and NAT64's well-known prefix (RFC 6052).
        [0, 0, 0, 0, 0, 0xffff, ..] | [0, 0, 0, 0, 0xffff, 0, ..] | [0x64, 0xff9b, 0, 0, 0, 0, ..]
        // NAT64's local prefixes (RFC 8215), where they are used as a /96.
        | [0x64, 0xff9b, 1, _, 0, 0, ..] => Some(Ipv4Addr::from_bits(address.to_bits() as u32)),
        _ => None,
    }
}

/// The address under which a client is counted: its IPv4 address, if `address` only carries one.
///
/// All the clients of one translator or Teredo server are in one /64, and would share a limit.
///
/// ```
/// use limiter_core::backend::client_address;
///
/// assert_eq!(client_address("64:ff9b::192.0.2.1".parse()?).to_string(), "192.0.2.1");
/// assert_eq!(client_address("2001:db8::1".parse()?).to_string(), "2001:db8::1");
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[inline]
pub fn client_address(address: IpAddr) -> IpAddr {
    match address {
        IpAddr::V4(_) => address,
        // Teredo (RFC 4380) inverts the bits.
        IpAddr::V6(v6) if matches!(v6.segments(), [0x2001, 0, ..]) => {
            Ipv4Addr::from_bits(!v6.to_bits() as u32).into()
        }
        IpAddr::V6(v6) => translated_ipv4(v6).map_or(address, IpAddr::V4),
    }
}
