//! The summary on the console. vLLM's rows come first, unchanged, and none of ours contains one of their labels.

use super::table::ConsoleTable;
use super::{accounts, diagnosis, groups, offline, usage};
use crate::analysis::{AudioFigures, Latency, Metric, Offline, Statistic};
use crate::record::{CountSource, Nanos, Speculation, rank_names};
use crate::render::outcome::goodput_in_words;
use crate::results::{AnalysedRun, TokenizerSource, stability_remarks};
use crate::settings::{Api, Client};

/// Above this, ITL is visibly not the time between tokens.
const TOKENS_IN_A_PLAIN_CHUNK: f64 = 1.05;

pub fn console(outcome: &AnalysedRun) -> String {
    let mut table = ConsoleTable::default();
    let shown = if outcome.offline.is_some() { Vec::new() } else { shown_latencies(outcome) };
    match &outcome.offline {
        Some(figures) => offline_sections(&mut table, outcome, figures),
        None => serving_sections(&mut table, outcome, &shown),
    }
    table.title("");
    let is_predicted = outcome.run.facts.prediction.is_some();
    let mut remarks = [remarks(outcome, &shown), groups::remarks(outcome)].concat();
    if !is_predicted {
        remarks.extend(
            [usage::remarks(outcome), stability_remarks(&outcome.summary), accounts::remarks(outcome)].concat(),
        );
    }
    remarks.iter().for_each(|remark| table.line(remark));
    outcome
        .diagnosis
        .iter()
        .filter(|_| outcome.summary.completed > 1)
        .for_each(|found| diagnosis::lines(&mut table, found));
    if let Some(good) = outcome.summary.good_requests {
        let ended = (outcome.summary.completed + outcome.summary.failed).max(1);
        table.line(format_args!("SLO: {}", goodput_in_words(good as f64 / ended as f64)));
    }
    let kind = match () {
        () if is_predicted => " (predicted, not measured)",
        () if outcome.setup.simulated => " (simulated)",
        () => "",
    };
    table.line(format_args!("Verdict: {}{kind}", outcome.verdict.status));
    for reason in &outcome.verdict.reasons {
        table.line(format_args!("  {}: {}", reason.code, reason.message));
        if !reason.scope.is_empty() && !is_predicted {
            let moved = Vec::from_iter(reason.scope.iter().map(|family| family.words()));
            table.line(format_args!("    It may have moved: {}", moved.join(", ")));
        }
        table.line(format_args!("    Try: {}", reason.advice));
    }
    table.into_text()
}

fn serving_sections(table: &mut ConsoleTable, outcome: &AnalysedRun, shown: &[Latency]) {
    let is_predicted = outcome.run.facts.prediction.is_some();
    table.title(if is_predicted { " Prediction, Not a Measurement " } else { " Serving Benchmark Result " });
    totals(table, outcome);
    outcome.summary.audio.iter().for_each(|audio| audio_section(table, audio));
    shown.iter().for_each(|&latency| latency_section(table, outcome, latency));
    if let Some(speculation) = &outcome.run.facts.server.speculation {
        speculation_section(table, speculation);
    }
    intervals_section(table, outcome, shown);
    steady_section(table, outcome);
    groups::sections(table, outcome);
    replies_section(table, outcome);
    outcome.diagnosis.iter().for_each(|found| diagnosis::section(table, found));
    if !is_predicted {
        usage::sections(table, outcome);
        accounts::section(table, &outcome.summary.audit);
        client_section(table, outcome);
    }
}

fn offline_sections(table: &mut ConsoleTable, outcome: &AnalysedRun, figures: &Offline) {
    offline::lines(table, figures);
    intervals_section(table, outcome, &[]);
    if !outcome.settings.is_in_process() {
        groups::sections(table, outcome);
        replies_section(table, outcome);
    }
    usage::sections(table, outcome);
}

fn totals(table: &mut ConsoleTable, AnalysedRun { summary, settings, .. }: &AnalysedRun) {
    table.row("Successful requests", summary.completed);
    table.row("Failed requests", summary.failed);
    if let Some(cap) = settings.load.max_concurrency {
        table.row("Maximum request concurrency", cap);
    }
    if settings.load.request_rate.0.is_finite() {
        table.figure("Request rate configured (RPS)", Some(settings.load.request_rate.0));
    }
    table.figure("Benchmark duration (s)", Some(summary.duration.as_secs()));
    table.optional("Total input tokens", summary.total_input_tokens());
    let generates = settings.request.api().generates();
    if generates {
        table.row("Total generated tokens", summary.output.total);
    }
    table.figure("Request throughput (req/s)", summary.request_throughput());
    if !generates {
        table.figure("Input throughput (inputs/s)", summary.input_sequence_throughput());
    }
    if summary.good_requests.is_some() {
        table.figure("Request goodput (req/s)", summary.request_goodput());
    }
    if generates {
        table.figure("Output token throughput (tok/s)", summary.output_throughput());
        table.figure("Peak output token throughput (tok/s)", summary.peak_output_tokens_per_s);
    }
    table.figure("Peak concurrent requests", Some(summary.peak_concurrency as f64));
    table.figure("Total token throughput (tok/s)", summary.total_token_throughput());
    if settings.dataset.flags_of == Client::Sglang {
        let input = summary.total_input_tokens().map(|all| all as f64 / summary.duration.as_secs());
        table.figure("Input token throughput (tok/s)", input);
        table.figure("Concurrency", summary.mean_concurrency());
    }
}

