//! The report for a terminal.

use super::outcome::{outcome, recommendation};
use super::table::{Column, Table, WEAK_NOTE};
use super::{findings, tables};
use crate::results::Collection;
use crate::words::{SIMULATED, printable};

/// The problems and the verdict come last, where the eye is.
pub fn text(collection: &Collection) -> String {
    let mut lines = Vec::new();
    tables::results(collection).iter().for_each(|table| lines.extend(with_note(table, table.note)));
    for problem in findings::problems(collection) {
        lines.push(format!("{}: {}", problem.status, problem.names.join(", ")));
        lines.extend(problem.lines.iter().map(|line| format!("  {line}")));
        lines.extend(
            problem
                .log
                .filter(|log| !problem.lines.iter().any(|line| line.contains(log)))
                .map(|log| format!("  The engine's log: {}", printable(&log))),
        );
    }
    let overall = findings::overall(collection);
    lines.extend(overall.simulated.then(|| SIMULATED.into()));
    lines.extend(recommendation(collection).filter(|_| collection.rows.len() > 1));
    lines.extend(outcome(collection).map(|outcome| format!("Server: {}", outcome.words)));
    lines.push(format!("Verdict: {}{}\n", overall.words, if overall.simulated { " (simulated)" } else { "" }));
    lines.join("\n")
}

pub fn table_as_text(table: &Table) -> Vec<String> {
    with_note(table, "")
}

fn with_note(table: &Table, note: &str) -> Vec<String> {
    let columns: Vec<&Column> = table.columns.iter().filter(|column| !column.is_further).collect();
    let legend = if columns.iter().any(|column| column.has_weak_cells()) { WEAK_NOTE } else { "" };
    // A heading's unit goes below it.
    let texts = |column: &Column| -> Vec<String> {
        let (name, unit) = column.heading.split_at(column.heading.find(" (").unwrap_or(column.heading.len()));
        let texts: Vec<&str> = [name, unit.trim()].into_iter().chain(column.cells.iter().map(String::as_str)).collect();
        let width = texts.iter().map(|text| text.chars().count()).max().unwrap_or(0);
        texts
            .iter()
            .map(|text| if column.is_figure { format!("{text:>width$}") } else { format!("{text:<width$}") })
            .collect()
    };
    let cells: Vec<Vec<String>> = columns.into_iter().map(texts).collect();
    let line = |row: usize| cells.iter().map(|column| column[row].as_str()).collect::<Vec<_>>().join("  ");
    let rows = (0..table.height() + 2).map(|row| line(row).trim_end().to_owned());
    let rows = rows
        .chain([[note.trim_end_matches(WEAK_NOTE), legend].concat().trim_end().into()])
        .filter(|line| !line.is_empty());
    [format!("== {} ==", table.title)].into_iter().chain(rows).chain([String::new()]).collect()
}
