//! What one probe has shown of an engine.

use crate::analysis::peaks::under_way;
use crate::analysis::summary::Summary;
use crate::record::{Nanos, Row, Run};
use crate::settings::LoadSettings;

/// Requests were kept out if a reply got so many tokens between the last admission and its own end.
const TOKENS_WITHOUT_ADMISSION: usize = 4;
/// With less of the KV cache in use, its gauge is too coarse to give its size.
const LEAST_GAUGE_PERCENT: f64 = 4.0;

#[derive(Debug, Clone)]
pub struct Sighting {
    /// In plan order. Their times are from the first send.
    pub requests: Vec<Seen>,
    pub sending: Sending,
    /// The KV cache's size by the share of it that the server said was in use.
    pub kv_cache_tokens: Option<u64>,
    /// Of all its prompts, if the server says.
    pub cached_tokens: Option<u64>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Sending {
    Together,
    /// So many at a time.
    InTurn(usize),
    AtOwnTimes,
}

#[derive(Debug, Clone)]
pub struct Seen {
    pub sent: Nanos,
    pub input_tokens: u32,
    /// One for each token, and never none.
    pub token_times: Vec<Nanos>,
}

impl Seen {
    fn of(row: Row, start: Nanos) -> Option<Self> {
        let events = Vec::from_iter(row.token_times());
        let (first, last) = row.first_token().zip(row.last_token())?;
        // A server may state any number of tokens.
        let count = row.output_tokens().clamp(1, row.asked_output().max(1)) as usize;
        let time = |token: usize| match events.len() == count {
            true => events[token],
            false => first + (last - first).times(token as f64 / (count - 1).max(1) as f64),
        };
        Some(Self {
            sent: row.sent()? - start,
            input_tokens: row.input_tokens().unwrap_or(row.asked_input()),
            token_times: (0..count).map(|token| time(token) - start).collect(),
        })
    }

    pub fn first_token(&self) -> Nanos {
        self.token_times[0]
    }

    pub fn last_token(&self) -> Nanos {
        self.token_times[self.token_times.len() - 1]
    }

    /// Its prompt and its reply so far, while it decodes.
    fn tokens_held(&self, at: Nanos) -> u64 {
        let made = self.token_times.partition_point(|&time| time <= at);
        if (1..self.token_times.len()).contains(&made) { u64::from(self.input_tokens) + made as u64 } else { 0 }
    }
}

impl Sighting {
    /// `None` unless all its requests succeeded.
    pub fn of(run: &Run, summary: &Summary, load: &LoadSettings) -> Option<Self> {
        let start = run.records.iter().filter_map(Row::sent).min()?;
        let requests = run.records.iter().map(|row| Seen::of(row, start).filter(|_| row.succeeded()));
        let requests = requests.collect::<Option<Vec<_>>>()?;
        let sending = match load.most_streams() {
            _ if !load.is_closed_loop() => Sending::AtOwnTimes,
            cap if cap < requests.len() => Sending::InTurn(cap),
            _ => Sending::Together,
        };
        let mut sighting = Self { requests, sending, kv_cache_tokens: None, cached_tokens: summary.cache.tokens() };
        let shares = run.facts.server.samples.iter().filter_map(|sample| {
            let at = sample.at - run.facts.monotonic_origin - start;
            // A prompt that is under way holds an unknown part of its room.
            let is_settled = sighting.requests.iter().all(|seen| seen.first_token() < at);
            let percent = sample.kv_cache_percent.filter(|&percent| is_settled && percent >= LEAST_GAUGE_PERCENT)?;
            Some((percent, sighting.tokens_held(at)))
        });
        let fullest = shares.filter(|&(_, held)| held > 0).max_by(|one, other| one.0.total_cmp(&other.0));
        sighting.kv_cache_tokens = fullest.map(|(percent, held)| (held as f64 * 100.0 / percent) as u64);
        Some(sighting)
    }

    pub fn duration(&self) -> Nanos {
        self.requests.iter().map(Seen::last_token).max().unwrap_or_default()
    }

    pub fn prompt_tokens(&self) -> u64 {
        self.requests.iter().map(|seen| u64::from(seen.input_tokens)).sum()
    }

    fn tokens_held(&self, at: Nanos) -> u64 {
        self.requests.iter().map(|seen| seen.tokens_held(at)).sum()
    }

    /// As each reply begins and just before it ends.
    pub fn most_tokens_held(&self) -> u64 {
        let moments = self.requests.iter().flat_map(|seen| [seen.first_token(), seen.last_token() - Nanos(1)]);
        moments.map(|at| self.tokens_held(at)).max().unwrap_or(0)
    }

    pub fn most_streams(&self) -> u32 {
        let spans = self.requests.iter().map(|seen| (seen.first_token(), seen.last_token()));
        under_way(spans).map(|(_, count)| count).max().unwrap_or(0) as u32
    }

    /// Of requests that were sent together: how many decoded until the first ended, if the others had to wait for that.
    pub fn streams_let_in(&self) -> Option<u32> {
        let first_to_end = self.requests.iter().min_by_key(|seen| seen.last_token())?;
        let firsts = self.requests.iter().map(Seen::first_token).filter(|&at| at < first_to_end.last_token());
        let last_admission = firsts.clone().max()?;
        let later_tokens = first_to_end.token_times.iter().filter(|&&at| at > last_admission).count();
        let count = firsts.count();
        (self.sending == Sending::Together && count < self.requests.len() && later_tokens >= TOKENS_WITHOUT_ADMISSION)
            .then_some(count as u32)
    }
}
