//! The step, for every store that runs Rust. `limiter-redis` has the same in Lua.

use std::sync::Arc;

use limiter_core::backend::{MAX_LATENESS, TableState, decide, rescale};
use limiter_core::{Algorithm, Charge, Decision, Nanos};
use smallvec::SmallVec;

use crate::settings::{Lane, Rule, Settings, State};
use crate::step::{Action, Demand, Goal, Mark, Start, Step, Verdict, Verdicts};

/// All that a store keeps for one key under one name.
#[derive(Clone, Debug, Default)]
pub struct Record(SmallVec<[Stored; 1]>);

/// One limit.
#[derive(Clone, Debug)]
struct Stored {
    /// `None` while it is stored alone. See [`Lane`].
    period: Option<Nanos>,
    /// That of the last writer.
    rule: Arc<Rule>,
    /// Under a block, it is as of the block's end.
    state: State,
    /// Of the last write. The limit's time never goes back from it.
    time: Nanos,
    blocked_until: Nanos,
    forget_at: Nanos,
    /// Zero until it gives a receipt.
    epoch: u64,
    last_receipt: u64,
}

impl Record {
    /// Takes the steps of one job, all on this key, when the store's clock reads `clock`.
    pub fn apply(&mut self, job: &[Step], clock: Nanos) -> Verdicts {
        let mut is_vetoed = false;
        let each = job.iter().filter_map(|step| {
            self.step(&step.rule, step.start, step.action, clock, &mut is_vetoed)
        });
        each.collect()
    }

    /// When the record can be dropped.
    pub fn expires_at(&self) -> Nanos {
        self.0.iter().map(|stored| stored.forget_at).max().unwrap_or_default()
    }

    /// Takes `cost` if the key has only this limit, live and not blocked. That is most requests, and
    /// it saves them a third of their time. With `None`, nothing has been done.
    #[inline(always)]
    pub(crate) fn take_plainly(
        &mut self,
        rule: &Arc<Rule>,
        cost: u64,
        now: Nanos,
    ) -> Option<Decision> {
        let [stored] = &mut self.0[..] else { return None };
        let is_plain = Arc::ptr_eq(&stored.rule, rule)
            && stored.period.is_none()
            && (stored.time.max(stored.blocked_until)..stored.forget_at).contains(&now);
        if !is_plain || cost == 0 {
            return None;
        }
        let decision = rule.settings.check(&stored.state, now, cost);
        if decision.is_ok() {
            rule.settings.charge(&mut stored.state, now, cost);
            (stored.time, stored.forget_at) = (now, rule.settings.forget_at(&stored.state));
        }
        Some(decision)
    }

    pub(crate) fn step(
        &mut self,
        rule: &Arc<Rule>,
        start: Start,
        action: Action,
        clock: Nanos,
        is_vetoed: &mut bool,
    ) -> Option<Verdict> {
        let kind = rule.settings.kind();
        let is_kept = |stored: &mut Stored| match action {
            Action::Reset => stored.rule.settings.kind() != kind,
            // A waiter can be charged a little in the past.
            _ => stored.forget_at + MAX_LATENESS > clock,
        };
        self.0.retain(is_kept);
        let (as_of, only_looks) = match action {
            Action::Reset => return None,
            Action::Decide(Demand { as_of, goal, .. }) if as_of > Nanos::ZERO => {
                (as_of.clamp(clock - MAX_LATENESS, clock), goal <= Goal::Check)
            }
            Action::Decide(demand) => (clock, demand.goal <= Goal::Check),
            _ => (clock, false),
        };
        let (index, shared_block, has_others) = self.find(rule);
        let mut loose = match index.map(|index| &self.0[index]) {
            None => Some(Stored::unused(rule, start)),
            Some(stored) if only_looks && !stored.is_under(rule) => Some(stored.clone()),
            Some(_) => None,
        };
        let stored = loose.as_mut().unwrap_or_else(|| &mut self.0[index.expect("it was found")]);
        let now = as_of.max(stored.time);
        let blocked_until = stored.blocked_until.max(shared_block);
        // Whoever blocks a key need not know its plan, so a block leaves the settings as they are.
        let keeps_settings = index.is_some() && matches!(action, Action::Block(_));
        let was_moved = !keeps_settings && stored.move_to(rule, now.max(blocked_until));
        let (verdict, was_written) = stored.take(action, (now, blocked_until), is_vetoed);
        if (was_moved || was_written) && !only_looks {
            if !keeps_settings {
                let is_alone = rule.lane == Lane::Only && !has_others;
                stored.period = (!is_alone).then(|| rule.settings.quota().period_nanos());
            }
            (stored.time, stored.blocked_until) = (now, stored.blocked_until.max(blocked_until));
            stored.forget_at =
                stored.rule.settings.forget_at(&stored.state).max(stored.blocked_until);
            self.0.extend(loose);
        }
        verdict.map(|verdict| Verdict { lag: clock - now, ..verdict })
    }

    /// The limit that `rule` applies to, the longest block on any of its algorithm, and whether that
    /// algorithm has any others.
    #[inline]
    fn find(&self, rule: &Rule) -> (Option<usize>, Nanos, bool) {
        let (kind, period) = (rule.settings.kind(), rule.settings.quota().period_nanos());
        let (mut own, mut alone, mut block, mut count) = (None, None, Nanos::ZERO, 0);
        for (index, stored) in
            self.0.iter().enumerate().filter(|(_, it)| it.rule.settings.kind() == kind)
        {
            (count, block) = (count + 1, block.max(stored.blocked_until));
            match (stored.period, &rule.lane) {
                (None, Lane::OneOf(spans)) if !spans.contains(&stored.rule.settings.span()) => {}
                (None, _) => alone = Some(index),
                (Some(stored_period), _) => {
                    own = own.or((stored_period == period).then_some(index));
                }
            }
        }
        let index = own.or(alone);
        (index, block, count > usize::from(index.is_some()))
    }
}

