//! Throughput and latency against load, and the knee between them.

use super::measured::{Measured, cost_of_a_million};
use super::repeats::RepeatedRuns;
use crate::analysis::{Finding, Latency, Limit, Metric, Total};
use crate::results::statement::Statement;
use crate::results::study_facts::Load;
use crate::results::verdict::Trust;
use crate::settings::{LoadUnit, Vary};
use crate::stats::Interval;
use crate::words::{decimal, rounded};
use serde_json::{Value, json};

/// Beyond the knee, 1% more throughput costs over this many percent of latency. A simple queue has it at 80% of its limit.
const THROUGHPUT_WEIGHT: i32 = 4;

#[derive(Clone)]
pub struct Curve {
    pub vary: Vary,
    pub unit: LoadUnit,
    /// From the lowest load up.
    pub points: Vec<CurvePoint>,
    /// Those that its table shows.
    pub percents: Vec<f64>,
    pub cost_per_hour: Option<f64>,
}

/// It has at least one run.
#[derive(Clone)]
pub struct CurvePoint {
    pub load: f64,
    pub repeats: RepeatedRuns,
}

impl CurvePoint {
    /// The mean of what `Measured::felt` gives.
    pub fn figure_from_due(&self, metric: impl Into<Metric>) -> Option<f64> {
        self.mean(self.repeats.runs[0].metric_from_due(metric.into()))
    }

    fn mean(&self, metric: Metric) -> Option<f64> {
        self.repeats.mean(metric).map(|(mean, _)| mean)
    }

    /// Between its runs, or else within its one.
    pub fn interval(&self, metric: Metric) -> Option<Interval> {
        match &self.repeats.runs[..] {
            [run] => run.result().interval(metric),
            _ => self.repeats.mean(metric)?.1,
        }
    }

    pub fn finding(&self) -> Finding {
        self.repeats.runs.iter().map(|run| run.response.finding).max().unwrap_or(Finding::KeptUp)
    }

    pub fn trust(&self) -> Option<Trust> {
        self.repeats.runs.iter().map(|run| run.result().trust).max()
    }

    /// That of most of its runs.
    pub fn limit(&self) -> Option<Limit> {
        let limits = Vec::from_iter(self.repeats.runs.iter().filter_map(|run| Some(run.result().diagnosis()?.limit)));
        limits.iter().copied().max_by_key(|limit| limits.iter().filter(|other| *other == limit).count())
    }

    pub fn is_good(&self) -> bool {
        self.finding() == Finding::KeptUp && self.repeats.invalid().is_none()
    }
}

impl Curve {
    /// And its unit in words. `None` before the first point.
    pub fn main_figure(&self) -> Option<(Metric, &'static str)> {
        Some(self.points.first()?.repeats.runs[0].result().main_figure())
    }

    fn good_points(&self) -> impl Iterator<Item = &CurvePoint> {
        self.points.iter().filter(|point| point.is_good())
    }

    /// The most throughput for its latency, by Kleinrock's generalised power. It is no knee until a higher load has done worse.
    pub fn knee(&self) -> Option<&CurvePoint> {
        let (main, _) = self.main_figure()?;
        let power = |point: &CurvePoint| {
            Some(point.figure_from_due(main)?.powi(THROUGHPUT_WEIGHT) / point.figure_from_due(Latency::E2el.mean())?)
        };
        let powers = self.good_points().filter_map(|point| Some((point, power(point)?)));
        let (knee, _) = powers.max_by(|one, other| one.1.total_cmp(&other.1))?;
        let is_the_servers = |point: &CurvePoint| match point.finding() {
            Finding::RateLimited | Finding::ClientLimit => false,
            Finding::TooShort => self.vary == Vary::Rate && power(point) < power(knee),
            _ => true,
        };
        self.points.iter().any(|point| point.load > knee.load && is_the_servers(point)).then_some(knee)
    }

    fn peak(&self) -> Option<&CurvePoint> {
        let (main, _) = self.main_figure()?;
        let served = |point: &CurvePoint| point.figure_from_due(main).unwrap_or_default();
        self.good_points().max_by(|one, other| served(one).total_cmp(&served(other)))
    }

    /// Of a million of the tokens that this throughput counts.
    pub fn cost(&self, point: &CurvePoint, throughput: Total) -> Option<f64> {
        cost_of_a_million(self.cost_per_hour, point.figure_from_due(throughput))
    }

    fn describe(&self, point: &CurvePoint, (main, unit): (Metric, &str)) -> String {
        let median = |latency: Latency| {
            Some(format!(", median {} {} ms", latency.name(), rounded(point.figure_from_due(latency.median())?)))
        };
        let times = [Latency::Ttft, Latency::Tpot, Latency::E2el].into_iter().filter_map(median).take(2);
        let cost = self
            .cost(point, Total::OutputThroughput)
            .map(|cost| format!(", {} for a million output tokens", decimal(cost)));
        let figure = rounded(point.figure_from_due(main).unwrap_or_default());
        format!("{}: {figure} {unit}{}", self.unit.words(point.load), String::from_iter(times.chain(cost)))
    }

