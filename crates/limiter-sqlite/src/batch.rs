//! The jobs of one transaction. Each key is read once and written once, however many are on it.

use std::borrow::Cow;
use std::sync::Arc;

use ahash::AHashMap;
use limiter_core::backend::{MAX_LATENESS, SteadyClock};
use limiter_core::{Nanos, Outage};
use limiter_store::backend::{Action, Goal, Record, Step, StoredKey, Verdicts};
use smallvec::SmallVec;

use crate::clock::Time;
use crate::error::FileError;
use crate::tables::{RowId, Tables};

/// Further jobs go in the next transaction, so that even a slow build ends each well within the
/// deadline.
const MOST_BYTES: usize = 256 << 10;

/// What stays the same from one batch to the next.
pub(crate) struct BatchSettings {
    pub(crate) prefix: String,
    pub(crate) max_bytes: u64,
    pub(crate) engine_clock: SteadyClock,
}

pub(crate) struct Batch<'a> {
    tables: &'a Tables,
    settings: &'a BatchSettings,
    time: &'a Time,
    positions: AHashMap<&'a StoredKey, usize>,
    rows: Vec<Row<'a>>,
    bytes_read: usize,
    is_file_full: Option<bool>,
}

struct Row<'a> {
    key: &'a StoredKey,
    /// Where it is and what it holds, if it is in the file.
    stored: Option<(RowId, Vec<u8>)>,
    record: Result<Record, Outage>,
    may_have_changed: bool,
}

/// What came of a job.
pub(crate) struct Applied {
    pub(crate) verdicts: Result<Verdicts, Outage>,
    /// The rows that it depends on.
    rows: SmallVec<usize, 2>,
}

impl BatchSettings {
    pub(crate) fn stored_name<'a>(&self, name: &'a str) -> Cow<'a, str> {
        if self.prefix.is_empty() { name.into() } else { format!("{}{name}", self.prefix).into() }
    }
}

impl<'a> Batch<'a> {
    pub(crate) fn new(tables: &'a Tables, settings: &'a BatchSettings, time: &'a Time) -> Self {
        let (positions, rows) = Default::default();
        Self { tables, settings, time, positions, rows, bytes_read: 0, is_file_full: None }
    }

    pub(crate) fn is_long(&self) -> bool {
        self.bytes_read >= MOST_BYTES
    }

    /// Whether a job was turned away because the file is at its ceiling.
    pub(crate) fn has_met_ceiling(&self) -> bool {
        self.is_file_full == Some(true)
    }

    /// Takes all of the job's steps, or none.
    pub(crate) fn apply(&mut self, job: &'a [Step]) -> Result<Applied, FileError> {
        let rows =
            job.iter().map(|step| self.find(&step.key)).collect::<Result<SmallVec<_, 2>, _>>()?;
        for (step, &row) in job.iter().zip(&rows) {
            let Row { stored, record, .. } = &mut self.rows[row];
            let obstacle = match record {
                Err(_) if step.action == Action::Reset => {
                    *record = Ok(Record::default());
                    None
                }
                Err(outage) => Some(*outage),
                Ok(_) if stored.is_none() && can_add(step) => {
                    self.is_file_full()?.then_some(Outage::Rejected)
                }
                Ok(_) => None,
            };
            if let Some(outage) = obstacle {
                return Ok(Applied { verdicts: Err(outage), rows });
            }
        }
        let mut is_vetoed = false;
        let verdicts = job.iter().zip(&rows).filter_map(|(step, &row)| {
            let (step, row) = (self.on_file_clock(step), &mut self.rows[row]);
            row.may_have_changed |= !only_looks(&step);
            row.record.as_mut().ok()?.apply_step(&step, self.time.now, &mut is_vetoed)
        });
        Ok(Applied { verdicts: Ok(verdicts.collect()), rows })
    }

