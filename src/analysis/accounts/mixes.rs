//! Runs of a made-up engine whose true times are known, behind generated mixes of the ways in which servers show them.
//! Each goes through the decoder, the accounts and the verdict.

use super::Accounts;
use crate::analysis::metric::Latency;
use crate::analysis::summary::Summary;
use crate::analysis::tests::WordCounter;
use crate::analysis::verdict::{Status, Verdict};
use crate::protocol::ReplyDecoder;
use crate::record::{Asked, Dispatch, Nanos, Record, Run};
use crate::settings::{Api, RunSpec};
use crate::tokenizer::Tokenizer;
use rand::seq::IndexedRandom;
use rand::{RngExt, SeedableRng};
use rand_chacha::ChaCha8Rng;
use serde_json::{Value, json};

const REQUESTS: usize = 24;
const WORDS: [&str; 9] = [" a", " the", " of", " river", " quickly", " understanding", " is", " when", " stone"];
/// Of a mean, against the truth.
const TOLERANCE: f64 = 0.03;

/// What a stream has for a token with no text.
#[derive(Debug, Clone, Copy, PartialEq)]
enum Textless {
    EmptyEvent,
    /// It has its text under a name that the decoder does not know.
    UnknownMember,
    Nothing,
}

#[derive(Debug, Clone, Copy, PartialEq)]
enum Opening {
    None,
    AtOnce,
    WithFirstToken,
}

#[derive(Debug, Clone, Copy, PartialEq)]
enum Counting {
    Right,
    None,
    /// Reasoning is stated, within the output or beside it.
    ReasoningWithin,
    ReasoningBeside,
    /// Only the total has the reasoning.
    ReasoningInTotal,
    /// A gateway counts its events.
    Events,
    /// It states the last event's tokens alone.
    LastEvent,
}

#[derive(Debug, Clone)]
struct Mix {
    is_chat: bool,
    has_tokenizer: bool,
    tokens: usize,
    first_ms: f64,
    step_ms: f64,
    jitter: f64,
    /// The chance of each step to wait for another request's prefill.
    stalls: f64,
    tokens_a_step: usize,
    /// How many tokens have no text at the head, in the middle and at the tail.
    textless: [usize; 3],
    shown_as: Textless,
    stops: bool,
    /// The first so many steps are released together.
    held_steps: usize,
    opening: Opening,
    prefill_events: usize,
    has_heartbeats: bool,
    has_bare_finish: bool,
    finish_late_ms: f64,
    usage_late_ms: f64,
    counting: Counting,
}

/// TTFT, TPOT and E2EL in ms, and the tokens.
type Figures = [f64; 4];

impl Mix {
    fn draw(random: &mut ChaCha8Rng) -> Self {
        let tokens = *[24, 40, 100, 300].choose(random).unwrap();
        let mut some =
            |chance: f64, most: usize| if random.random_bool(chance) { random.random_range(1..=most) } else { 0 };
        let textless = [some(0.25, tokens / 3), some(0.25, tokens / 6), some(0.35, tokens / 3)];
        let prefill_events = some(0.15, 4);
        let tokens_a_step = 1 + some(0.2, 3);
        let is_chat = random.random_bool(0.7);
        let openings: &[Opening] =
            if is_chat { &[Opening::None, Opening::AtOnce, Opening::WithFirstToken] } else { &[Opening::None] };
        let odd_counts = [
            Counting::None,
            Counting::ReasoningWithin,
            Counting::ReasoningBeside,
            Counting::ReasoningInTotal,
            Counting::Events,
            Counting::LastEvent,
        ];
        Self {
            is_chat,
            has_tokenizer: random.random_bool(0.6),
            tokens,
            first_ms: random.random_range(40.0..900.0),
            step_ms: random.random_range(5.0..30.0),
            jitter: *[0.0, 0.05, 0.2].choose(random).unwrap(),
            stalls: *[0.0, 0.0, 0.01].choose(random).unwrap(),
            tokens_a_step,
            textless,
            shown_as: *[Textless::EmptyEvent, Textless::UnknownMember, Textless::Nothing, Textless::Nothing]
                .choose(random)
                .unwrap(),
            stops: random.random_bool(0.3),
            opening: *openings.choose(random).unwrap(),
            prefill_events,
            has_heartbeats: random.random_bool(0.08),
            has_bare_finish: random.random_bool(0.6),
            finish_late_ms: if random.random_bool(0.12) { random.random_range(150.0..900.0) } else { 0.0 },
            usage_late_ms: if random.random_bool(0.2) { 400.0 } else { 0.0 },
            counting: if random.random_bool(0.7) { Counting::Right } else { *odd_counts.choose(random).unwrap() },
            held_steps: if random.random_bool(0.08) {
                random.random_range(4..=tokens / tokens_a_step / 3 + 4)
            } else {
                0
            },
        }
    }

