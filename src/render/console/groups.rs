//! The console's sections on sessions, and on servers, turns, context lengths, stages and adapters.

use super::table::{ConsoleTable, MISSING};
use crate::analysis::{Agentx, Conversations, Distribution, Group, Latency};
use crate::render::parts::{AGENTX_ROWS, AGENTX_STATISTICS};
use crate::results::AnalysedRun;

const MOST_ROWS: usize = 20;
/// With more of its sessions cut short, those that a run has completed are visibly the shorter ones.
const NOTABLE_CUT_SHARE: f64 = 0.1;

/// A heading, a width and a cell.
type Column = (&'static str, usize, fn(&Group) -> Option<String>);

const DONE: Column = ("done", 5, |group| Some(group.completed.to_string()));
const FAILED: Column = ("failed", 6, |group| Some(group.failed.to_string()));
const INPUT: Column = ("input", 6, |group| group.mean_input_tokens().map(|mean| format!("{mean:.0}")));
const CACHED: Column = ("cached", 6, |group| group.cached_share().map(|share| format!("{:.0}%", share * 100.0)));
const TOKEN_RATE: Column = ("tok/s", 7, |group| group.output_throughput.map(|rate| format!("{rate:.0}")));
const RATE: Column = ("req/s", 7, |group| group.request_throughput.map(|rate| format!("{rate:.2}")));
const TTFT: Column = ("TTFT", 7, |group| median(group, Latency::Ttft));
const TPOT: Column = ("TPOT", 6, |group| median(group, Latency::Tpot));
const E2EL: Column = ("E2EL", 7, |group| median(group, Latency::E2el));

pub fn sections(table: &mut ConsoleTable, AnalysedRun { summary, settings, agentx, .. }: &AnalysedRun) {
    if let Some(sessions) = &summary.conversations {
        let noun = if settings.dataset.dataset_name.has_sessions() { "Session" } else { "Conversation" };
        session_section(table, noun, sessions);
    }
    let plain = [DONE, FAILED, INPUT, TTFT, TPOT, E2EL];
    let with_cache = [DONE, FAILED, INPUT, CACHED, TTFT, TPOT, E2EL];
    group_section(table, "Stage", &summary.by_stage, &[DONE, FAILED, RATE, TOKEN_RATE, TTFT, TPOT, E2EL]);
    group_section(table, "Server", &summary.by_server, &plain);
    group_section(table, "Turn", &summary.by_turn, &with_cache);
    group_section(table, "Context", &summary.by_context, &with_cache);
    group_section(table, "Adapter", &summary.by_adapter, &plain);
    agentx.iter().for_each(|agentx| agentx_section(table, agentx));
}

pub fn remarks(AnalysedRun { summary, agentx, .. }: &AnalysedRun) -> Vec<String> {
    let is_biased =
        |all: &&Conversations| all.completed > 0 && all.cut_short as f64 > all.started as f64 * NOTABLE_CUT_SHARE;
    let of_sessions = summary.conversations.as_ref().filter(is_biased).map(|Conversations { cut_short, started, .. }| {
        format!("{cut_short} of {started} sessions were cut short, so the time and rate of sessions are of the shorter ones.")
    });
    let waived = agentx.iter().filter(|agentx| !agentx.waived_rules.is_empty());
    let of_agentx = waived.map(|agentx| format!("AgentX's rules were waived: {}.", agentx.waived_rules.join("; ")));
    of_sessions.into_iter().chain(of_agentx).collect()
}

fn session_section(table: &mut ConsoleTable, noun: &str, sessions: &Conversations) {
    let median_s = |times: &Option<Distribution>| times.as_ref().map(|times| times.median_ms / 1e3);
    let in_percent = |share: Option<f64>| share.map(|share| share * 100.0);
    table.section(&format!("{noun}s"));
    table.row(&format!("{noun}s completed"), sessions.completed);
    table.row(&format!("{noun}s with a failure"), sessions.failed);
    if sessions.turns_not_sent + sessions.cut_short > 0 {
        table.row(&format!("{noun}s cut short"), sessions.cut_short);
        table.row("Turns not sent", sessions.turns_not_sent);
    }
    let rare = [("Joined midway", sessions.joined_midway), ("Requests of sub-agents", sessions.sub_agent_requests)];
    rare.iter().filter(|(_, count)| *count > 0).for_each(|(label, count)| table.row(label, count));
    table.figure("Turns completed, on average", Some(sessions.mean_turns_completed));
    table.optional(&format!("{noun}s a second"), sessions.per_second.map(|rate| format!("{rate:.3}")));
    table.figure(&format!("{noun} time, median (s)"), median_s(&sessions.duration));
    table.figure("First token for the user, median (s)", median_s(&sessions.first_user_token));
    table.figure("Cache hit rate, measured (%)", in_percent(sessions.cache_hit_rate));
    table.figure("Cache hit rate, ideal (%)", in_percent(sessions.ideal_cache_hit_rate));
}

fn median(group: &Group, latency: Latency) -> Option<String> {
    group.median_ms(latency).map(|ms| format!("{ms:.1}"))
}

fn group_section(table: &mut ConsoleTable, what: &str, groups: &[(String, Group)], columns: &[Column]) {
    let shown = &groups[..groups.len().min(MOST_ROWS)];
    let Some(width) = shown.iter().map(|(name, _)| name.chars().count().max(what.len())).max() else { return };
    table.section(&format!("By {what} (medians in ms)"));
    let headings = String::from_iter(columns.iter().map(|(heading, width, _)| format!(" {heading:>width$}")));
    table.line(format_args!("{:<width$}{headings}", what.to_lowercase()));
    for (name, group) in shown {
        let cell = |(_, width, cell): &Column| format!(" {:>width$}", cell(group).unwrap_or(MISSING.into()));
        table.line(format_args!("{name:<width$}{}", String::from_iter(columns.iter().map(cell))));
    }
    if groups.len() > shown.len() {
        table.line(format_args!("({} more are in the saved result)", groups.len() - shown.len()));
    }
}

fn agentx_section(table: &mut ConsoleTable, agentx: &Agentx) {
    table.section("AgentX");
    table.line(format_args!(
        "{:<23}{}",
        "",
        String::from_iter(AGENTX_STATISTICS.map(|each| format!(" {:>8}", each.to_string())))
    ));
    for (name, unit) in AGENTX_ROWS {
        let figure =
            |statistic| agentx.metrics.get(&format!("{statistic}_{name}")).map(|figure| format!("{figure:.3}"));
        let cells = AGENTX_STATISTICS.map(|statistic| format!(" {:>8}", figure(statistic).unwrap_or(MISSING.into())));
        table.line(format_args!("{:<23}{}", format!("{name} ({unit})"), cells.concat()));
    }
    let totals = agentx.metrics.iter().filter(|(key, _)| key.contains("_tput_") || key.ends_with("_rate"));
    totals.for_each(|(key, figure)| table.row(key, format!("{figure:.3}")));
    let reasons = agentx.submission_invalid_reasons.join(", ");
    table.row("submission_valid", if agentx.submission_valid { "true".into() } else { format!("false ({reasons})") });
}
