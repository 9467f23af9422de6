//! Deleting the rows that have expired, a stretch at a time, round and round the table.

use limiter_core::Nanos;
use limiter_core::backend::MAX_LATENESS;

use crate::tables::{RowId, Tables};

const STRETCH: u32 = 256;
/// Rows looked at for each one added, so that the sweep goes round faster than the table grows.
const ROWS_PER_INSERT: u32 = 4;

#[derive(Default)]
pub(crate) struct Sweep {
    /// The last row that was looked at.
    pub(crate) position: Option<RowId>,
    rows_owed: u32,
}

impl Sweep {
    pub(crate) fn note_inserts(&mut self, rows: u32) {
        self.rows_owed += rows * ROWS_PER_INSERT;
    }

    pub(crate) fn ask_for_stretch(&mut self) {
        self.rows_owed = self.rows_owed.max(STRETCH);
    }

    pub(crate) fn is_due(&self) -> bool {
        self.rows_owed >= STRETCH
    }

    /// Looks at the rows that are owed. If a quarter of them had expired, there are likely to be more.
    pub(crate) fn run(&mut self, tables: &Tables, now: Nanos) -> rusqlite::Result<()> {
        let (rows, start) = (std::mem::take(&mut self.rows_owed), self.position.unwrap_or(0));
        // A waiter can be charged a little in the past.
        let (deleted, end) = tables.delete_expired(start, rows, now - MAX_LATENESS)?;
        self.position = Some(end.unwrap_or(0));
        // The table's end can cut a stretch short, which then says little.
        if deleted >= rows as usize / 4 || end.is_none() && start > 0 {
            self.ask_for_stretch();
        }
        Ok(())
    }
}
