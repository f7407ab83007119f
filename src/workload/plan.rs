//! The plan: what is sent, and when. Its entries cost little; their prompts are made only on demand.

use super::adapters::AdapterChoice;
use super::arrivals::Arrivals;
use super::datasets::{PythonRandom, Rows, Trace};
use super::step::{Origin, Step};
use super::streams::{Stream, generator};
use super::synthetic::{Maker, Recipe, Synthetic};
use crate::error::Result;
use crate::protocol::Prompt;
use crate::record::{Nanos, Share, Turn};
use crate::settings::{Api, LoadSettings};
use crate::tokenizer::Words;
use std::sync::Arc;

pub enum Source {
    Synthetic(Box<Synthetic>),
    /// Taken in order, and then again at random.
    Rows(Rows),
    Trace(Box<Trace>),
}

#[derive(Clone)]
pub struct Plan {
    pub source: Arc<Source>,
    pub load: LoadSettings,
    /// How many arrivals the source fills, if that ends the schedule before its time.
    pub runs_out_after: Option<u64>,
    pub api: Api,
    /// How many servers take turns.
    pub targets: usize,
    pub adapters: AdapterChoice,
    pub words: Arc<Words>,
    /// Whether a tokenizer stands behind the prompt lengths.
    pub counted: bool,
    /// The reply length that every request has, whatever the source says.
    pub forced_output_tokens: Option<u32>,
    /// The wait between a reply and the next turn. `None` where there are no conversations.
    pub think_time: Option<Nanos>,
    pub keeps_history: bool,
    pub seed: u64,
    pub text_seed: u64,
    pub is_warm_up: bool,
    /// With one, only that rank's entries are left, each as it is in the whole plan.
    pub share: Option<Share>,
}

/// One place in the schedule: a request, or the turns of a conversation.
pub struct Entry {
    /// From the start of the run.
    pub offset: Nanos,
    /// Never none.
    pub steps: Vec<Step>,
}

fn arrivals(load: &LoadSettings, seed: u64) -> Arrivals {
    Arrivals::new(load, generator(load.arrival_seed.unwrap_or(seed), Stream::Arrivals))
}

/// How many places the schedule has, where that is known and at most `limit`.
pub fn arrivals_within(load: &LoadSettings, seed: u64, limit: u64) -> Option<u64> {
    let counted = || arrivals(load, seed).zip(0..=limit).count() as u64;
    load.is_paced_for_a_time().then(counted).filter(|&count| count <= limit).or(load.num_prompts)
}

impl Plan {
    /// The same lengths with other text, so that the run finds nothing of its own in a cache.
    pub fn warm_up(&self) -> Self {
        let load = self.load.for_warm_up();
        let adapters = self.adapters.in_turn();
        Self { load, runs_out_after: None, adapters, think_time: None, is_warm_up: true, ..self.clone() }
    }

    /// With the count and the cap of its share.
    pub fn own_load(&self) -> LoadSettings {
        let mut load = self.load.clone();
        let cap = self.load.max_concurrency;
        if let Some(share) = self.share {
            load.num_prompts = load.num_prompts.map(|total| share.arrivals(total, cap));
            load.max_concurrency = cap.map(|cap| share.slots(cap));
        }
        load
    }

    pub fn entries(&self) -> impl Iterator<Item = Entry> + Send + '_ {
        let mut lengths = generator(self.seed, Stream::Lengths);
        let mut adapters = generator(self.seed, Stream::Adapters);
        let mut repeats = PythonRandom::new(self.seed);
        let mut index = 0;
        self.offsets().zip(0..self.runs_out_after.unwrap_or(u64::MAX)).filter_map(move |(offset, arrival)| {
            let mut steps = match &*self.source {
                Source::Synthetic(synthetic) => synthetic.draw(arrival, &mut lengths),
                Source::Rows(rows) => rows.draw(arrival, &mut repeats),
                Source::Trace(trace) => vec![trace.draw(arrival, self.words.special_tokens)],
            };
            if self.is_warm_up {
                steps.truncate(1);
                steps.iter_mut().for_each(|step| self.disguise(step));
            }
            let adapter = self.adapters.draw(arrival, &mut adapters);
            let of = steps.len() as u32;
            let mut history_tokens = 0;
            for (step, number) in steps.iter_mut().zip(1..) {
                let asked = &mut step.asked;
                asked.index = index;
                asked.target = (arrival % self.targets as u64) as usize;
                asked.adapter = adapter;
                asked.turn = self.think_time.map(|_| Turn { conversation: arrival, number, of });
                asked.input_estimated = !self.counted;
                asked.input_is_minimum |= asked.images > 0 || (number > 1 && self.keeps_history);
                asked.output_tokens =
                    if self.api.generates() { self.forced_output_tokens.unwrap_or(asked.output_tokens) } else { 0 };
                step.history_tokens = history_tokens;
                history_tokens = if self.keeps_history { step.context_tokens() } else { 0 };
                index += 1;
            }
            self.share
                .is_none_or(|share| share.takes(arrival, self.load.max_concurrency))
                .then_some(Entry { offset, steps })
        })
    }

    /// Each entry with a prompt for each of its steps.
    pub fn requests(&self) -> impl Iterator<Item = Result<(Entry, Vec<Prompt>)>> + Send + '_ {
        let mut maker = Maker::new(&self.words, self.text_seed, self.is_warm_up);
        self.entries().map(move |entry| {
            let prompts = entry.steps.iter().map(|step| match &step.origin {
                Origin::Made(recipe) => maker.make(recipe, step.asked.index),
                Origin::Stored(key) => key.read(),
            });
            let prompts = prompts.collect::<Result<_>>()?;
            Ok((entry, prompts))
        })
    }

    fn offsets(&self) -> Box<dyn Iterator<Item = Nanos> + Send + '_> {
        match &*self.source {
            Source::Trace(trace) if self.load.self_timed => {
                let end = self.load.duration.map(|duration| Nanos::from(duration.0));
                Box::new(
                    trace.times(self.load.trace_speed).take_while(move |&offset| end.is_none_or(|end| offset < end)),
                )
            }
            _ => Box::new(arrivals(&self.load, self.seed)),
        }
    }

    /// Puts random words in the place of a stored prompt.
    fn disguise(&self, step: &mut Step) {
        if let Origin::Stored(_) = step.origin {
            step.origin = Origin::Made(Recipe::like(&step.asked, self.api, self.words.special_tokens));
            step.asked.shared_tokens = 0;
            step.asked.repeats_prompt = false;
        }
    }
}
