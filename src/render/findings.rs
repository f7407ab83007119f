//! What a report leads with: the verdict, each test's answer, and all that went wrong.

use crate::analysis::{Latency, Total};
use crate::results::{
    ATTAINMENT, Collection, KnownSettings, LoadPoint, ResultRow, RunResult, State, TestFamily, Trust, Variants,
    comparisons, families,
};
use crate::settings::Benchmark;
use crate::words::{listed, percent, printable, rounded, share_words};
use serde::Serialize;

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Tone {
    Good,
    Doubtful,
    Bad,
}

#[derive(Serialize)]
pub struct Overall {
    pub tone: Tone,
    pub words: String,
    pub simulated: bool,
}

#[derive(Serialize)]
pub struct Answer {
    pub name: String,
    pub figure: String,
    pub unit: String,
    pub details: Vec<String>,
    /// The worst status among its results, unless all are valid.
    pub doubt: Option<(Tone, String)>,
}

#[derive(Serialize)]
pub struct Problem {
    pub tone: Tone,
    pub status: String,
    /// Of all the results that have it.
    pub names: Vec<String>,
    /// The first line says what happened, and the rest may be of a log.
    pub lines: Vec<String>,
    pub log: Option<String>,
}

/// Of its figures alone.
fn tone_of_trust(row: &ResultRow) -> Tone {
    match row.measured().map(|result| result.trust) {
        _ if matches!(row.entry.state, State::Failed | State::NotRun) => Tone::Bad,
        Some(Trust::Valid) => Tone::Good,
        _ => Tone::Doubtful,
    }
}

pub fn tone(row: &ResultRow) -> Tone {
    if row.missed_checks() { Tone::Bad } else { tone_of_trust(row) }
}

/// Whether the figures can be trusted.
pub fn overall(collection: &Collection) -> Overall {
    let rows = &collection.rows;
    let count = |is: &dyn Fn(&ResultRow) -> bool| rows.iter().filter(|row| is(row)).count();
    let trusted = |trust| count(&|row| row.measured().is_some_and(|result| result.trust == trust));
    let predicted = count(&|row| row.measured().is_some_and(|result| result.prediction().is_some()));
    let counts = [
        (count(&|row| row.entry.state == State::Failed), "failed"),
        (count(&|row| row.entry.state == State::NotRun), "not run"),
        (trusted(Trust::Valid), "valid"),
        (trusted(Trust::Suspect).saturating_sub(predicted), "suspect"),
        (predicted, "predicted, not measured"),
        (trusted(Trust::Unchecked), "unchecked, from another tool"),
        (count(&|row| row.entry.state == State::Skipped), "skipped"),
    ];
    let counts: Vec<_> = counts.into_iter().filter(|(count, _)| *count > 0).collect();
    let mut words = match counts[..] {
        [(1, "failed")] => "The one result failed.".into(),
        [(1, what)] => format!("The result is {what}."),
        [(all, "failed")] => format!("All {all} results failed."),
        [(all, what)] => format!("All {all} results are {what}."),
        _ => {
            let parts: Vec<_> = counts.iter().map(|(count, what)| format!("{count} {what}")).collect();
            format!("Of {} results: {}.", rows.len(), parts.join("; "))
        }
    };
    if !collection.troubles.is_empty() {
        words += " The suite itself met a failure.";
    }
    Overall {
        tone: if !collection.troubles.is_empty() {
            Tone::Bad
        } else {
            rows.iter().map(tone_of_trust).max().unwrap_or(Tone::Doubtful)
        },
        words,
        simulated: collection.measured().any(|(_, result)| result.is_simulated()),
    }
}

