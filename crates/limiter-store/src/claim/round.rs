//! One trip to a shared store, for a waiter and as many of those behind it as may get permits.

use std::future::poll_fn;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::pin::pin;
use std::sync::Arc;
use std::task::{Context, Poll};

use limiter_core::Nanos;
use limiter_core::backend::{MAX_LATENESS, Signal};

use super::attempt::{Attempt, Waiting};
use super::mailbox::{Mail, Mailbox};
use super::outcome::{Outcomes, PartOutcome, undo};
use super::spare::Spare;
use super::{Part, together};
use crate::lines::Waiter;
use crate::settings::AlgorithmKind;

const MOST_WAITERS: usize = 2_048;
/// An answer that took longer says more of a stall than of the distance.
const LONGEST_ROUND_TRIP: Nanos = Nanos(500_000_000);

fn mailbox(waiter: &Waiter) -> &Mailbox {
    waiter.mailbox.as_ref().expect("only such waiters are in a round")
}

/// The waiters that `first` is to ask for besides itself, from the line of `part`. Each has nobody
/// ahead of it, in any of its lines, but the others.
pub(super) fn gather_followers(first: &Waiter, part: &Part) -> Vec<Arc<Waiter>> {
    let (key, mut ranks) = (&part.subject.key, vec![first.rank]);
    let expected = match part.lines().head(key).1 {
        head if head.last_served > 0 => 2 * head.last_served,
        head => (part.subject.plan().permits_in(head.round_trip) / part.cost.max(1)) as usize,
    };
    let mut followers = part.lines().behind(key, first.rank, expected.min(MOST_WAITERS));
    let can_follow = |waiter: &&Arc<Waiter>| {
        let is_next = |part: &Part| {
            let ahead = part.lines().just_ahead_of(&part.subject.key, waiter.rank);
            let is_open = part.is_enforced() && !part.subject.limiter.is_closed();
            is_open && ahead.is_none_or(|ahead| ranks.binary_search(&ahead).is_ok())
        };
        let follows = |it: &Mailbox| it.claim.parts.iter().all(is_next) && it.start_asking(false);
        waiter.mailbox.as_ref().is_some_and(follows).then(|| ranks.push(waiter.rank)).is_some()
    };
    followers.truncate(followers.iter().take_while(can_follow).count());
    followers
}

/// Asks for each of `waiters`, and posts them the answers.
pub(super) async fn run(waiters: Vec<Arc<Waiter>>, waiting: Waiting) {
    let mut round = pin!(ask(&waiters, waiting));
    let poll = |cx: &mut Context<'_>| {
        // A backend, a clock or a recorder is the application's code. The panic hook has reported it.
        catch_unwind(AssertUnwindSafe(|| round.as_mut().poll(cx))).unwrap_or_else(|_| {
            give_up(&waiters);
            Poll::Ready(())
        })
    };
    poll_fn(poll).await;
}

fn give_up(waiters: &[Arc<Waiter>]) {
    let mut answers = Answers::default();
    for waiter in waiters {
        mailbox(waiter).give_up();
        answers.to_wake.extend([&mailbox(waiter).answered, &waiter.signal].map(Arc::clone));
    }
    answers.announce(waiters);
}

