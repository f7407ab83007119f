//! What would be sent.

use super::table::ConsoleTable;
use crate::error::Result;
use crate::protocol::{Content, Prompt};
use crate::record::Asked;
use crate::results::{Setup, TokenizerSource};
use crate::run::{DryRun, Prepared, command_line};
use crate::settings::RunSpec;
use crate::study::{Order, Outline};
use crate::suite::PlannedStep;
use crate::words::printable;
use crate::workload::{Plan, Survey, own_prompt};

const LISTED_REQUESTS: u64 = 10;
const OPENING_CHARS: usize = 40;
/// Templated prompts all open alike.
const ENDING_CHARS: usize = 60;

pub fn planned_run(DryRun { settings, prepared }: &DryRun) -> Result<String> {
    let Prepared { plan, survey, setup, .. } = prepared;
    let mut table = ConsoleTable::default();
    table.title(" Dry Run: Nothing Is Sent ");
    // A launch has no port yet.
    setup.server.urls.iter().filter(|_| !settings.launch.launches()).for_each(|url| table.row("URL", url));
    sources(&mut table, setup, plan);
    totals(&mut table, plan, survey);
    schedule(&mut table, plan, survey);
    table.title("");
    table.line(format_args!("{:>7} {:>10} {:>7} {:>7}  prompt", "request", "due (s)", "input", "output"));
    let listed = settings.output.list_requests.unwrap_or(LISTED_REQUESTS).min(survey.requests);
    let mut maker = plan.maker();
    for entry in plan.entries().take(listed as usize) {
        for (turn, step) in entry.steps.iter().enumerate().filter(|(_, step)| step.asked.index < listed) {
            let prompt = &own_prompt(&entry, turn, &plan.source, &mut maker)?;
            let asked = &step.asked;
            let input = step.expected_input_tokens();
            let due = if asked.is_follow_up() { "-".into() } else { format!("{:.3}", entry.offset.as_secs()) };
            let index = asked.index;
            let output = asked.output_tokens;
            let about = about(asked, prompt, settings);
            table
                .line(format_args!("{index:>7} {due:>10} {input:>7} {output:>7}  {about}{}", excerpt(&prompt.content)));
        }
    }
    if listed < survey.requests {
        table.line("(--list-requests N shows more, and --show-bodies shows them whole)");
    }
    Ok(table.into_text())
}

fn sources(table: &mut ConsoleTable, setup: &Setup, plan: &Plan) {
    table.row("Model", &setup.server.served_model);
    let unnamed =
        if setup.tokenizer.source == TokenizerSource::Server { "the server's" } else { "none; lengths are estimates" };
    table.row("Tokenizer", setup.tokenizer.name.as_deref().unwrap_or(unnamed));
    let Some(file) = &setup.workload.file else { return };
    if file.chat_template_applied {
        table.row("Chat template", "applied by tokpace");
    }
    let unit = if plan.source.corpus().is_some() { "Sessions" } else { "Rows" };
    table.row(&format!("{unit} read"), file.rows);
    file.skipped.iter().for_each(|(reason, skipped)| table.row(&format!("Skipped, {reason}"), skipped.count));
    table.row(&format!("{unit} used"), file.rows_used);
}

fn totals(table: &mut ConsoleTable, plan: &Plan, survey: &Survey) {
    if plan.sessions.is_some() {
        table.row(if plan.source.corpus().is_some() { "Sessions" } else { "Conversations" }, survey.arrivals);
    }
    table.row(if survey.complete { "Requests" } else { "Requests counted here, of more" }, survey.requests);
    table.row("Total input tokens", survey.input.total);
    if survey.shared_tokens > 0 {
        table.figure(
            "Of them, in shared prefixes (%)",
            Some(100.0 * survey.shared_tokens as f64 / survey.input.total as f64),
        );
    }
    if survey.images > 0 {
        table.row("Images, whose tokens come on top", survey.images);
    }
    if survey.videos > 0 {
        table.row("Videos, whose tokens come on top", survey.videos);
    }
    if survey.audio.as_secs() > 0.0 {
        table.figure("Audio, whose tokens come on top (s)", Some(survey.audio.as_secs()));
    }
    table.lengths("Prompt", &survey.input);
    if plan.api.generates() {
        table.row("Total output tokens", survey.output.total);
        table.lengths("Reply", &survey.output);
    }
}

