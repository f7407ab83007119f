//! What several runs say together: repeats, a load curve, a capacity, or a comparison.

mod capacity;
mod change;
mod comparison;
mod curve;
mod files;
mod matching;
mod repeats;

pub use capacity::Capacity;
pub use comparison::Comparison;
pub use curve::Curve;
pub use files::StudyFiles;
pub use repeats::Repeats;

use super::pages::{SIMULATED, rounded};
use super::{Chart, Mark, Page, Row, Saved, Series, SuitePart, Tone, Trust};
use crate::analysis::Standing;
use crate::error::{Result, printable, require};
use crate::settings::nearest;
use serde_json::{Value, json};
use std::path::PathBuf;
use std::time::Duration;

/// One run of a study.
#[derive(Clone)]
pub struct Measured {
    pub part: SuitePart,
    pub saved: Saved,
    pub path: Option<PathBuf>,
    pub standing: Standing,
    /// What else than its load may have made it fail, as words that follow "the server".
    pub upset: Option<&'static str>,
    pub console: String,
    pub took: Duration,
}

pub struct Conclusion {
    /// Where its facts go under a result's `tokpace`.
    pub key: &'static str,
    pub facts: Value,
    pub page: Page,
    pub tone: Tone,
    pub charts: Vec<Chart>,
    /// The run whose result stands for the whole.
    pub result: Option<Measured>,
    /// Those that the HTML shows one by one.
    pub shown: Vec<Row>,
    pub is_regression: bool,
    /// It is a gate, and could not judge all that it was to.
    pub is_open: bool,
    /// Nothing cut the study short.
    pub is_complete: bool,
}

impl Measured {
    pub fn row(&self) -> Row {
        let mut row = Row::default();
        row.entry.part = self.part.clone();
        row.take(self.saved.clone());
        row
    }

    /// At a set rate, TTFT and E2EL count from when a request was due, so that a wait for a slot is not hidden.
    pub fn figure(&self, name: &str) -> Option<f64> {
        self.saved.figure(&self.as_felt(name))
    }

    fn as_felt(&self, name: &str) -> String {
        let stem = name.strip_suffix("_ms").filter(|stem| stem.ends_with("_ttft") || stem.ends_with("_e2el"));
        stem.filter(|_| self.saved.stated("request_rate").is_number())
            .map_or(name.into(), |stem| format!("{stem}_from_due_ms"))
    }

    /// From the study's own result.
    fn file(&self) -> Option<String> {
        let path = self.path.as_ref()?;
        Some(path.strip_prefix(path.parent()?.parent()?).ok()?.display().to_string())
    }

    fn facts(&self) -> Value {
        let figures = self.saved.figure_names().into_iter().map(|name| (name.clone(), json!(self.saved.figure(&name))));
        json!({
            "result": self.file(),
            "verdict": self.saved.trust,
            "completed": self.saved.stated("completed"),
            "failed": self.saved.stated("failed"),
            "figures": Value::from_iter(figures),
        })
    }
}

impl Conclusion {
    fn new(key: &'static str, facts: Value, page: Page, tone: Tone) -> Self {
        Self {
            key,
            facts,
            page,
            tone,
            charts: Vec::new(),
            result: None,
            shown: Vec::new(),
            is_regression: false,
            is_open: false,
            is_complete: true,
        }
    }

    /// Adds what speaks against the runs that it rests on.
    fn doubt<'a>(&mut self, runs: impl Iterator<Item = (&'a str, &'a Saved)> + Clone) {
        let suspects: Vec<_> = runs.clone().filter(|(_, saved)| saved.trust == Trust::Suspect).collect();
        if let Some((name, saved)) = suspects.first() {
            let (count, all) = (suspects.len(), runs.clone().count());
            self.page
                .remarks
                .push(format!("Suspect runs: {count} of {all}. The first, {name}: {}", saved.reasons.join("; ")));
            self.tone = self.tone.max(Tone::Doubtful);
        }
        let troubled = runs.clone().find_map(|(name, saved)| Some((name, saved.troubles().into_iter().next()?)));
        self.page.remarks.extend(troubled.map(|(name, trouble)| printable(&format!("In {name}: {trouble}"))));
        self.page.remarks.extend(runs.into_iter().any(|(_, saved)| saved.is_simulated()).then(|| SIMULATED.into()));
    }
}

fn named<'a>(runs: impl Iterator<Item = &'a Measured> + Clone) -> impl Iterator<Item = (&'a str, &'a Saved)> + Clone {
    runs.map(|run| (run.part.name.as_str(), &run.saved))
}

/// Those of `--flag` must be figures of the result.
fn check_figures(flag: &str, asked: &[String], saved: &Saved) -> Result<()> {
    let known = saved.figure_names();
    for name in asked {
        let meant = nearest(name, known.iter().map(String::as_str)).map(|meant| format!("did you mean {meant}?"));
        let advice = meant.unwrap_or_else(|| format!("it has {}", known.join(", ")));
        require!(saved.figure(name).is_some(), "--{flag}: the result has no figure {name}; {advice}");
    }
    Ok(())
}

fn cost_of_a_million(cost_per_hour: Option<f64>, per_second: Option<f64>) -> Option<f64> {
    Some(cost_per_hour? * 1e6 / 3600.0 / per_second.filter(|&rate| rate > 0.0)?)
}

/// Such as "99%" or "99.95%". It is rounded down, so that nearly all never reads as all.
fn share_words(share: f64) -> String {
    format!("{}%", (share * 1e4 + 1e-6).floor() / 100.0)
}

/// Each point is its words and its place.
fn dotted(class: &str, mark: Mark, points: impl IntoIterator<Item = (String, (f64, f64))>) -> Series {
    let (tips, points) = points.into_iter().map(|(words, at)| (format!("{words}: {}", rounded(at.1)), at)).unzip();
    Series { tips, ..Series::new(class, mark, points) }
}