    /// Leaves out the streams that a sound server might send just so for other tokens.
    fn with_a_trace(mut self) -> Self {
        // Without a count of all tokens, only the limit shows that some are missing.
        self.stops &= !matches!(self.counting, Counting::None | Counting::Events | Counting::LastEvent);
        // Without a tokenizer, a packed event may hold those that came before it.
        self.has_tokenizer |= self.tokens_a_step > 1 && self.textless[0] > 0 && self.shown_as == Textless::Nothing;
        // A long silence at the tail hides a few tokens more or less, so an unmarked head must be more than those.
        let [head, _, tail] = self.textless;
        let is_unmarked = self.shown_as == Textless::Nothing && self.opening != Opening::WithFirstToken;
        if is_unmarked && head > 0 && tail > 0 {
            self.textless[0] = head.max(tail / 4 + 2 * self.tokens_a_step);
        }
        // In packed events, text that is counted again may come to a sixteenth less than was made.
        if is_unmarked && head > 0 && self.tokens_a_step > 1 {
            self.textless[0] = self.textless[0].max(self.tokens / 16 + self.tokens_a_step);
        }
        // An unmarked head beside a finish that is late by as long is the very stream of an unshown tail.
        let head_ms = self.textless[0] as f64 * self.step_ms / self.tokens_a_step as f64;
        if is_unmarked && (0.6..1.5).contains(&(self.finish_late_ms / head_ms)) {
            self.finish_late_ms = 2.0 * head_ms;
        }
        self
    }

    /// It counts right, and shows the time of its first token and of its last, as the real engines do.
    fn is_healthy(&self) -> bool {
        let [head, middle, tail] = self.textless;
        let shows_all = self.shown_as != Textless::Nothing;
        let shows_first = head == 0 || shows_all || self.opening == Opening::WithFirstToken;
        let has_textless = head + middle + tail > 0 || self.stops;
        let has_idle_events = self.prefill_events > 0 || self.has_heartbeats || self.finish_late_ms > 0.0;
        // Without a tokenizer, nothing says how many tokens a packed event holds.
        let is_countable = self.has_tokenizer || self.tokens_a_step == 1 || !has_textless;
        let is_held = self.held_steps > 0;
        self.counting == Counting::Right
            && !is_held
            && shows_first
            && is_countable
            && !(has_textless && has_idle_events)
    }

    /// Where a step makes several tokens, nothing shows to which step a token with no text belongs.
    fn is_right(&self, reported: Figures, truth: Figures) -> bool {
        let steps = if self.tokens_a_step > 1 && self.textless[0] > 0 { 1.0 } else { 0.0 };
        let slack = [steps * self.step_ms, truth[1] * steps * self.tokens_a_step as f64 / self.tokens as f64, 0.0, 0.0];
        (0..4).all(|place| (reported[place] - truth[place]).abs() <= slack[place].max(truth[place] * TOLERANCE))
    }

