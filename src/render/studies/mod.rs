//! A study's answer with its tables and charts: one file for each kind.

mod capacity;
mod comparison;
mod curve;
mod fit;
mod repeats;
mod tuning;

use super::findings::Tone;
use super::html::study_html;
use super::outcome::{Outcome, outcome};
use super::page::Page;
use crate::results::{Collection, Conclusion, Findings, Gate, Measured};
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
    let shown = Collection { rows, ..Collection::default() };
    let of_gate = |gate| match gate {
        Gate::Shown => (Tone::Bad, "B is worse than --fail-over allows."),
        Gate::Open => (Tone::Doubtful, "A loss past --fail-over is not ruled out."),
        Gate::RuledOut => (Tone::Good, "A loss past --fail-over is ruled out."),
    };
    let outcome = match &conclusion.findings {
        Findings::Repeats(_) | Findings::Curve(_) => outcome(&shown),
        _ => conclusion.gate().map(of_gate).map(|(tone, words)| Outcome { tone, words: words.into() }),
    };
    study_html(&page_of_study(conclusion), conclusion.statement.trust, outcome, &charts, &shown, out)
}
