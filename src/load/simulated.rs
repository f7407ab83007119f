//! Executes a plan in simulated time. Its slots and its sessions' timers are those of the event loops.

use super::plays::{Plays, TakenTurn, TurnKey};
use super::slots::Slots;
use super::turns::Turns;
use crate::record::{
    Asked, CountSource, Dispatch, Failure, FailureKind, Nanos, PromptPiece, Record, Reply, RunFacts, Share,
    TokenCounts, Usage,
};
use crate::settings::LoadSettings;
use crate::sim::{Served, Serving, Submission};
use crate::workload::{Entry, Plan};
use foldhash::HashMap;
use std::collections::BTreeSet;
use std::iter::Peekable;
use std::ops::ControlFlow;

struct Simulation<'a, E: Iterator> {
    plan: &'a Plan,
    server: &'a mut dyn Serving,
    entries: Peekable<E>,
    slots: Slots,
    /// The next arrival, and when its slot came free.
    upcoming: Option<(Entry, Nanos)>,
    plays: Plays<Entry>,
    /// By index.
    in_flight: HashMap<u64, InFlight>,
    /// When the client gives up on which of those.
    hang_ups: BTreeSet<(Nanos, u64)>,
    now: Nanos,
    /// Of `--duration`.
    end: Nanos,
    ended_in_thought: bool,
}

struct InFlight {
    asked: Asked,
    dispatch: Dispatch,
    turn: Option<TurnKey>,
    hang_up: (Nanos, FailureKind),
}

/// `report` gets each record as it ends, and may cut the run short. The requests in flight then come as cancelled.
pub fn play_out(plan: &Plan, server: &mut dyn Serving, mut report: impl FnMut(Record) -> ControlFlow<()>) -> RunFacts {
    let load = &plan.load;
    let think_time = plan.pause();
    let mut simulation = Simulation {
        plan,
        server,
        entries: plan.entries().peekable(),
        slots: Slots::new(load, Share { rank: 0, ranks: 1 }, None, think_time),
        upcoming: None,
        plays: Plays::new(load),
        in_flight: HashMap::default(),
        hang_ups: BTreeSet::new(),
        now: Nanos::ZERO,
        end: load.duration.map_or(Nanos::NEVER, |duration| duration.0.into()),
        ended_in_thought: false,
    };
    if std::iter::from_fn(|| simulation.next_record()).try_for_each(&mut report).is_break() {
        while let Some(&(_, index)) = simulation.hang_ups.first() {
            simulation.give_up(index, FailureKind::Cancelled).into_iter().for_each(|record| _ = report(record));
        }
    }
    let thinks_between_sessions = think_time > Nanos::ZERO && simulation.entries.peek().is_some();
    let is_thinking = simulation.ended_in_thought || thinks_between_sessions || !simulation.plays.is_empty();
    let offered_for = load.duration.filter(|_| is_thinking).map(|duration| duration.0.into());
    RunFacts { think_time, offered_for, server: simulation.server.log(), ..RunFacts::default() }
}

