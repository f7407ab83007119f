//! A study's answer with its tables and charts: one file for each kind.

mod capacity;
mod comparison;
mod curve;
mod fit;
mod repeats;
mod tuning;

use super::findings::Tone;
use super::html::study_html;
use super::page::Page;
use crate::results::{Collection, Conclusion, Findings, Gate, Measured, Trust};
use std::io::{self, Write};

/// So many repeats have their details in the HTML.
const MOST_REPEATS_SHOWN: usize = 10;

pub fn page_of_study(Conclusion { findings, statement, .. }: &Conclusion) -> Page {
    let (title, tables) = match findings {
        Findings::Repeats(runs) => ("Repeated runs", vec![repeats::table(runs)]),
        Findings::Curve(points) => ("Sweep", vec![curve::table(points)]),
        Findings::Capacity(found) => ("Capacity", vec![capacity::table(found)]),
        Findings::Fit(found) => ("Fitted model", fit::tables(found)),
        Findings::Tuning(found) => ("Tuning", tuning::tables(found)),
        Findings::Comparison(sides) => {
            ("Comparison", sides.tests.iter().map(|test| comparison::table(sides, test)).collect())
        }
    };
    Page::new(title, statement.answer.clone(), tables, statement.remarks.clone())
}

pub fn html_of_study(conclusion: &Conclusion, out: &mut dyn Write) -> io::Result<()> {
    let row = |run: &Measured| run.named.row();
    let (charts, rows) = match &conclusion.findings {
        Findings::Repeats(made) => {
            (repeats::charts(made), made.runs.iter().take(MOST_REPEATS_SHOWN).map(row).collect())
        }
        Findings::Curve(loads) => {
            (curve::charts(loads), loads.points.iter().map(|point| row(&point.repeats.runs[0])).collect())
        }
        Findings::Capacity(found) => {
            (capacity::charts(found), found.best().into_iter().chain(found.limit()).map(row).collect())
        }
        Findings::Fit(found) => (
            fit::charts(found),
            found.probes.iter().filter(|probe| probe.check.is_some()).map(|probe| row(&probe.run)).collect(),
        ),
        Findings::Tuning(found) => (tuning::charts(found), found.representative().map(row).into_iter().collect()),
        Findings::Comparison(sides) => {
            let first_round = sides.tests.iter().filter(|_| sides.is_paired).flat_map(|test| &test.sides);
            (comparison::charts(sides), first_round.map(|runs| runs[0].row()).collect())
        }
    };
    let tone = match conclusion.statement.trust {
        _ if conclusion.gate() == Some(Gate::Shown) => Tone::Bad,
        Trust::Valid => Tone::Good,
        Trust::Unchecked | Trust::Suspect => Tone::Doubtful,
        Trust::Invalid => Tone::Bad,
    };
    study_html(&page_of_study(conclusion), tone, &charts, &Collection { rows, ..Collection::default() }, out)
}
