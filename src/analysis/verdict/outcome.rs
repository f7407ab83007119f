//! Did the run finish, and did its requests succeed?

use super::{Code, Evidence, Reason};
use crate::record::{CutShort, FailureKind};

pub fn interrupted(evidence: &Evidence) -> Option<Reason> {
    let summary = evidence.summary;
    evidence.run.facts.cut_short.filter(|&why| why == CutShort::Interrupted)?;
    Code::Interrupted.because(
        format!("the run was stopped with {} requests done and {} in flight", summary.completed, summary.cancelled),
        "let it finish, or bound it with --duration",
    )
}

pub fn failures(evidence: &Evidence) -> Option<Reason> {
    let summary = evidence.summary;
    let limit = evidence.settings.metrics.max_error_rate;
    let Some((&kind, commonest)) = summary.failures.iter().max_by_key(|(_, group)| group.count) else {
        let is_empty = summary.completed == 0 && evidence.run.facts.cut_short.is_none();
        return Code::NoTokens.because("no request was sent", "raise --duration").filter(|_| is_empty);
    };
    let cause = format!("{} of them as {kind}: {}", commonest.count, commonest.message);
    let advice =
        advice(kind, evidence.run.records.iter().filter(|record| record.failed()).find_map(|r| r.reply.status));
    let rate = summary.error_rate()?;
    if summary.completed == 0 {
        let gave_up = evidence.run.facts.cut_short == Some(CutShort::AllRejected);
        let rest = if gave_up { ", so the rest were not sent" } else { "" };
        Code::NoTokens.because(format!("all {} requests failed{rest}; {cause}", summary.failed), advice)
    } else if rate > limit {
        let (failed, ended) = (summary.failed, summary.failed + summary.completed);
        let share = format!("{:.1}%, over the limit of {}%", rate * 100.0, (limit * 1e6).round() / 1e4);
        Code::ErrorRate.because(format!("{failed} of {ended} requests failed ({share}); {cause}"), advice)
    } else {
        None
    }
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
        (FailureKind::HttpStatus, Some(300..400 | 404 | 405)) => "check --base-url, --endpoint and --model",
        (FailureKind::HttpStatus, Some(400 | 413 | 422)) => "change what the server objects to, such as the lengths",
        (FailureKind::Timeout | FailureKind::Stalled, _) => {
            "read the server's log; if it is only slow, raise the timeout"
        }
        (FailureKind::Unreadable, _) => "check that the URL is an OpenAI-compatible route, and what lies in between",
        _ => "read the server's log",
    }
}