impl<E: Iterator<Item = Entry>> Simulation<'_, E> {
    fn next_record(&mut self) -> Option<Record> {
        loop {
            self.send_due();
            let next_send = self.next_send();
            let hang_up = self.hang_ups.first().copied().filter(|&(at, _)| at <= next_send);
            let limit = hang_up.map_or(next_send, |(at, _)| at);
            if let Some(served) = self.server.run_until(limit) {
                self.now = self.now.max(served.ended());
                return self.receive(served);
            }
            self.now = limit;
            if let Some((_, index)) = hang_up {
                return self.give_up(index, self.in_flight.get(&index)?.hang_up.1);
            } else if limit == Nanos::NEVER {
                return None;
            }
        }
    }

    fn send_due(&mut self) {
        self.slots.advance(Nanos::ZERO, self.now, self.now);
        loop {
            self.take_arrival();
            if self.plays.next().is_some_and(|(due, _)| due <= self.now) {
                let Some(TakenTurn { key, due, slot_free }) = self.plays.take_next() else { continue };
                let prompt = self.plan.pieces(self.plays.prompts(key), key.turn);
                self.send(due.asked, prompt, due.offset, slot_free, Some(key));
            } else if let Some((entry, slot_free)) = self.upcoming.take_if(|(entry, _)| entry.offset <= self.now) {
                self.begin(entry, slot_free);
            } else {
                break;
            }
        }
        if self.in_flight.is_empty() && self.upcoming.is_none() {
            self.plays.cap_idle_time(self.now);
        }
    }

    fn take_arrival(&mut self) {
        while self.upcoming.is_none() && self.slots.has_one() && self.slots.next_free() < Some(self.end) {
            let Some(entry) = self.entries.next() else { return };
            let slot_free = self.slots.take();
            // A user whose first request would come after the end keeps the slot, and sends nothing.
            self.ended_in_thought |= entry.offset >= self.end;
            self.upcoming = (entry.offset < self.end).then_some((entry, slot_free));
        }
    }

    fn next_send(&mut self) -> Nanos {
        let arrival = self.upcoming.as_ref().map(|(entry, _)| entry.offset);
        let turn = self.plays.next().map(|(due, _)| due);
        let has_more = self.entries.peek().is_some();
        let slot = self.slots.next_change(Nanos::ZERO).filter(|&at| has_more && at < self.end);
        [arrival, turn, slot].into_iter().flatten().min().unwrap_or(Nanos::NEVER)
    }

    fn begin(&mut self, entry: Entry, slot_free: Nanos) {
        let offset = entry.offset;
        match self.plan.sessions {
            Some(_) => self.plays.admit(Turns::of(&entry), entry, offset, slot_free, Nanos::ZERO),
            None => self.send(entry.steps[0].asked, self.plan.pieces(&entry, 0), offset, slot_free, None),
        }
    }

    fn send(&mut self, asked: Asked, prompt: Vec<PromptPiece>, offset: Nanos, slot_free: Nanos, turn: Option<TurnKey>) {
        let load: &LoadSettings = &self.plan.load;
        let mut dispatch = Dispatch { sent: Some(self.now), ..Dispatch::default() };
        dispatch.place(offset, slot_free, load.is_closed_loop());
        let hang_up = match asked.to_be_abandoned {
            true => (self.now + load.request_cancellation_delay.0.into(), FailureKind::Abandoned),
            false => (self.now + load.request_timeout.0.into(), FailureKind::Timeout),
        };
        self.hang_ups.insert((hang_up.0, asked.index));
        self.in_flight.insert(asked.index, InFlight { asked, dispatch, turn, hang_up });
        let output_tokens = asked.output_tokens.max(1);
        self.server.submit(Submission { index: asked.index, sent: self.now, prompt, output_tokens });
    }

    fn receive(&mut self, served: Served) -> Option<Record> {
        let input = Some(served.input_tokens);
        let output = served.token_times.len() as u32;
        let reply = Reply {
            ended: served.ended(),
            usage: Usage { input, output: Some(output), cached: served.cached_tokens, ..Usage::default() },
            finish_reason: Some("length".into()),
            token_times: served.token_times,
            ..Reply::default()
        };
        let tokens = TokenCounts {
            input,
            output,
            output_source: CountSource::Usage,
            in_first_event: 1,
            in_later_events: output.saturating_sub(1),
            ..TokenCounts::default()
        };
        self.finish(served.index, reply, tokens)
    }

    fn give_up(&mut self, index: u64, kind: FailureKind) -> Option<Record> {
        self.server.abort(index);
        let failure = Some(Failure::new(kind, "the client hung up").into());
        self.finish(index, Reply { ended: self.now, failure, ..Reply::default() }, TokenCounts::default())
    }

    fn finish(&mut self, index: u64, reply: Reply, tokens: TokenCounts) -> Option<Record> {
        let InFlight { asked, dispatch, turn, hang_up } = self.in_flight.remove(&index)?;
        self.hang_ups.remove(&(hang_up.0, index));
        let record = Record { asked, dispatch, reply, tokens };
        let is_free = turn.is_none_or(|turn| self.plays.note_end(turn, &record, self.now));
        if is_free && self.plan.load.max_concurrency.is_some() {
            self.slots.release(self.now);
        }
        Some(record)
    }
}
