use std::fmt;
use std::hash::{Hash, Hasher};
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr};

use http::HeaderValue;
use limiter_ipcooldown::{AddressGroup, IpKey};
use sha2::{Digest, Sha256};

/// The most bytes that are kept as they are.
const ROOM: usize = 38;

/// What a client is known by: an address, or any text or bytes that it sent.
///
/// A key always takes 40 bytes and never allocates. Text above 38 bytes is replaced by its SHA-256,
/// so a client cannot make the table large with long keys. No text equals an address.
///
/// ```
/// use limiter_http::ClientKey;
///
/// let address: std::net::IpAddr = "192.0.2.1".parse()?;
/// assert_ne!(ClientKey::from("192.0.2.1"), ClientKey::from(address));
/// assert_ne!(ClientKey::from("a".repeat(9_000)), ClientKey::from("a".repeat(9_001)));
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct ClientKey {
    len: u8,
    /// A [`Kind`], then the content, then zeros.
    bytes: [u8; 1 + ROOM],
}

/// These letters are part of the keys stored in Redis.
#[repr(u8)]
enum Kind {
    Address = b'a',
    Digest = b'd',
    Text = b't',
}

impl ClientKey {
    #[inline]
    fn new(kind: Kind, content: &[u8]) -> Self {
        let mut bytes = [0; 1 + ROOM];
        bytes[0] = kind as u8;
        bytes[1..=content.len()].copy_from_slice(content);
        Self { len: 1 + content.len() as u8, bytes }
    }

    #[inline]
    fn as_bytes(&self) -> &[u8] {
        &self.bytes[..self.len.into()]
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.len == 1
    }

    #[inline]
    fn address(&self) -> Option<IpKey> {
        match *self.as_bytes() {
            [kind, ..] if kind != Kind::Address as u8 => None,
            [_, a, b, c, d] => Some(Ipv4Addr::new(a, b, c, d).into()),
            // A /64 is followed by zeros.
            _ => self.bytes[1..].first_chunk::<16>().map(|&octets| Ipv6Addr::from(octets).into()),
        }
    }
}

impl From<&[u8]> for ClientKey {
    fn from(bytes: &[u8]) -> Self {
        if bytes.len() <= ROOM {
            Self::new(Kind::Text, bytes)
        } else {
            Self::new(Kind::Digest, &Sha256::digest(bytes))
        }
    }
}

macro_rules! from_bytes_of {
    ($($text:ty),*) => {$(
        impl From<$text> for ClientKey {
            fn from(text: $text) -> Self {
                text.as_bytes().into()
            }
        }
    )*};
}

from_bytes_of!(&str, String, &String, &HeaderValue);

impl From<u64> for ClientKey {
    fn from(id: u64) -> Self {
        itoa::Buffer::new().format(id).into()
    }
}

impl From<IpKey> for ClientKey {
    #[inline]
    fn from(key: IpKey) -> Self {
        match key.address() {
            IpAddr::V4(v4) => Self::new(Kind::Address, &v4.octets()),
            IpAddr::V6(v6) => Self::new(Kind::Address, &v6.octets()[..8]),
        }
    }
}

/// Groups addresses as [`IpKey`] does.
impl From<IpAddr> for ClientKey {
    #[inline]
    fn from(address: IpAddr) -> Self {
        IpKey::from(address).into()
    }
}

/// Keeps the whole of the group's prefix, even above 64 bits.
impl From<AddressGroup> for ClientKey {
    #[inline]
    fn from(group: AddressGroup) -> Self {
        match group.address() {
            IpAddr::V6(v6) if v6.to_bits() as u64 != 0 => Self::new(Kind::Address, &v6.octets()),
            address => address.into(),
        }
    }
}

impl Hash for ClientKey {
    #[inline]
    fn hash<H: Hasher>(&self, hasher: &mut H) {
        // An address hashes as one, so that a table can tell its network.
        match self.address() {
            Some(address) if self.len <= 9 => address.hash(hasher),
            Some(address) => (address, &self.as_bytes()[9..]).hash(hasher),
            None => self.as_bytes().hash(hasher),
        }
    }
}

/// Shows nothing of the key, which may be a secret.
impl fmt::Debug for ClientKey {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("ClientKey").finish_non_exhaustive()
    }
}

impl limiter_store::StoreKey for ClientKey {
    const IS_PLAIN: bool = false;

    fn key_bytes(&self) -> impl AsRef<[u8]> {
        self.as_bytes()
    }

    fn key_address(&self) -> Option<IpKey> {
        self.address()
    }
}
