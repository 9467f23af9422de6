use crc16::{State, XMODEM};

use crate::cluster::SLOTS;

/// Which part of a key chooses its slot.
#[derive(Clone, Copy)]
pub(super) enum Hashing {
    /// None of it, so the first backend holds every key.
    Nothing,
    WholeKey,
    /// Redis Cluster's rule: from the first `{` to the next `}`, unless nothing is between them.
    FirstBraces,
    /// Redis Enterprise's greedy `.*{(?<tag>.*)}.*`: up to the last `}`, from the last `{` before
    /// it, even if nothing is between them.
    LastBraces,
}

impl Hashing {
    pub(super) fn slot(self, key: &[u8]) -> usize {
        usize::from(State::<XMODEM>::calculate(self.tag(key).unwrap_or(key))) % SLOTS
    }

    fn tag(self, key: &[u8]) -> Option<&[u8]> {
        match self {
            Self::Nothing => Some(&[]),
            Self::WholeKey => None,
            Self::FirstBraces => {
                let rest = &key[key.iter().position(|&byte| byte == b'{')? + 1..];
                let tag = &rest[..rest.iter().position(|&byte| byte == b'}')?];
                (!tag.is_empty()).then_some(tag)
            }
            Self::LastBraces => {
                let rest = &key[..key.iter().rposition(|&byte| byte == b'}')?];
                Some(&rest[rest.iter().rposition(|&byte| byte == b'{')? + 1..])
            }
        }
    }
}
