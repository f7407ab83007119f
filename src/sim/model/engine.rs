//! Runs a model, step by step, in simulated time.

use super::costs::StepLoad;
use super::description::{EngineModel, Scheduling};
use super::memory::Memory;
use super::meter::{Meter, Sizes};
use crate::record::{Nanos, PromptPiece, ServerLog};
use crate::sim::serving::{Served, Serving, Submission};
use std::collections::{HashSet, VecDeque};

/// Requests that are sent together come in one by one, so an idle engine begins with the first alone.
const BETWEEN_ARRIVALS: Nanos = Nanos::micros(20);

pub struct ModelEngine<'a> {
    model: &'a EngineModel,
    /// The scheduler has not seen these yet.
    arriving: VecDeque<Sequence>,
    waiting: VecDeque<Sequence>,
    /// Oldest first.
    running: Vec<Sequence>,
    /// They end with the last step.
    done: VecDeque<Served>,
    /// Of those that are not running. They are dropped when their turn comes.
    aborted: HashSet<u64>,
    memory: Memory,
    last_arrival: Option<Nanos>,
    last_start: Nanos,
    last_end: Nanos,
    meter: Meter,
    /// Each step with its end, if they are to be kept.
    pub steps: Option<Vec<(Nanos, StepLoad)>>,
}

struct Sequence {
    request: Submission,
    input_tokens: u32,
    arrived: Nanos,
    first_step: Nanos,
    token_times: Vec<Nanos>,
    /// The tokens that are still to be computed before it decodes.
    unread: u32,
    /// `None` until it is first admitted.
    cached_tokens: Option<u32>,
    /// The step in hand gives it a token.
    gets_token: bool,
}

impl Sequence {
    fn reply(&self) -> PromptPiece {
        PromptPiece::reply(self.request.index, self.token_times.len() as u32)
    }

    fn length(&self) -> u32 {
        self.input_tokens.saturating_add(self.token_times.len() as u32)
    }

    /// Takes as much of its prompt into a step as there is room for.
    fn read(&mut self, room: &mut u32, load: &mut StepLoad) {
        let tokens = self.unread.min(*room);
        let before = f64::from(self.length() - self.unread);
        *room -= tokens;
        self.unread -= tokens;
        self.gets_token = self.unread == 0;
        load.prompt_tokens += f64::from(tokens);
        load.attention_pairs += f64::from(tokens) * (before + f64::from(tokens) / 2.0);
        load.prompts += f64::from(self.gets_token);
    }
}

impl<'a> ModelEngine<'a> {
    pub fn new(model: &'a EngineModel) -> Self {
        Self {
            model,
            arriving: VecDeque::new(),
            waiting: VecDeque::new(),
            running: Vec::new(),
            done: VecDeque::new(),
            aborted: HashSet::new(),
            memory: Memory::new(model.kv_cache_tokens),
            last_arrival: None,
            last_start: Nanos::ZERO,
            last_end: Nanos::ZERO,
            meter: Meter::default(),
            steps: None,
        }
    }

    pub fn sizes(&self) -> Sizes {
        self.meter.sizes
    }

    /// Sets its clock and its counts back to zero, and keeps its cache. It must be idle.
    pub fn begin_anew(&mut self) {
        let memory = std::mem::replace(&mut self.memory, Memory::new(None));
        *self = Self { memory, ..Self::new(self.model) };
    }

    /// For a request that reaches the scheduler at this very moment.
    pub fn enqueue(&mut self, mut request: Submission, arrived: Nanos) {
        let input_tokens = request.input_tokens().max(1);
        if self.model.cache_block_tokens.is_none() {
            request.prompt = vec![PromptPiece::own(request.index, input_tokens)];
        }
        self.last_arrival = Some(arrived);
        self.arriving.push_back(Sequence {
            request,
            input_tokens,
            arrived,
            first_step: Nanos::ZERO,
            token_times: Vec::new(),
            unread: 0,
            cached_tokens: None,
            gets_token: false,
        });
    }

    fn is_idle(&self) -> bool {
        self.running.is_empty() && self.waiting.is_empty()
    }