impl Stored {
    fn unused(rule: &Arc<Rule>, start: Start) -> Self {
        let mut state = rule.settings.fresh();
        if start.used > 0 {
            rule.settings.charge(&mut state, start.at, start.used.min(rule.settings.max_cost()));
        }
        let (time, blocked_until, forget_at) = (start.at, Nanos::ZERO, Nanos::ZERO);
        Self {
            period: None,
            rule: Arc::clone(rule),
            state,
            time,
            blocked_until,
            forget_at,
            epoch: 0,
            last_receipt: 0,
        }
    }

    #[inline]
    fn is_under(&self, rule: &Arc<Rule>) -> bool {
        Arc::ptr_eq(&self.rule, rule) || self.rule.settings == rule.settings
    }

    /// Whether the settings were others.
    #[inline]
    fn move_to(&mut self, rule: &Arc<Rule>, at: Nanos) -> bool {
        if self.is_under(rule) {
            return false;
        }
        if !rescale(&rule.settings, &self.rule.settings, &mut self.state, at) {
            self.epoch = 0;
        }
        self.rule = Arc::clone(rule);
        true
    }

    /// The verdict, if the action decides, and whether anything has changed.
    #[inline]
    fn take(
        &mut self,
        action: Action,
        (now, blocked_until): (Nanos, Nanos),
        is_vetoed: &mut bool,
    ) -> (Option<Verdict>, bool) {
        let (settings, at) = (&self.rule.settings, now.max(blocked_until));
        let is_seat = matches!(settings, Settings::Seats(_));
        match action {
            Action::Decide(demand) => {
                let decision =
                    decide(settings, &self.state, (now, at - now), demand.cost, demand.is_paced);
                *is_vetoed |= decision.is_err() && matches!(demand.goal, Goal::Check | Goal::Guard);
                let passed = decision
                    .ok()
                    .filter(|_| demand.goal >= Goal::Take && !(demand.is_guarded && *is_vetoed));
                let is_charged = passed.is_some() && demand.cost > 0;
                if is_charged {
                    settings.charge(&mut self.state, now, demand.cost);
                }
                let reserved = passed.filter(|_| demand.goal == Goal::Reserve);
                let mark = reserved.map(|allowed| {
                    self.open_receipt(now, demand.cost, allowed.reset_after().into())
                });
                (
                    Some(Verdict { decision, at: now, lag: Nanos::ZERO, block: at - now, mark }),
                    is_charged,
                )
            }
            Action::Settle { mark, actual } => {
                // A seat outlives its record, since its holder renews it.
                let is_valid = is_seat || mark.epoch == self.epoch && mark.epoch != 0;
                if is_valid && actual < mark.cost {
                    settings.refund(&mut self.state, at, &charge_of(mark), mark.cost - actual);
                }
                if is_valid {
                    settings.close_receipt(&mut self.state, &charge_of(mark));
                }
                if actual > mark.cost {
                    settings.charge(&mut self.state, at, actual - mark.cost);
                }
                (None, is_valid || actual > mark.cost)
            }
            Action::Renew(mark) => {
                settings.open_receipt(&mut self.state, &Charge { at: now, ..charge_of(mark) });
                (None, true)
            }
            Action::Block(duration) if now + duration > at => {
                settings.hold(&mut self.state, at, now + duration);
                self.blocked_until = now + duration;
                (None, true)
            }
            Action::Block(_) | Action::Reset => (None, false),
        }
    }

    fn open_receipt(&mut self, at: Nanos, cost: u64, reset_after: Nanos) -> Mark {
        if cost == 0 {
            return Mark { at, cost, reset_after, epoch: 0, tag: 0 };
        }
        if self.epoch == 0 {
            // A seat is found by its number alone, so no two lives may give the same.
            (self.epoch, self.last_receipt) = (fastrand::u64(1..), fastrand::u64(..1 << 62));
        }
        self.last_receipt += 1;
        let mark = Mark { at, cost, reset_after, epoch: self.epoch, tag: self.last_receipt };
        self.rule.settings.open_receipt(&mut self.state, &charge_of(mark));
        mark
    }
}

fn charge_of(mark: Mark) -> Charge {
    Charge { at: mark.at, cost: mark.cost, reset_after: mark.reset_after, receipt: mark.tag }
}

impl TableState for Record {
    #[inline]
    fn forget_at(&self) -> Nanos {
        self.expires_at()
    }

    /// A plan that came with a call may be kept by this key alone, so each limit counts its rule.
    #[inline]
    fn heap_bytes(&self) -> usize {
        let list = if self.0.spilled() { self.0.capacity() * size_of::<Stored>() } else { 0 };
        list + self
            .0
            .iter()
            .map(|it| size_of::<Rule>() + it.rule.settings.heap_bytes(&it.state))
            .sum::<usize>()
    }

    fn compact(&mut self) {
        self.0.iter_mut().for_each(|stored| stored.rule.settings.compact(&mut stored.state));
    }
}
