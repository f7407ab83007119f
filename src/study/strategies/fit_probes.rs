//! The probes of a fit. Each stage is a ladder of ever larger ones, and is climbed as far as its time allows.

use crate::analysis::forecast;
use crate::settings::Override;
use crate::sim::EngineModel;
use crate::words::rounded;

/// Lengths are drawn within this share of their means, so that requests end at other steps.
const SPREAD: f64 = 0.5;
const SHORT_PROMPT: u32 = 16;
/// The most that any probe's reply has, with room for a chat template.
pub const ROOM_FOR_REPLY: u32 = 256;
const MOST_TOKENS_TOGETHER: u64 = 1 << 21;
/// Of what the model can serve, a check at a set rate asks for this share.
const CHECKED_LOAD: f64 = 0.6;
const LONGEST_CHECK_S: f64 = 30.0;

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Stage {
    /// An engine's first requests are slow, so these count only until there are others.
    Waking,
    /// One prompt at a time, ever longer.
    Alone,
    /// Ever more short prompts at once: the cost of a batch, and the slots.
    Wide,
    /// Ever more tokens at once: the batch's limit, the scheduler, and the KV cache.
    Deep,
    Prefix,
    /// Requests that come while others decode.
    Staggered,
    ClosedCheck,
    PacedCheck,
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Probe {
    pub stage: Stage,
    pub count: u32,
    pub streams: u32,
    /// `None` sends each as soon as a stream is free.
    pub rate: Option<f64>,
    pub input: u32,
    pub output: u32,
    pub prefix: u32,
}

/// What the next probe must keep to.
pub struct Room<'a> {
    pub model: &'a EngineModel,
    /// What is left for the stage.
    pub seconds: f64,
    pub longest_prompt: u32,
    pub most_streams: u32,
}

impl Stage {
    /// In order, each with the share of the time that may have passed at its end.
    pub const ALL: [(Self, f64); 8] = [
        (Self::Waking, 0.0),
        (Self::Alone, 0.17),
        (Self::Wide, 0.39),
        (Self::Deep, 0.65),
        (Self::Prefix, 0.68),
        (Self::Staggered, 0.75),
        (Self::ClosedCheck, 0.85),
        (Self::PacedCheck, 0.95),
    ];

    pub fn is_check(self) -> bool {
        self >= Self::ClosedCheck
    }
}

impl Probe {
    pub const FIRST: Self =
        Self { stage: Stage::Waking, count: 2, streams: 1, rate: None, input: SHORT_PROMPT, output: 4, prefix: 0 };

    fn spread(&self) -> f64 {
        if self.stage <= Stage::Alone || self.stage == Stage::Prefix { 0.0 } else { SPREAD }
    }

    pub fn overrides(&self) -> Vec<Override> {
        let Self { input, output, prefix, .. } = *self;
        vec![
            Override::Lengths { input, output, prefix, spread: self.spread() },
            Override::Prompts(self.count.into()),
            Override::Concurrency(self.rate.is_none().then_some(self.streams as usize)),
            Override::Rate(self.rate),
        ]
    }

    pub fn words(&self) -> String {
        let Self { count, streams, input, output, prefix, .. } = *self;
        let sending = match self.rate {
            Some(rate) => format!("at {} a second", rounded(rate)),
            None if streams == count => "at once".into(),
            None => format!("{streams} at a time"),
        };
        let shared = if prefix > 0 { format!(" after {prefix} in common") } else { String::new() };
        format!("{count} requests {sending}, of {input} tokens in{shared} and {output} out")
    }

    pub fn seconds(&self, model: &EngineModel) -> f64 {
        // Multiples of these two are spread evenly, and apart from each other.
        let around = |mean: u32, place: u32, stride: f64| {
            let share = 2.0 * (f64::from(place) * stride).fract() - 1.0;
            (f64::from(mean) * (1.0 + self.spread() * share)) as u32
        };
        let lengths = (1..=self.count)
            .map(|place| (self.prefix + around(self.input, place, 0.618), around(self.output, place, 0.414)));
        forecast(model, lengths, self.streams as usize).as_secs()
    }
}