    /// Each step's time, and its tokens' texts.
    fn steps(&self, random: &mut ChaCha8Rng) -> Vec<(f64, Vec<Option<&'static str>>)> {
        let [head, middle, tail] = self.textless;
        let mut texts = Vec::from_iter((0..self.tokens).map(|_| WORDS.choose(random).copied()));
        let last_shown = self.tokens - tail.max(self.stops.into());
        texts[..head].fill(None);
        texts[last_shown..].fill(None);
        (0..middle).for_each(|_| texts[random.random_range(head + 1..last_shown - 1)] = None);
        let mut at = self.first_ms * random.random_range(0.8..1.2);
        // The prefill makes one token.
        let mut steps = vec![(at, texts[..1].to_vec())];
        for step in texts[1..].chunks(self.tokens_a_step) {
            at += self.step_ms * (1.0 + self.jitter * random.random_range(-1.0..1.0));
            at += if random.random_bool(self.stalls) { self.first_ms / 2.0 } else { 0.0 };
            steps.push((at, step.to_vec()));
        }
        steps
    }

    fn choice(&self, text: &str, finish: Option<&str>) -> Value {
        match self.is_chat {
            true => json!({"choices": [{"delta": {"content": text}, "finish_reason": finish}]}),
            false => json!({"choices": [{"text": text, "finish_reason": finish}]}),
        }
    }

    fn reply(&self, random: &mut ChaCha8Rng) -> (Vec<(f64, Value)>, Figures) {
        let steps = self.steps(random);
        let first = steps[0].0;
        let last = steps[steps.len() - 1].0;
        let mut events = Vec::new();
        let role = json!({"choices": [{"delta": {"role": "assistant", "content": ""}}]});
        match self.opening {
            Opening::None => {}
            Opening::AtOnce => events.push((0.3, role)),
            Opening::WithFirstToken => events.push((first, role)),
        }
        let slices = self.prefill_events as f64 + 1.0;
        events.extend((1..=self.prefill_events).map(|slice| (first * slice as f64 / slices, self.choice("", None))));
        let beats = (1..).map(|beat| f64::from(beat) * 250.0).take_while(|&at| at < last && self.has_heartbeats);
        events.extend(beats.map(|at| (at, self.choice("", None))));

        let reason = if self.stops { "stop" } else { "length" };
        let mut shown_events = 0;
        let mut has_finished = false;
        let released = steps[self.held_steps.saturating_sub(1).min(steps.len() - 3)].0;
        for (at, texts) in &steps {
            let text: String = texts.iter().flatten().copied().collect();
            let finishes = *at == last && !self.has_bare_finish && self.finish_late_ms == 0.0;
            let event = match self.shown_as {
                _ if !text.is_empty() || finishes => self.choice(&text, finishes.then_some(reason)),
                Textless::UnknownMember if self.is_chat => json!({"choices": [{"delta": {"musing": " hm"}}]}),
                Textless::EmptyEvent | Textless::UnknownMember => self.choice("", None),
                Textless::Nothing => continue,
            };
            shown_events += usize::from(!text.is_empty());
            has_finished |= finishes;
            events.push((at.max(released), event));
        }
        let ended = last + self.finish_late_ms + 0.05;
        events.extend((!has_finished).then(|| (ended, self.choice("", Some(reason)))));
        events.extend(self.usage(shown_events).map(|usage| (ended + self.usage_late_ms, json!({"usage": usage}))));
        events.sort_by(|one, other| one.0.total_cmp(&other.0));
        (events, [first, (last - first) / (self.tokens - 1) as f64, last, self.tokens as f64])
    }

    fn usage(&self, shown_events: usize) -> Option<Value> {
        let all = self.tokens;
        let reasoning = self.textless[0];
        let (output, stated, total) = match self.counting {
            Counting::None => return None,
            Counting::Right => (all, 0, all),
            Counting::ReasoningWithin => (all, reasoning, all),
            Counting::ReasoningBeside => (all - reasoning, reasoning, all),
            Counting::ReasoningInTotal => (all - reasoning, 0, all),
            Counting::Events => (shown_events, 0, shown_events),
            Counting::LastEvent => (1, 0, 1),
        };
        let details = json!({"reasoning_tokens": stated});
        Some(
            json!({"prompt_tokens": 100, "completion_tokens": output, "total_tokens": 100 + total, "completion_tokens_details": details}),
        )
    }

