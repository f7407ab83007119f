//! The console's sections on servers, conversations, turns and adapters.

use super::table::{ConsoleTable, MISSING};
use crate::analysis::{Conversations, Group, Latency, Summary};

const MOST_ROWS: usize = 20;

pub fn sections(table: &mut ConsoleTable, summary: &Summary) {
    if let Some(conversations) = &summary.conversations {
        conversation_section(table, conversations);
    }
    group_section(table, "By Server (medians in ms)", "server", &summary.by_server);
    group_section(table, "By Turn (medians in ms)", "turn", &summary.by_turn);
    group_section(table, "By Adapter (medians in ms)", "adapter", &summary.by_adapter);
}

fn conversation_section(table: &mut ConsoleTable, conversations: &Conversations) {
    table.section("Conversations");
    table.row("Conversations completed", conversations.completed);
    table.row("Conversations ended by a failure", conversations.failed);
    if conversations.turns_not_sent + conversations.cut_short > 0 {
        table.row("Conversations cut short", conversations.cut_short);
        table.row("Turns not sent", conversations.turns_not_sent);
    }
    table.figure("Turns completed, on average", Some(conversations.mean_turns_completed));
    table.figure("Conversation time, median (s)", conversations.duration.as_ref().map(|time| time.median_ms / 1e3));
}

fn group_section(table: &mut ConsoleTable, title: &str, what: &str, groups: &[(String, Group)]) {
    let shown = &groups[..groups.len().min(MOST_ROWS)];
    let Some(width) = shown.iter().map(|(name, _)| name.chars().count().max(what.len())).max() else { return };
    table.section(title);
    let mut row = |name: &str, [done, failed, input, ttft, tpot, e2el]: [String; 6]| {
        table.line(format_args!("{name:<width$} {done:>5} {failed:>6} {input:>6} {ttft:>7} {tpot:>6} {e2el:>7}"));
    };
    row(what, ["done", "failed", "input", "TTFT", "TPOT", "E2EL"].map(Into::into));
    for (name, group) in shown {
        let median =
            |latency| group.latencies.get(&latency).map_or(MISSING.into(), |times| format!("{:.1}", times.median_ms));
        let input =
            group.total_input_tokens.filter(|_| group.completed > 0).map(|total| total as f64 / group.completed as f64);
        let done = group.completed.to_string();
        let failed = group.failed.to_string();
        let input = input.map_or(MISSING.into(), |mean| format!("{mean:.0}"));
        row(name, [done, failed, input, median(Latency::Ttft), median(Latency::Tpot), median(Latency::E2el)]);
    }
    if groups.len() > shown.len() {
        table.line(format_args!("({} more are in the saved result)", groups.len() - shown.len()));
    }
}
