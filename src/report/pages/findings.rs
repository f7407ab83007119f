//! What a report leads with: the verdict, each test's answer, and all that went wrong.

use super::families::{Comparison, Family, Point, comparisons, families};
use super::rounded;
use crate::error::printable;
use crate::report::{Collection, Row, Saved, State, Trust};
use crate::settings::Benchmark;
use serde::Serialize;

/// A load is within `--goodput` if this share of its requests are.
const ATTAINMENT: f64 = 0.99;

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
    pub unit: &'static str,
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

pub fn tone(row: &Row) -> Tone {
    match row.measured().map(|saved| saved.trust) {
        _ if row.is_failure() => Tone::Bad,
        Some(Trust::Valid) => Tone::Good,
        _ => Tone::Doubtful,
    }
}

pub fn overall(collection: &Collection) -> Overall {
    let rows = &collection.rows;
    let count = |is: &dyn Fn(&Row) -> bool| rows.iter().filter(|row| is(row)).count();
    let trusted = |trust| count(&|row| row.measured().is_some_and(|saved| saved.trust == trust));
    let counts = [
        (count(&|row| row.entry.state == State::Failed), "failed"),
        (count(&|row| row.entry.state == State::NotRun), "not run"),
        (trusted(Trust::Valid), "valid"),
        (trusted(Trust::Suspect), "suspect"),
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
    match count(&Row::missed_checks) {
        0 if rows.iter().any(|row| !row.entry.checks.is_empty()) => words += " Every SLO that was checked is met.",
        0 => {}
        missed => words += &format!(" {missed} missed an SLO."),
    }
    if !collection.troubles.is_empty() {
        words += " The suite itself met a failure.";
    }
    Overall {
        tone: if !collection.troubles.is_empty() {
            Tone::Bad
        } else {
            rows.iter().map(tone).max().unwrap_or(Tone::Doubtful)
        },
        words,
        simulated: collection.measured().any(|(_, saved)| saved.is_simulated()),
    }
}

/// Its name and unit.
pub fn main_figure(saved: &Saved) -> (&'static str, &'static str) {
    match saved.benchmark {
        Benchmark::Latency => ("mean_latency_ms", "ms a batch"),
        Benchmark::Throughput => ("tokens_per_second", "tokens/s, in and out"),
        Benchmark::Serve if saved.figure("output_throughput").is_some() => ("output_throughput", "output tokens/s"),
        Benchmark::Serve => ("request_throughput", "requests/s"),
    }
}

pub fn answers(collection: &Collection) -> Vec<Answer> {
    let comparisons = comparisons(collection);
    let answer = |family: Family| {
        let (figure, unit) = main_figure(family.points[0].measured().next()?);
        let figures = family.points.iter().filter_map(|point| Some((point, point.figure(figure)?)));
        let (best, value) = figures.max_by(|one, other| one.1.total_cmp(&other.1))?;
        let mut details = if family.benchmark == Benchmark::Serve {
            serving_details(&family, best)
        } else {
            Vec::from_iter(best.measured().next().and_then(offline_detail))
        };
        let is_best = |point: &Point| point.rows.iter().any(|row| std::ptr::eq(*row, best.rows[0]));
        for (name, base) in
            comparisons.iter().filter(|c| c.variants.iter().any(|v| is_best(&v.1))).map(Comparison::base)
        {
            let change = best.change_from(base, figure).filter(|_| !is_best(base));
            details.extend(change.map(|change| format!("{change:+.1}% from {name}")));
        }
        let rows = family.points.iter().flat_map(|point| &point.rows).filter(|row| tone(row) != Tone::Good);
        let doubt = rows.max_by_key(|row| tone(row)).map(|row| (tone(row), row.status()));
        Some(Answer { name: printable(&family.name), figure: rounded(value), unit, details, doubt })
    };
    families(collection).into_iter().filter_map(answer).collect()
}

fn offline_detail(saved: &Saved) -> Option<String> {
    let setting = |name: &str| saved.ours(&format!("/settings/{name}")).as_u64();
    if saved.benchmark == Benchmark::Throughput {
        return Some(format!(
            "{} requests in {} s",
            saved.figure("num_requests")?,
            rounded(saved.figure("elapsed_time")?)
        ));
    }
    let (size, input, output) = (setting("batch_size")?, setting("random_input_len")?, setting("random_output_len")?);
    Some(format!("{size} at once, each with {input} tokens in and {output} out"))
}

fn serving_details(family: &Family, best: &Point) -> Vec<String> {
    let medians = |point: &Point| {
        let named = [("TTFT", "median_ttft_ms"), ("TPOT", "median_tpot_ms"), ("E2EL", "median_e2el_ms")];
        let known = named.iter().filter_map(|(name, key)| Some(format!("{name} {} ms", rounded(point.figure(key)?))));
        known.take(2).collect::<Vec<_>>().join(", ")
    };
    let opening = if family.points.len() > 1 { "Its highest, under a load of" } else { "Under a load of" };
    let mut details = vec![format!("{opening} {}: median {}", best.load(), medians(best))];
    let judged =
        family.points.iter().filter_map(|p| Some((p, p.figure("good_share")?, p.figure("request_throughput")?)));
    let within = judged.clone().filter(|(_, share, _)| *share >= ATTAINMENT).max_by(|a, b| a.2.total_cmp(&b.2));
    details.extend(match within {
        Some((point, ..)) => Some(format!("The highest load with 99% within the goodput limits: {}", point.load())),
        None => judged.map(|_| "None of its loads had 99% within the goodput limits".into()).next(),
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
        let doubts = row.measured().into_iter().flat_map(|saved| saved.reasons.clone());
        let mut words: Vec<String> = row.entry.reason.iter().cloned().chain(missed).chain(doubts).collect();
        words.extend(
            (words.is_empty() && row.entry.state == State::NotRun).then(|| "the suite did not get this far".into()),
        );
        let (status, name, lines) = (row.status(), printable(&row.name()), lines(&words.join("\n")));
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
