//! Runs of the same thing, and the intervals of their means.

use super::measured::Measured;
use crate::analysis::{Latency, Metric};
use crate::error::Result;
use crate::results::statement::{Statement, metric_of};
use crate::results::verdict::Trust;
use crate::settings::RepeatSettings;
use crate::stats::{FEWEST_RUNS_TO_STOP, Interval, TAIL, TAIL_AFTER_STOPPING, of_runs};
use crate::words::{counted, decimal, rounded, share_words};
use indexmap::IndexSet;
use serde_json::{Value, json};

#[derive(Clone)]
pub struct RepeatedRuns {
    pub runs: Vec<Measured>,
    pub settings: RepeatSettings,
}

impl RepeatedRuns {
    pub fn new(settings: &RepeatSettings) -> Self {
        Self { runs: Vec::new(), settings: settings.clone() }
    }

    /// The run is kept even if it lacks a figure that is to be watched.
    pub fn add(&mut self, run: Measured) -> Result<()> {
        let result = run.named.result.clone();
        self.runs.push(run);
        let mut watched = self.settings.precision_of.iter().filter(|_| result.trust != Trust::Invalid);
        watched.try_for_each(|key| metric_of(&result, key, "--precision-of").map(drop))
    }

    pub fn invalid(&self) -> Option<&Measured> {
        self.runs.iter().find(|run| run.result().trust == Trust::Invalid)
    }

    pub fn are_enough(&self) -> bool {
        let count = self.runs.len() as u32;
        count >= self.settings.most_runs()
            || self.invalid().is_some()
            || (Some(count) >= self.settings.num_runs && self.is_precise())
    }

    /// `None` unless every run has the figure.
    pub fn mean(&self, metric: Metric) -> Option<(f64, Option<Interval>)> {
        let figures = self.runs.iter().map(|run| run.result().figure(metric)).collect::<Option<Vec<_>>>()?;
        let tail = if self.settings.until_precision.is_some() { TAIL_AFTER_STOPPING } else { TAIL };
        (!figures.is_empty()).then(|| of_runs(&figures, tail))
    }

    /// Of the usual figures and the watched ones. The valid runs are the lucky ones, so after an invalid one there are none.
    pub fn means(&self) -> Vec<(Metric, f64, Option<Interval>)> {
        let Some(first) = self.runs.first().filter(|_| self.invalid().is_none()) else { return Vec::new() };
        let metrics = IndexSet::<Metric>::from_iter(first.result().usual_metrics().into_iter().chain(self.watched()));
        metrics
            .into_iter()
            .filter_map(|metric| self.mean(metric).map(|(mean, interval)| (metric, mean, interval)))
            .collect()
    }

    /// Those that `--until-precision` is about.
    pub fn watched(&self) -> Vec<Metric> {
        let Some(first) = self.runs.first().filter(|_| self.settings.precision_of.is_empty()) else {
            return self.settings.precision_of.iter().filter_map(|key| Metric::named(key)).collect();
        };
        let usual = first.result().usual_metrics();
        let wait = [Latency::Ttft.mean(), Latency::E2el.mean()].into_iter().find(|metric| usual.contains(metric));
        let pace = Some(Latency::Tpot.mean()).filter(|metric| usual.contains(metric));
        [first.result().main_figure().0].into_iter().chain(wait).chain(pace).collect()
    }

    /// The watched figure whose interval is widest, with its precision.
    fn widest(&self) -> Option<(Metric, f64)> {
        let with_precision = |metric| {
            let (mean, interval) = self.mean(metric)?;
            Some((metric, interval?.precision(mean)))
        };
        let all = self.watched().into_iter().map(with_precision).collect::<Option<Vec<_>>>()?;
        all.into_iter().max_by(|one, other| one.1.total_cmp(&other.1))
    }

    fn is_precise(&self) -> bool {
        let wanted = self.settings.until_precision.filter(|_| self.runs.len() >= FEWEST_RUNS_TO_STOP);
        wanted.zip(self.widest()).is_some_and(|(wanted, (_, reached))| reached <= wanted)
    }

    /// That it was asked for and not reached.
    pub(super) fn lack_of_precision(&self) -> Option<String> {
        let wanted = share_words(self.settings.until_precision.filter(|_| !self.is_precise())?);
        let why = match self.widest().filter(|_| self.runs.len() >= FEWEST_RUNS_TO_STOP) {
            Some((metric, reached)) => format!("{metric} is within {:.1}%", reached * 100.0),
            None => format!("it takes {FEWEST_RUNS_TO_STOP} to tell"),
        };
        Some(format!("{wanted} was not reached in {}: {why}.", counted(self.runs.len(), "run")))
    }

    /// The invalid run, or else the middle one by the main figure.
    pub(super) fn representative(&self) -> Option<&Measured> {
        let (main, _) = self.runs.first()?.result().main_figure();
        let figure = |run: &Measured| run.figure_from_due(main).unwrap_or(0.0);
        let mut sorted = Vec::from_iter(&self.runs);
        sorted.sort_by(|one, other| figure(one).total_cmp(&figure(other)));
        self.invalid().or(Some(sorted[(sorted.len() - 1) / 2]))
    }

    pub(super) fn statement(&self) -> Option<Statement> {
        let (main, unit) = self.runs.first()?.result().main_figure();
        let lack = self.lack_of_precision();
        let (answer, trust) = match (self.invalid(), self.mean(main)) {
            (None, Some((mean, interval))) => {
                let interval = match interval {
                    Some(Interval { low, high }) => format!("95% interval {} to {}", decimal(low), decimal(high)),
                    None => "one run gives no interval".into(),
                };
                let trust = if lack.is_some() || self.runs.len() < 2 { Trust::Suspect } else { Trust::Valid };
                (format!("{} {unit} ({interval}). {}", rounded(mean), lack.unwrap_or_default()), trust)
            }
            (invalid, _) => {
                let reasons = invalid.map(|run| run.result().reasons.join("; ")).unwrap_or_default();
                (format!("Run {} is invalid, so there are no means: {reasons}", self.runs.len()), Trust::Invalid)
            }
        };
        let mut statement = Statement { answer, remarks: Vec::new(), trust };
        statement.add_doubts(self.runs.iter().map(|run| &run.named));
        Some(statement)
    }

    pub(super) fn facts(&self) -> Value {
        let figures = self.means().into_iter().map(|(metric, mean, interval)| {
            (metric.to_string(), json!({"mean": mean, "interval": interval.map(Interval::ends)}))
        });
        json!({
            "figures": Value::from_iter(figures),
            "precision_reached": self.settings.until_precision.map(|_| self.is_precise()),
            "runs": Value::from_iter(self.runs.iter().map(Measured::facts)),
        })
    }
}