    fn answer(&self) -> Option<String> {
        let main = self.main_figure()?;
        let Some(peak) = self.peak() else {
            let first = &self.points[0];
            let load = self.unit.words(first.load);
            return Some(format!("At no load was the server seen to keep up. At {load}, {}.", first.finding().words()));
        };
        let Some(knee) = self.knee() else {
            return Some(format!("No knee was reached. The highest throughput is at {}.", self.describe(peak, main)));
        };
        let is_the_lowest_load = self.vary == Vary::Concurrency && knee.load == 1.0;
        let place = if self.points[0].load == knee.load && !is_the_lowest_load { "at or below" } else { "at" };
        let throughputs =
            peak.figure_from_due(main.0).zip(knee.figure_from_due(main.0)).filter(|_| peak.load > knee.load);
        let gain = throughputs.map(|(most, its)| {
            format!(" More load adds at most {:.0}%, at {}.", (most / its - 1.0) * 100.0, self.unit.words(peak.load))
        });
        Some(format!("The knee is {place} {}.{}", self.describe(knee, main), gain.unwrap_or_default()))
    }

    /// Each limit, at the first load that has it.
    fn limits_in_words(&self) -> Vec<String> {
        let mut named = Vec::from_iter(self.points.iter().filter(|point| point.limit().is_some_and(Limit::is_named)));
        named.dedup_by_key(|point| point.limit());
        let words = |point: &CurvePoint| {
            let mut diagnoses = point.repeats.runs.iter().filter_map(|run| run.result().diagnosis());
            let found = diagnoses.find(|found| Some(found.limit) == point.limit())?;
            Some(format!("From {}, the limit is {found}", self.unit.words(point.load)))
        };
        named.into_iter().filter_map(words).collect()
    }

    pub(super) fn statement(&self) -> Option<Statement> {
        let first_with = |finding| {
            let point = self.points.iter().find(|point| point.finding() == finding)?;
            Some(self.unit.words(point.load))
        };
        let client = first_with(Finding::ClientLimit)
            .map(|load| format!("At {load} the client was the limit, not the server; give it more cores or files."));
        let limited = first_with(Finding::RateLimited)
            .map(|load| format!("At {load} a rate limit (429) turned requests away. That is not saturation."));
        let short = first_with(Finding::TooShort).map(|load| match self.vary {
            Vary::Rate => {
                format!("At {load} waits grew, but the run was too short to tell overload from chance; send more.")
            }
            Vary::Concurrency => format!("At {load} there were too few prompts to keep the streams busy; send more."),
        });
        let imprecise = |point: &CurvePoint| {
            Some(format!("At {}, {}", self.unit.words(point.load), point.repeats.lack_of_precision()?))
        };
        let trust = match () {
            () if self.points.iter().all(|point| point.figure_from_due(Total::Completed) <= Some(0.0)) => {
                Trust::Invalid
            }
            () if self.peak().is_none() || client.is_some() || short.is_some() => Trust::Suspect,
            () => Trust::Valid,
        };
        let mut remarks = Vec::from_iter([client, limited, short].into_iter().flatten());
        remarks.extend(self.points.iter().filter_map(imprecise));
        remarks.extend(self.limits_in_words());
        let invalid = self.points.iter().find_map(|point| point.repeats.invalid());
        remarks.extend(invalid.map(|run| format!("{}: {}", run.named.part.name, run.result().reasons.join("; "))));
        let mut statement = Statement { answer: self.answer()?, remarks, trust };
        statement.add_doubts(self.good_points().flat_map(|point| &point.repeats.runs).map(|run| &run.named));
        Some(statement)
    }

    pub(super) fn facts(&self) -> Value {
        let of_point = |point: &CurvePoint| {
            let first = &point.repeats.runs[0];
            let metrics = Vec::from_iter(
                first.result().usual_metrics().into_iter().flat_map(|metric| [first.metric_from_due(metric), metric]),
            );
            let figures = metrics.iter().map(|&metric| (metric.to_string(), json!(point.mean(metric))));
            let intervals =
                metrics.iter().map(|&metric| (metric.to_string(), json!(point.interval(metric).map(Interval::ends))));
            json!({
                "load": Load(point.load),
                "finding": point.finding(),
                "limit": point.limit(),
                "verdict": point.trust(),
                "figures": Value::from_iter(figures),
                "intervals": Value::from_iter(intervals),
                "error_rate": point.figure_from_due(Total::ErrorRate),
                "attainment": point.figure_from_due(Total::GoodShare),
                "cost_per_million_output_tokens": self.cost(point, Total::OutputThroughput),
                "cost_per_million_tokens": self.cost(point, Total::TokenThroughput),
                "results": Vec::from_iter(point.repeats.runs.iter().map(Measured::file)),
            })
        };
        json!({
            "vary": self.vary,
            "knee": self.knee().map(|knee| Load(knee.load)),
            "peak": self.peak().map(|peak| Load(peak.load)),
            "points": Value::from_iter(self.points.iter().map(of_point)),
        })
    }
}
