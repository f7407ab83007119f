//! The top level of a result: the keys that vLLM's own have.

use super::analysed_run::AnalysedRun;
use super::object::object;
use super::sglang_keys;
use crate::analysis::{LATENCY_PERCENTS, Latency, Metric, Offline, Statistic, latency_spread};
use crate::record::Nanos;
use crate::settings::Client;
use jiff::{SignedDuration, Timestamp};
use serde_json::{Map, Value, json};

/// All but the lists by request. As in vLLM, metadata can replace what describes the run, and nothing measured.
pub fn vllm_keys(outcome: &AnalysedRun) -> Map<String, Value> {
    let AnalysedRun { settings, setup, summary, run, .. } = outcome;
    let metadata = settings.output.shown_metadata().filter(|(key, _)| key != "tokpace" && !names_a_figure(key));
    let metadata = metadata.map(|(key, value)| (key, json!(value)));
    if let Some(figures) = &outcome.offline {
        return [("model_id".into(), json!(setup.model_id))]
            .into_iter()
            .chain(metadata)
            .chain(offline_keys(figures))
            .collect();
    }
    let arrivals = summary.conversations.as_ref().map_or(run.records.len() as u64, |talks| talks.started);
    // A file's sessions are not repeated up to the usual count.
    let is_by_file = settings.dataset.dataset_name.has_sessions() && !settings.load.has_given_count();
    let mut keys = object(json!({
        "date": setup.began.strftime("%Y%m%d-%H%M%S").to_string(),
        "endpoint_type": settings.request.backend,
        "backend": settings.request.backend,
        "label": settings.output.label,
        "model_id": setup.model_id,
        "tokenizer_id": setup.tokenizer.name,
        "num_prompts": settings.load.num_prompts.filter(|_| !is_by_file).unwrap_or(arrivals),
    }));
    keys.extend(metadata);
    keys.extend(object(json!({
        "request_rate": settings.load.request_rate,
        "burstiness": settings.load.burstiness,
        "max_concurrency": settings.load.max_concurrency,
        "duration": summary.duration.as_secs(),
        "completed": summary.completed,
        "failed": summary.failed,
        "total_input_tokens": summary.total_input_tokens(),
        "total_output_tokens": summary.output.total,
        "request_throughput": summary.request_throughput(),
        "request_goodput": summary.request_goodput(),
        "output_throughput": summary.output_throughput(),
        "total_token_throughput": summary.total_token_throughput(),
        "max_output_tokens_per_s": summary.peak_output_tokens_per_s,
        "max_concurrent_requests": summary.peak_concurrency,
        "rtfx": 0.0,
    })));
    if let Some(inputs) = summary.inputs {
        keys.retain(|key, _| {
            !["total_output_tokens", "output_throughput", "max_output_tokens_per_s", "rtfx"].contains(&key.as_str())
        });
        keys.insert("total_input_sequences".into(), json!(inputs));
        keys.insert("input_sequence_throughput".into(), json!(summary.input_sequence_throughput()));
    }
    if let Some(audio) = summary.audio {
        keys.insert("rtfx".into(), json!(audio.audio_throughput));
        keys.extend(object(json!(audio)));
    }
    if let Some(conversations) = &summary.conversations {
        keys.extend(object(json!({
            "num_conversations": conversations.started,
            "conversations_completed": conversations.completed,
            "conversations_failed": conversations.failed,
            "avg_turns_completed": conversations.mean_turns_completed,
            "avg_conversation_duration_ms": conversations.duration.as_ref().map(|time| time.mean_ms),
        })));
    }
    keys.extend(ramp_keys(outcome).unwrap_or_default());
    if let Some(speculation) = &run.facts.server.speculation {
        keys.extend(object(json!({
            "spec_decode_acceptance_rate": speculation.acceptance_percent(),
            "spec_decode_acceptance_length": speculation.acceptance_length(),
            "spec_decode_num_drafts": speculation.drafts,
            "spec_decode_draft_tokens": speculation.draft_tokens,
            "spec_decode_accepted_tokens": speculation.accepted_tokens,
            "spec_decode_per_position_acceptance_rates": speculation.acceptance_by_position(),
        })));
    }
    for latency in settings.metrics.percentile_metrics.iter().map(|&metric| Latency::from(metric)) {
        let times = summary.latencies.get(&latency);
        let percentiles = settings.metrics.metric_percentiles.iter().map(|&percent| Statistic::Percentile(percent));
        for statistic in [Statistic::Mean, Statistic::Median, Statistic::Std].into_iter().chain(percentiles) {
            let ms = times.and_then(|times| times.ms(statistic));
            keys.insert(Metric::Request(statistic, latency).to_string(), json!(ms));
        }
    }
    if settings.dataset.flags_of == Client::Sglang { sglang_keys::around(keys, outcome) } else { keys }
}

