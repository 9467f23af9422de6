//! What a table can learn of any key, by watching it hash itself.

use std::any::Any;
use std::hash::{Hash, Hasher};
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr};

use crate::IpKey;
use crate::{Key, KeyRef};

/// What an allocator adds to a block, with its rounding.
const ALLOCATION_BYTES: usize = 24;

/// For text or a number, all of this is worked out when it is compiled, but for one addition.
#[derive(Default)]
struct Probe {
    len: usize,
    allocations: usize,
    address: Option<IpKey>,
}

impl Probe {
    #[inline(always)]
    fn of(key: &(impl Hash + ?Sized)) -> Self {
        let mut probe = Self::default();
        key.hash(&mut probe);
        probe
    }
}

macro_rules! count_numbers {
    ($($method:ident: $type:ty),*) => {$(
        #[inline(always)]
        fn $method(&mut self, _: $type) {
            self.len += size_of::<$type>();
        }
    )*};
}

impl Hasher for Probe {
    fn finish(&self) -> u64 {
        0
    }

    #[inline(always)]
    fn write(&mut self, bytes: &[u8]) {
        self.len += bytes.len();
        self.allocations += 1;
    }

    count_numbers!(write_u16: u16, write_u32: u32, write_u64: u64, write_u128: u128);

    /// Text ends with this byte, which is no part of it.
    #[inline(always)]
    fn write_u8(&mut self, byte: u8) {
        self.len += usize::from(byte != 0xff);
    }

    /// Nor is a slice's length.
    #[inline(always)]
    fn write_usize(&mut self, _: usize) {}

    #[inline(always)]
    fn write_i128(&mut self, hashed: i128) {
        self.address = IpKey::from_hashed(hashed);
        self.len += if self.address.is_some() { size_of::<IpKey>() } else { size_of::<i128>() };
    }
}

#[inline(always)]
pub(super) fn key_len(key: &(impl Hash + ?Sized)) -> usize {
    Probe::of(key).len
}

/// About how much `key` has on the heap, once it is a `K`.
#[inline]
pub(super) fn heap_bytes<K>(key: &(impl Hash + ?Sized)) -> usize {
    if !std::mem::needs_drop::<K>() {
        return 0;
    }
    let Probe { len, allocations, .. } = Probe::of(key);
    len + allocations * ALLOCATION_BYTES
}

/// The address that `key` is, or that it holds as an [`IpKey`].
pub(super) fn address<K: Key>(key: &K) -> Option<IpKey> {
    let any: &dyn Any = key;
    (any.downcast_ref::<IpAddr>().copied())
        .or_else(|| any.downcast_ref::<Ipv6Addr>().map(|&v6| v6.into()))
        .or_else(|| any.downcast_ref::<Ipv4Addr>().map(|&v4| v4.into()))
        .or_else(|| any.downcast_ref().map(SocketAddr::ip))
        .map_or_else(|| Probe::of(key).address, |address| Some(address.into()))
}

/// [`address`] for a key that is only borrowed.
pub(super) fn borrowed_address<K: Key>(key: &(impl KeyRef<K> + ?Sized)) -> Option<IpKey> {
    // The standard library's addresses own nothing, and so are free to copy.
    if std::mem::needs_drop::<K>() { Probe::of(key).address } else { address(&key.to_key()) }
}
