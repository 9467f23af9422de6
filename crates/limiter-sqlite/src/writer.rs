//! One transaction after another.

use std::panic::{AssertUnwindSafe, catch_unwind};

use limiter_core::backend::SteadyClock;
use limiter_store::backend::{Scanned, Unanswered};

use crate::batch::{Applied, Batch, BatchSettings};
use crate::checkpoint::Checkpoints;
use crate::clock::{FileClock, Time};
use crate::error::FileError;
use crate::queue::{Caller, Operation, Outcome, Output, Queue};
use crate::sweep::Sweep;
use crate::tables::Tables;
use crate::url::Target;
use crate::{SqliteOptions, file};

pub(crate) struct Writer {
    target: Target,
    settings: BatchSettings,
    /// `None` until the file has been opened. The checkpoints end first.
    open: Option<(Checkpoints, Tables)>,
    /// Damage that was found after opening. Nothing more is written.
    damage: Option<FileError>,
    clock: FileClock,
    pub(crate) sweep: Sweep,
    data_version: i64,
}

/// A transaction that has ended.
pub(crate) struct Served {
    /// To be sent once no lock is held, since a caller's waker may make the next call.
    replies: Vec<(Caller, Outcome)>,
    pub(crate) problem: Option<FileError>,
}

impl Served {
    pub(crate) fn reply(self) {
        self.replies.into_iter().for_each(|(caller, outcome)| _ = caller.send(outcome));
    }
}

impl Writer {
    pub(crate) fn new(target: Target, options: &SqliteOptions) -> Self {
        let settings = BatchSettings {
            prefix: options.prefix.clone(),
            max_bytes: target.max_bytes,
            engine_clock: SteadyClock::of(&options.limiter_options()),
        };
        let clock = FileClock::new(options.manual_clock.clone());
        Self {
            target,
            settings,
            open: None,
            damage: None,
            clock,
            sweep: Sweep::default(),
            data_version: 0,
        }
    }

    pub(crate) fn open(&mut self) -> Result<&Tables, FileError> {
        self.damage.clone().map_or(Ok(()), Err)?;
        if self.open.is_none() {
            let tables = file::open(&self.target)?;
            self.open = Some((Checkpoints::new(self.target.path.canonicalize()?), tables));
        }
        Ok(&self.open.as_ref().expect("it has been opened").1)
    }

    pub(crate) fn close(&mut self) {
        self.open = None;
    }

    /// Serves up to `most` calls in one transaction. With `None` the file is locked, and none was taken.
    pub(crate) fn serve(&mut self, queue: &Queue, most: usize) -> Option<Served> {
        let began = self.open().and_then(|tables| Ok(tables.begin()?));
        if began == Err(FileError::Locked) {
            self.look_for_progress(queue);
            return None;
        }
        let (mut calls, mut outcomes) = (queue.take(most), Vec::new());
        // A panic must not leave the file locked against every other process.
        let transact = AssertUnwindSafe(|| self.transact(queue, &calls, &mut outcomes));
        let panicked = |_| Err(FileError::Damaged("a record caused a panic".into()));
        let problem = began
            .and_then(|()| catch_unwind(transact).unwrap_or_else(panicked))
            .unwrap_or_else(|error| {
                self.recover_from(&error);
                outcomes.resize_with(calls.len(), || Err(Unanswered::unapplied(error.outage())));
                Some(error)
            });
        let callers = queue.finish(calls.split_off(outcomes.len()));
        Some(Served { replies: callers.into_iter().zip(outcomes).collect(), problem })
    }

    fn look_for_progress(&mut self, queue: &Queue) {
        let version = self.open.as_ref().and_then(|(_, tables)| tables.data_version().ok());
        let last = version.map(|version| std::mem::replace(&mut self.data_version, version));
        if last != version {
            queue.note_progress();
        }
    }

    fn recover_from(&mut self, error: &FileError) {
        self.sweep = Sweep::default();
        let Some((_, tables)) = &self.open else { return };
        let is_damaged = matches!(error, FileError::Damaged(_) | FileError::Foreign);
        if is_damaged {
            self.damage = Some(error.clone());
            _ = file::leave_as_it_is(&tables.0, true);
        }
        if tables.roll_back().is_err() || is_damaged {
            self.close();
        }
    }

    /// Gives `outcomes` one for each of the first calls. After an error, it has those that still hold.
    /// Returns any problem that only some of the calls had.
    fn transact(
        &mut self,
        queue: &Queue,
        calls: &[Operation],
        outcomes: &mut Vec<Outcome>,
    ) -> Result<Option<FileError>, FileError> {
        let (checkpoints, tables) = self.open.as_mut().expect("a transaction has begun");
        let (last_reading, swept_to) = tables.upkeep()?;
        let time = self.clock.read(last_reading);
        self.sweep.position.get_or_insert(swept_to);

        let (mut batch, mut done) =
            (Batch::new(tables, &self.settings, &time), Vec::with_capacity(calls.len()));
        for call in calls {
            done.push(match call {
                _ if batch.is_long() => break,
                Operation::Apply(job) => Done::Applied(batch.apply(job)?),
                Operation::Probe => Done::Probed,
                Operation::Scan { name, from } => Done::Scanned(tables.scan(
                    &self.settings.stored_name(name),
                    *from,
                    time.expired_up_to(),
                )?),
            });
        }
        let ceiling = batch.has_met_ceiling().then_some(FileError::Full(self.settings.max_bytes));
        let changes = batch.into_changes();

        let mut is_committing = false;
        let committed = changes.write(tables).map_err(FileError::from).and_then(|inserts| {
            self.sweep.note_inserts(inserts);
            let is_saved = done.iter().any(|done| matches!(done, Done::Probed))
                || time.is_to_be_saved(!changes.is_empty() || ceiling.is_some());
            keep_up(tables, &time, &mut self.sweep, is_saved)?;
            is_committing = queue.begin_commit(calls.len());
            if is_committing { Ok(tables.commit()?) } else { Err(FileError::Stalled) }
        });
        checkpoints.after_commit(committed == Err(FileError::DiskFull));
        // A refusal needs no room on the disk.
        let failure = committed.as_ref().err().map(|error| Unanswered {
            outage: error.outage(),
            may_be_applied: is_committing && *error != FileError::DiskFull,
        });
        outcomes.extend(done.into_iter().map(|done| match (done, failure) {
            (Done::Applied(job), Some(failure)) if changes.bear_on(&job) => Err(failure),
            (Done::Applied(job), _) => {
                job.verdicts.map(Output::Verdicts).map_err(Unanswered::unapplied)
            }
            (Done::Probed, failure) => failure.map_or(Ok(Output::Probed), Err),
            (Done::Scanned(keys), _) => Ok(Output::Keys(keys)),
        }));
        committed.map(|()| ceiling)
    }
}

enum Done {
    Probed,
    Applied(Applied),
    Scanned(Scanned),
}

/// Sweeps, and saves the time. A program that runs only for a moment does its share of both.
fn keep_up(
    tables: &Tables,
    time: &Time,
    sweep: &mut Sweep,
    is_saved: bool,
) -> rusqlite::Result<()> {
    if is_saved {
        sweep.ask_for_stretch();
    }
    if sweep.is_due() {
        sweep.run(tables, time.expired_up_to())?;
    }
    if is_saved {
        tables.set_upkeep(time.reading, sweep.position.unwrap_or(0))?;
    }
    Ok(())
}
