//! What would be sent.

use super::table::Table;
use super::{Setup, TokenizerSource};
use crate::error::Result;
use crate::workload::{Plan, Survey};

const PROMPT_CHARS: usize = 60;

pub fn dry_run(plan: &Plan, survey: &Survey, setup: &Setup, listed: u64) -> Result<String> {
    let mut table = Table::default();
    table.title(" Dry Run: Nothing Is Sent ");
    setup.server.urls.iter().for_each(|url| table.row("URL", url));
    table.row("Model", &setup.server.served_model);
    let unnamed =
        if setup.tokenizer.source == TokenizerSource::Server { "the server's" } else { "none; lengths are estimates" };
    table.row("Tokenizer", setup.tokenizer.name.as_deref().unwrap_or(unnamed));
    if let Some(file) = &setup.workload.file {
        table.row("Rows in the file", file.rows);
        table.row("Skipped, with fewer than two turns", file.rows_without_two_turns);
        table.row("Skipped, outside the length limits", file.rows_outside_length_limits);
        table.row("Rows used", file.rows_used);
    }
    table.row(if survey.complete { "Requests" } else { "Requests counted here, of more" }, survey.requests);
    table.row("Total input tokens", survey.input.total);
    table.row("Total output tokens", survey.output.total);
    table.lengths("Prompt", &survey.input);
    table.lengths("Reply", &survey.output);
    table.section("Schedule");
    table.row("Most in flight", plan.load.max_concurrency.map_or_else(|| "no limit".into(), |cap| cap.to_string()));
    if plan.load.is_closed_loop() {
        table.row("Each request is due", "when a slot is free");
    } else {
        let span_s = Some(survey.last_due.as_secs());
        table.figure("Last request is due after (s)", span_s);
        table.figure("Mean rate (req/s)", span_s.filter(|&s| s > 0.0).map(|s| (survey.requests - 1) as f64 / s));
    }
    if let Some(duration) = plan.load.duration {
        table.figure("Sending stops after (s)", Some(duration.0.as_secs_f64()));
    }
    table.row("Warm-up requests", plan.load.num_warmups);
    table.title("");
    table.line(format_args!("{:>7} {:>10} {:>7} {:>7}  prompt", "request", "due (s)", "input", "output"));
    for request in plan.requests()?.take(listed.min(survey.requests) as usize) {
        let (entry, prompt) = request?;
        let (asked, opening) = (entry.asked, prompt.chars().take(PROMPT_CHARS).collect::<String>());
        let more = if opening.len() < prompt.len() { "..." } else { "" };
        let (index, due_s, input, output) =
            (asked.index, entry.offset.as_secs(), asked.input_tokens, asked.output_tokens);
        table.line(format_args!("{index:>7} {due_s:>10.3} {input:>7} {output:>7}  {opening:?}{more}"));
    }
    if listed < survey.requests {
        table.line("(--list-requests N shows more)");
    }
    Ok(table.into_text())
}
