//! The script's text, joined from `lua/`.

use std::sync::LazyLock;

pub(super) const SOURCE: &str = concat!(
    include_str!("../../lua/prelude.lua"),
    include_str!("../../lua/layers.lua"),
    include_str!("../../lua/deep_refunds.lua"),
    include_str!("../../lua/log_entries.lua"),
    "local function algorithm_of(letter, head, is_enforced)\n",
    include_str!("../../lua/bucket.lua"),
    include_str!("../../lua/fixed.lua"),
    include_str!("../../lua/sliding.lua"),
    include_str!("../../lua/log.lua"),
    include_str!("../../lua/ban.lua"),
    include_str!("../../lua/seats.lua"),
    "end\n",
    include_str!("../../lua/lanes.lua"),
    include_str!("../../lua/earlier.lua"),
    include_str!("../../lua/turns.lua"),
    include_str!("../../lua/steps.lua"),
    include_str!("../../lua/main.lua"),
);

pub(super) static HASH: LazyLock<String> =
    LazyLock::new(|| redis::Script::new(SOURCE).get_hash().to_owned());
