//! One play of a session: which of its turns are due when, given the replies so far. It reads no clock.
//!
//! Its times are from the start of the run.

use super::drafts::Drafts;
use super::request::Request;
use crate::error::Result;
use crate::protocol::{CarriedReply, KeptReply};
use crate::record::{Asked, FailureKind, Nanos, Record};
use crate::settings::Api;
use crate::workload::{Drafter, Step, Wait};
use std::collections::BTreeSet;
use std::sync::Arc;

pub struct Play {
    pub drafts: Arc<Drafts>,
    api: Api,
    turns: Vec<TurnState>,
    /// Empty where no prompt holds a reply.
    replies: Vec<KeptReply>,
    /// The turns that wait only for their time, by that.
    ready: BTreeSet<(Nanos, usize)>,
    /// How far its timers have moved up. Those that it holds are as if they had not.
    skipped: Nanos,
    in_flight: usize,
    survives_failures: bool,
    is_broken: bool,
    /// `None` where a router's token is not to be sent back.
    session_token: Option<Option<Box<str>>>,
    size_in_bytes: usize,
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

impl Play {
    /// Its first turns are written now.
    pub fn new(drafter: Drafter, returns_session_token: bool) -> Self {
        let steps = &drafter.entry().steps;
        let mut followers = vec![Vec::new(); steps.len()];
        for (turn, step) in steps.iter().enumerate() {
            step.waits.iter().filter_map(|wait| wait.turn).for_each(|earlier| followers[earlier].push(turn));
        }
        let turns = Vec::from_iter(steps.iter().map(TurnState::of));
        let kept = if drafter.entry().holds_replies { turns.len() } else { 0 };
        let mut play = Self {
            api: drafter.api(),
            survives_failures: drafter.entry().survives_failures,
            drafts: Arc::new(Drafts::new(drafter, followers)),
            turns,
            replies: std::iter::repeat_with(KeptReply::default).take(kept).collect(),
            ready: BTreeSet::new(),
            skipped: Nanos::ZERO,
            in_flight: 0,
            is_broken: false,
            session_token: returns_session_token.then_some(None),
            size_in_bytes: 0,
        };
        play.size_in_bytes = play.write_first_turns();
        play
    }

    /// Returns about how much memory it then takes.
    fn write_first_turns(&self) -> usize {
        let first = (0..self.turns.len()).filter(|&turn| self.turns[turn].unmet_waits == 0);
        let with_followers = first.flat_map(|turn| [turn].into_iter().chain(self.drafts.followers[turn].clone()));
        // They have most of their text in common.
        let largest = with_followers.map(|turn| self.drafts.write(turn)).max().unwrap_or_default();
        largest + self.turns.len() * (size_of::<TurnState>() + size_of::<Step>())
    }

    pub fn size_in_bytes(&self) -> usize {
        self.size_in_bytes
    }

    pub fn target(&self) -> usize {
        self.turns[0].asked.target
    }

    pub fn turn_count(&self) -> usize {
        self.turns.len()
    }

    pub fn begin(&mut self, at: Nanos) {
        for (turn, state) in self.turns.iter_mut().enumerate() {
            let from_beginning = state.waits.iter().filter(|wait| wait.turn.is_none()).map(|wait| wait.delay);
            state.due = at + from_beginning.max().unwrap_or_default();
            self.ready.extend((state.unmet_waits == 0).then_some((state.due, turn)));
        }
    }

    pub fn next_due(&self) -> Option<Nanos> {
        self.ready.first().map(|&(due, _)| due - self.skipped)
    }

    /// The turn that is due next, and its request.
    pub fn take_next(&mut self) -> Option<(usize, Result<Request>)> {
        let (_, turn) = self.ready.pop_first()?;
        Some((turn, self.take(turn)))
    }

    /// Those that it waits for must have ended.
    pub fn take(&mut self, turn: usize) -> Result<Request> {
        let TurnState { mut asked, continues, due, .. } = self.turns[turn];
        if let (Some(place), Some(earlier)) = (&mut asked.turn, continues) {
            place.reusable_tokens = place.reusable_tokens.max(Some(self.turns[earlier].context_tokens));
        }
        let token = self.session_token.as_ref().and_then(Option::as_deref);
        let chunks = self.drafts.take(turn)?.assemble(self.api, &mut self.replies, token);
        self.in_flight += 1;
        Ok(Request { offset: due - self.skipped, asked, api: self.api, choices: 1, chunks })
    }

    /// The waits for this turn count from `at`.
    pub fn note_end(&mut self, turn: usize, record @ Record { asked, dispatch, reply, .. }: &Record, at: Nanos) {
        self.in_flight -= 1;
        self.is_broken |= !self.goes_on_after(record);
        if self.is_broken {
            self.ready.clear();
            return;
        }
        if let Some(kept) = self.replies.get_mut(turn) {
            *kept = KeptReply::new(CarriedReply::of(reply));
        }
        if let (Some(held), Some(new)) = (&mut self.session_token, &reply.session_token) {
            *held = Some(new.clone());
        }
        // Reasoning does not go back, and what follows it in the server's cache then matches nothing.
        let output = if reply.reasoned { 0 } else { reply.usage.output.unwrap_or(reply.token_times.len() as u32) };
        self.turns[turn].context_tokens = reply.usage.input.unwrap_or(asked.input_tokens).saturating_add(output);

        let took = dispatch.sent.map_or(Nanos::ZERO, |sent| reply.ended - sent);
        for &follower in &self.drafts.followers[turn] {
            let state = &mut self.turns[follower];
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
