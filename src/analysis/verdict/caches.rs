//! Did prompts come from the server's cache that were not meant to?

use super::evidence::Evidence;
use super::reason::{Code, Reason};
use crate::record::Row;
use crate::settings::Api;

const CACHE_TOLERANCE: f64 = 0.02;
/// Any two prompts may begin alike.
const CHANCE_SHARED_TOKENS: u32 = 4;
/// The instruction that a server puts before each clip is no longer.
const TOKENS_BEFORE_AUDIO: u32 = 32;

pub fn cache_hits(evidence: &Evidence) -> Option<Reason> {
    if evidence.settings.request.fans_out() {
        return None;
    }
    let facts = &evidence.run.facts;
    let hits = unplanned_hits(evidence);
    let repeats = evidence.successes().filter(|record| record.repeats_prompt() || facts.prompts_seen_before);
    let length = |record: Row| record.input_tokens().filter(|_| record.has_media()).unwrap_or(record.asked_input());
    let repeated: u64 = repeats.clone().map(|record| u64::from(length(record))).sum();
    let all: u64 = evidence.successes().map(|r| u64::from(r.input_tokens().unwrap_or(r.asked_input()))).sum();
    // A whole transcript does not tell of its audio's tokens.
    let all = if all == 0 { facts.server.prompt_tokens.unwrap_or(0) } else { all };
    let share = hits.unwrap_or(repeated) as f64 / all.max(1) as f64;
    if share <= CACHE_TOLERANCE || all == 0 {
        return unseen_cache(evidence).filter(|_| hits.is_none() && all > 0);
    }
    let message = match hits {
        Some(hits) => format!("{hits} prompt tokens ({:.1}%) came from the server's cache unplanned", share * 100.0),
        None => {
            format!("{} requests repeat an earlier prompt, and the server reports no cache figures", repeats.count())
        }
    };
    let advice = if facts.server.external_hit_tokens > Some(0) {
        "empty or switch off its offload tier; if prefill and decode run apart, name the metrics of both with --metrics-url"
    } else if facts.prompts_seen_before {
        "an earlier run sent these prompts: have tokpace launch the engine, or switch its cache off"
    } else if repeated > 0 {
        "the dataset has too few different prompts: use a larger one or --no-oversample, or switch the cache off"
    } else {
        "use --reset-prefix-cache, other prompts (no --seed), or switch the cache off"
    };
    Code::CacheHits.because(message, advice)
}

/// By the account that shows more. `None` if none shows the cache.
fn unplanned_hits(evidence: &Evidence) -> Option<u64> {
    // A chat template is shared too. It is no longer than what the server added to the prompt.
    let planned = |record: Row| {
        let added = match evidence.settings.request.api() {
            Api::Transcription => TOKENS_BEFORE_AUDIO,
            _ => record.usage_input().unwrap_or_default().saturating_sub(record.asked_input()),
        };
        u64::from(record.shared_tokens()) + u64::from(added) + u64::from(CHANCE_SHARED_TOKENS)
    };
    let cache = &evidence.summary.cache;
    let reported = evidence.successes().filter_map(|r| Some(u64::from(r.usage_cached()?).saturating_sub(planned(r))));
    let by_usage = match evidence.settings.dataset.dataset_name.has_sessions() {
        // Of the requests that share a prefix, any may come first and be the one that misses.
        true => cache.by_usage.map(|hits| hits.saturating_sub(evidence.run.records.iter().map(planned).sum())),
        false => reported.reduce(|sum, tokens| sum + tokens).filter(|_| cache.by_usage.is_some()),
    };
    let by_counters = cache.by_counters.map(|hits| hits.saturating_sub(evidence.run.records.iter().map(planned).sum()));
    // Counters have other clients' hits in them too.
    let is_all_ours = super::interference::other_traffic(evidence).is_none() && evidence.summary.failed == 0;
    by_usage.max(by_counters.filter(|_| is_all_ours || by_usage.is_none()))
}

fn unseen_cache(evidence: &Evidence) -> Option<Reason> {
    // Models that only embed or rank seldom have a cache.
    let can_matter = evidence.run.facts.prompts_may_recur && evidence.settings.request.api().generates();
    let advice = match evidence.settings.dataset.has_random_text() {
        true => {
            "leave out --seed and --text-seed, so that the text is new; or name the engine's metrics with --metrics-url"
        }
        false => "have the server report cached tokens, name its metrics with --metrics-url, or have tokpace launch it",
    };
    let message = "an earlier run may have sent these prompts, and the server's cache can be neither seen nor emptied, \
                   so TTFT may be too low and throughput too high";
    Code::CacheUnknown.because(message, advice).filter(|_| can_matter)
}
