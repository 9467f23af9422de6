use std::fmt::Display;
use std::hash::{Hash, Hasher};
use std::io::Write;
use std::net::IpAddr;
use std::sync::Arc;

use limiter_core::IpKey;
use limiter_core::backend::client_address;
use sha2::{Digest, Sha256};
use smallvec::SmallVec;

const LONGEST_VERBATIM: usize = 64;

/// What a limiter in a store can be keyed by. Keys with the same bytes share a
/// limit. Numbers and addresses are their usual text.
///
/// ```
/// use limiter_store::StoreKey;
///
/// struct Seat { team: u32, user: u32 }
///
/// impl StoreKey for Seat {
///     fn key_bytes(&self) -> impl AsRef<[u8]> {
///         format!("{}/{}", self.team, self.user)
///     }
/// }
/// assert_eq!(Seat { team: 7, user: 42 }.key_bytes().as_ref(), b"7/42");
/// ```
pub trait StoreKey {
    /// Whether [`key_bytes`](Self::key_bytes) is the key's plain text. If not, the same client has
    /// another key as text, and a limiter that takes any type of key could mix the two up.
    const IS_PLAIN: bool = true;

    /// Any bytes, of any length. They must be the same in every process.
    fn key_bytes(&self) -> impl AsRef<[u8]>;

    /// The client's address, if the key is one. With it, one network cannot fill a table in
    /// memory.
    fn key_address(&self) -> Option<IpKey> {
        None
    }
}

macro_rules! keys {
    (|$key:ident| $bytes:expr, for $($type:ty),*) => {$(
        impl StoreKey for $type {
            #[inline]
            fn key_bytes(&self) -> impl AsRef<[u8]> {
                let $key = self;
                $bytes
            }
        }
    )*};
}

keys!(|key| key, for str, String, [u8], Vec<u8>);
keys!(|key| SmallVec::<u8, 40>::from(itoa::Buffer::new().format(*key).as_bytes()), for u8, u16, u32, u64, u128, usize, i8, i16, i32, i64, i128, isize);

/// The text of `key`, which is `address`. `Display` would take longer than the decision.
fn address_text(key: impl Display, address: IpAddr) -> SmallVec<u8, 48> {
    let mut text = SmallVec::new();
    if let IpAddr::V4(v4) = address {
        for octet in v4.octets() {
            text.extend(itoa::Buffer::new().format(octet).bytes().chain(*b"."));
        }
        text.pop();
    } else {
        write!(text, "{key}").expect("a vector takes any bytes");
    }
    text
}

impl StoreKey for IpKey {
    fn key_bytes(&self) -> impl AsRef<[u8]> {
        address_text(self, self.address())
    }

    fn key_address(&self) -> Option<IpKey> {
        Some(*self)
    }
}

impl StoreKey for IpAddr {
    fn key_bytes(&self) -> impl AsRef<[u8]> {
        let address = client_address(*self);
        address_text(address, address)
    }

    fn key_address(&self) -> Option<IpKey> {
        Some((*self).into())
    }
}

impl<const N: usize> StoreKey for [u8; N] {
    fn key_bytes(&self) -> impl AsRef<[u8]> {
        self
    }
}

macro_rules! keys_behind {
    ($($pointer:ty),*) => {$(
        impl<K: StoreKey + ?Sized> StoreKey for $pointer {
            const IS_PLAIN: bool = K::IS_PLAIN;

            fn key_bytes(&self) -> impl AsRef<[u8]> {
                K::key_bytes(self)
            }

            fn key_address(&self) -> Option<IpKey> {
                K::key_address(self)
            }
        }
    )*};
}

keys_behind!(&K, Box<K>, Arc<K>);

/// A key as stores keep it: up to 64 bytes as they are, and a longer one as its SHA-256 in hex.
#[derive(Clone, Eq)]
#[repr(C)]
pub struct KeyBytes {
    /// Zeros after the first `len`. Nothing is on the heap, so that no decision has to allocate.
    bytes: [u8; LONGEST_VERBATIM],
    len: u8,
    is_digest: bool,
    /// A table learns a key's network from its hash.
    address: Option<IpKey>,
}

impl KeyBytes {
    /// The stored form of `key`.
    #[inline(always)]
    pub fn of(key: &(impl StoreKey + ?Sized)) -> Self {
        Self { address: key.key_address(), ..Self::stored(key.key_bytes().as_ref(), false) }
    }

    /// A key that a store has read back.
    #[inline(always)]
    pub fn stored(bytes: &[u8], is_digest: bool) -> Self {
        let mut key = Self { bytes: [0; _], len: bytes.len() as u8, is_digest, address: None };
        match key.bytes.get_mut(..bytes.len()) {
            Some(start) => start.copy_from_slice(bytes),
            None => key.fill_with_digest(bytes),
        }
        key
    }

    #[cold]
    fn fill_with_digest(&mut self, long: &[u8]) {
        hex::encode_to_slice(Sha256::digest(long), &mut self.bytes).expect("it has 64 digits");
        (self.len, self.is_digest) = (LONGEST_VERBATIM as u8, true);
    }

    #[inline(always)]
    fn words(&self) -> impl Iterator<Item = u64> {
        self.bytes.as_chunks().0.iter().map(|&word| u64::from_ne_bytes(word))
    }

    /// The key, or its digest.
    #[inline]
    pub fn as_bytes(&self) -> &[u8] {
        &self.bytes[..self.len.into()]
    }

    /// Whether the key was too long to keep.
    pub fn is_digest(&self) -> bool {
        self.is_digest
    }
}

impl PartialEq for KeyBytes {
    /// Word by word, since a call of `memcmp` would take longer.
    #[inline(always)]
    fn eq(&self, other: &Self) -> bool {
        let differences =
            self.words().zip(other.words()).fold(0, |all, (own, its)| all | (own ^ its));
        differences == 0
            && (self.len, self.is_digest, self.address)
                == (other.len, other.is_digest, other.address)
    }
}

impl Hash for KeyBytes {
    #[inline(always)]
    fn hash<H: Hasher>(&self, hasher: &mut H) {
        let blocks = self.bytes.as_chunks().0.iter().take(usize::from(self.len).div_ceil(16));
        blocks.for_each(|&block| hasher.write_u128(u128::from_ne_bytes(block)));
        hasher.write_u8(self.len);
        self.address.inspect(|address| address.hash(hasher));
    }
}

/// Shows nothing of the key, which may be a secret.
impl std::fmt::Debug for KeyBytes {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("KeyBytes").finish_non_exhaustive()
    }
}

#[test]
fn a_key_of_any_length_keeps_its_bytes_or_becomes_a_digest() {
    let bytes: Vec<u8> = (1..=65).collect();
    for len in 0..=LONGEST_VERBATIM {
        let key = KeyBytes::of(&bytes[..len]);
        assert_eq!((key.as_bytes(), key.is_digest()), (&bytes[..len], false));
        assert_ne!(key, KeyBytes::of(&[&bytes[..len], &[0]].concat()));
    }
    assert_eq!(
        KeyBytes::of(&bytes).as_bytes(),
        b"47e9b736f9001fab14640d9c915574c20669621520371f05a4b50906020dc49f"
    );
}
