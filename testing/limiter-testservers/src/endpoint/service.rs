//! The rules of each service, from its documentation unless a comment says otherwise.

use super::hashing::Hashing;

/// A service that an [`Endpoint`](super::Endpoint) imitates.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Service {
    /// AWS ElastiCache Serverless. A script needs a key, has one slot, and cannot call `TIME`.
    ElastiCacheServerless,
    /// A clustered Redis Enterprise or Redis Cloud database with the standard hashing policy.
    RedisEnterprise,
    /// Azure Managed Redis with the Enterprise clustering policy.
    AzureEnterprise,
    /// Upstash, which has no slots. Only the first backend is used.
    Upstash,
    /// Envoy's Redis proxy of early 2025. A script goes to the server of its first key.
    Envoy,
    /// The same with `enable_hashtagging`.
    EnvoyWithHashTags,
}

impl Service {
    /// Every service.
    pub const ALL: [Self; 6] = [
        Self::ElastiCacheServerless,
        Self::RedisEnterprise,
        Self::AzureEnterprise,
        Self::Upstash,
        Self::Envoy,
        Self::EnvoyWithHashTags,
    ];

    pub(super) fn rules(self) -> Rules {
        match self {
            Self::ElastiCacheServerless => ELASTICACHE_SERVERLESS,
            // Azure runs Redis Enterprise, and documents the same limits.
            Self::RedisEnterprise | Self::AzureEnterprise => REDIS_ENTERPRISE,
            Self::Upstash => UPSTASH,
            Self::Envoy => ENVOY,
            Self::EnvoyWithHashTags => Rules { hashing: Hashing::FirstBraces, ..ENVOY },
        }
    }
}

/// In an error's text, `{0}` is the command's name and `{1}` its first argument. `{first}` and
/// `{other}` are keys in different slots. Where a rule has no error, the thing is allowed.
#[derive(Clone, Copy)]
pub(super) struct Rules {
    pub(super) hashing: Hashing,
    /// Commands, or commands with a subcommand, that get `unsupported_error`.
    pub(super) unsupported: &'static [&'static str],
    pub(super) unsupported_error: &'static str,
    pub(super) cross_slot_error: Option<&'static str>,
    /// Whether `DEL`, `EXISTS`, `MGET`, `TOUCH` and `UNLINK` may cross slots all the same.
    pub(super) splits_commands: bool,
    pub(super) keyless_script_error: Option<&'static str>,
    /// Whether a script's first argument stands in for a missing key.
    pub(super) ignores_key_count: bool,
    pub(super) time_in_script_error: Option<&'static str>,
    pub(super) auth_error: Option<&'static str>,
    /// For any database but 0.
    pub(super) select_error: &'static str,
    /// Without one, a failed backend closes the client's connection.
    pub(super) backend_error: Option<&'static str>,
}

/// Redis's own texts stand in for those that a service does not publish.
const DEFAULT: Rules = Rules {
    hashing: Hashing::FirstBraces,
    unsupported: &["CLUSTER", "CONFIG"],
    unsupported_error: "ERR unknown command '{0}', with args beginning with: {1}",
    cross_slot_error: None,
    splits_commands: true,
    keyless_script_error: None,
    ignores_key_count: false,
    time_in_script_error: None,
    auth_error: None,
    select_error: "ERR DB index is out of range",
    backend_error: None,
};

const ELASTICACHE_SERVERLESS: Rules = Rules {
    unsupported: &["CLIENT ID", "CLIENT LIST", "CLIENT SETINFO", "CONFIG", "KEYS", "SCRIPT KILL"],
    cross_slot_error: Some("CROSSSLOT Keys in request don't hash to the same slot"),
    splits_commands: false,
    keyless_script_error: Some("ERR Lua scripts without any input keys are not supported."),
    // From users' reports of 2024. AWS documents no such rule.
    time_in_script_error: Some("ERR This Redis command is not allowed from script"),
    select_error: "ERR SELECT is not allowed in cluster mode",
    ..DEFAULT
};

const REDIS_ENTERPRISE: Rules = Rules {
    hashing: Hashing::LastBraces,
    // From users' logs.
    cross_slot_error: Some(
        "CROSSSLOT Keys in request don't hash to the same slot \
         (command='{0}', first-key='{first}', violating-key='{other}')",
    ),
    ..DEFAULT
};

const UPSTASH: Rules = Rules {
    hashing: Hashing::Nothing,
    // From users' logs.
    select_error: "ERR Only 0th database is supported! Selected DB: {1}",
    ..DEFAULT
};

const ENVOY: Rules = Rules {
    hashing: Hashing::WholeKey,
    unsupported: &[
        "CLIENT", "CLUSTER", "CONFIG", "DBSIZE", "FLUSHALL", "FLUSHDB", "HELLO", "INFO", "KEYS",
        "SCAN", "SCRIPT", "SELECT",
    ],
    keyless_script_error: Some("wrong number of arguments for '{0}' command"),
    ignores_key_count: true,
    auth_error: Some("ERR Client sent AUTH, but no password is set"),
    backend_error: Some("upstream failure"),
    ..DEFAULT
};