fn audio_section(table: &mut ConsoleTable, audio: &AudioFigures) {
    table.section("Audio");
    table.figure("Total audio (s)", Some(audio.total_audio_s));
    table.figure("RTFx of the run (audio s/s)", Some(audio.audio_throughput));
    table.figure("RTFx of a request, median", Some(audio.median_request_rtfx));
    if let Some(share) = audio.gapless_share {
        table.figure("Played without a gap (%)", Some(share * 100.0));
    }
}

fn shown_latencies(AnalysedRun { summary, settings, .. }: &AnalysedRun) -> Vec<Latency> {
    let mut shown: Vec<Latency> = settings.metrics.percentile_metrics.iter().map(|&metric| metric.into()).collect();
    let our_own = Latency::main().filter(|latency| !latency.is_vllms());
    let since_due = Latency::main().filter_map(Latency::since_due).filter(|_| !settings.load.is_closed_loop());
    let after_reasoning = (summary.reasoned > 0).then_some(Latency::FirstAnswer);
    let of_audio = [Latency::TimePerAudioS, Latency::PlaybackGap];
    let further = our_own.chain(since_due).chain(after_reasoning).chain(of_audio);
    shown.extend(further.filter(|latency| summary.latencies.contains_key(latency)));
    shown.sort();
    shown.dedup();
    shown
}

fn latency_section(table: &mut ConsoleTable, AnalysedRun { summary, settings, .. }: &AnalysedRun, latency: Latency) {
    let name = latency.name();
    let times = summary.latencies.get(&latency);
    table.section(latency.title());
    table.figure(&format!("Mean {name} (ms)"), times.map(|times| times.mean_ms));
    table.figure(&format!("Median {name} (ms)"), times.map(|times| times.median_ms));
    for &percent in &settings.metrics.metric_percentiles {
        let statistic = Statistic::Percentile(percent);
        table.figure(&format!("{} {name} (ms)", statistic.capitalised()), times.and_then(|times| times.ms(statistic)));
    }
    if let Some(rate) = summary.error_rate().filter(|_| summary.failed > 0) {
        table.figure("Failed, and left out here (%)", Some(rate * 100.0));
    }
}

fn intervals_section(table: &mut ConsoleTable, AnalysedRun { confidence, .. }: &AnalysedRun, shown: &[Latency]) {
    if confidence.0.iter().all(|(_, interval)| interval.is_none()) {
        return;
    }
    table.section("95% Confidence Intervals");
    let is_shown = |metric: Metric| metric.latency().is_none_or(|latency| shown.contains(&latency));
    for (metric, interval) in confidence.0.iter().filter(|(metric, _)| is_shown(*metric)) {
        table.row(
            &metric.to_string(),
            interval.map_or("too short to say".into(), |ends| format!("{:.2} to {:.2}", ends.low, ends.high)),
        );
    }
}

fn speculation_section(table: &mut ConsoleTable, speculation: &Speculation) {
    table.section("Speculative Decoding");
    table.figure("Acceptance rate (%)", Some(speculation.acceptance_percent()));
    table.figure("Acceptance length", Some(speculation.acceptance_length()));
    table.row("Drafts", speculation.drafts);
    table.row("Draft tokens", speculation.draft_tokens);
    table.row("Accepted tokens", speculation.accepted_tokens);
    table.line("Per-position acceptance (%):");
    for (position, share) in speculation.acceptance_by_position().iter().enumerate() {
        table.figure(&format!("  Position {position}"), Some(share * 100.0));
    }
}

fn steady_section(table: &mut ConsoleTable, outcome: &AnalysedRun) {
    let Some(steady) = outcome.summary.steady_state.as_ref().filter(|steady| !steady.too_short) else { return };
    table.section("Steady State");
    table.figure("Window (s)", Some(steady.duration_s));
    table.figure("Steady requests a second", Some(steady.request_throughput));
    if outcome.summary.inputs.is_none() {
        table.figure("Steady output tokens a second", Some(steady.output_throughput));
    }
    for (&latency, times) in &steady.latencies {
        table.figure(&format!("Steady {}, median (ms)", latency.name()), Some(times.median_ms));
    }
}

