//! Assertions on a result, such as `p99_ttft_ms <= 500`.

use crate::analysis::{Bounds, LATENCY_PERCENTS, percentile_name};
use crate::report::{Check, Saved, decimal};
use crate::settings::{Benchmark, Settings, nearest};

type Comparison = fn(&f64, &f64) -> bool;

const SIGNS: [(&str, Comparison); 4] = [("<=", f64::le), (">=", f64::ge), ("<", f64::lt), (">", f64::gt)];
const SHARES: [&str; 2] = ["good_share", "error_rate"];
const OF_ALL: [&str; 3] = ["peak_memory_mib", "joules_per_output_token", "startup_s"];
const OF_SERVE: [&str; 8] = [
    "request_throughput",
    "output_throughput",
    "total_token_throughput",
    "request_goodput",
    "good_share",
    "error_rate",
    "completed",
    "duration",
];
const OF_THROUGHPUT: [&str; 4] = ["tokens_per_second", "requests_per_second", "output_throughput", "elapsed_time"];
const LATENCIES: [&str; 6] = ["ttft", "tpot", "itl", "e2el", "ttft_from_due", "e2el_from_due"];

#[derive(Debug, Clone)]
pub struct Rule {
    pub as_written: String,
    text: String,
    figure: String,
    holds: Comparison,
    limit: f64,
}

impl Rule {
    /// `None` for a shared rule that is about another benchmark.
    pub fn new(text: &str, settings: &Settings, is_shared: bool) -> Result<Option<Self>, String> {
        let parts = SIGNS.into_iter().find_map(|(sign, holds)| Some((text.split_once(sign)?, sign, holds)));
        let rule = parts.and_then(|((figure, limit), sign, holds)| {
            let (figure, limit, as_written) = (figure.trim(), limit.trim(), text.to_owned());
            let percent =
                limit.strip_suffix('%').filter(|_| SHARES.contains(&figure)).map(|n| format!("{}e-2", n.trim()));
            let plain = limit.strip_suffix("ms").filter(|_| figure.ends_with("_ms")).unwrap_or(limit).trim();
            let number = percent.as_deref().unwrap_or(plain).parse().ok().filter(|number: &f64| number.is_finite())?;
            Some(Self {
                as_written,
                text: format!("{figure} {sign} {limit}"),
                figure: figure.into(),
                holds,
                limit: number,
            })
        });
        let example = "as in \"p99_ttft_ms <= 500\"";
        let rule =
            rule.ok_or_else(|| format!("{text:?} must be a figure, one of < <= > >=, and a number, {example}"))?;
        let (name, own) = (rule.figure.as_str(), figures(settings.benchmark, settings));
        let is_anothers = Benchmark::ALL.iter().any(|&other| figures(other, settings).contains(&rule.figure));
        if own.contains(&rule.figure) {
            return match name {
                "request_goodput" | "good_share" if settings.metrics.goodput.is_empty() => {
                    Err(format!("{name} needs goodput to say what is good"))
                }
                _ if SHARES.contains(&name) && rule.limit > 1.0 => {
                    Err(format!("{name} is a share from 0 to 1; did you mean {}%?", rule.limit))
                }
                "error_rate" if rule.limit > settings.metrics.max_error_rate => {
                    Err("a result with that many failures would be invalid; raise max-error-rate too".into())
                }
                _ => Ok(Some(rule)),
            };
        }
        match rule.percent() {
            Some(_) if settings.benchmark == Benchmark::Serve => Ok(Some(rule)),
            Some(_) if is_shared => Ok(None),
            None if is_shared && is_anothers => Ok(None),
            _ => Err(match nearest(name, own.iter().map(String::as_str)).filter(|_| !is_anothers) {
                Some(meant) => format!("no figure is called {name}; did you mean {meant}?"),
                None => format!("a {} test has no figure {name}, only: {}", settings.benchmark.name(), own.join(", ")),
            }),
        }
    }

    /// If it is about a percentile of one of `serve`'s latencies.
    pub fn percent(&self) -> Option<f64> {
        let (statistic, latency) = self.figure.strip_suffix("_ms")?.split_once('_')?;
        let percent = statistic.strip_prefix('p')?.parse().ok().filter(|percent| (0.0..=100.0).contains(percent))?;
        (LATENCIES.contains(&latency) && percentile_name(percent) == statistic).then_some(percent)
    }

    /// Whether its percentile was not yet asked for when the result was measured.
    pub fn is_new_to(&self, result: &Saved) -> bool {
        self.percent().is_some_and(|percent| result.figure(&format!("{}_e2el_ms", percentile_name(percent))).is_none())
    }

    /// A figure that was not measured meets nothing.
    pub fn check(&self, result: &Saved) -> Check {
        let Some(figure) = result.figure(&self.figure) else {
            return Check { rule: self.text.clone(), found: "not measured".into(), met: false };
        };
        // Nor does one whose true value may lie on the wrong side.
        let Bounds { least, most } = result.doubts().bounds(&self.figure, figure);
        let holds = |figure: f64| (self.holds)(&figure, &self.limit);
        let met = holds(least) && holds(most);
        let doubt = if holds(figure) && !met { ", in a suspect run whose true figure may miss that" } else { "" };
        Check { rule: self.text.clone(), found: format!("{}{doubt}", decimal(figure)), met }
    }
}

fn figures(benchmark: Benchmark, settings: &Settings) -> Vec<String> {
    let (plain, latencies, percents): (&[&str], &[&str], &[f64]) = match benchmark {
        Benchmark::Serve => (&OF_SERVE, &LATENCIES, &settings.metrics.metric_percentiles),
        Benchmark::Throughput => (&OF_THROUGHPUT, &[], &[]),
        Benchmark::Latency => (&[], &["latency"], &LATENCY_PERCENTS),
    };
    let statistics =
        ["mean", "median"].map(String::from).into_iter().chain(percents.iter().map(|&p| percentile_name(p)));
    let times =
        statistics.flat_map(|statistic| latencies.iter().map(move |latency| format!("{statistic}_{latency}_ms")));
    plain.iter().chain(&OF_ALL).map(|&name| name.into()).chain(times).collect()
}