    /// The figures that were reported, the true ones, and the verdict.
    fn run(&self, random: &mut ChaCha8Rng) -> (Figures, Figures, Verdict) {
        // With no ignore_eos, a reply that seems short is no reason by itself.
        let settings = RunSpec::from_flags("--no-ignore-eos --max-concurrency 1").unwrap();
        let asked = Asked {
            input_tokens: 100,
            output_tokens: self.tokens as u32 * (1 + u32::from(self.stops)),
            ..Asked::default()
        };
        let mut accounts =
            Accounts::new(&settings.request, self.has_tokenizer.then_some(&WordCounter as &dyn Tokenizer));
        let mut truth = [0.0; 4];
        let mut records = Vec::new();
        for _ in 0..REQUESTS {
            let (events, figures) = self.reply(random);
            truth.iter_mut().zip(figures).for_each(|(mean, figure)| *mean += figure / REQUESTS as f64);
            let mut decoder = ReplyDecoder::new(if self.is_chat { Api::Chat } else { Api::Completions }, &asked, 1);
            decoder.feed(b"HTTP/1.0 200 OK\r\n\r\n", Nanos::micros(250));
            for (at_ms, event) in &events {
                decoder.feed(format!("data: {event}\n\n").as_bytes(), Nanos::from_secs(at_ms / 1e3));
            }
            decoder.close(Nanos::from_secs(events[events.len() - 1].0 / 1e3));
            let dispatch = Dispatch { sent: Some(Nanos::ZERO), ..Dispatch::default() };
            let mut record = Record { asked, dispatch, reply: decoder.into_reply(), ..Record::default() };
            accounts.balance(&mut record);
            records.push(record);
        }
        let run = Run { records: records.into_iter().collect(), ..Run::default() };
        let summary = Summary::of(&run, &settings);
        let [ttft, tpot, e2el] =
            [Latency::Ttft, Latency::Tpot, Latency::E2el].map(|latency| summary.latencies[&latency].mean_ms);
        ([ttft, tpot, e2el, summary.output.mean().unwrap()], truth, Verdict::of(&run, &summary, &settings))
    }
}

#[test]
fn no_mix_is_wrong_and_valid_and_no_healthy_one_is_suspect() {
    let given = std::env::var("MIXES").unwrap_or("0..600".into());
    let seeds = given.split(',').flat_map(|part| match part.split_once("..") {
        Some((from, to)) => from.parse().unwrap()..to.parse().unwrap(),
        None => part.parse().map(|seed: u64| seed..seed + 1).expect("MIXES is seeds and FROM..TO, between commas"),
    });
    let mut faults = Vec::new();
    let mut tally = std::collections::BTreeMap::<_, u32>::new();
    for seed in seeds {
        let mut random = ChaCha8Rng::seed_from_u64(seed);
        let mix = Mix::draw(&mut random).with_a_trace();
        let (reported, truth, verdict) = mix.run(&mut random);
        let is_right = mix.is_right(reported, truth);
        let is_valid = verdict.status == Status::Valid;
        let kind = [(mix.is_healthy(), "healthy", "odd"), (is_right, "right", "wrong"), (is_valid, "valid", "suspect")];
        *tally.entry(kind.map(|(is, yes, no)| if is { yes } else { no }).join(", ")).or_default() += 1;
        if (is_valid && !is_right) || (mix.is_healthy() && !is_valid) {
            let reasons = Vec::from_iter(verdict.reasons.iter().map(|reason| &reason.message));
            faults.push(format!("{seed}: {reported:.1?} for {truth:.1?} {reasons:?}\n  {mix:?}"));
        }
    }
    println!("{tally:#?}");
    assert!(faults.is_empty(), "{} faults:\n{}", faults.len(), faults.join("\n"));
}
