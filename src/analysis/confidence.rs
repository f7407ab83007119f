//! The 95% intervals of one run's figures.

use super::metric::{Latency, Metric, Total};
use super::offline::Offline;
use super::statistic::Statistic;
use super::summary::Summary;
use crate::record::{Nanos, Row, Run};
use crate::settings::RunSpec;
use crate::stats::{Interval, Samples, of_rate};
use serde::ser::{Serialize, Serializer};
use serde::{Deserialize, Deserializer};
use serde_json::{Map, Value};

/// Requests that are in the server together share its steps, so a run must outlast this many of them in turn.
const FEWEST_STAYS: f64 = 20.0;
/// Of more gaps between tokens than this, only every so manyth request's are used.
const MOST_GAPS: u64 = 100_000;

/// `None` where the run is too short or too unsteady to say.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct Confidence(pub Vec<(Metric, Option<Interval>)>);

impl Confidence {
    pub fn of(run: &Run, summary: &Summary, offline: Option<&Offline>, settings: &RunSpec) -> Self {
        match offline {
            None => Self::of_serving(run, summary, settings),
            // Everything is sent at once, so no part of the run is like another.
            Some(Offline::Throughput(_)) => Self::default(),
            Some(Offline::Latency(times)) => {
                let samples = Samples::new(times.iter().map(|time| time.as_millis()).collect());
                Self(vec![
                    (Metric::Batch(Statistic::Mean), samples.mean()),
                    (Metric::Batch(Statistic::Median), samples.percentile(50.0)),
                ])
            }
        }
    }

    fn of_serving(run: &Run, summary: &Summary, settings: &RunSpec) -> Self {
        let load = &settings.load;
        let stay_ms = summary.latencies.get(&Latency::E2el).map(|times| times.mean_ms);
        let can_say = stay_ms.is_some_and(|stay_ms| summary.duration.as_millis() >= stay_ms * FEWEST_STAYS)
            && !(load.is_closed_loop() && load.most_streams() >= run.records.len())
            && !load.is_ramp_or_staged()
            && run.facts.cut_short.is_none();
        let successes = run.records.successes().filter(|_| can_say);
        let rate = |amount: fn(Row) -> u32| {
            let mut ends = Vec::from_iter(successes.clone().map(|record| (record.ended(), amount(record))));
            ends.sort_by_key(|&(at, _)| at);
            let mut before = summary.start;
            let event =
                |(at, amount): (Nanos, u32)| (amount.into(), (at - std::mem::replace(&mut before, at)).as_secs());
            of_rate(&Vec::from_iter(ends.into_iter().map(event)))
        };
        let mut all = Self::default();
        all.add(Total::RequestThroughput.into(), summary.request_throughput(), rate(|_| 1));
        let generated = summary.output_throughput().filter(|_| summary.inputs.is_none());
        all.add(Total::OutputThroughput.into(), generated, rate(|record| record.output_tokens()));
        let all_tokens = rate(|record| record.output_tokens().saturating_add(record.input_tokens().unwrap_or(0)));
        all.add(Total::TokenThroughput.into(), summary.total_token_throughput(), all_tokens);

        let since_due = Latency::main().filter_map(Latency::since_due).filter(|_| !load.is_closed_loop());
        for latency in Latency::main().chain(since_due) {
            let Some(times) = summary.latencies.get(&latency) else { continue };
            let samples = Samples::new(match latency {
                Latency::Itl => {
                    let some = successes.clone().step_by(summary.token_events.div_ceil(MOST_GAPS).max(1) as usize);
                    some.flat_map(|record| record.gaps()).map(Nanos::as_millis).collect()
                }
                _ => successes.clone().filter_map(|record| latency.of(record)).map(Nanos::as_millis).collect(),
            });
            all.add(latency.mean(), Some(times.mean_ms), samples.mean());
            all.add(latency.median(), Some(times.median_ms), samples.percentile(50.0));
            for one in &times.percentiles {
                all.add(latency.percentile(one.percent), Some(one.ms), samples.percentile(one.percent));
            }
        }
        all
    }

    pub fn of_metric(&self, metric: Metric) -> Option<Interval> {
        self.0.iter().find(|(its, _)| *its == metric)?.1
    }

    fn add(&mut self, metric: Metric, figure: Option<f64>, interval: Option<Interval>) {
        let holding = |figure: f64| {
            interval.map(|Interval { low, high }| Interval { low: low.min(figure), high: high.max(figure) })
        };
        self.0.extend(figure.map(|figure| (metric, holding(figure))));
    }
}

impl Serialize for Confidence {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_map(self.0.iter().map(|(key, interval)| (key, interval.map(Interval::ends))))
    }
}

/// It leaves out the figures of a newer tokpace.
impl<'de> Deserialize<'de> for Confidence {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let known = |(key, ends): (String, Value)| {
            let interval = <[f64; 2]>::deserialize(ends).ok().map(|[low, high]| Interval { low, high });
            Some((Metric::named(&key)?, interval))
        };
        Ok(Self(Map::deserialize(deserializer)?.into_iter().filter_map(known).collect()))
    }
}
