//! The report for a pull request, in GitHub's Markdown.

use super::findings::{self, Problem, title};
use super::outcome::{outcome, recommendation};
use super::table::{Column, Table};
use super::{parts, tables};
use crate::results::Collection;
use crate::words::{SIMULATED, printable};
use std::collections::BTreeSet;

const CUT: &str = "The rest is too long for this place; see the report's file.\n";
/// Invisible. After it, GitHub sees no mention, issue, emoji or address.
const JOINER: &str = "&#8288;";

/// As many whole blocks as fit.
pub fn within(blocks: &[String], most_bytes: usize) -> String {
    let mut page = String::new();
    for block in blocks {
        if page.len() + block.len() + CUT.len() > most_bytes {
            return page + CUT;
        }
        page += block;
    }
    page
}

pub fn blocks(collection: &Collection) -> Vec<String> {
    let overall = findings::overall(collection);
    let simulated = if overall.simulated { format!(" {SIMULATED}") } else { String::new() };
    let mut blocks = vec![format!("# {}\n\n**{}**{simulated}\n\n", escaped(title(collection)), overall.words)];
    blocks.extend(outcome(collection).map(|outcome| format!("**{}**\n\n", outcome.words)));
    blocks.extend(recommendation(collection).map(|words| format!("{}\n\n", escaped(&words))));
    let problems = findings::problems(collection);
    if !problems.is_empty() {
        blocks.push("## Failures and doubts\n\n".into());
        blocks.extend(problems.iter().map(problem));
    }
    let tables = tables::results(collection).into_iter().chain([tables::hardware(collection)]);
    blocks.extend(tables.filter(|table| table.height() > 0).map(|each| table_as_markdown(&each)));
    let rules = collection.rows.iter().flat_map(|row| &row.entry.checks).map(|check| format!("SLO: {}", check.rule));
    let notes = collection.measured().flat_map(|(_, result)| result.notes());
    let notes: BTreeSet<String> = rules.chain(notes.map(|note| format!("Note: {note}"))).collect();
    blocks.extend(
        (!notes.is_empty())
            .then(|| notes.iter().map(|note| format!("- {}\n", escaped(note))).collect::<String>() + "\n"),
    );
    let commands =
        collection.rows.iter().filter_map(|row| Some((row.name(), row.result.as_ref()?.command()?.to_owned())));
    let lines: Vec<String> = commands.flat_map(|(name, line)| [format!("# {}", printable(&name)), line]).collect();
    if !lines.is_empty() {
        blocks.push(format!("<details><summary>Commands</summary>\n\n{}</details>\n", fenced(&lines)));
    }
    // Last, since they are the first that a short page can do without.
    let of_runs = collection.measured().flat_map(|(row, result)| parts::tables(result, Some(&row.name())));
    blocks.extend(of_runs.map(|table| format!("\n{}", table_as_markdown(&table))));
    blocks
}

fn problem(problem: &Problem) -> String {
    let names: Vec<_> = problem.names.iter().map(|name| escaped(name)).collect();
    let (of_log, words): (Vec<String>, Vec<_>) =
        problem.lines.iter().cloned().partition(|line| line.starts_with("  |"));
    let words: Vec<_> = words.iter().map(|line| escaped(line)).collect();
    let log = if of_log.is_empty() { String::new() } else { fenced(&of_log) };
    format!("**{}**: {}<br>{}\n\n{log}", problem.status, names.join(", "), words.join("<br>"))
}

pub fn table_as_markdown(table: &Table) -> String {
    let texts = |column: &Column| -> Vec<String> {
        let mut texts: Vec<_> = column.cells.iter().map(|cell| escaped(cell)).collect();
        texts.insert(0, column.heading.clone());
        let width = texts.iter().map(|text| text.chars().count()).max().unwrap_or(0).max(3);
        texts.insert(1, "-".repeat(width - 1) + if column.is_figure { ":" } else { "-" });
        texts
            .iter()
            .map(|text| if column.is_figure { format!("{text:>width$}") } else { format!("{text:<width$}") })
            .collect()
    };
    let cells: Vec<Vec<String>> = table.columns.iter().map(texts).collect();
    let line = |row: usize| cells.iter().map(|column| format!(" {} |", column[row])).collect::<String>();
    let lines: String = (0..table.height() + 2).map(|row| format!("|{}\n", line(row))).collect();
    let note = if table.note.is_empty() { String::new() } else { format!("{}\n\n", table.note) };
    format!("## {}\n\n{lines}\n{note}", escaped(&table.title))
}

fn fenced(lines: &[String]) -> String {
    let text = lines.join("\n").replace(|c: char| c.is_control() && c != '\n', " ");
    let fence = "`".repeat(text.split(|c| c != '`').map(str::len).max().unwrap_or(0).max(2) + 1);
    format!("{fence}text\n{text}\n{fence}\n\n")
}

/// For the middle of a line. An underscore within a word stays, so that a test's name can be searched for.
pub fn escaped(text: &str) -> String {
    let letters: Vec<char> = printable(text).chars().collect();
    let mut safe = String::new();
    for (place, &letter) in letters.iter().enumerate() {
        let before = place.checked_sub(1).map(|place| letters[place]);
        let after = letters.get(place + 1);
        let is_inside = before.is_some_and(char::is_alphanumeric) && after.is_some_and(|c| c.is_alphanumeric());
        let starts_word = after.is_some_and(|after| !after.is_whitespace());
        match letter {
            '_' if is_inside => safe.push(letter),
            '<' => safe += "&lt;",
            '>' => safe += "&gt;",
            '&' => safe += "&amp;",
            '@' | '#' | ':' if starts_word => safe.extend([&letter.to_string(), JOINER]),
            '.' if safe.to_ascii_lowercase().ends_with("www") => safe.extend([JOINER, "."]),
            '\\' | '`' | '*' | '_' | '[' | ']' | '|' | '~' | '$' | '#' => safe.extend(['\\', letter]),
            _ => safe.push(letter),
        }
    }
    safe
}