/// Whether a reader of any of vLLM's results may take this key for something that was measured.
fn names_a_figure(key: &str) -> bool {
    const FIGURES: &str = "avg_latency latencies percentiles elapsed_time num_requests total_num_tokens \
        requests_per_second tokens_per_second completed failed total_input_tokens total_output_tokens \
        request_throughput request_goodput output_throughput total_token_throughput ttfts itls errors \
        queue_times input_lens output_lens start_times generated_texts server_queue_times server_ttfts \
        audio_throughput median_request_rtfx gapless_share";
    let is_statistic = |name: &str| {
        ["mean", "median", "std"].contains(&name) || name.strip_prefix('p').is_some_and(|n| n.parse::<f64>().is_ok())
    };
    FIGURES.split_whitespace().any(|figure| figure == key)
        || key.strip_suffix("_ms").and_then(|key| key.split_once('_')).is_some_and(|(start, _)| is_statistic(start))
}

fn ramp_keys(AnalysedRun { settings, setup, run, summary, .. }: &AnalysedRun) -> Option<Map<String, Value>> {
    let ramp = settings.load.ramp()?;
    let whole_if_it_is = |rps: f64| if rps.fract() == 0.0 { json!(rps as u64) } else { json!(rps) };
    let event = |rps: f64, at: Nanos| {
        let moment = Timestamp::UNIX_EPOCH + SignedDuration::from_nanos((run.facts.wall_origin + at).0);
        let local =
            moment.to_zoned_datetime(setup.began.time_zone().clone()).strftime("%Y-%m-%dT%H:%M:%S%.6f").to_string();
        json!({"rps": whole_if_it_is(rps), "timestamp": local})
    };
    let mut events = vec![event(ramp.start_rps, summary.start)];
    let mut passed = ramp.start_rps.floor();
    for record in run.records.openers() {
        let at = record.scheduled();
        let progress = match (settings.load.num_prompts, settings.load.duration) {
            (Some(count), _) => record.arrival() as f64 / (count - 1).max(1) as f64,
            (None, duration) => (at - summary.start).as_secs() / duration?.0.as_secs_f64(),
        };
        while passed + 1.0 <= ramp.rps_at(progress) + 1e-9 {
            passed += 1.0;
            events.push(event(passed, at));
        }
    }
    Some(object(json!({
        "ramp_up_strategy": ramp.strategy,
        "ramp_up_start_rps": whole_if_it_is(ramp.start_rps),
        "ramp_up_end_rps": whole_if_it_is(ramp.end_rps),
        "rps_change_events": events,
    })))
}

fn offline_keys(figures: &Offline) -> Map<String, Value> {
    object(match figures {
        Offline::Throughput(run) => json!({
            "elapsed_time": run.elapsed.as_secs(),
            "num_requests": run.requests,
            "total_num_tokens": run.all_tokens,
            "requests_per_second": run.per_second(Some(run.requests)),
            "tokens_per_second": run.per_second(run.all_tokens),
        }),
        Offline::Latency(times) => {
            let spread = latency_spread(times);
            let percentile = |(place, percent): (usize, &f64)| {
                (percent.to_string(), json!(spread.as_ref().map(|spread| spread.percentiles[place].ms / 1e3)))
            };
            json!({
                "avg_latency": spread.as_ref().map(|spread| spread.mean_ms / 1e3),
                "latencies": times.iter().map(|time| time.as_secs()).collect::<Vec<_>>(),
                "percentiles": LATENCY_PERCENTS.iter().enumerate().map(percentile).collect::<Map<_, _>>(),
            })
        }
    })
}