fn schedule(table: &mut ConsoleTable, plan: &Plan, survey: &Survey) {
    table.section("Schedule");
    table.row("Most in flight", plan.load.max_concurrency.map_or_else(|| "no limit".into(), |cap| cap.to_string()));
    if plan.load.is_closed_loop() {
        table.row("Each request is due", "when a slot is free");
    } else {
        let span_s = Some(survey.last_due.as_secs());
        table.figure("Last request is due after (s)", span_s);
        table.figure("Mean rate (req/s)", span_s.filter(|&s| s > 0.0).map(|s| (survey.arrivals - 1) as f64 / s));
    }
    if let Some(rules) = plan.sessions {
        table.figure("Later turns follow a reply by (mean s)", Some(rules.think_time.as_secs()));
    }
    if let Some(spread) = plan.spread() {
        table.figure("Users start within (s)", Some(spread.as_secs()));
    }
    if let Some(duration) = plan.load.duration {
        table.figure("Sending stops after (s)", Some(duration.0.as_secs_f64()));
    }
    table.row("Warm-up requests", plan.load.num_warmups);
}

fn about(asked: &Asked, prompt: &Prompt, settings: &RunSpec) -> String {
    let adapter = asked.adapter.and_then(|adapter| settings.request.lora_modules.get(adapter as usize));
    let facts = [
        asked.turn.map(|turn| format!("turn {} of {}", turn.number, turn.of)),
        asked.turn.filter(|turn| turn.agent > 0).map(|turn| format!("sub-agent {}", turn.agent)),
        adapter.map(|name| format!("adapter {name}")),
        asked.inputs.map(|count| format!("inputs: {count}")),
        (asked.images > 0).then(|| format!("images: {}", asked.images)),
        (asked.videos > 0).then(|| format!("videos: {}", asked.videos)),
        (asked.audio.as_secs() > 0.0).then(|| format!("audio: {:.1} s", asked.audio.as_secs())),
        prompt.members.keys().cloned().reduce(|all, key| format!("{all} {key}")).map(|keys| format!("with {keys}")),
    ];
    facts
        .into_iter()
        .flatten()
        .reduce(|all, fact| format!("{all}, {fact}"))
        .map(|all| format!("[{all}] "))
        .unwrap_or_default()
}

fn excerpt(content: &Content) -> String {
    let text = if let Content::TokenIds(ids) = content { format!("{ids:?}") } else { content.texts().join("\n") };
    let opening_end = text.char_indices().nth(OPENING_CHARS).map_or(text.len(), |(at, _)| at);
    match text.char_indices().nth_back(ENDING_CHARS).map(|(at, _)| at).filter(|&at| at > opening_end) {
        Some(ending) => format!("{:?} ... {:?}", &text[..opening_end], &text[ending..]),
        None => format!("{text:?}"),
    }
}

/// Each result's name, and the commands behind it.
pub fn planned_suite(steps: &[PlannedStep]) -> String {
    let mut text = String::new();
    for step in steps {
        text += &format!("{}\n", step.file_name);
        text.extend(step.skip.iter().map(|why| format!("  skipped: {}\n", printable(why))));
        text.extend(step.engine_command.iter().map(|command| command_after("engine", command)));
        text += &command_after("repeat", &step.command);
    }
    text
}

/// The same for the runs of a study that are known ahead.
pub fn planned_study(orders: &[Order], outline: &Outline) -> String {
    let run = |order: &Order| {
        format!("{}\n{}", printable(&order.file_name), command_after("repeat", &command_line(&order.spec)))
    };
    orders.iter().map(run).chain(outline.open_end.map(|words| format!("{words}\n"))).collect()
}

fn command_after(label: &str, command: &str) -> String {
    format!("  {label}: {}\n", command.replace(char::is_control, " "))
}