impl Room<'_> {
    /// `last` is the stage's own last probe, with the seconds that it took.
    pub fn next(&self, stage: Stage, last: Option<(Probe, f64)>) -> Option<Probe> {
        let base = Probe { stage, ..Probe::FIRST };
        match (stage, last) {
            (Stage::Waking, None) => Some(base),
            (Stage::Alone, None) => Some(Probe { output: 12, ..base }),
            (Stage::Alone, Some((last, took_s))) => self.climb(
                last,
                took_s,
                [4, 2]
                    .map(|factor| Probe { input: last.input.saturating_mul(factor).min(self.longest_prompt), ..last }),
            ),
            (Stage::Wide, _) if self.model.slots.is_some() => None,
            (Stage::Wide, None) => Some(self.largest_that_fits(Vec::from(self.wide(4, base)))),
            (Stage::Wide, Some((last, took_s))) => {
                self.climb(last, took_s, [4, 2].map(|factor| self.wide(last.count * factor, last)).concat())
            }
            (Stage::Deep, None) => {
                Some(self.largest_that_fits([2048, 1024, 512].map(|tokens| self.deep(tokens, base)).into()))
            }
            (Stage::Deep, Some((last, took_s))) => {
                let tokens = u64::from(last.count) * u64::from(last.input);
                let is_full =
                    self.model.kv_cache_tokens.is_some_and(|all| tokens > all) || tokens >= MOST_TOKENS_TOGETHER;
                self.climb(last, took_s, [4, 2].map(|factor| self.deep(tokens * factor, last))).filter(|_| !is_full)
            }
            (Stage::Prefix, None) => {
                // Two short of a power of two, so that the hits show the size of a block.
                let prefixes =
                    [1022, 510, 254].into_iter().filter(|prefix| prefix + SHORT_PROMPT <= self.longest_prompt);
                let probes = Vec::from_iter(prefixes.map(|prefix| Probe { count: 3, output: 2, prefix, ..base }));
                (!probes.is_empty()).then(|| self.largest_that_fits(probes))
            }
            (Stage::Staggered, None) => Some(self.in_turn(self.slots().min(8), 48, 24, base)),
            (Stage::ClosedCheck, None) => Some(self.in_turn((self.slots() * 3).div_ceil(2).min(24), 640, 80, base)),
            (Stage::PacedCheck, None) => Some(self.paced(base)),
            (Stage::Waking | Stage::Prefix | Stage::Staggered | Stage::ClosedCheck | Stage::PacedCheck, Some(_)) => {
                None
            }
        }
    }

    fn slots(&self) -> u32 {
        self.model.slots.unwrap_or(self.most_streams).min(self.most_streams)
    }

    fn longest_mean_prompt(&self) -> u32 {
        (f64::from(self.longest_prompt) / (1.0 + SPREAD)) as u32
    }

    /// The first that is larger and fits. The model has not seen its size, so it is taken to need at least twice as long.
    fn climb(&self, last: Probe, took_s: f64, larger: impl IntoIterator<Item = Probe>) -> Option<Probe> {
        let size = |probe: &Probe| f64::from(probe.count) * f64::from(probe.input);
        let fits = |probe: &Probe| {
            size(probe) > size(&last) * 1.2 && probe.seconds(self.model).max(2.0 * took_s) <= self.seconds
        };
        larger.into_iter().find(fits)
    }

    /// They are in order, and the smallest is made in any case.
    fn largest_that_fits(&self, probes: Vec<Probe>) -> Probe {
        let smallest = probes[probes.len() - 1];
        probes.into_iter().find(|probe| probe.seconds(self.model) <= self.seconds).unwrap_or(smallest)
    }

    /// The replies must last until all have come in.
    fn wide(&self, count: u32, base: Probe) -> [Probe; 2] {
        let count = count.min(self.most_streams);
        let output = if count > 64 { 128 } else { 48 };
        [output, output / 2].map(|output| Probe { count, streams: count, input: SHORT_PROMPT, output, ..base })
    }

    /// The replies must last until all the prompts are computed, if those take turns in mixed steps.
    fn deep(&self, tokens: u64, base: Probe) -> Probe {
        let usual = (tokens / 128).clamp(4, 16).max(tokens / u64::from(self.longest_mean_prompt().max(1)));
        let count = usual.min((self.slots() + 1).min(self.most_streams).into()) as u32;
        let input = (tokens / u64::from(count)).min(self.longest_mean_prompt().into()) as u32;
        let steps = self.model.batch_tokens.map_or(0, |batch| tokens / u64::from(batch));
        Probe { count, streams: count, input, output: (2 * steps + 16).clamp(24, 128) as u32, ..base }
    }

    /// As many waves as fit. Where two do not, its lengths and then its streams are halved.
    fn in_turn(&self, streams: u32, input: u32, output: u32, base: Probe) -> Probe {
        let streams = streams.min(self.most_streams);
        let input = input.min(self.longest_mean_prompt());
        let of = |halvings: u32, waves: u32| {
            let streams = (streams >> halvings.saturating_sub(1)).max(streams.min(3));
            let input = (input >> halvings).max(SHORT_PROMPT);
            Probe { count: streams * waves, streams, input, output: (output >> halvings.min(2)).max(12), ..base }
        };
        let whole = [12, 8, 5, 3].map(|waves| of(0, waves));
        self.largest_that_fits(
            whole.into_iter().chain((1..=4).flat_map(|halvings| [4, 2].map(|waves| of(halvings, waves)))).collect(),
        )
    }

    fn paced(&self, base: Probe) -> Probe {
        let busy = self.in_turn(self.slots().min(48), 200, 120, base);
        let rate = (CHECKED_LOAD * f64::from(busy.count) / busy.seconds(self.model)).min(self.most_streams.into());
        let reply_s = Probe { count: busy.streams, ..busy }.seconds(self.model);
        let count = (rate * (self.seconds - reply_s).min(LONGEST_CHECK_S)).clamp(4.0, 2000.0) as u32;
        Probe { count, rate: Some(crate::stats::tidy(rate, false)), ..busy }
    }
}