    fn step(&mut self, start: Nanos) {
        self.sample(start);
        let planned_at = if self.model.plans_ahead && !self.is_idle() { self.last_start } else { start };
        while let Some(sequence) = self.arriving.pop_front_if(|sequence| sequence.arrived <= planned_at) {
            self.waiting.push_back(sequence);
        }
        self.preempt();
        let load = self.plan(start);
        if load.tokens() == 0.0 {
            return;
        }
        let end = start + Nanos::from_secs(self.model.costs.ms(&load) / 1e3);
        self.sample(end);
        self.steps.iter_mut().for_each(|steps| steps.push((end, load)));
        self.meter.sizes = self.meter.sizes.max(Sizes {
            sequences: self.running.len() as u64,
            step_tokens: load.tokens() as u64,
            held_tokens: self.memory.held_tokens(),
            ..Sizes::default()
        });
        self.last_start = start;
        self.last_end = end;
        self.hand_out_tokens();
    }

    fn sample(&mut self, until: Nanos) {
        let share = self.model.kv_cache_tokens.map(|all| self.memory.held_tokens() as f64 / all as f64);
        self.meter.sample(until, self.running.len(), self.waiting.len(), share);
    }

    /// The newest sequences give way until each of the others has room for a token.
    fn preempt(&mut self) {
        while self.running.len() > 1 && !self.memory.has_room_for(self.running.len() as u64) {
            let Some(newest) = self.running.pop() else { return };
            self.release(&newest);
            self.meter.preemptions += 1;
            self.waiting.push_front(newest);
        }
    }

    fn plan(&mut self, start: Nanos) -> StepLoad {
        let mut load = StepLoad::default();
        let mut room = self.model.batch_tokens.unwrap_or(u32::MAX);
        let is_mixed = self.model.scheduling == Scheduling::Mixed;
        if is_mixed {
            self.decode(&mut room, &mut load);
        }
        self.running.iter_mut().filter(|sequence| sequence.unread > 0).for_each(|one| one.read(&mut room, &mut load));
        while room > 0
            && let Some(mut sequence) = self.admit(start)
        {
            sequence.read(&mut room, &mut load);
            self.running.push(sequence);
        }
        if !is_mixed && load.prompt_tokens == 0.0 {
            let mut any_number = u32::MAX;
            self.decode(&mut any_number, &mut load);
        }
        load
    }

    fn decode(&mut self, room: &mut u32, load: &mut StepLoad) {
        for sequence in self.running.iter_mut().filter(|sequence| sequence.unread == 0).take(*room as usize) {
            sequence.gets_token = true;
            load.sequences += 1.0;
            load.context_tokens += f64::from(sequence.length());
            *room -= 1;
        }
    }

    fn admit(&mut self, start: Nanos) -> Option<Sequence> {
        while self.waiting.pop_front_if(|next| self.aborted.remove(&next.request.index)).is_some() {}
        let running = self.running.len() as u64;
        let has_slot = self.model.slots.is_none_or(|slots| running < slots.into());
        let fits = |next: &mut Sequence| {
            let needed = || self.memory.needed_by(&next.request.prompt) + next.token_times.len() as u64;
            has_slot && (running == 0 || self.memory.has_room_for(needed() + running + 1))
        };
        let mut sequence = self.waiting.pop_front_if(fits)?;
        let found = self.memory.hold(&sequence.request.prompt);
        self.memory.grow(sequence.token_times.len() as u64);
        // The last token is always computed, since it gives the next.
        let usable = found.min(sequence.length() - 1);
        let cached = self.model.cache_block_tokens.map_or(0, |block| usable / block * block);
        sequence.unread = sequence.length() - cached;
        if sequence.cached_tokens.is_none() {
            sequence.cached_tokens = Some(cached);
            sequence.first_step = start;
            self.meter.prompt_tokens += u64::from(sequence.input_tokens);
            self.meter.cached_tokens += u64::from(cached);
            self.meter.sizes = self.meter.sizes.max(Sizes {
                context_tokens: u64::from(sequence.input_tokens) + u64::from(sequence.request.output_tokens),
                stored_tokens: if cached > 0 { self.memory.stored_tokens() } else { 0 },
                ..Sizes::default()
            });
        }
        Some(sequence)
    }

    fn hand_out_tokens(&mut self) {
        let end = self.last_end;
        let mut count = 0;
        for sequence in self.running.iter_mut().filter(|sequence| sequence.gets_token) {
            if sequence.token_times.is_empty() {
                self.meter.ttft.add(end - sequence.arrived);
                self.meter.prefill.add(end - sequence.first_step);
            }
            sequence.gets_token = false;
            sequence.token_times.push(end);
            count += 1;
        }
        self.memory.grow(count);
        self.meter.generated_tokens += count;
        let has_ended = |sequence: &mut Sequence| sequence.token_times.len() >= sequence.request.output_tokens as usize;
        for sequence in Vec::from_iter(self.running.extract_if(.., has_ended)) {
            self.release(&sequence);
            let Sequence { request, token_times, input_tokens, cached_tokens, .. } = sequence;
            self.done.push_back(Served { index: request.index, token_times, input_tokens, cached_tokens });
        }
    }

