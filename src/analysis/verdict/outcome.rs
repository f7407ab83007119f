//! Did the run finish, and did its requests succeed?

use super::evidence::Evidence;
use super::reason::{Code, Reason};
use crate::analysis::offline::Offline;
use crate::analysis::summary::Summary;
use crate::record::{CutShort, FailureKind};
use crate::settings::RunSpec;

/// vLLM's random prompts drift as they are decoded and encoded again.
const ENGINE_TOTAL_TOLERANCE: f64 = 0.05;
const MOST_NAMED: usize = 8;

pub fn interrupted(evidence: &Evidence) -> Option<Reason> {
    let summary = evidence.summary;
    let (how, advice) = match evidence.run.facts.cut_short? {
        CutShort::Interrupted => ("was stopped", "let it finish, or bound it with --duration"),
        CutShort::TimeLimit => ("met its time limit", "raise --time-limit, or send less"),
        CutShort::Hopeless => ("missed --goodput too often, and was stopped", "a lower load"),
        CutShort::ServerGone => ("gave up on a server that only failed", "read the server's log"),
        CutShort::Killed => {
            let message = format!("the run was killed and is cut short, with {} requests done", summary.completed);
            return Code::Interrupted.because(message, "run it again");
        }
        CutShort::AllRejected | CutShort::EngineDied => return None,
    };
    let done = summary.completed;
    let in_flight = summary.cancelled - summary.abandoned;
    Code::Interrupted.because(format!("the run {how} with {done} requests done and {in_flight} in flight"), advice)
}

pub fn engine_died(evidence: &Evidence) -> Option<Reason> {
    let death = evidence.run.facts.engine_death.as_ref()?;
    let done = evidence.summary.completed;
    Code::EngineDied.because(format!("the engine {death} with {done} requests done"), "read its log")
}

pub fn engines_own(figures: &Offline, planned_tokens: Option<u64>, settings: &RunSpec) -> Option<Reason> {
    let (count, planned_count, tokens, has_output) = match figures {
        Offline::Latency(times) => (times.len() as u64, settings.load.batches.map(|b| b.num_iters), None, true),
        Offline::Throughput(run) => (
            run.requests,
            settings.load.num_prompts,
            run.all_tokens,
            ![run.all_tokens, run.output_tokens].contains(&Some(0)),
        ),
    };
    let advice = "see in its log how this version of vLLM took the flags";
    let is_off =
        |&(counted, planned): &(u64, u64)| counted.abs_diff(planned) as f64 > planned as f64 * ENGINE_TOTAL_TOLERANCE;
    if count == 0 || !has_output {
        Code::NoTokens.because("vLLM's result has no output", "read its log")
    } else if let Some(planned) = planned_count.filter(|&planned| planned != count && !settings.dataset.no_oversample) {
        Code::InputLength.because(format!("vLLM measured {count} requests or batches, of {planned} asked for"), advice)
    } else {
        let (counted, planned) = tokens.zip(planned_tokens).filter(is_off)?;
        Code::InputLength.because(format!("vLLM counted {counted} tokens, where {planned} were planned"), advice)
    }
}

pub fn failures(evidence: &Evidence) -> Option<Reason> {
    let summary = evidence.summary;
    let limit = evidence.settings.metrics.max_error_rate;
    let Some((&kind, commonest)) = summary.failures.iter().max_by_key(|(_, group)| group.count) else {
        let is_empty = summary.completed == 0 && evidence.run.facts.cut_short.is_none();
        if is_empty && summary.abandoned > 0 {
            let message = format!("all {} requests were cancelled, so none has figures", summary.abandoned);
            return Code::NoTokens.because(message, "lower --request-cancellation-rate, or raise its delay");
        }
        return Code::NoTokens.because("no request was sent", "raise --duration").filter(|_| is_empty);
    };
    let cause = format!("{} of them as {kind}: {}{}", commonest.count, commonest.message, failing_servers(summary));
    let status = evidence.run.records.iter().filter(|record| record.failed()).find_map(|record| record.status());
    let advice = match status {
        Some(400 | 422) if commonest.message.contains("ignore_eos") => "give --no-ignore-eos",
        _ => advice(kind, status),
    };
    let rate = summary.error_rate()?;
    if summary.completed == 0 {
        let gave_up = evidence.run.facts.cut_short == Some(CutShort::AllRejected);
        let rest = if gave_up { ", so the rest were not sent" } else { "" };
        Code::NoTokens.because(format!("all {} requests failed{rest}; {cause}", summary.failed), advice)
    } else if rate > limit {
        let failed = summary.failed;
        let ended = summary.failed + summary.completed;
        let share = format!("{:.1}%, over the limit of {}%", rate * 100.0, (limit * 1e6).round() / 1e4);
        Code::ErrorRate.because(format!("{failed} of {ended} requests failed ({share}); {cause}"), advice)
    } else {
        None
    }
}

/// Empty unless there are several servers.
fn failing_servers(summary: &Summary) -> String {
    let failing = summary.by_server.iter().filter(|(_, group)| group.failed > 0);
    let named = failing.take(MOST_NAMED).map(|(name, group)| format!("{} on {name}", group.failed));
    named.reduce(|all, one| format!("{all}, {one}")).map(|all| format!(" ({all})")).unwrap_or_default()
}

pub fn client_resources(evidence: &Evidence) -> Option<Reason> {
    let group = evidence.summary.failures.get(&FailureKind::ClientResources)?;
    Code::ClientResources.because(
        format!("{} requests failed in the client, and never reached the server: {}", group.count, group.message),
        advice(FailureKind::ClientResources, None),
    )
}

fn advice(kind: FailureKind, status: Option<u16>) -> &'static str {
    match (kind, status) {
        (FailureKind::ClientResources, _) => "raise this machine's limits, or set a lower --max-concurrency",
        (FailureKind::RateLimited, _) => "lower the load, or raise the gateway's rate limit",
        (FailureKind::HttpStatus, Some(401 | 403)) => "check --api-key or OPENAI_API_KEY",
        (FailureKind::HttpStatus, Some(300..400)) => "give that address as --base-url or --endpoint",
        (FailureKind::HttpStatus, Some(404 | 405)) => "check --base-url, --endpoint and --model",
        (FailureKind::HttpStatus, Some(400 | 413 | 422)) => "change what the server objects to, such as the lengths",
        (FailureKind::Timeout | FailureKind::Stalled, _) => {
            "read the server's log; if it is only slow, raise the timeout"
        }
        (FailureKind::Unreadable, _) => "check that the URL is an OpenAI-compatible route, and what lies in between",
        _ => "read the server's log",
    }
}
