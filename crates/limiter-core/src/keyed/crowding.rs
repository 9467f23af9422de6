//! Keeping one network from filling a table against everyone else.
//!
//! A network may add a key while it holds less than a few times the room that is left. Alone it
//! therefore stops well short of the ceiling, and the fuller the table, the less any one may hold.
//! What a network holds is judged from a sample of the keys, so that costs no memory.

use crate::IpKey;

/// How many times the free room a network may hold, from the widest to the narrowest. Each stops
/// before the one around it, which leaves room for its neighbours.
const ROOM_MULTIPLES: [f64; 3] = [7.0, 5.0, 3.0];

/// Until a table is this full, no network can be over its share.
pub(super) const CROWDED: f64 = 0.75;

pub(super) const SAMPLE: usize = 32;

/// Fewer keys than this in a sample are chance, and no flood.
const FEWEST_SEEN: usize = 4;

/// Whether a network of `newcomer`'s has had its share of a table that is `fullness` full.
pub(super) fn has_had_its_share(
    newcomer: IpKey,
    sample: impl Iterator<Item = Option<IpKey>>,
    fullness: f64,
) -> bool {
    let (mut sampled, mut seen) = (0, [0; 3]);
    for address in sample {
        let shared = address.map_or(0, |address| address.shared_networks(newcomer));
        seen[..shared].iter_mut().for_each(|count| *count += 1);
        sampled += 1;
    }
    seen.into_iter().zip(ROOM_MULTIPLES).any(|(seen, multiple)| {
        let held = fullness * seen as f64 / f64::from(sampled);
        seen >= FEWEST_SEEN && held >= multiple * (1.0 - fullness)
    })
}