async fn ask(waiters: &[Arc<Waiter>], waiting: Waiting) {
    let attempts = waiters.iter().enumerate().map(|(index, waiter)| {
        let Mailbox { claim, goal, .. } = mailbox(waiter);
        Attempt::new(claim, *goal)
            .by_waiter(waiter.rank, Waiting { is_following: index > 0, ..waiting })
    });
    let first_part = &mailbox(&waiters[0]).claim.parts[0];
    let asked_at = first_part.now();
    let all = together::in_order(attempts.collect()).await;
    let now = first_part.now();
    let round_trip = (now - asked_at).min(LONGEST_ROUND_TRIP);
    let served = all.iter().take_while(|outcomes| outcomes.refusal().is_none()).count();
    let first_at = all[0].each[0].at;

    let (mut answers, mut spare, mut is_in_order) = (Answers::default(), None, true);
    for (index, (waiter, mut outcomes)) in waiters.iter().zip(all).enumerate() {
        outcomes.each.iter_mut().for_each(|outcome| outcome.round_trip = round_trip);
        let is_behind = outcomes.each.iter().any(|it| it.is_behind);
        if waiting.takes_turns && !is_behind && (index == 0 || index + 1 == served) {
            note_round(waiter, &outcomes, served);
        }
        let own = mailbox(waiter);
        match (outcomes.refusal(), own.is_gone()) {
            (None, false) => {
                let release_at = now + spacing(&outcomes, first_at, round_trip);
                answers.grant(waiter, outcomes.each, release_at);
            }
            (None, true) => {
                Spare::add(&mut spare, &outcomes);
                undo(&mut outcomes.each);
            }
            (Some(_), true) => {}
            (Some(_), false) => match spare.as_mut().filter(|it| is_in_order && it.covers(own)) {
                Some(spare) => answers.grant(waiter, spare.grant(&own.claim), now),
                None => {
                    is_in_order = false;
                    answers.post(
                        waiter,
                        Mail { outcomes: outcomes.each, release_at: now },
                        !is_behind,
                    );
                }
            },
        }
    }
    if let Some(mut spare) = spare.filter(|_| is_in_order) {
        let mut last = waiters[waiters.len() - 1].rank;
        while let Some(next) = first_part.lines().behind(&first_part.subject.key, last, 1).pop()
            && let Some(own) =
                next.mailbox.as_ref().filter(|it| spare.covers(it) && it.start_asking(false))
        {
            answers.grant(&next, spare.grant(&own.claim), now);
            last = next.rank;
        }
    }
    answers.announce(waiters);
}

/// Answers that have been posted. Nobody is woken until they all have been.
#[derive(Default)]
struct Answers {
    granted: Vec<Arc<Waiter>>,
    to_wake: Vec<Arc<Signal>>,
}

impl Answers {
    fn grant(&mut self, waiter: &Arc<Waiter>, outcomes: Vec<PartOutcome>, release_at: Nanos) {
        self.granted.push(Arc::clone(waiter));
        self.post(waiter, Mail { outcomes, release_at }, true);
    }

    fn post(&mut self, waiter: &Waiter, mail: Mail, is_news: bool) {
        self.to_wake.extend(mailbox(waiter).post(mail, is_news, &waiter.signal));
    }

    fn announce(mut self, asked_for: &[Arc<Waiter>]) {
        Signal::wake(self.to_wake);
        // Here, and the first last, so that the next round need not wait for their tasks to run.
        self.granted.extend(asked_for.iter().filter(|waiter| mailbox(waiter).is_gone()).cloned());
        self.granted.sort_by_key(|waiter| waiter.rank);
        for waiter in self.granted.iter().rev() {
            for part in &mailbox(waiter).claim.parts {
                part.lines().leave(&part.subject.key, waiter, &part.subject.limiter.context);
            }
        }
    }
}

fn note_round(waiter: &Waiter, outcomes: &Outcomes<'_>, served: usize) {
    for (part, outcome) in outcomes.parts.iter().zip(&outcomes.each) {
        let (key, now) = (&part.subject.key, part.now());
        let is_last = part.lines().behind(key, waiter.rank, 1).is_empty();
        part.lines().note(key, |head| {
            (head.round_trip, head.last_served) = (outcome.round_trip, served);
            if served > 0 {
                head.served(outcome.at, now - outcome.lag, now);
                // The store saw as much.
                head.known_until = if is_last { Nanos::ZERO } else { head.known_until };
            }
        });
    }
}

/// How long to hold a waiter back, so that it leaves as long after the first as it was charged. That
/// matters only for a limit that could not have saved up a round trip's permits.
fn spacing(outcomes: &Outcomes<'_>, first_at: Nanos, round_trip: Nanos) -> Nanos {
    let lateness = round_trip + MAX_LATENESS;
    let is_tight = |part: &Part| {
        let plan = part.subject.plan();
        plan.has(AlgorithmKind::LeakyBucket)
            || plan.settings().any(|it| it.span() < lateness + lateness)
    };
    match &outcomes.each[0] {
        own if own.at > first_at && outcomes.parts.iter().any(is_tight) => {
            (own.at - first_at).min(round_trip - own.lag)
        }
        _ => Nanos::ZERO,
    }
}
