//! The tables, and every statement on them.

use limiter_core::Nanos;
use limiter_store::backend::{KeyBytes, ScanCursor, Scanned};
use rusqlite::{Connection, OptionalExtension, Params, Result, Row};

use crate::clock::LastReading;

/// There is no index of expiry times, since each decision would have to write to it.
pub(crate) const SCHEMA: &str = "
CREATE TABLE records (
    id INTEGER PRIMARY KEY,
    name TEXT NOT NULL,
    key BLOB NOT NULL,
    is_digest INTEGER NOT NULL,
    expires_at INTEGER NOT NULL,
    record BLOB NOT NULL,
    UNIQUE (key, name, is_digest)
) STRICT;
CREATE TABLE upkeep (
    time INTEGER NOT NULL,
    wall_time INTEGER NOT NULL,
    uptime INTEGER NOT NULL,
    stepped_at INTEGER NOT NULL,
    ahead_before INTEGER NOT NULL,
    swept_to INTEGER NOT NULL
) STRICT;
INSERT INTO upkeep VALUES (0, 0, 0, 0, 0, 0);";

/// How many rows a page of a scan looks at.
const SCAN_ROWS: u32 = 1_000;

/// A row's `id`. They count up from 1.
pub(crate) type RowId = i64;

pub(crate) struct Tables(pub(crate) Connection);

fn integer(time: Nanos) -> i64 {
    time.0.try_into().unwrap_or(i64::MAX)
}

fn time(row: &Row<'_>, column: usize) -> Result<Nanos> {
    Ok(Nanos(row.get::<_, i64>(column)?.max(0) as u64))
}

impl Tables {
    fn run(&self, statement: &str, parameters: impl Params) -> Result<usize> {
        self.0.prepare_cached(statement)?.execute(parameters)
    }

