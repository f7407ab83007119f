//! Runs of the same thing, and the intervals of their means.

use super::{Conclusion, Measured, check_figures, dotted, named, share_words};
use crate::analysis::{FEWEST_RUNS_TO_STOP, Interval, TAIL, TAIL_AFTER_STOPPING, of_runs};
use crate::error::{Result, counted};
use crate::report::pages::{main_figure, rounded};
use crate::report::{Chart, Mark, Page, Scale, Table, Tone, Trust, decimal};
use crate::settings::RepeatSettings;
use serde_json::{Value, json};

/// So many runs have their details in the HTML.
const MOST_SHOWN: usize = 10;

#[derive(Clone)]
pub struct Repeats {
    pub runs: Vec<Measured>,
    pub settings: RepeatSettings,
}

impl Repeats {
    pub fn new(settings: &RepeatSettings) -> Self {
        Self { runs: Vec::new(), settings: settings.clone() }
    }

    pub fn add(&mut self, run: Measured) -> Result<()> {
        let checked = check_figures("precision-of", &self.settings.precision_of, &run.saved);
        let checked = if run.saved.trust == Trust::Invalid { Ok(()) } else { checked };
        self.runs.push(run);
        checked
    }

    pub fn invalid(&self) -> Option<&Measured> {
        self.runs.iter().find(|run| run.saved.trust == Trust::Invalid)
    }

    pub fn are_enough(&self) -> bool {
        let count = self.runs.len() as u32;
        count >= self.settings.most_runs()
            || self.invalid().is_some()
            || (Some(count) >= self.settings.num_runs && self.is_precise())
    }

    /// `None` unless every run has the figure.
    pub fn mean(&self, figure: impl Fn(&Measured) -> Option<f64>) -> Option<(f64, Option<Interval>)> {
        let figures = self.runs.iter().map(figure).collect::<Option<Vec<_>>>().filter(|all| !all.is_empty())?;
        Some(of_runs(&figures, if self.settings.until_precision.is_some() { TAIL_AFTER_STOPPING } else { TAIL }))
    }

    fn watched(&self) -> Vec<String> {
        let Some(Measured { saved, .. }) = self.runs.first().filter(|_| self.settings.precision_of.is_empty()) else {
            return self.settings.precision_of.clone();
        };
        let has = |name: &&str| saved.figure_names().iter().any(|known| known == name);
        let times = [["mean_ttft_ms", "mean_e2el_ms"].into_iter().find(has), Some("mean_tpot_ms").filter(has)];
        [main_figure(saved).0].into_iter().chain(times.into_iter().flatten()).map(String::from).collect()
    }

    /// The watched figure whose interval is widest, with its precision.
    fn widest(&self) -> Option<(String, f64)> {
        let precision =
            |name: &str| self.mean(|run| run.saved.figure(name)).and_then(|(mean, ends)| Some(ends?.precision(mean)));
        let all = self.watched().into_iter().map(|name| Some((name.clone(), precision(&name)?)));
        all.collect::<Option<Vec<_>>>()?.into_iter().max_by(|one, other| one.1.total_cmp(&other.1))
    }

    fn is_precise(&self) -> bool {
        let wanted = self.settings.until_precision.filter(|_| self.runs.len() >= FEWEST_RUNS_TO_STOP);
        wanted.zip(self.widest()).is_some_and(|(wanted, (_, reached))| reached <= wanted)
    }

    /// That it was asked for and not reached.
    pub(super) fn lack_of_precision(&self) -> Option<String> {
        let wanted = share_words(self.settings.until_precision.filter(|_| !self.is_precise())?);
        let why = match self.widest().filter(|_| self.runs.len() >= FEWEST_RUNS_TO_STOP) {
            Some((name, reached)) => format!("{name} is within {:.1}%", reached * 100.0),
            None => format!("it takes {FEWEST_RUNS_TO_STOP} to tell"),
        };
        Some(format!("{wanted} was not reached in {}: {why}.", counted(self.runs.len(), "run")))
    }

    pub fn conclusion(&self) -> Option<Conclusion> {
        let (main, unit) = main_figure(&self.runs.first()?.saved);
        let mut names = self.runs[0].saved.figure_names();
        names.extend(Vec::from_iter(self.watched().into_iter().filter(|name| !names.contains(name))));
        // The valid runs are the lucky ones, so their mean would flatter.
        let means = names.iter().filter(|_| self.invalid().is_none());
        let rows: Vec<_> = means.filter_map(|name| Some((name, self.mean(|run| run.saved.figure(name))?))).collect();
        let mut table = Table::new(format!("Means of {}", counted(self.runs.len(), "run")), "");
        table.add("Figure", false, rows.iter().map(|(name, _)| Some(name.to_string())));
        table.add("Mean", true, rows.iter().map(|(_, (mean, _))| Some(decimal(*mean))));
        let ends = |ends: Interval| format!("{} to {}", decimal(ends.low), decimal(ends.high));
        table.add("95% interval", true, rows.iter().map(|(_, (_, interval))| interval.map(ends)));
        let within = |(_, (mean, ends)): &(_, (f64, Option<Interval>))| {
            Some(format!("{:.1}%", ends.as_ref()?.precision(*mean) * 100.0))
        };
        table.add("Within", true, rows.iter().map(within));

        let lack = self.lack_of_precision();
        let (verdict, tone) = match (self.invalid(), self.mean(|run| run.saved.figure(main))) {
            (None, Some((mean, interval))) => {
                let interval = interval
                    .map_or("one run gives no interval".into(), |interval| format!("95% interval {}", ends(interval)));
                let words = format!("{} {unit} ({interval}). {}", rounded(mean), lack.as_deref().unwrap_or_default());
                (words, if lack.is_some() || self.runs.len() < 2 { Tone::Doubtful } else { Tone::Good })
            }
            (invalid, _) => {
                let reasons = invalid.map(|run| run.saved.reasons.join("; ")).unwrap_or_default();
                (format!("Run {} is invalid, so there are no means: {reasons}", self.runs.len()), Tone::Bad)
            }
        };
        let figures = rows
            .iter()
            .map(|(name, (mean, ends))| (name.as_str(), json!({"mean": mean, "interval": ends.map(Interval::ends)})));
        let facts = json!({
            "figures": Value::from_iter(figures),
            "precision_reached": self.settings.until_precision.map(|_| lack.is_none()),
            "runs": Value::from_iter(self.runs.iter().map(Measured::facts)),
        });
        let mut conclusion =
            Conclusion::new("repeats", facts, Page::new("Repeated runs", verdict, vec![table], Vec::new()), tone);
        conclusion.doubt(named(self.runs.iter()));
        let chart = |name: String| {
            let points = self
                .runs
                .iter()
                .zip(1..)
                .filter_map(|(run, n)| Some((format!("run {n}"), (f64::from(n), run.saved.figure(&name)?))));
            let across = ("run", Scale::UpTo(self.runs.len() as f64));
            Chart::new(&name, across, ("", Scale::Close), vec![dotted("c0", Mark::Line, points)])
                .map(Chart::with_whole_x)
        };
        conclusion.charts = self.watched().into_iter().filter_map(chart).collect();
        conclusion.shown = self.runs.iter().take(MOST_SHOWN).map(Measured::row).collect();
        let mut sorted: Vec<&Measured> = self.runs.iter().collect();
        sorted.sort_by(|one, other| one.figure(main).unwrap_or(0.0).total_cmp(&other.figure(main).unwrap_or(0.0)));
        conclusion.result = self.invalid().or(sorted.get((sorted.len() - 1) / 2).copied()).cloned();
        Some(conclusion)
    }
}
