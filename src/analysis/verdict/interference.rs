//! Did the run have the server and its devices to itself?

use super::evidence::Evidence;
use super::reason::{Code, Reason};
use crate::analysis::audio::may_be_cut_into_parts;
use crate::analysis::usage::HardwareUse;
use crate::record::{CountSource, Row};

const TRAFFIC_TOLERANCE: f64 = 0.01;
/// Where our own count is not the server's.
const ESTIMATE_TOLERANCE: f64 = 0.10;

pub fn other_traffic(evidence: &Evidence) -> Option<Reason> {
    let server = &evidence.run.facts.server;
    let records = &evidence.run.records;
    if evidence.settings.request.fans_out() || !evidence.run.facts.missing_ranks.is_empty() {
        return None;
    }
    // The engine counts tokens for audio that only a streamed transcript's usage shows.
    let is_untold = |record: Row| record.audio().is_some() && record.usage_output().is_none();
    if evidence.successes().any(is_untold) || may_be_cut_into_parts(records) {
        return None;
    }
    let slack = |is_exact| 1.0 + if is_exact { TRAFFIC_TOLERANCE } else { ESTIMATE_TOLERANCE };
    // With prefill and decode apart, both count the prompt, and each makes a token.
    let is_split = server.sources.len() > 1;
    let most_output = |record: Row| {
        let tokens = if record.succeeded() { record.output_tokens() } else { record.asked_output() };
        let is_exact = record.output_source() == CountSource::Usage;
        let most = if is_exact { tokens } else { tokens.max(record.asked_output()) };
        f64::from(most) * slack(is_exact) + f64::from(is_split || record.asked_output() == 0) * inputs(record)
    };
    let most_input =
        |record: Row| Some(f64::from(record.usage_input()?) * slack(true) * if is_split { 2.0 } else { 1.0 });
    let excess = |counted: Option<u64>, most: Option<f64>| counted.zip(most).is_some_and(|(n, most)| n as f64 > most);
    let (what, counted, ours) = if excess(server.generated_tokens, Some(records.iter().map(most_output).sum())) {
        ("generated", server.generated_tokens?, evidence.summary.output.total)
    } else if excess(server.prompt_tokens, records.iter().map(most_input).sum()) {
        ("prompt", server.prompt_tokens?, evidence.summary.input.total)
    } else {
        return None;
    };
    Code::OtherTraffic.because(
        format!("the server counted {counted} {what} tokens during the run, and this run accounts for {ours}"),
        "stop its other clients, or let an earlier run's requests finish first",
    )
}

/// llama.cpp and vLLM may count a token for each text that they embed.
fn inputs(record: Row) -> f64 {
    record.inputs().unwrap_or(1).into()
}

pub fn shared_device(hardware: Option<&HardwareUse>) -> Option<Reason> {
    let shared = hardware?.used_devices().filter_map(|facts| Some((&facts.device, facts.other_processes.first()?)));
    let message = shared.map(|(device, other)| format!("{device} was shared with {other}"));
    Code::SharedDevice.because(
        message.reduce(|all, one| format!("{all}; {one}"))?,
        "end that process, or choose a free device with the visible-device variable",
    )
}
