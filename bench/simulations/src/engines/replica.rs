//! One engine: its queue, its batch and its memory.

use super::costs::Work;
use super::design::{Policy, Scheduler};
use std::collections::{HashMap, VecDeque};
use tokpace::internals::{Nanos, Submission};

pub struct Sequence {
    pub request: Submission,
    pub arrived: Nanos,
    pub admitted: Option<Nanos>,
    pub cached_tokens: u32,
    pub token_times: Vec<Nanos>,
    input_tokens: u32,
    computed: u32,
    is_in_step: bool,
}

pub struct Replica {
    rules: Scheduler,
    pub waiting: VecDeque<Sequence>,
    pub running: Vec<Sequence>,
    /// The end of its last step.
    pub clock: Nanos,
    pub preemptions: u64,
    steps_since_prompts: u32,
    /// The tokens of each piece of a prompt. The oldest are dropped first, however often they were used.
    cache: HashMap<u64, u32>,
    cache_order: VecDeque<u64>,
    cache_tokens: u64,
}

impl Sequence {
    pub fn new(request: Submission, arrived: Nanos) -> Self {
        let input_tokens = request.input_tokens().max(1);
        let token_times = Vec::with_capacity(request.output_tokens as usize);
        Self {
            request,
            arrived,
            admitted: None,
            cached_tokens: 0,
            token_times,
            input_tokens,
            computed: 0,
            is_in_step: false,
        }
    }

    fn length(&self) -> u32 {
        self.input_tokens + self.token_times.len() as u32
    }

    fn is_decoding(&self) -> bool {
        !self.token_times.is_empty() && self.computed + 1 == self.length()
    }

    fn room(&self, reserves: bool) -> u64 {
        if reserves { self.input_tokens + self.request.output_tokens } else { self.length() + 1 }.into()
    }

    fn read(&mut self, most: u32, work: &mut Work) -> u32 {
        let tokens = most.min(self.length() - self.computed);
        work.prompt_tokens += f64::from(tokens);
        work.attention_pairs += f64::from(tokens) * (f64::from(self.computed) + f64::from(tokens) / 2.0);
        self.computed += tokens;
        self.is_in_step = true;
        tokens
    }
}

impl Replica {
    pub fn new(rules: Scheduler) -> Self {
        let (waiting, running, cache, cache_order) = Default::default();
        let clock = Nanos::ZERO;
        Self {
            rules,
            waiting,
            running,
            clock,
            preemptions: 0,
            steps_since_prompts: 0,
            cache,
            cache_order,
            cache_tokens: 0,
        }
    }

    /// `None` if it has nothing to do.
    pub fn next_start(&self) -> Option<Nanos> {
        if self.running.is_empty() { Some(self.waiting.front()?.arrived.max(self.clock)) } else { Some(self.clock) }
    }

    pub fn used_tokens(&self) -> u64 {
        self.running.iter().map(|sequence| sequence.room(self.rules.reserves)).sum()
    }

    pub fn plan(&mut self, now: Nanos) -> Work {
        let mut used = self.used_tokens();
        while used > self.rules.kv_tokens && self.running.len() > 1 {
            let mut newest = self.running.pop().unwrap();
            used -= newest.room(false);
            newest.computed = 0;
            self.waiting.push_front(newest);
            self.preemptions += 1;
        }
        let mut work = Work::default();
        match self.rules.policy {
            Policy::Chunked => {
                let decoding = self.decode(&mut work);
                self.take_chunks(now, used, self.rules.batch_tokens.saturating_sub(decoding), &mut work);
            }
            Policy::Alternating(steps) if self.steps_since_prompts < steps && !self.running.is_empty() => {}
            Policy::WholePrompts | Policy::Alternating(_) => self.take_whole_prompts(now, used, &mut work),
        }
        self.steps_since_prompts = if work.prompt_tokens > 0.0 { 0 } else { self.steps_since_prompts + 1 };
        if work.prompt_tokens + work.sequences == 0.0 {
            self.decode(&mut work);
        }
        work
    }

    fn decode(&mut self, work: &mut Work) -> u32 {
        for sequence in self.running.iter_mut().filter(|sequence| sequence.is_decoding()) {
            work.sequences += 1.0;
            work.context_tokens += f64::from(sequence.length());
            sequence.computed += 1;
            sequence.is_in_step = true;
        }
        work.sequences as u32
    }

    fn take_chunks(&mut self, now: Nanos, mut used: u64, mut room: u32, work: &mut Work) {
        for sequence in self.running.iter_mut().filter(|sequence| !sequence.is_in_step) {
            room -= sequence.read(room, work);
        }
        while room > 0
            && let Some(sequence) = self.admit(now, &mut used)
        {
            room -= sequence.read(room, work);
        }
    }

    /// The last one may go beyond the limit.
    fn take_whole_prompts(&mut self, now: Nanos, mut used: u64, work: &mut Work) {
        while work.prompt_tokens < f64::from(self.rules.batch_tokens)
            && let Some(sequence) = self.admit(now, &mut used)
        {
            sequence.read(u32::MAX, work);
        }
    }

    fn admit(&mut self, now: Nanos, used: &mut u64) -> Option<&mut Sequence> {
        let Scheduler { slots, kv_tokens, reserves, .. } = self.rules;
        let count = self.running.len();
        let fits = |next: &mut Sequence| count == 0 || *used + next.room(reserves) <= kv_tokens;
        let mut sequence = self.waiting.pop_front_if(|next| next.arrived <= now && count < slots && fits(next))?;
        *used += sequence.room(reserves);
        sequence.computed = self.look_up(&sequence.request).min(sequence.length() - 2.min(sequence.length()));
        if sequence.admitted.is_none() {
            sequence.admitted = Some(now);
            sequence.cached_tokens = sequence.computed;
        }
        self.running.push(sequence);
        self.running.last_mut()
    }

    /// Returns how many leading tokens were in the cache, and puts the others there.
    fn look_up(&mut self, request: &Submission) -> u32 {
        if self.rules.cache_tokens == 0 {
            return 0;
        }
        let found = request.prompt.iter().map_while(|piece| Some(piece.tokens.min(*self.cache.get(&piece.key)?))).sum();
        for piece in &request.prompt {
            self.cache.entry(piece.key).or_insert_with(|| {
                self.cache_order.push_back(piece.key);
                self.cache_tokens += u64::from(piece.tokens);
                piece.tokens
            });
        }
        while self.cache_tokens > self.rules.cache_tokens {
            self.cache_tokens -= u64::from(self.cache.remove(&self.cache_order.pop_front().unwrap()).unwrap());
        }
        found
    }

    /// Ends the step that was planned, and returns the sequences that end with it.
    pub fn finish(&mut self, end: Nanos) -> Vec<Sequence> {
        self.clock = end;
        for sequence in &mut self.running {
            if std::mem::take(&mut sequence.is_in_step) && sequence.computed == sequence.length() {
                sequence.token_times.push(end);
            }
        }
        self.running.extract_if(.., |one| one.token_times.len() == one.request.output_tokens as usize).collect()
    }
}
