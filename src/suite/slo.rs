//! Assertions on a result, such as `p99_ttft_ms <= 500`.

use crate::analysis::{Bounds, LATENCY_PERCENTS, Latency, Metric, Statistic, Total, Unit};
use crate::results::{CapacityFacts, Check, RunResult, Trust};
use crate::settings::{Benchmark, RunSpec, StudyKind, TestKind, nearest};
use crate::words::decimal;

type Relation = fn(&f64, &f64) -> bool;

const SIGNS: [(&str, Relation); 4] = [("<=", f64::le), (">=", f64::ge), ("<", f64::lt), (">", f64::gt)];

#[derive(Debug, Clone)]
pub struct Rule {
    pub as_written: String,
    text: String,
    metric: Metric,
    holds: Relation,
    limit: f64,
}

impl Rule {
    /// `None` for a shared rule that is about another kind of test.
    pub fn new(text: &str, settings: &RunSpec, kind: TestKind, is_shared: bool) -> Result<Option<Self>, String> {
        let malformed =
            || format!("{text:?} must be a figure, one of < <= > >=, and a number, as in \"p99_ttft_ms <= 500\"");
        let split = |(sign, holds)| Some((text.split_once(sign)?, sign, holds));
        let ((key, limit), sign, holds) = SIGNS.into_iter().find_map(split).ok_or_else(malformed)?;
        let [key, limit] = [key, limit].map(str::trim);
        let named = Metric::named(key);
        let number = number_in(limit, named.map_or(Unit::Millis, Metric::unit)).ok_or_else(malformed)?;

        let is_of = |kind: TestKind| named.is_some_and(|metric| has_metric(kind, metric, settings));
        let Some(metric) = named.filter(|_| is_of(kind)) else {
            let is_anothers = TestKind::all().any(is_of);
            return if is_shared && is_anothers {
                Ok(None)
            } else {
                Err(unknown_figure(key, kind, is_anothers, settings))
            };
        };
        if metric.is_of_limits() && settings.metrics.goodput.is_empty() {
            return Err(format!("{key} needs goodput to say what is good"));
        } else if metric.unit() == Unit::Share && number > 1.0 {
            return Err(format!("{key} is a share from 0 to 1; did you mean {number}%?"));
        } else if metric == Total::ErrorRate && number > settings.metrics.max_error_rate {
            return Err("a result with that many failures would be invalid; raise max-error-rate too".into());
        }
        Ok(Some(Self { as_written: text.into(), text: format!("{key} {sign} {limit}"), metric, holds, limit: number }))
    }

    /// If it is about a percentile of one of `serve`'s latencies.
    pub fn percent(&self) -> Option<f64> {
        self.metric.latency().and(self.metric.percent())
    }

    /// Whether its percentile was not yet asked for when the result was measured.
    pub fn is_new_to(&self, result: &RunResult) -> bool {
        self.percent().is_some_and(|percent| result.first_run().figure(Latency::E2el.percentile(percent)).is_none())
    }

    /// In a sweep, a rule on a run's figure must hold at every load.
    pub fn checks(&self, result: &RunResult) -> Vec<Check> {
        if result.points.is_empty() || self.metric == Total::Knee {
            let knee = result.figure(Total::Knee);
            let point = result.points.iter().position(|&(load, _)| Some(load) == knee);
            return vec![Check { point, ..self.check_one(result) }];
        }
        let points = result.points.iter().enumerate();
        points.map(|(place, (_, run))| Check { point: Some(place), ..self.check_one(run) }).collect()
    }

    /// A figure that was not measured meets nothing, nor does one whose true value may lie on the wrong side.
    fn check_one(&self, result: &RunResult) -> Check {
        let check = |found: String, met| Check { rule: self.text.clone(), found, met, point: None };
        let Some(figure) = result.figure(self.metric) else {
            return check(if self.metric == Total::Knee { "not reached" } else { "not measured" }.into(), false);
        };
        let holds = |figure: f64| (self.holds)(&figure, &self.limit);
        let holds_within = |Bounds { least, most }| holds(least) && holds(most);
        let open = result.capacity().filter(|_| self.metric == Total::Capacity).and_then(CapacityFacts::open_bounds);
        let doubt = match () {
            () if result.trust == Trust::Invalid => ", in an invalid run",
            () if !holds(figure) => return check(decimal(figure), false),
            () if !holds_within(result.bounds(self.metric, figure)) => {
                ", in a suspect run whose true figure may miss that"
            }
            () if !open.is_none_or(holds_within) => ", from a search that left its true figure open",
            () => "",
        };
        check(format!("{}{doubt}", decimal(figure)), doubt.is_empty())
    }
}

/// A share may be in percent, and a time have its unit.
fn number_in(limit: &str, unit: Unit) -> Option<f64> {
    let percent = limit.strip_suffix('%').filter(|_| unit == Unit::Share).map(|number| format!("{}e-2", number.trim()));
    let plain = limit.strip_suffix("ms").filter(|_| unit == Unit::Millis).unwrap_or(limit).trim();
    percent.as_deref().unwrap_or(plain).parse().ok().filter(|number: &f64| number.is_finite())
}

/// A percentile of a request's time is measured for its rule's sake.
fn has_metric(kind: TestKind, metric: Metric, settings: &RunSpec) -> bool {
    let is_of_requests = metric.latency().is_some() && kind.benchmark() == Benchmark::Serve;
    is_of_requests || usual_metrics(kind, settings).contains(&metric)
}

fn usual_metrics(kind: TestKind, settings: &RunSpec) -> Vec<Metric> {
    let statistics = |percents: &[f64]| {
        let percentiles = percents.iter().map(|&percent| Statistic::Percentile(percent));
        Vec::from_iter([Statistic::Mean, Statistic::Median].into_iter().chain(percentiles))
    };
    let mut metrics = match kind {
        TestKind::Study(StudyKind::Capacity) => vec![Total::Capacity.into()],
        TestKind::Study(StudyKind::Sweep) => vec![Total::Knee.into()],
        TestKind::Study(StudyKind::Tune) | TestKind::Run(_) => Vec::new(),
    };
    metrics.extend(Metric::asserted_totals(kind.benchmark()));
    match kind.benchmark() {
        Benchmark::Serve => {
            let latencies = Latency::main().chain(Latency::main().filter_map(Latency::since_due));
            for statistic in statistics(&settings.metrics.metric_percentiles) {
                metrics.extend(latencies.clone().map(|latency| Metric::Request(statistic, latency)));
            }
        }
        Benchmark::Latency => metrics.extend(statistics(&LATENCY_PERCENTS).into_iter().map(Metric::Batch)),
        Benchmark::Throughput => {}
    }
    metrics
}

fn unknown_figure(key: &str, kind: TestKind, is_anothers: bool, settings: &RunSpec) -> String {
    let own = Vec::from_iter(usual_metrics(kind, settings).iter().map(Metric::to_string));
    match nearest(key, own.iter().map(String::as_str)).filter(|_| !is_anothers) {
        Some(meant) => format!("no figure is called {key}; did you mean {meant}?"),
        None => format!("a {} test has no figure {key}, only: {}", kind.name(), own.join(", ")),
    }
}
