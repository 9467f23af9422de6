use std::net::IpAddr;
use std::sync::Arc;

use crc16::{State, XMODEM};
use limiter_core::ConfigError;
use limiter_core::backend::client_address;
use limiter_ipcooldown::IpKey;
use sha2::{Digest, Sha256};
use smallvec::SmallVec;

const LONGEST_VERBATIM: usize = 64;
const LONGEST_NAME: usize = 128;
const CLUSTER_SLOTS: u16 = 16_384;

/// What a [`RedisLimiter`](crate::RedisLimiter) can be keyed by. Keys with the same bytes share a
/// limit. Numbers and addresses are their usual text.
///
/// ```
/// use limiter_redis::RedisKey;
///
/// struct Seat { team: u32, user: u32 }
///
/// impl RedisKey for Seat {
///     fn key_bytes(&self) -> impl AsRef<[u8]> {
///         format!("{}/{}", self.team, self.user)
///     }
/// }
/// assert_eq!(Seat { team: 7, user: 42 }.key_bytes().as_ref(), b"7/42");
/// ```
pub trait RedisKey {
    /// Any bytes, of any length. They must be the same in every process.
    fn key_bytes(&self) -> impl AsRef<[u8]>;

    /// The client's address, if the key is one. With it, one network cannot fill the table that
    /// decides during an outage.
    fn key_address(&self) -> Option<IpKey> {
        None
    }
}

macro_rules! keys {
    (|$key:ident| $bytes:expr, for $($type:ty),*) => {$(
        impl RedisKey for $type {
            fn key_bytes(&self) -> impl AsRef<[u8]> {
                let $key = self;
                $bytes
            }
        }
    )*};
}

keys!(|key| key, for str, String, [u8], Vec<u8>);
keys!(|key| key.to_string(), for u8, u16, u32, u64, u128, usize, i8, i16, i32, i64, i128, isize);

impl RedisKey for IpKey {
    fn key_bytes(&self) -> impl AsRef<[u8]> {
        self.to_string()
    }

    fn key_address(&self) -> Option<IpKey> {
        Some(*self)
    }
}

impl RedisKey for IpAddr {
    fn key_bytes(&self) -> impl AsRef<[u8]> {
        client_address(*self).to_string()
    }

    fn key_address(&self) -> Option<IpKey> {
        Some((*self).into())
    }
}

impl<const N: usize> RedisKey for [u8; N] {
    fn key_bytes(&self) -> impl AsRef<[u8]> {
        self
    }
}

macro_rules! keys_behind {
    ($($pointer:ty),*) => {$(
        impl<K: RedisKey + ?Sized> RedisKey for $pointer {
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

/// A key's full name in Redis: `PREFIX{TAG}LETTER:NAME:KEY`.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct StoredKey {
    /// A checksum of the user's key. It alone decides the Cluster slot, so braces in a key choose
    /// nothing, and one user's keys under all limits share a slot.
    pub(crate) tag: u16,
    pub(crate) bytes: Arc<[u8]>,
}

impl StoredKey {
    pub(crate) fn slot(&self) -> u16 {
        State::<XMODEM>::calculate(&tag_text(self.tag)) % CLUSTER_SLOTS
    }
}

fn tag_text(tag: u16) -> [u8; 4] {
    [12, 8, 4, 0].map(|shift| b"0123456789abcdef"[usize::from(tag >> shift & 0xf)])
}

/// The keys of one limit.
pub(crate) struct Namespace {
    before_tag: String,
    after_tag: String,
}

impl Namespace {
    pub(crate) fn new(prefix: &str, letter: u8, name: &str) -> Result<Self, ConfigError> {
        if !(1..=LONGEST_NAME).contains(&name.len()) {
            return Err(ConfigError::new("name", name, format_args!("1 to {LONGEST_NAME} bytes")));
        }
        // The name then ends at the first `:` or `#`, whatever follows.
        let name = name.replace('%', "%25").replace(':', "%3A").replace('#', "%23");
        let letter = char::from(letter);
        Ok(Self { before_tag: format!("{prefix}{{"), after_tag: format!("}}{letter}:{name}") })
    }

    pub(crate) fn key(&self, key: &(impl RedisKey + ?Sized)) -> StoredKey {
        match key.key_bytes().as_ref() {
            short if short.len() <= LONGEST_VERBATIM => self.join(b":", short),
            long => self.join(b"#", format!("{:x}", Sha256::digest(long)).as_bytes()),
        }
    }

    fn join(&self, separator: &[u8], key: &[u8]) -> StoredKey {
        let tag = State::<XMODEM>::calculate(key);
        let (before, after) = (self.before_tag.as_bytes(), self.after_tag.as_bytes());
        let mut bytes = SmallVec::<[u8; 128]>::new();
        for piece in [before, &tag_text(tag), after, separator, key] {
            bytes.extend_from_slice(piece);
        }
        StoredKey { tag, bytes: bytes.as_slice().into() }
    }
}