fn replies_section(table: &mut ConsoleTable, AnalysedRun { summary, .. }: &AnalysedRun) {
    table.section("Requests and Replies");
    table.lengths("Prompt", &summary.input);
    if summary.inputs.is_none() {
        table.lengths("Reply", &summary.output);
    }
    if summary.images > 0 {
        table.row("Images", summary.images);
    }
    if summary.videos > 0 {
        table.row("Videos", summary.videos);
    }
    if let Some(cached) = summary.cache.tokens() {
        table.row("Prompt tokens from the cache", cached);
    }
    if let Some(stalls) = summary.latencies.get(&Latency::LongestStall) {
        table.figure(&format!("Longest {} (ms)", Latency::LongestStall.name()), Some(stalls.max_ms));
    }
    summary.finish_reasons.iter().for_each(|(reason, count)| table.row(&format!("Finished with \"{reason}\""), count));
    summary.failures.iter().for_each(|(kind, group)| table.row(&format!("Failed as {kind}"), group.count));
    let rare = [
        ("Stopped at the first token", summary.stopped_at_once),
        ("Sent again after a close", summary.resent),
        ("Cancelled on purpose", summary.abandoned),
        ("Cancelled in flight", summary.cancelled - summary.abandoned),
    ];
    rare.iter().filter(|(_, count)| *count > 0).for_each(|(label, count)| table.row(label, count));
}

fn client_section(table: &mut ConsoleTable, AnalysedRun { summary, run, settings, .. }: &AnalysedRun) {
    table.section("Client");
    if summary.sent_per_s.is_some() {
        let label = match summary.conversations {
            Some(_) if settings.dataset.dataset_name.has_sessions() => "Sessions begun a second",
            Some(_) => "Conversations begun a second",
            None => "Request rate reached (RPS)",
        };
        table.figure(label, summary.sent_per_s);
    }
    for latency in [Latency::CapWait, Latency::ConnectWait, Latency::ClientLag, Latency::ConnectTime] {
        let times = summary.latencies.get(&latency).map(|times| format!("{:.2}/{:.2}", times.mean_ms, times.max_ms));
        let mut label = format!("{} (mean/max ms)", latency.name());
        label[..1].make_ascii_uppercase();
        table.optional(&label, times);
    }
    table.figure("CPU (% of one core)", run.facts.client.cores_used().map(|cores| cores * 100.0));
    if let Some(latest) = run.facts.ranks.iter().map(|rank| rank.late).max() {
        table.row("Ranks", run.facts.ranks.len());
        table.figure("Latest rank's start (ms)", Some(latest.as_millis()));
    }
}

fn remarks(
    AnalysedRun { summary, setup, settings, confidence, run, .. }: &AnalysedRun,
    shown: &[Latency],
) -> Vec<String> {
    if settings.is_in_process() {
        return vec![
            "Measured in process, by vLLM's own benchmark. Hardware figures include loading the model.".into(),
        ];
    }
    let mut remarks = Vec::from_iter(settings.offline.as_ref().map(|_| "Measured over HTTP.".to_owned()));
    if setup.simulated {
        remarks.push("These figures are simulated: they say nothing about any real model or hardware.".into());
    }
    if settings.request.api() == Api::Speech && !settings.request.disable_stream {
        remarks.push("TTFT is the time to the first audio.".into());
    }
    let weak = shown.iter().filter_map(|latency| Some((latency.name(), summary.latencies.get(latency)?)));
    let weak =
        weak.flat_map(|(name, times)| times.weak_percentiles().map(move |p| format!("{} of {name}", p.capitalised())));
    if let weak @ [_, ..] = weak.collect::<Vec<_>>().as_slice() {
        remarks.push(format!("Too few samples to trust: {}.", weak.join(", ")));
    }
    if summary.completed > 0 && !confidence.0.is_empty() && confidence.0.iter().all(|(_, interval)| interval.is_none())
    {
        remarks.push("The run is too short or unsteady for confidence intervals; send more, or use --num-runs.".into());
    }
    let packed = summary.tokens_per_chunk().filter(|&tokens| tokens > TOKENS_IN_A_PLAIN_CHUNK);
    if let Some(tokens) = packed.filter(|_| !settings.request.disable_stream) {
        remarks.push(format!("ITL is the gap between chunks, which held {tokens:.2} tokens on average."));
    }
    for (source, how) in
        [(CountSource::Tokenizer, "with the tokenizer"), (CountSource::Chunks, "as one for each chunk")]
    {
        if let Some(count) = summary.output_sources.get(&source) {
            remarks.push(format!("{count} replies came with no usage; their tokens were counted {how}."));
        }
    }
    let has_exact_lengths = run.facts.prediction.is_some() && settings.dataset.has_random_text();
    if setup.tokenizer.source == TokenizerSource::None && !has_exact_lengths {
        remarks.push("There was no tokenizer, so prompt lengths were planned by estimate.".into());
    }
    let shifted = run.facts.ranks.iter().filter(|rank| rank.alignment.offset != Nanos::ZERO);
    if let Some(most) = shifted.clone().map(|rank| rank.alignment.offset.as_secs().abs()).reduce(f64::max) {
        let names = rank_names(&Vec::from_iter(shifted.map(|rank| rank.rank)));
        remarks.push(format!("The clock of {names} is up to {most:.3} s from rank 0's, which was allowed for."));
    }
    if let Some(proxy) = &setup.server.proxy {
        remarks.push(format!("Measured through the proxy {proxy}."));
    }
    remarks
}