    fn release(&mut self, sequence: &Sequence) {
        self.memory.release(&sequence.request.prompt, sequence.reply(), self.model.cache_block_tokens.is_some());
    }
}

impl Serving for ModelEngine<'_> {
    fn submit(&mut self, request: Submission) {
        let in_turn = self.last_arrival.map(|last| last + BETWEEN_ARRIVALS).unwrap_or_default();
        let arrived = in_turn.max(request.sent + Nanos::from_secs(self.model.request_ms / 1e3));
        self.enqueue(request, arrived);
    }

    fn abort(&mut self, index: u64) {
        if let Some(place) = self.running.iter().position(|sequence| sequence.request.index == index) {
            let sequence = self.running.remove(place);
            self.release(&sequence);
        } else if let Some(place) = self.done.iter().position(|served| served.index == index) {
            self.done.remove(place);
        } else {
            self.aborted.insert(index);
        }
    }

    fn run_until(&mut self, limit: Nanos) -> Option<Served> {
        while self.done.is_empty() {
            let start = if self.is_idle() { self.arriving.front()?.arrived.max(self.last_end) } else { self.last_end };
            if start >= limit {
                return None;
            }
            self.step(start);
        }
        self.done.pop_front_if(|_| self.last_end <= limit)
    }

    fn log(&self) -> ServerLog {
        self.meter.log()
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::sim::model::costs::StepCosts;

    fn plain() -> EngineModel {
        let costs = StepCosts { step_ms: 10.0, sequence_ms: 1.0, prompt_token_ms: 0.5, ..StepCosts::default() };
        EngineModel { costs, ..EngineModel::default() }
    }

    /// The milliseconds of each one's tokens. Each is its time of arrival, and its tokens in and out.
    fn token_times(model: &EngineModel, requests: &[(i64, u32, u32)]) -> Vec<Vec<i64>> {
        let mut engine = ModelEngine::new(model);
        for (&(ms, input, output_tokens), index) in requests.iter().zip(0..) {
            let prompt = vec![PromptPiece::named("common", input)];
            engine.enqueue(Submission { index, sent: Nanos::millis(ms), prompt, output_tokens }, Nanos::millis(ms));
        }
        let mut all = Vec::from_iter(std::iter::from_fn(|| engine.run_until(Nanos::NEVER)));
        all.sort_by_key(|served| served.index);
        all.iter().map(|served| served.token_times.iter().map(|at| at.as_millis().round() as i64).collect()).collect()
    }

    #[test]
    fn a_request_waits_for_a_slot() {
        let model = EngineModel { slots: Some(2), ..plain() };
        assert_eq!(token_times(&model, &[(0, 20, 2); 3]), [[30, 42], [30, 42], [62, 73]]);
    }

    #[test]
    fn a_long_prompt_slows_a_reply_in_mixed_steps_and_stops_it_in_others() {
        let requests = [(0, 2, 4), (1, 80, 1)];
        let mixed = EngineModel { batch_tokens: Some(41), ..plain() };
        assert_eq!(token_times(&mixed, &requests), [vec![11, 42, 73, 84], vec![73]]);
        let apart = EngineModel { scheduling: Scheduling::PrefillFirst, batch_tokens: Some(40), ..plain() };
        assert_eq!(token_times(&apart, &requests), [vec![11, 82, 93, 104], vec![71]]);
    }

    #[test]
    fn planning_ahead_costs_a_new_request_one_step() {
        let first_token =
            |plans_ahead| token_times(&EngineModel { plans_ahead, ..plain() }, &[(0, 2, 9), (1, 2, 1)])[1][0];
        assert_eq!([first_token(false), first_token(true)], [23, 34]);
    }

    #[test]
    fn a_full_cache_preempts_the_newest_which_computes_all_its_tokens_again() {
        let model = EngineModel { kv_cache_tokens: Some(44), ..plain() };
        assert_eq!(token_times(&model, &[(0, 20, 3); 2]), [[30, 42, 53], [30, 42, 74]]);
    }

    #[test]
    fn a_prefix_is_reused_in_whole_blocks() {
        let model = EngineModel { cache_block_tokens: Some(16), ..plain() };
        assert_eq!(token_times(&model, &[(0, 40, 1), (100, 40, 1)]), [[30], [114]]);
    }
}
