//! The sessions of a dataset, and the plays that a run makes of them.

use super::forest::{Forest, Place};
use super::joining::{Selection, split};
use super::script::{Node, Script, Wait};
use crate::record::{Asked, Nanos, Turn};
use crate::settings::Stretch;
use crate::workload::step::{Origin, Step};
use rand::RngExt;
use rand_chacha::ChaCha8Rng;
use std::collections::HashMap;

pub struct Corpus {
    pub forest: Forest,
    /// Never none. A run goes through them in order, in passes that share nothing with each other.
    pub scripts: Vec<Script>,
}

/// What becomes of recorded times.
#[derive(Debug, Clone, Copy)]
pub struct Pacing {
    pub speed: f64,
    pub longest_wait: Nanos,
}

/// How the first session of each user is joined midway.
#[derive(Debug, Clone, Copy)]
pub struct Joining {
    pub users: u64,
    pub stretch: Stretch,
    pub further_turns: usize,
}

/// Gives the plays in their order.
pub struct Dealer<'a> {
    corpus: &'a Corpus,
    joining: Option<Joining>,
    rng: ChaCha8Rng,
    /// For each piece, how much of it this pass has sent.
    seen: Vec<Option<u32>>,
}

impl Pacing {
    pub fn wait(self, recorded: Nanos) -> Nanos {
        recorded.times(1.0 / self.speed).min(self.longest_wait)
    }
}

impl Corpus {
    pub fn set_pace(&mut self, pacing: Pacing) {
        for node in self.scripts.iter_mut().flat_map(|script| &mut script.nodes) {
            node.took = node.took.times(1.0 / pacing.speed);
            node.waits.iter_mut().for_each(|wait| wait.delay = pacing.wait(wait.delay));
        }
    }

    /// Between a reply and the next request, over all its sessions.
    pub fn mean_think_time(&self) -> Nanos {
        let nodes = self.scripts.iter().flat_map(|script| &script.nodes);
        let after_reply =
            |node: &Node| node.waits.iter().filter(|wait| wait.turn.is_some()).map(|wait| wait.delay).max();
        let (sum, count) =
            nodes.filter_map(after_reply).fold((0.0, 0.0), |(sum, count), wait| (sum + wait.as_secs(), count + 1.0));
        Nanos::from_secs(sum / f64::max(count, 1.0))
    }

    /// When each session began, from the first.
    pub fn start_times(&self, speed: f64) -> impl Iterator<Item = Nanos> + Send + '_ {
        let times = self.scripts.iter().map(|script| script.began.unwrap_or_default());
        let first = times.clone().min().unwrap_or_default();
        times.map(move |time| (time - first).times(1.0 / speed))
    }

    fn prompts(&self) -> impl Iterator<Item = Place> {
        self.scripts.iter().flat_map(|script| &script.nodes).map(|node| node.prompt)
    }

    pub fn holds_replies(&self) -> bool {
        self.prompts().any(|end| self.forest.totals(end).reply_tokens > 0)
    }

    pub fn has_real_text(&self) -> bool {
        self.prompts().any(|end| self.forest.totals(end).stored_messages > 0)
    }

    pub fn pass_of(&self, arrival: u64) -> u64 {
        arrival / self.scripts.len() as u64
    }
}

impl<'a> Dealer<'a> {
    pub fn new(corpus: &'a Corpus, joining: Option<Joining>, rng: ChaCha8Rng) -> Self {
        Self { corpus, joining, rng, seen: vec![None; corpus.forest.piece_count()] }
    }

    /// The steps that are measured or, for `priming`, those before them, which may be none.
    pub fn deal(&mut self, arrival: u64, priming: bool) -> Vec<Step> {
        let place = (arrival % self.corpus.scripts.len() as u64) as usize;
        if place == 0 {
            self.seen.fill(None);
        }
        let script = &self.corpus.scripts[place];
        let Some(joining) = self.joining.filter(|joining| arrival < joining.users) else {
            return self.steps(script, script.nodes.iter().map(|node| node.waits.clone()).enumerate().collect());
        };
        let share = self.rng.random_range(joining.stretch.from..=joining.stretch.to);
        let parts = split(&script.nodes, share, joining.further_turns);
        let before = self.steps(script, parts.priming);
        if priming { before } else { self.steps(script, parts.rest) }
    }

    fn steps(&mut self, script: &Script, selection: Selection) -> Vec<Step> {
        let mut counts = HashMap::<u32, u32>::new();
        let numbers =
            script.nodes.iter().map(|node| *counts.entry(node.agent).and_modify(|count| *count += 1).or_insert(1));
        let numbers = Vec::from_iter(numbers);
        let joined = selection.len() < script.nodes.len();
        let step = |(turn, waits): (usize, Vec<Wait>)| {
            let node = &script.nodes[turn];
            let place = Turn {
                agent: node.agent,
                number_in_agent: Some(numbers[turn]),
                for_user: node.agent == 0 && node.is_final,
                joined,
                ..Turn::default()
            };
            let continues = self.corpus.forest.continued_turn(node.prompt, |turn| script.nodes[turn].prompt);
            Step { waits, continues, parent_agent: script.parent_of(node.agent), ..self.step(node, place) }
        };
        selection.into_iter().map(step).collect()
    }

    fn step(&mut self, node: &Node, place: Turn) -> Step {
        let forest = &self.corpus.forest;
        let totals = forest.totals(node.prompt);
        let seen = forest.note_as_seen(node.prompt, &mut self.seen).map(|end| forest.totals(end)).unwrap_or_default();
        let shared_tokens = seen.tokens - seen.reply_tokens;
        let asked = Asked {
            input_tokens: totals.tokens - totals.reply_tokens,
            input_is_minimum: totals.stored_messages > 0 || totals.reply_tokens > 0 || node.members.is_some(),
            output_tokens: node.output_tokens,
            shared_tokens,
            images: totals.images,
            turn: Some(Turn { reusable_tokens: Some(shared_tokens), ..place }),
            ..Asked::default()
        };
        let members = node.members.as_ref();
        let whole = forest.likely_tokens(node.prompt).saturating_add(members.map_or(0, |members| members.tokens));
        Step {
            history_tokens: totals.reply_tokens,
            longest_input: whole - totals.reply_tokens,
            ..Step::new(asked, Origin::Played { end: node.prompt, members: members.map(|members| members.key.clone()) })
        }
    }
}
