//! The plan: what is sent, and when. Its entries cost little; their prompts are made only on demand.

use super::adapters::AdapterChoice;
use super::arrivals::{Arrivals, spread_starts};
use super::conversations::Conversations;
use super::datasets::PythonRandom;
use super::sessions::{Dealer, Joining};
use super::source::Source;
use super::step::{Entry, Origin, Step};
use super::streams::{Stream, generator};
use super::synthetic::{Maker, Recipe};
use crate::hub::short_hash;
use crate::record::{Nanos, Share, Turn};
use crate::settings::{Api, LoadSettings};
use crate::tokenizer::Words;
use rand::RngExt;
use std::sync::Arc;

/// The least that OpenAI's Responses API takes.
const SHORTEST_RESPONSE: u32 = 16;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Phase {
    Measured,
    /// Single requests of the same lengths, with other text.
    WarmUp,
    /// The requests that bring the contexts of sessions that are joined midway into the cache.
    Priming,
}

/// How a plan's sessions are played.
#[derive(Debug, Clone, Copy)]
pub struct SessionRules {
    /// The mean wait between a reply and the next turn.
    pub think_time: Nanos,
    pub keeps_history: bool,
    pub joining: Option<Joining>,
    /// Each play has a marker, and the next follows it at once.
    pub is_agentx: bool,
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
    /// What a server that is only simulated adds to each message, as a real one's chat template does.
    pub template_tokens: u32,
    /// `None` where requests stand alone.
    pub sessions: Option<SessionRules>,
    pub seed: u64,
    pub text_seed: u64,
    pub phase: Phase,
    /// With one, only that rank's entries are left, each as it is in the whole plan.
    pub share: Option<Share>,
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
        Self { load, runs_out_after: None, adapters, sessions: None, phase: Phase::WarmUp, ..self.clone() }
    }

    /// `None` unless sessions are joined midway.
    pub fn priming(&self) -> Option<Self> {
        let users = self.sessions?.joining?.users;
        let mut load = self.load.for_warm_up();
        load.num_prompts = Some(users);
        let forced_output_tokens = Some(if self.api == Api::Responses { SHORTEST_RESPONSE } else { 1 });
        Some(Self { load, forced_output_tokens, phase: Phase::Priming, ..self.clone() })
    }

    /// How long a user of a closed loop thinks before the next session.
    pub fn pause(&self) -> Nanos {
        let has_users = self.phase == Phase::Measured && self.load.is_closed_loop();
        self.sessions.filter(|rules| has_users && !rules.is_agentx).map_or(Nanos::ZERO, |rules| rules.think_time)
    }

    /// Over how long their first sessions begin. Those that are joined midway are out of step by themselves.
    pub fn spread(&self) -> Option<Nanos> {
        Some(self.pause())
            .filter(|&time| time > Nanos::ZERO && self.sessions.is_some_and(|rules| rules.joining.is_none()))
    }

    pub fn maker(&self) -> Maker {
        Maker::new(self.words.clone(), self.text_seed, self.phase == Phase::WarmUp)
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
        let mut draw = self.drawer();
        let mut adapters = generator(self.seed, Stream::Adapters);
        let mut cancellations = generator(self.seed, Stream::Cancellations);
        let abandoned_share = self.load.request_cancellation_rate.map(|percent| percent / 100.0);
        let mut index = 0;
        self.offsets().zip(0..self.runs_out_after.unwrap_or(u64::MAX)).filter_map(move |(offset, arrival)| {
            let mut steps = draw(arrival);
            let adapter = self.adapters.draw(arrival, &mut adapters);
            let of = steps.len() as u32;
            for (Step { asked, .. }, number) in steps.iter_mut().zip(1..) {
                asked.index = index;
                asked.target = (arrival % self.targets as u64) as usize;
                asked.adapter = adapter;
                asked.turn = asked.turn.map(|turn| Turn { conversation: arrival, number, of, ..turn });
                asked.input_estimated = !self.counted;
                asked.input_is_minimum |= asked.has_media();
                asked.to_be_abandoned = abandoned_share.is_some_and(|share| cancellations.random_bool(share));
                index += 1;
            }
            let is_own = self.share.is_none_or(|share| share.takes(arrival, self.load.max_concurrency));
            (is_own && !steps.is_empty()).then(|| self.entry(arrival, offset, steps))
        })
    }

    /// Gives the steps of each arrival in turn.
    fn drawer(&self) -> impl FnMut(u64) -> Vec<Step> + Send + '_ {
        let mut lengths = generator(self.seed, Stream::Lengths);
        let mut repeats = PythonRandom::new(self.seed);
        let joining = self.sessions.and_then(|rules| rules.joining);
        let mut dealer = None;
        let talks = self.sessions.filter(|_| self.source.corpus().is_none());
        let mut conversations = talks.map(|rules| Conversations::new(rules.think_time, rules.keeps_history));
        move |arrival| {
            let mut steps = match &*self.source {
                Source::Synthetic(synthetic) => synthetic.draw(arrival, &mut lengths),
                Source::Rows(rows) => rows.draw(arrival, &mut repeats),
                Source::Trace(trace) => vec![trace.draw(arrival, self.words.special_tokens)],
                Source::Sessions(corpus) => {
                    let new = || Dealer::new(corpus, joining, generator(self.arrival_seed(), Stream::Joining));
                    dealer.get_or_insert_with(new).deal(arrival, self.phase == Phase::Priming)
                }
            };
            if self.phase == Phase::WarmUp {
                steps.truncate(1);
                steps.iter_mut().for_each(|step| self.disguise(step));
            }
            steps.iter_mut().for_each(|step| self.fit_lengths(step));
            conversations.iter_mut().for_each(|conversations| conversations.link(&mut steps));
            steps
        }
    }

    /// To what the API takes and the flags force.
    fn fit_lengths(&self, Step { asked, longest_input, .. }: &mut Step) {
        if let Some(longest) = self.load.longest_warm_up_reply.filter(|_| self.phase == Phase::WarmUp) {
            asked.output_tokens = asked.output_tokens.min(longest);
        }
        asked.output_tokens =
            if self.api.generates() { self.forced_output_tokens.unwrap_or(asked.output_tokens) } else { 0 };
        // Only the audio is sent.
        if self.api == Api::Transcription {
            asked.input_tokens = 0;
            asked.shared_tokens = 0;
            *longest_input = 0;
        }
    }

    fn entry(&self, arrival: u64, offset: Nanos, steps: Vec<Step>) -> Entry {
        let corpus = self.source.corpus();
        let holds_replies = steps.iter().any(|step| step.history_tokens > 0);
        let marker = || format!("[rid:{:.12}]\n\n", short_hash(&format!("{} {arrival}", self.text_seed)));
        Entry {
            offset,
            steps,
            holds_replies,
            survives_failures: corpus.is_some() && !holds_replies,
            pass: corpus.map_or(0, |corpus| corpus.pass_of(arrival)),
            marker: self.sessions.is_some_and(|rules| rules.is_agentx).then(marker),
        }
    }

    fn arrival_seed(&self) -> u64 {
        self.load.arrival_seed.unwrap_or(self.seed)
    }

    fn offsets(&self) -> Box<dyn Iterator<Item = Nanos> + Send + '_> {
        let load = &self.load;
        let end = load.duration.map_or(Nanos::NEVER, |duration| duration.0.into());
        match (&*self.source, self.spread()) {
            (Source::Trace(trace), _) if load.self_timed => {
                Box::new(trace.times(load.trace_speed).take_while(move |&offset| offset < end))
            }
            (Source::Sessions(corpus), _) if load.self_timed => {
                Box::new(corpus.start_times(load.trace_speed).take_while(move |&offset| offset < end))
            }
            (_, Some(spread)) => {
                let starts =
                    spread_starts(load.first_streams(), spread, generator(self.arrival_seed(), Stream::Starts));
                Box::new(starts.chain(std::iter::repeat(Nanos::ZERO)).zip(arrivals(load, self.seed)).map(|(at, _)| at))
            }
            _ => Box::new(arrivals(load, self.seed)),
        }
    }

    /// Puts random words in the place of a prompt that the run will send.
    fn disguise(&self, step: &mut Step) {
        if !matches!(step.origin, Origin::Made(_)) {
            step.origin = Origin::Made(Recipe::like(&step.asked, self.api, self.words.special_tokens));
            step.asked.shared_tokens = 0;
            step.asked.repeats_prompt = false;
            step.asked.turn = None;
        }
    }
}
