//! How many prompt tokens came from a cache, as against those that another server prefilled.

use crate::record::{Records, Row, Run};
use crate::settings::{DatasetName, RunSpec};

const NEARLY_ALL: f64 = 0.9;
/// Engines cache whole blocks, of up to so many tokens.
const LARGEST_BLOCK: u32 = 128;
/// A file's shared tokens count in both of two prompts that have them, and may be overstated by a quarter.
const SURELY_REUSABLE: f64 = 0.4;

#[derive(Debug, Clone, Copy, Default, PartialEq)]
pub struct CacheUse {
    /// `None` where that account shows nothing of the cache.
    pub by_usage: Option<u64>,
    pub by_counters: Option<u64>,
    /// Prefill and decode run apart, and the decoder calls what it is handed cached.
    pub is_disaggregated: bool,
}

impl CacheUse {
    pub fn of(run: &Run, settings: &RunSpec) -> Self {
        let records = &run.records;
        let server = &run.facts.server;
        let input = records.successes().filter_map(Row::input_tokens).map(f64::from).sum::<f64>();
        let are_new = settings.dataset.has_fresh_text() && !run.facts.prompts_seen_before;
        let external = server.external_hit_tokens.unwrap_or(0);
        let is_handed_over = input > 0.0 && external as f64 >= input * NEARLY_ALL;
        // Among several sources, the prefill's server shows as a second count of each prompt.
        let is_counted_twice = server.prompt_tokens.is_some_and(|counted| counted as f64 >= 2.0 * input * NEARLY_ALL);
        let is_split = is_handed_over && is_counted_twice && server.sources.len() > 1;
        let cannot_be_cached = are_new || run.facts.calls_new_prompts_cached;
        let is_disaggregated = is_split || (cannot_be_cached && (is_handed_over || are_all_called_cached(records)));

        let by_usage = records.successes().filter_map(Row::usage_cached).map(u64::from).reduce(|sum, more| sum + more);
        let handed_over = external.min(input as u64);
        let by_counters = match server.cached_tokens() {
            Some(hits) if is_split => Some(hits - handed_over),
            hits => hits.filter(|_| !is_disaggregated),
        };
        Self { by_usage: by_usage.filter(|_| !is_disaggregated), by_counters, is_disaggregated }
    }

    pub fn tokens(&self) -> Option<u64> {
        self.by_usage.filter(|&tokens| tokens > 0).or(self.by_counters).or(self.by_usage)
    }
}

/// The prompt tokens that any cache with room enough would have had. It errs on the low side.
pub fn reusable_tokens(records: &Records, settings: &RunSpec) -> u64 {
    let in_blocks = |tokens: u32| u64::from(tokens / LARGEST_BLOCK * LARGEST_BLOCK);
    if settings.dataset.has_turns() {
        return records.successes().filter_map(Row::reusable_tokens).map(in_blocks).sum();
    }
    let each =
        records.successes().filter(|record| record.inputs().is_none()).map(|record| in_blocks(record.shared_tokens()));
    let shared: u64 = each.clone().sum();
    let prefixes = match settings.dataset.dataset_name {
        DatasetName::PrefixRepetition => settings.dataset.random.prefix_repetition_num_prefixes,
        name if name.is_synthetic() => 1,
        _ => return (shared as f64 * SURELY_REUSABLE) as u64,
    };
    let servers = settings.target.base_url.len().max(1) as u64;
    shared.saturating_sub(each.max().unwrap_or(0) * u64::from(prefixes) * servers)
}

/// Whether nearly every reply calls its whole prompt cached, but for the last token, where that was not planned.
pub fn are_all_called_cached(records: &Records) -> bool {
    let is_whole = |record: &Row| {
        let counts = record.usage_cached().zip(record.usage_input());
        counts.is_some_and(|(cached, input)| cached > 0 && cached.saturating_add(1) >= input)
    };
    let has_own_text = |record: &Row| record.shared_tokens() < record.asked_input() && !record.repeats_prompt();
    let judged = records.successes().filter(has_own_text);
    let whole = judged.clone().filter(is_whole).count();
    whole > 0 && whole as f64 >= judged.count() as f64 * NEARLY_ALL
}
