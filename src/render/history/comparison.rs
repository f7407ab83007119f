//! One commit's results against the history.

use crate::history::{CommitComparison, ComparedFigure, Gaps};
use crate::render::page::Page;
use crate::render::table::Table;
use crate::words::{decimal, percent};

pub fn page_of_commit(comparison: &CommitComparison, gaps: &Gaps) -> Page {
    let alike = comparison.rows.chunk_by(|one, next| one.outcome == next.outcome);
    let counts = Vec::from_iter(alike.map(|rows| format!("{} {}", rows.len(), rows[0].outcome.words())));
    let verdict =
        if counts.is_empty() { "Nothing was measured.".into() } else { format!("Figures: {}.", counts.join("; ")) };

    let rows = || comparison.rows.iter();
    let change = |row: &ComparedFigure| {
        Some(percent(if row.usual? == row.now.value { 0.0 } else { row.now.value / row.usual? - 1.0 }))
    };
    let interval = |row: &ComparedFigure| {
        let shift = row.shift.filter(|shift| shift.size.is_finite())?;
        Some(format!("{} to {}", percent(shift.low), percent(shift.high)))
    };
    let mut table =
        Table::new("Against the history", "The intervals hold together 95% of the time, if the noise is as usual.");
    table.add("Test", false, rows().map(|row| Some(row.test.clone())));
    table.add("Figure", false, rows().map(|row| Some(row.figure.to_string())));
    table.add("History", true, rows().map(|row| row.usual.map(decimal)));
    table.add("Now", true, rows().map(|row| Some(decimal(row.now.value))));
    table.add("Change", true, rows().map(change));
    table.add("Interval", true, rows().map(interval));
    table.add("Verdict", false, rows().map(|row| Some(row.outcome.words().into())));
    table.add("Moved most", false, rows().map(|row| row.moved.clone()));
    let remarks = [comparison.failures.clone(), comparison.notes.clone(), gaps.in_words()].concat();
    Page::new("This commit against the history", verdict, vec![table], remarks)
}