    fn find(&mut self, key: &'a StoredKey) -> Result<usize, FileError> {
        let (bytes, position) =
            (key.bytes(), *self.positions.entry(key).or_insert(self.rows.len()));
        if position == self.rows.len() {
            let stored = self.tables.record(
                &self.settings.stored_name(key.name()),
                bytes,
                <[u8]>::to_vec,
            )?;
            let record = stored.as_ref().map_or(Ok(Record::default()), |(_, bytes)| {
                self.bytes_read += bytes.len();
                Record::from_bytes(bytes, self.time.wall_clock)
            });
            self.rows.push(Row { key, stored, record, may_have_changed: false });
        }
        Ok(position)
    }

    fn is_file_full(&mut self) -> Result<bool, FileError> {
        if self.is_file_full.is_none() {
            self.is_file_full = Some(self.tables.used_bytes()? >= self.settings.max_bytes);
        }
        Ok(self.has_met_ceiling())
    }

    fn on_file_clock(&self, step: &Step) -> Step {
        let spec = match self.time.wall_clock {
            None => step.spec.prepared(|spec| spec.as_stored(None)),
            wall_clock => Arc::new(step.spec.as_stored(wall_clock)),
        };
        let mut start = step.start;
        if start.used > 0 {
            start.at = self.time.now - (self.settings.engine_clock.now() - start.at);
        }
        Step { key: step.key.clone(), spec, start, action: step.action }
    }

    /// Finds out which rows have changed.
    pub(crate) fn into_changes(self) -> Changes<'a> {
        let now = self.time.now;
        let change = |Row { key, stored, record, may_have_changed }| {
            let record: Record = record.ok().filter(|_| may_have_changed)?;
            let expires_at = record.expires_at();
            let is_live = expires_at > Nanos::ZERO && expires_at + MAX_LATENESS > now;
            match (stored, is_live.then(|| record.to_bytes())) {
                (None, Some(new)) => Some(Change::Insert(key, expires_at, new)),
                (Some((id, old)), Some(new)) => {
                    (new != old).then_some(Change::Update(id, expires_at, new))
                }
                (stored, None) => stored.map(|(id, _)| Change::Delete(id)),
            }
        };
        Changes { by_row: self.rows.into_iter().map(change).collect(), settings: self.settings }
    }
}

fn only_looks(step: &Step) -> bool {
    matches!(step.action, Action::Decide(demand) if demand.goal <= Goal::Check)
}

/// Whether it can make the file longer by a key. An operator's block always may.
fn can_add(step: &Step) -> bool {
    matches!(step.action, Action::Decide(_) | Action::Settle { .. } | Action::Renew(_))
        && !only_looks(step)
}

pub(crate) struct Changes<'a> {
    by_row: Vec<Option<Change<'a>>>,
    settings: &'a BatchSettings,
}

enum Change<'a> {
    Insert(&'a StoredKey, Nanos, Vec<u8>),
    Update(RowId, Nanos, Vec<u8>),
    Delete(RowId),
}

impl Changes<'_> {
    pub(crate) fn is_empty(&self) -> bool {
        self.by_row.iter().all(Option::is_none)
    }

    /// Whether a job's verdicts hold only if these are committed.
    pub(crate) fn bear_on(&self, job: &Applied) -> bool {
        job.rows.iter().any(|&row| self.by_row[row].is_some())
    }

    /// Returns the number of new rows.
    pub(crate) fn write(&self, tables: &Tables) -> rusqlite::Result<u32> {
        let mut inserts = 0;
        for change in self.by_row.iter().flatten() {
            match change {
                Change::Insert(key, expires_at, bytes) => {
                    tables.insert(
                        &self.settings.stored_name(key.name()),
                        key.bytes(),
                        *expires_at,
                        bytes,
                    )?;
                    inserts += 1;
                }
                Change::Update(id, expires_at, bytes) => tables.update(*id, *expires_at, bytes)?,
                Change::Delete(id) => tables.delete(*id)?,
            }
        }
        Ok(inserts)
    }
}
