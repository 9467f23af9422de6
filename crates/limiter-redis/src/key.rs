//! Keys' full names in Redis: `PREFIX{TAG}LETTER:NAME:KEY`.

use std::sync::Arc;

use crc16::{State, XMODEM};
use limiter_store::backend::KeyBytes;
use smallvec::SmallVec;

const CLUSTER_SLOTS: u16 = 16_384;
const TAG_LEN: usize = "{0000}".len();
/// In place of an algorithm's letter, for the turns of the processes that wait for a key.
pub(crate) const TURNS_LETTER: u8 = b'q';

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct KeyName {
    /// A checksum of the user's key. It alone decides the Cluster slot, so braces in a key choose
    /// nothing, and one user's keys under all limits share a slot.
    pub(crate) tag: u16,
    pub(crate) bytes: Arc<[u8]>,
}

impl KeyName {
    pub(crate) fn new(prefix: &str, letter: u8, name: &str, key: &KeyBytes) -> Self {
        let (tag, mut bytes) = (tag_of(key), SmallVec::<u8, 128>::new());
        for piece in [prefix.as_bytes(), b"{", &tag_text(tag), b"}", &[letter, b':']] {
            bytes.extend_from_slice_copy(piece);
        }
        write_name(&mut bytes, name);
        bytes.push(if key.is_digest() { b'#' } else { b':' });
        bytes.extend_from_slice_copy(key.as_bytes());
        Self { tag, bytes: bytes.as_slice().into() }
    }

    /// Redis Enterprise goes by the last braces in a name. So if it has any of the user's, the tag is
    /// repeated at its end.
    pub(crate) fn with_last_tag(self, prefix: &str) -> Self {
        let (tag, rest) = self.bytes[prefix.len()..].split_at(TAG_LEN);
        match has_braces(rest) {
            true => Self { bytes: [&self.bytes, tag].concat().into(), ..self },
            false => self,
        }
    }

    /// The start of the name, which all the keys of one tag share.
    pub(crate) fn up_to_tag(&self, prefix: &str) -> &[u8] {
        &self.bytes[..prefix.len() + TAG_LEN]
    }

    pub(crate) fn slot(&self) -> u16 {
        State::<XMODEM>::calculate(&tag_text(self.tag)) % CLUSTER_SLOTS
    }
}

pub(crate) fn tag_of(key: &KeyBytes) -> u16 {
    State::<XMODEM>::calculate(key.as_bytes())
}

fn has_braces(bytes: &[u8]) -> bool {
    bytes.iter().any(|byte| b"{}".contains(byte))
}

fn tag_text(tag: u16) -> [u8; 4] {
    [12, 8, 4, 0].map(|shift| b"0123456789abcdef"[usize::from(tag >> shift & 0xf)])
}

/// The name then ends at the first `:` or `#`, whatever follows.
fn write_name(bytes: &mut SmallVec<u8, 128>, name: &str) {
    for byte in name.bytes() {
        match byte {
            b'%' => bytes.extend_from_slice_copy(b"%25"),
            b':' => bytes.extend_from_slice_copy(b"%3A"),
            b'#' => bytes.extend_from_slice_copy(b"%23"),
            _ => bytes.push(byte),
        }
    }
}

/// The keys of one limiter, under any algorithm.
pub(crate) struct KeyPattern {
    /// For `SCAN`'s `MATCH`.
    pub(crate) glob: Vec<u8>,
    /// Where the `:` or `#` after the name is.
    separator: usize,
}

impl KeyPattern {
    pub(crate) fn new(prefix: &str, name: &str) -> Self {
        let mut written = SmallVec::new();
        write_name(&mut written, name);
        let escaped = |text: &[u8]| Vec::from_iter(text.iter().flat_map(|&byte| [b'\\', byte]));
        let glob = [
            &*escaped(prefix.as_bytes()),
            b"{????}[^",
            &[TURNS_LETTER],
            b"]:",
            &escaped(&written),
            b"[:#]*",
        ]
        .concat();
        Self { glob, separator: prefix.len() + "{????}?:".len() + written.len() }
    }

    /// The user's key in a name that matches, and may have [a last tag](KeyName::with_last_tag).
    pub(crate) fn user_key(&self, name: &[u8], has_last_tag: bool) -> Option<KeyBytes> {
        let is_tagged = has_last_tag && name.ends_with(b"}");
        let name = &name[..name.len().checked_sub(if is_tagged { TAG_LEN } else { 0 })?];
        let (&separator, key) = name.get(self.separator..)?.split_first()?;
        Some(KeyBytes::stored(key, separator == b'#'))
    }
}
