//! Which of a session's turns are due when, given the replies so far. It reads no clock and knows no text.
//!
//! Its times are from the start of the run.

use crate::record::{Asked, FailureKind, Nanos, Record};
use crate::workload::{Entry, Step, Wait};
use std::collections::BTreeSet;
use std::sync::Arc;

pub struct Turns {
    states: Vec<TurnState>,
    /// By turn, those that wait for it.
    pub followers: Arc<[Vec<usize>]>,
    /// The turns that wait only for their time, by that.
    ready: BTreeSet<(Nanos, usize)>,
    /// How far its timers have moved up. Those that it holds are as if they had not.
    skipped: Nanos,
    in_flight: usize,
    survives_failures: bool,
    is_broken: bool,
}

struct TurnState {
    asked: Asked,
    waits: Vec<Wait>,
    continues: Option<usize>,
    unmet_waits: usize,
    due: Nanos,
    /// Its prompt and reply together, once it has ended.
    context_tokens: u32,
}

/// A turn that is to be sent.
#[derive(Clone, Copy)]
pub struct DueTurn {
    pub turn: usize,
    pub asked: Asked,
    pub offset: Nanos,
}

impl Turns {
    pub fn of(entry: &Entry) -> Self {
        let mut followers = vec![Vec::new(); entry.steps.len()];
        for (turn, step) in entry.steps.iter().enumerate() {
            step.waits.iter().filter_map(|wait| wait.turn).for_each(|earlier| followers[earlier].push(turn));
        }
        Self {
            states: entry.steps.iter().map(TurnState::of).collect(),
            followers: followers.into(),
            ready: BTreeSet::new(),
            skipped: Nanos::ZERO,
            in_flight: 0,
            survives_failures: entry.survives_failures,
            is_broken: false,
        }
    }

    pub fn count(&self) -> usize {
        self.states.len()
    }

    /// With the plan's steps that it was made of.
    pub fn size_in_bytes(&self) -> usize {
        self.count() * (size_of::<TurnState>() + size_of::<Step>())
    }

    pub fn target(&self) -> usize {
        self.states[0].asked.target
    }

    /// Those that wait for no other.
    pub fn first(&self) -> impl Iterator<Item = usize> {
        (0..self.count()).filter(|&turn| self.states[turn].unmet_waits == 0)
    }

    pub fn begin(&mut self, at: Nanos) {
        for (turn, state) in self.states.iter_mut().enumerate() {
            let from_beginning = state.waits.iter().filter(|wait| wait.turn.is_none()).map(|wait| wait.delay);
            state.due = at + from_beginning.max().unwrap_or_default();
            self.ready.extend((state.unmet_waits == 0).then_some((state.due, turn)));
        }
    }

    pub fn next_due(&self) -> Option<Nanos> {
        self.ready.first().map(|&(due, _)| due - self.skipped)
    }

    pub fn take_next(&mut self) -> Option<DueTurn> {
        let (_, turn) = self.ready.pop_first()?;
        Some(self.take(turn))
    }

    /// Those that it waits for must have ended.
    pub fn take(&mut self, turn: usize) -> DueTurn {
        let TurnState { mut asked, continues, due, .. } = self.states[turn];
        if let (Some(place), Some(earlier)) = (&mut asked.turn, continues) {
            place.reusable_tokens = place.reusable_tokens.max(Some(self.states[earlier].context_tokens));
        }
        self.in_flight += 1;
        DueTurn { turn, asked, offset: due - self.skipped }
    }

    /// The waits for this turn count from `at`.
    pub fn note_end(&mut self, turn: usize, record @ Record { asked, dispatch, reply, .. }: &Record, at: Nanos) {
        self.in_flight -= 1;
        self.is_broken |= !self.goes_on_after(record);
        if self.is_broken {
            self.ready.clear();
            return;
        }
        // Reasoning does not go back, and what follows it in the server's cache then matches nothing.
        let output = if reply.reasoned { 0 } else { reply.usage.output.unwrap_or(reply.token_times.len() as u32) };
        self.states[turn].context_tokens = reply.usage.input.unwrap_or(asked.input_tokens).saturating_add(output);

        let took = dispatch.sent.map_or(Nanos::ZERO, |sent| reply.ended - sent);
        for &follower in &self.followers[turn] {
            let state = &mut self.states[follower];
            let left = |wait: &Wait| if wait.is_from_send { wait.delay.since(took) } else { wait.delay };
            let delays = state.waits.iter().filter(|wait| wait.turn == Some(turn)).map(left);
            state.due = state.due.max(at + self.skipped + delays.max().unwrap_or_default());
            state.unmet_waits -= 1;
            self.ready.extend((state.unmet_waits == 0).then_some((state.due, follower)));
        }
    }

    fn goes_on_after(&self, record: &Record) -> bool {
        match record.reply.failure.as_deref() {
            None => true,
            // The model had nothing to say, or the user did not wait for it.
            Some(failure) if matches!(failure.kind, FailureKind::NoTokens | FailureKind::Abandoned) => true,
            // Its later prompts are longer still.
            Some(failure) if failure.is_context_overflow() => false,
            Some(_) => self.survives_failures,
        }
    }

    /// Moves its timers up.
    pub fn skip(&mut self, time: Nanos) {
        self.skipped = self.skipped + time;
    }

    pub fn is_idle(&self) -> bool {
        self.in_flight == 0
    }
}

impl TurnState {
    fn of(step: &Step) -> Self {
        Self {
            asked: step.asked,
            waits: step.waits.clone(),
            continues: step.continues,
            unmet_waits: step.waits.iter().filter(|wait| wait.turn.is_some()).count(),
            due: Nanos::ZERO,
            context_tokens: 0,
        }
    }
}
