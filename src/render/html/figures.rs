//! The figures of one run that the console prints, and the tables over all runs do not have.

use crate::analysis::{Latency, Metric, Statistic};
use crate::render::table::Table;
use crate::results::RunResult;
use crate::words::{decimal, listed, rounded};
use serde_json::Value;

/// A title, and each row's label with its figure's place in the result.
type Section = (&'static str, &'static [(&'static str, &'static str)]);

const SECTIONS: [Section; 7] = [
    (
        "Totals",
        &[
            ("Duration (s)", "/duration"),
            ("Total token throughput (tok/s)", "/total_token_throughput"),
            ("Peak output throughput (tok/s)", "/max_output_tokens_per_s"),
            ("Peak concurrent requests", "/max_concurrent_requests"),
            ("Steady window (s)", "/tokpace/metrics/steady_state/duration_s"),
            ("Steady requests a second", "/tokpace/metrics/steady_state/request_throughput"),
            ("Steady output tokens a second", "/tokpace/metrics/steady_state/output_throughput"),
        ],
    ),
    (
        "Requests and replies",
        &[
            ("Input tokens", "/total_input_tokens"),
            ("Output tokens", "/total_output_tokens"),
            ("Prompt tokens from the cache", "/tokpace/metrics/cached_tokens"),
            ("Tokens in a chunk", "/tokpace/metrics/tokens_per_chunk"),
            ("Finish reasons", "/tokpace/metrics/finish_reasons"),
            ("Replies that repeat one token", "/tokpace/metrics/repetitive_replies"),
            ("Cancelled on purpose", "/tokpace/metrics/abandoned"),
            ("Cancelled in flight", "/tokpace/metrics/cancelled"),
            ("Sent again after a close", "/tokpace/metrics/resent"),
            ("Images", "/tokpace/metrics/images"),
        ],
    ),
    (
        "The server's own metrics",
        &[
            ("Running", "/tokpace/server_metrics/running"),
            ("Waiting", "/tokpace/server_metrics/waiting"),
            ("KV cache use (%)", "/tokpace/server_metrics/kv_cache_percent"),
            ("Preemptions", "/tokpace/server_metrics/preemptions"),
            ("Prefix cache hits (%)", "/tokpace/server_metrics/prefix_cache_hit_percent"),
            ("Tokens that it generated", "/tokpace/server_metrics/generated_tokens"),
        ],
    ),
    (
        "Speculative decoding",
        &[
            ("Tokens accepted (%)", "/tokpace/server_metrics/speculative_acceptance_percent"),
            ("Tokens in a step", "/tokpace/server_metrics/speculative_acceptance_length"),
            ("Drafts", "/spec_decode_num_drafts"),
            ("Draft tokens", "/spec_decode_draft_tokens"),
        ],
    ),
    (
        "Engine and hardware",
        &[
            ("Start-up time (s)", "/tokpace/engine/startup_s"),
            ("Peak memory (bytes)", "/tokpace/hardware/peak_memory_bytes"),
            ("Utilisation (%)", "/tokpace/hardware/utilisation_percent"),
            ("Mean power (W)", "/tokpace/hardware/mean_power_watts"),
            ("Joules for each output token", "/tokpace/hardware/joules_per_output_token"),
            ("Cores that its processes used", "/tokpace/hardware/processes/cores_used"),
        ],
    ),
    (
        "What the figures were checked against",
        &[
            ("Accounts", "/tokpace/accounts/checked_against"),
            ("Replies that were corrected", "/tokpace/accounts/corrected_replies"),
            ("Mean TTFT (ms)", "/tokpace/accounts/mean_ttft_ms"),
            ("Mean TPOT (ms)", "/tokpace/accounts/mean_tpot_ms"),
            ("Mean E2EL (ms)", "/tokpace/accounts/mean_e2el_ms"),
        ],
    ),
    (
        "Client",
        &[
            ("Rate reached (req/s)", "/tokpace/metrics/request_rate_reached"),
            ("Cores used", "/tokpace/client/cores_used"),
            ("Connections opened", "/tokpace/client/connections_opened"),
        ],
    ),
];

fn in_words(value: &Value) -> Option<String> {
    match value {
        Value::Null => None,
        Value::Number(number) if number.is_f64() || number.as_u64() >= Some(100) => number.as_f64().map(rounded),
        Value::String(text) => Some(text.replace('_', " ")),
        Value::Array(items) => Some(listed(items.iter().filter_map(in_words))),
        Value::Object(members) => {
            Some(listed(members.iter().filter_map(|(name, value)| Some(format!("{name} {}", in_words(value)?)))))
        }
        other => Some(other.to_string()),
    }
}

pub fn sections(result: &RunResult) -> Vec<Table> {
    let json = result.json();
    let table = |(title, rows): &Section| {
        let found = |&(label, place): &(&str, &str)| Some((label.to_owned(), in_words(json.pointer(place)?)?));
        let (labels, figures): (Vec<_>, Vec<_>) = rows.iter().filter_map(found).unzip();
        let mut table = Table::new(*title, "");
        table.add("", false, labels.into_iter().map(Some));
        table.add("", false, figures.into_iter().map(Some));
        table
    };
    SECTIONS.iter().map(table).filter(|table| table.height() > 0).collect()
}

pub fn latencies(result: &RunResult) -> Table {
    let shown = Vec::from_iter(Latency::ALL.iter().copied().filter(|latency| result.figure(latency.mean()).is_some()));
    let mut table =
        Table::new("Latencies (ms)", "In brackets is a 95% interval, where the run was long enough for one.");
    table.add("", false, shown.iter().map(|latency| Some(latency.name().into())));
    let tails = result.percents().into_iter().filter(|&percent| percent != 50.0).map(Statistic::Percentile);
    for statistic in [Statistic::Mean, Statistic::Median].into_iter().chain(tails).chain([Statistic::Max]) {
        let cell = |&latency: &Latency| {
            let metric = Metric::Request(statistic, latency);
            let interval =
                result.interval(metric).map(|ends| format!(" [{} to {}]", rounded(ends.low), rounded(ends.high)));
            Some(decimal(result.figure(metric)?) + &interval.unwrap_or_default())
        };
        table.add(&statistic.capitalised(), true, shown.iter().map(cell));
    }
    table
}