pub fn answers(collection: &Collection) -> Vec<Answer> {
    let comparisons = comparisons(collection);
    let answer = |family: TestFamily| {
        let first = family.points[0].measured().next()?;
        let (figure, unit) = match first.capacity_unit() {
            Some(unit) => (Total::Capacity.into(), format!("{} within the SLO", unit.name())),
            None => {
                let (figure, unit) = first.main_figure();
                (figure, unit.into())
            }
        };
        let within_limits = family.highest_within_limits().filter(|_| first.capacity().is_none());
        let best = within_limits.or(family.highest(figure).map(|(point, _)| point))?;
        let value = best.figure(figure)?;
        let mut details = match (first.study_ending(), family.benchmark) {
            (Some(ending), _) => vec![printable(&ending.answer)],
            (None, Benchmark::Serve) => serving_details(&family, best),
            (None, _) => Vec::from_iter(best.measured().next().and_then(offline_detail)),
        };
        let at_load = if family.points.len() > 1 { " at this load" } else { "" };
        let is_best = |point: &LoadPoint| point.rows.iter().any(|row| std::ptr::eq(*row, best.rows[0]));
        for (name, base) in comparisons.iter().filter(|c| c.variants.iter().any(|v| is_best(&v.1))).map(Variants::base)
        {
            let change = best.change_from(base, figure).filter(|_| !is_best(base));
            details.extend(change.map(|change| format!("{} from {name}{at_load}", percent(change.size()))));
        }
        let rows = family.points.iter().flat_map(|point| &point.rows).filter(|row| tone(row) != Tone::Good);
        let doubt = rows.max_by_key(|row| tone(row)).map(|row| (tone(row), row.status()));
        Some(Answer { name: printable(&family.name), figure: rounded(value), unit, details, doubt })
    };
    families(collection).into_iter().filter_map(answer).collect()
}

fn offline_detail(result: &RunResult) -> Option<String> {
    if result.benchmark == Benchmark::Throughput {
        let seconds = rounded(result.figure(Total::ElapsedTime)?);
        return Some(format!("{} requests in {seconds} s", result.figure(Total::Requests)?));
    }
    let KnownSettings { batch_size, random_input_len, random_output_len, .. } = result.settings();
    Some(format!("{} at once, each with {} tokens in and {} out", batch_size?, random_input_len?, random_output_len?))
}

fn serving_details(family: &TestFamily, best: &LoadPoint) -> Vec<String> {
    let median = |latency: Latency| Some(format!("{} {} ms", latency.name(), rounded(best.figure(latency.median())?)));
    let medians = listed([Latency::Ttft, Latency::Tpot, Latency::E2el].into_iter().filter_map(median).take(2));
    let opening = match (family.points.len(), best.meets_limits()) {
        (1, _) => "Load:",
        (_, Some(true)) => "Highest within the SLO at",
        _ => "Highest at",
    };
    let mut details = vec![format!("{opening} {}. Median {medians}", best.load())];
    let diagnosis = best.measured().find_map(RunResult::diagnosis).filter(|found| found.limit.is_named());
    details.extend(diagnosis.map(|found| printable(&format!("Its limit is {found}"))));
    let target = share_words(ATTAINMENT);
    let best_share = family.points.iter().filter_map(|point| point.figure(Total::GoodShare)).reduce(f64::max);
    details.extend(match family.highest_within_limits() {
        Some(_) => None,
        None => best_share.map(|share| {
            format!(
                "Missed the SLO: at best {} of requests were within the goodput limits; the target is {target}",
                share_words(share)
            )
        }),
    });
    details
}

/// The worst first. Results with the same problem share one.
pub fn problems(collection: &Collection) -> Vec<Problem> {
    let lines = |text: &str| text.lines().map(|line| line.replace(char::is_control, " ")).collect::<Vec<_>>();
    let trouble = |text: &String| Problem {
        tone: Tone::Bad,
        status: "failed".into(),
        names: vec!["the suite".into()],
        lines: lines(text),
        log: None,
    };
    let mut problems: Vec<Problem> = Vec::new();
    for row in &collection.rows {
        let missed = row.entry.checks.iter().filter(|check| !check.met);
        let missed = missed.map(|c| format!("{}, but it was {}", c.rule, c.found));
        let doubts = row.measured().into_iter().flat_map(|result| result.reasons.clone());
        let mut words: Vec<String> = row.entry.reason.iter().cloned().chain(missed).chain(doubts).collect();
        words.extend(
            (words.is_empty() && row.entry.state == State::NotRun).then(|| "the suite did not get this far".into()),
        );
        let status = row.status();
        let name = printable(&row.name());
        let lines = lines(&words.join("\n"));
        match problems.last_mut() {
            _ if lines.is_empty() => {}
            Some(last) if (&last.status, &last.lines) == (&status, &lines) => last.names.push(name),
            _ => {
                let log = row.entry.log.clone().filter(|_| row.entry.state == State::Failed);
                problems.push(Problem { tone: tone(row), status, names: vec![name], lines, log });
            }
        }
    }
    problems.extend(collection.troubles.iter().map(trouble));
    problems.sort_by_key(|problem| std::cmp::Reverse(problem.tone));
    problems
}

pub fn title(collection: &Collection) -> &str {
    collection.title.as_deref().unwrap_or("Benchmark results")
}
