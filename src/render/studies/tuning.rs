//! The trials of a search for the best settings, and its proof.

use crate::render::html::{Chart, ChartSeries, Mark, Scale};
use crate::render::table::Table;
use crate::results::{FoundTuning, Proof, Trust};
use crate::words::{decimal, percent, rounded};

const TRIALS_NOTE: &str = "Each was measured once, so the best is flattered by its luck. ~ is an estimate.";

pub fn tables(found: &FoundTuning) -> Vec<Table> {
    [trials(found)].into_iter().chain(found.proof.as_ref().map(|proof| rounds(found, proof))).collect()
}

fn trials(found: &FoundTuning) -> Table {
    let places = found.ranked();
    let rows = || places.iter().map(|&place| &found.trials[place]);
    let mut table = Table::new("Trials, the best first", TRIALS_NOTE);
    table.add("Trial", true, places.iter().map(|place| Some((place + 1).to_string())));
    for knob in &found.knobs {
        let cells =
            rows().map(|trial| Some(trial.setting.value_of(&knob.name).map_or("-".into(), ToString::to_string)));
        table.add(&knob.name, true, cells);
    }
    let figures = rows().map(|trial| {
        Some(format!("{}{}", if trial.score()?.was_dropped { "~" } else { "" }, rounded(found.judged(trial)?)))
    });
    table.add(&found.aim.heading(), true, figures);
    table.add("Cost of 1M output", true, rows().map(|trial| found.cost(trial).map(decimal)));
    table.add("Limit", false, rows().map(|trial| Some(trial.score()?.limit?.to_string())));
    table.add("Outcome", false, places.iter().map(|&place| Some(outcome(found, place))));
    table
}

fn outcome(found: &FoundTuning, place: usize) -> String {
    let trial = &found.trials[place];
    let marks = [
        (found.baseline() == Some(place)).then_some("baseline"),
        (found.best() == Some(place) && found.baseline() != Some(place)).then_some("proven better"),
        trial.outcome.as_ref().err().map(|failure| failure.kind.words()),
        trial.score().filter(|score| score.was_dropped).map(|_| "dropped early"),
        trial.score().filter(|score| score.run.result().trust == Trust::Suspect).map(|_| "suspect"),
        (!found.lossy_knobs(trial).is_empty()).then_some("may change answers"),
    ];
    Vec::from_iter(marks.into_iter().flatten()).join("; ")
}

fn rounds(found: &FoundTuning, proof: &Proof) -> Table {
    let mut table = Table::new(format!("Proof: {}", found.aim.heading()), "Each figure is from a new launch.");
    table.add("Round", true, (1..=proof.rounds.len()).map(|round| Some(round.to_string())));
    for (side, heading) in ["Baseline".into(), format!("Trial {}", proof.challenger + 1)].iter().enumerate() {
        table.add(heading, true, proof.rounds.iter().map(|round| Some(rounded(round[side].figure))));
    }
    let changes = proof.rounds.iter().map(|[baseline, challenger]| challenger.figure / baseline.figure - 1.0);
    table.add("Change", true, changes.map(|change| (!change.is_nan()).then(|| percent(change))));
    table
}

pub fn charts(found: &FoundTuning) -> Vec<Chart> {
    let places = || 0..found.trials.len();
    let has_worked = |place: &usize| found.trials[*place].outcome.is_ok();
    let heading = found.aim.heading();
    let chart = |title: &str, across: (&'static str, Scale), at: &dyn Fn(usize) -> Option<f64>| {
        let point = |place: usize| {
            let trial = &found.trials[place];
            let words = format!("trial {}, {}", place + 1, trial.setting.words());
            Some((words, (at(place)?, found.judged(trial).unwrap_or(0.0))))
        };
        let series = vec![
            ChartSeries::dotted("c0", Mark::Dots, places().filter(has_worked).filter_map(point)),
            ChartSeries::dotted("bad", Mark::Dots, places().filter(|place| !has_worked(place)).filter_map(point)),
            ChartSeries::dotted("good ring", Mark::Dots, found.best().and_then(point)),
        ];
        let mut chart = Chart::new(title, across, (&heading, Scale::FromZero), series)?;
        chart.key = vec![("c0".into(), "a trial; the answer is ringed".into())];
        chart.key.extend(places().any(|place| !has_worked(&place)).then(|| ("bad".into(), "failed".into())));
        Some(chart)
    };
    let in_order =
        chart("The search", ("trial", Scale::UpTo(found.trials.len() as f64)), &|place| Some(place as f64 + 1.0));
    let by_knob = found.knobs.iter().filter_map(|knob| {
        let value = |place: usize| found.trials[place].setting.value_of(&knob.name)?.number();
        chart(&knob.name, ("value", Scale::LogIfWide), &value)
    });
    in_order.map(Chart::with_whole_x).into_iter().chain(by_knob).collect()
}
