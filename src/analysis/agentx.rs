//! The metrics of InferenceX's AgentX, under its names and in its units, and whether a run keeps its rules.

use super::distribution::Distribution;
use super::metric::Latency;
use super::statistic::Statistic;
use super::summary::Summary;
use crate::record::{Nanos, Row, Run};
use crate::settings::{AGENTX_MOST_FAILED, RunSpec};
use indexmap::IndexMap;
use serde::{Deserialize, Serialize};
use std::collections::BTreeMap;

const PERCENTS: [f64; 4] = [50.0, 75.0, 90.0, 95.0];
const MOST_OVERFLOWS: f64 = 0.01;
const SECOND: Nanos = Nanos::millis(1_000);
/// A run is sampled in at most this many windows of a second.
const MOST_WINDOWS: i64 = 10_000_000;

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Agentx {
    pub submission_valid: bool,
    /// AIPerf's codes.
    pub submission_invalid_reasons: Vec<String>,
    pub waived_rules: Vec<String>,
    /// Such as `p90_ttft`, with times in seconds.
    pub metrics: IndexMap<String, f64>,
}

impl Agentx {
    pub fn of(run: &Run, summary: &Summary, settings: &RunSpec) -> Option<Self> {
        settings.dataset.sessions.scenario?;
        let waived_rules = Vec::from_iter(settings.waived_rules().into_iter().map(String::from));
        let responses = (summary.completed + summary.failed) as f64;
        let overflows = run.records.iter().filter(|record| record.overflowed_context()).count() as f64;
        let reasons = [
            ("unsafe_override", !waived_rules.is_empty()),
            ("context_overflow_rate_exceeded", overflows > responses * MOST_OVERFLOWS),
            ("failed_request_rate_exceeded", summary.error_rate().is_none_or(|rate| rate > AGENTX_MOST_FAILED)),
            ("run_cancelled", run.facts.cut_short.is_some()),
        ];
        let reasons = Vec::from_iter(reasons.into_iter().filter(|(_, holds)| *holds).map(|(code, _)| code.into()));
        let mut agentx = Self {
            submission_valid: reasons.is_empty(),
            submission_invalid_reasons: reasons,
            waived_rules,
            ..Self::default()
        };
        agentx.add_latencies(run);
        agentx.add_rates(run, summary);
        Some(agentx)
    }

    fn add_latencies(&mut self, run: &Run) {
        let successes = run.records.successes();
        let of = |latency: Latency| latency.over(successes.clone(), &PERCENTS);
        let by_token = |record: Row| Some(record.timing().e2el()? / i64::from(record.output_tokens().max(1)));
        let normalised = Distribution::of(successes.clone().filter_map(by_token), &PERCENTS);
        for (name, latency) in
            [("ttft", Latency::Ttft), ("e2el", Latency::E2el), ("itl", Latency::Tpot), ("tpot", Latency::Tpot)]
        {
            self.add(name, in_seconds(of(latency)));
        }
        // One over the same statistic, so that p90 is the slow tail. That of a standard deviation means nothing.
        for (name, times) in [("intvty", of(Latency::Tpot)), ("e2e_norm_intvty", normalised)] {
            let speeds = in_seconds(times).filter(|&(statistic, seconds)| statistic != Statistic::Std && seconds > 0.0);
            self.add(name, speeds.map(|(statistic, seconds)| (statistic, 1.0 / seconds)));
        }
    }

    fn add_rates(&mut self, run: &Run, summary: &Summary) {
        let successes = run.records.successes();
        let first = successes.clone().filter_map(Row::sent).min();
        let Some((first, last)) =
            first.zip(successes.clone().map(Row::ended).max()).filter(|(first, last)| first < last)
        else {
            return;
        };
        let mut counts = BTreeMap::<i64, i64>::new();
        successes.for_each(|record| *counts.entry((record.ended() - first).0 / SECOND.0).or_default() += 1);
        // As so many seconds, the counts get the statistics of times. The last window is not a whole one.
        let windows = 0..((last - first).0 / SECOND.0).min(MOST_WINDOWS);
        let each = windows.map(|window| SECOND * counts.get(&window).copied().unwrap_or(0));
        self.add("qps", in_seconds(Distribution::of(each, &PERCENTS)));

        let devices =
            summary.hardware.as_ref().map(|hardware| hardware.used_devices().count()).filter(|&count| count > 0);
        let output = Some(summary.output.total);
        for (name, tokens) in
            [("input", summary.total_input_tokens()), ("output", output), ("total", summary.all_tokens())]
        {
            let Some(tokens) = tokens else { continue };
            let rate = tokens as f64 / (last - first).as_secs();
            self.metrics.insert(format!("{name}_tokens"), tokens as f64);
            self.metrics.insert(format!("{name}_tput_tps"), rate);
            self.metrics.extend(devices.map(|count| (format!("{name}_tput_per_gpu"), rate / count as f64)));
        }
        let ideal = summary.conversations.as_ref().and_then(|sessions| sessions.ideal_cache_hit_rate);
        self.metrics.extend(ideal.map(|rate| ("theoretical_cache_hit_rate".into(), rate)));
    }

    fn add(&mut self, name: &str, figures: impl Iterator<Item = (Statistic, f64)>) {
        self.metrics.extend(figures.map(|(statistic, figure)| (format!("{statistic}_{name}"), figure)));
    }
}

fn in_seconds(times: Option<Distribution>) -> impl Iterator<Item = (Statistic, f64)> {
    let statistics = [Statistic::Mean].into_iter().chain(PERCENTS.map(Statistic::Percentile)).chain([Statistic::Std]);
    statistics.filter_map(move |statistic| Some((statistic, times.as_ref()?.ms(statistic)? / 1e3)))
}
