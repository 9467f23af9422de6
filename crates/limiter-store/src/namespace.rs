use std::fmt;
use std::hash::{Hash, Hasher};
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, OnceLock};

use limiter_core::backend::StateTable;
use limiter_core::{ConfigError, Options};

use crate::key::KeyBytes;
use crate::lease::stock::Stocks;
use crate::lines::Lines;
use crate::record::Record;

const LONGEST_NAME: usize = 128;

/// The keys under one name in one store. Limiters of that name share it.
pub struct Namespace {
    name: String,
    pub(crate) lines: Lines,
    /// The store, if that is memory, and otherwise what stands in for it during an outage.
    table: OnceLock<StateTable<KeyBytes, Record>>,
    table_options: Options,
    /// Whether `table` is kept in step with a shared store.
    pub(crate) is_followed: AtomicBool,
    /// Once a limiter has leases.
    pub(crate) stocks: OnceLock<Stocks>,
}

impl Namespace {
    /// `table_options` are those of its table in memory.
    ///
    /// # Errors
    ///
    /// If `name` is empty or above 128 bytes.
    pub fn new(name: &str, table_options: Options) -> Result<Self, ConfigError> {
        if !(1..=LONGEST_NAME).contains(&name.len()) {
            return Err(ConfigError::new("name", name, format_args!("1 to {LONGEST_NAME} bytes")));
        }
        Ok(Self {
            name: name.into(),
            lines: Lines::default(),
            table: OnceLock::new(),
            table_options,
            is_followed: false.into(),
            stocks: OnceLock::new(),
        })
    }

    /// The limiter's name in the store.
    pub fn name(&self) -> &str {
        &self.name
    }

    #[inline]
    pub(crate) fn is_followed(&self) -> bool {
        self.is_followed.load(Relaxed)
    }

    #[inline]
    pub(crate) fn table(&self) -> &StateTable<KeyBytes, Record> {
        self.table.get_or_init(|| StateTable::new(&self.table_options))
    }
}

impl fmt::Debug for Namespace {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Namespace").field(&self.name).finish()
    }
}

/// One key under one name.
#[derive(Clone, Debug)]
pub struct StoredKey {
    pub(crate) namespace: Arc<Namespace>,
    pub(crate) bytes: KeyBytes,
}

impl StoredKey {
    /// The limiter's name in the store.
    pub fn name(&self) -> &str {
        self.namespace.name()
    }

    /// The user's key.
    pub fn bytes(&self) -> &KeyBytes {
        &self.bytes
    }
}

impl PartialEq for StoredKey {
    fn eq(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.namespace, &other.namespace) && self.bytes == other.bytes
    }
}

impl Eq for StoredKey {}

impl Hash for StoredKey {
    fn hash<H: Hasher>(&self, hasher: &mut H) {
        (Arc::as_ptr(&self.namespace), &self.bytes).hash(hasher);
    }
}