    fn one<T>(
        &self,
        query: &str,
        parameters: impl Params,
        read: impl FnOnce(&Row<'_>) -> Result<T>,
    ) -> Result<T> {
        self.0.prepare_cached(query)?.query_row(parameters, read)
    }

    /// Reads a little of everything, which finds most damage in a time that does not grow with the file.
    pub(crate) fn probe(&self) -> Result<()> {
        self.upkeep()?;
        self.record("", &KeyBytes::of(""), |_| ())?;
        self.one("SELECT (SELECT min(id) FROM records), (SELECT max(id) FROM records)", (), |_| {
            Ok(())
        })
    }

    /// Takes the write lock, or fails at once.
    pub(crate) fn begin(&self) -> Result<()> {
        self.run("BEGIN IMMEDIATE", ()).map(drop)
    }

    pub(crate) fn commit(&self) -> Result<()> {
        self.run("COMMIT", ()).map(drop)
    }

    /// Some errors have ended the transaction already.
    pub(crate) fn roll_back(&self) -> Result<()> {
        if self.0.is_autocommit() { Ok(()) } else { self.run("ROLLBACK", ()).map(drop) }
    }

    /// A number that changes whenever another connection commits.
    pub(crate) fn data_version(&self) -> Result<i64> {
        self.one("PRAGMA data_version", (), |row| row.get(0))
    }

    pub(crate) fn used_bytes(&self) -> Result<u64> {
        let header = |pragma| self.one(pragma, (), |row| row.get::<_, u32>(0).map(u64::from));
        let pages = header("PRAGMA page_count")?.saturating_sub(header("PRAGMA freelist_count")?);
        Ok(pages * header("PRAGMA page_size")?)
    }

    pub(crate) fn record<T>(
        &self,
        name: &str,
        key: &KeyBytes,
        read: impl FnOnce(&[u8]) -> T,
    ) -> Result<Option<(RowId, T)>> {
        let query = "SELECT id, record FROM records WHERE key = ? AND name = ? AND is_digest = ?";
        let found =
            |row: &Row<'_>| Ok((row.get(0)?, read(row.get_ref(1)?.as_blob().unwrap_or_default())));
        self.one(query, (key.as_bytes(), name, key.is_digest()), found).optional()
    }

    pub(crate) fn insert(
        &self,
        name: &str,
        key: &KeyBytes,
        expires_at: Nanos,
        record: &[u8],
    ) -> Result<()> {
        let row = (name, key.as_bytes(), key.is_digest(), integer(expires_at), record);
        self.run("INSERT OR FAIL INTO records VALUES (NULL, ?, ?, ?, ?, ?)", row).map(drop)
    }

    pub(crate) fn update(&self, id: RowId, expires_at: Nanos, record: &[u8]) -> Result<()> {
        let statement = "UPDATE OR FAIL records SET expires_at = ?, record = ? WHERE id = ?";
        self.run(statement, (integer(expires_at), record, id)).map(drop)
    }

    pub(crate) fn delete(&self, id: RowId) -> Result<()> {
        self.run("DELETE FROM records WHERE id = ?", [id]).map(drop)
    }

    /// The last of the `rows` after `id`, unless the table ends before it.
    fn end_of_stretch(&self, id: RowId, rows: u32) -> Result<Option<RowId>> {
        let query = "SELECT id FROM records WHERE id > ? ORDER BY id LIMIT 1 OFFSET ?";
        self.one(query, (id, rows - 1), |row| row.get(0)).optional()
    }

    /// Of the `rows` after `id`, deletes those that had expired by `time`. Returns how many, and the last
    /// row unless the table has ended.
    pub(crate) fn delete_expired(
        &self,
        id: RowId,
        rows: u32,
        time: Nanos,
    ) -> Result<(usize, Option<RowId>)> {
        let end = self.end_of_stretch(id, rows)?;
        let statement = "DELETE FROM records WHERE id > ? AND id <= ? AND expires_at <= ?";
        Ok((self.run(statement, (id, end.unwrap_or(RowId::MAX), integer(time)))?, end))
    }

    pub(crate) fn scan(&self, name: &str, from: ScanCursor, now: Nanos) -> Result<Scanned> {
        let start = from.position.try_into().unwrap_or(RowId::MAX);
        let end = self.end_of_stretch(start, SCAN_ROWS)?;
        let mut query = self.0.prepare_cached(
            "SELECT key, is_digest FROM records WHERE id > ? AND id <= ? AND name = ? AND expires_at > ?",
        )?;
        let key = |row: &Row<'_>| Ok(KeyBytes::stored(&row.get::<_, Vec<u8>>(0)?, row.get(1)?));
        let keys = query.query_map((start, end.unwrap_or(RowId::MAX), name, integer(now)), key)?;
        let next = end.map(|id| ScanCursor { shard: 0, position: id as u64 });
        Ok(Scanned { keys: keys.collect::<Result<_>>()?, next })
    }

    /// The clocks' last reading, and how far the sweep has come.
    pub(crate) fn upkeep(&self) -> Result<(LastReading, RowId)> {
        let query =
            "SELECT time, wall_time, uptime, stepped_at, ahead_before, swept_to FROM upkeep";
        self.one(query, (), |row| {
            let last = LastReading {
                time: time(row, 0)?,
                wall_time: time(row, 1)?,
                uptime: time(row, 2)?,
                stepped_at: time(row, 3)?,
                ahead_before: time(row, 4)?,
            };
            Ok((last, row.get(5)?))
        })
    }

    pub(crate) fn set_upkeep(&self, last: LastReading, swept_to: RowId) -> Result<()> {
        let [a, b, c, d, e] =
            [last.time, last.wall_time, last.uptime, last.stepped_at, last.ahead_before]
                .map(integer);
        let statement = "UPDATE upkeep SET (time, wall_time, uptime, stepped_at, ahead_before, swept_to) = (?, ?, ?, ?, ?, ?)";
        self.run(statement, [a, b, c, d, e, swept_to]).map(drop)
    }
}
