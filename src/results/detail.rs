//! A run's single requests and samples, reduced to a size that does not grow with the run.

use crate::analysis::{Distribution, Latency};
use crate::record::{Nanos, Row, Run, RunFacts};
use std::collections::BTreeMap;

const MOST_BARS: usize = 150;
const MOST_FAILED_BARS: usize = 50;
const TIME_BINS: usize = 200;
const LENGTH_BINS: u32 = 30;
/// Points on a percentile curve for each further nine, as from p90 to p99.
const STEPS_IN_A_NINE: f64 = 12.0;
const BYTES_IN_A_GIB: f64 = 1_073_741_824.0;

/// Pairs of x and y.
pub type Line = Vec<(f64, f64)>;

#[derive(Debug, Clone, Default)]
pub struct Detail {
    /// Percent and milliseconds, as far as there are samples.
    pub curves: BTreeMap<Latency, Line>,
    pub input_lengths: Histogram,
    pub output_lengths: Histogram,
    pub timeline: Option<Timeline>,
}

/// Bins of one width, the first of which starts at `least`.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct Histogram {
    pub least: u32,
    pub width: u32,
    pub counts: Vec<u64>,
}

/// In seconds from when the first request was due.
#[derive(Debug, Clone, Default)]
pub struct Timeline {
    pub length_s: f64,
    pub requests: usize,
    /// Evenly picked, with failures besides.
    pub bars: Vec<Bar>,
    /// For a run too long to have a bar for each request: the median and the longest E2EL, by the time of sending.
    pub e2el_ms: [Line; 2],
    /// The mean in each bin.
    pub in_flight: Line,
    /// The rest are the highest sample in each bin.
    pub running: Line,
    pub waiting: Line,
    pub cache_percent: Line,
    pub device_gib: Line,
    pub process_gib: Line,
}

#[derive(Debug, Clone, Copy)]
pub struct Bar {
    /// In the order of sending.
    pub place: usize,
    pub due_s: f64,
    pub sent_s: f64,
    pub first_token_s: Option<f64>,
    pub ended_s: f64,
    pub failed: bool,
}

/// A failed one has no latencies.
pub(super) struct Request {
    pub due: Nanos,
    pub sent: Nanos,
    pub ended: Nanos,
    pub ttft: Option<Nanos>,
    pub tpot: Option<Nanos>,
    pub e2el: Option<Nanos>,
    pub input: Option<u32>,
    pub output: Option<u32>,
}

impl Detail {
    /// `None` for a run with no records.
    pub(super) fn of_run(Run { records, facts }: &Run, streamed: bool) -> Option<Self> {
        let request = |record: Row| {
            let succeeded = record.succeeded();
            Request {
                due: record.due(),
                sent: record.sent().unwrap_or(record.due()),
                ended: record.ended(),
                ttft: record.timing().ttft().filter(|_| succeeded && streamed),
                tpot: record.timing().tpot().filter(|_| succeeded && streamed),
                e2el: record.timing().e2el().filter(|_| succeeded),
                input: record.input_tokens().or(Some(record.asked_input())),
                output: Some(record.output_tokens()).filter(|&tokens| succeeded && tokens > 0),
            }
        };
        let start = facts.monotonic_origin + records.iter().map(Row::due).min()?;
        let gaps = records.successes().filter(|_| streamed).flat_map(Row::gaps);
        let mut detail = Self::of(records.iter().map(request).collect(), gaps);
        detail.timeline.iter_mut().for_each(|timeline| timeline.add_samples(facts, start));
        Some(detail)
    }

    pub(super) fn of(mut requests: Vec<Request>, gaps: impl Iterator<Item = Nanos> + Clone) -> Self {
        requests.sort_by_cached_key(|request| request.sent);
        let times = |of: fn(&Request) -> Option<Nanos>| curve(requests.iter().filter_map(of));
        let curves = [
            (Latency::Ttft, times(|request| request.ttft)),
            (Latency::Tpot, times(|request| request.tpot)),
            (Latency::Itl, curve(gaps)),
            (Latency::E2el, times(|request| request.e2el)),
        ];
        Self {
            curves: curves.into_iter().filter_map(|(latency, curve)| Some((latency, curve?))).collect(),
            input_lengths: Histogram::of(requests.iter().filter_map(|request| request.input)),
            output_lengths: Histogram::of(requests.iter().filter_map(|request| request.output)),
            timeline: Timeline::of(&requests),
        }
    }
}

/// It ends at the percentile that has one sample beyond it.
fn curve(samples: impl Iterator<Item = Nanos> + Clone) -> Option<Line> {
    let count = samples.clone().count();
    let steps = ((count as f64).log10() * STEPS_IN_A_NINE) as u32;
    let mut percents: Vec<f64> =
        (0..=steps).map(|step| 100.0 - 100.0 / 10f64.powf(f64::from(step) / STEPS_IN_A_NINE)).collect();
    percents.extend((count > 1).then_some(50.0));
    percents.sort_by(f64::total_cmp);
    Some(Distribution::of(samples, &percents)?.percentiles.iter().map(|point| (point.percent, point.ms)).collect())
}

impl Histogram {
    fn of(lengths: impl Iterator<Item = u32> + Clone) -> Self {
        let Some((least, most)) = lengths.clone().min().zip(lengths.clone().max()) else { return Self::default() };
        let width = (most - least) / LENGTH_BINS + 1;
        let mut counts = vec![0; ((most - least) / width + 1) as usize];
        lengths.for_each(|tokens| counts[((tokens - least) / width) as usize] += 1);
        Self { least, width, counts }
    }
}

impl Timeline {
    fn of(requests: &[Request]) -> Option<Self> {
        let start = requests.iter().map(|request| request.due).min()?;
        let at = |moment: Nanos| moment.since(start).as_secs();
        let length_s = requests.iter().map(|request| at(request.ended)).reduce(f64::max).filter(|&s| s > 0.0)?;
        let all = requests.iter().enumerate();
        let width_s = length_s / TIME_BINS as f64;
        let failed = all.clone().filter(|(_, request)| request.e2el.is_none());
        let failed = failed.clone().step_by(failed.count().div_ceil(MOST_FAILED_BARS).max(1));
        let picked: BTreeMap<_, _> = all.step_by(requests.len().div_ceil(MOST_BARS)).chain(failed).collect();
        let bar = |(place, request): (usize, &Request)| Bar {
            place,
            due_s: at(request.due),
            sent_s: at(request.sent),
            first_token_s: request.ttft.map(|ttft| at(request.sent + ttft)),
            ended_s: at(request.ended),
            failed: request.e2el.is_none(),
        };
        let mut in_flight: Line = (0..TIME_BINS).map(|bin| ((bin as f64 + 0.5) * width_s, 0.0)).collect();
        for request in requests {
            let from = at(request.sent) / width_s;
            let to = at(request.ended) / width_s;
            for (bin, (_, mean)) in in_flight.iter_mut().enumerate().take(to.ceil() as usize).skip(from as usize) {
                *mean += (to.min(bin as f64 + 1.0) - from.max(bin as f64)).max(0.0);
            }
        }
        let mut e2el_ms: [Line; 2] = Default::default();
        for group in requests.chunks(requests.len().div_ceil(TIME_BINS / 2)).filter(|_| requests.len() > MOST_BARS) {
            if let Some(times) = Distribution::of(group.iter().filter_map(|request| request.e2el), &[]) {
                let at_s = at(group[group.len() / 2].sent);
                e2el_ms.iter_mut().zip([times.median_ms, times.max_ms]).for_each(|(line, ms)| line.push((at_s, ms)));
            }
        }
        let bars = picked.into_iter().map(bar).collect();
        Some(Self { length_s, requests: requests.len(), bars, e2el_ms, in_flight, ..Self::default() })
    }

    /// `start` is on the machine's monotonic clock.
    fn add_samples(&mut self, facts: &RunFacts, start: Nanos) {
        let length_s = self.length_s;
        let line = |samples: Vec<(Nanos, Option<f64>)>| -> Line {
            let points = samples.into_iter().filter_map(|(at, value)| Some(((at - start).as_secs(), value?)));
            let inside: Line = points.filter(|(at_s, _)| (0.0..=length_s).contains(at_s)).collect();
            let bins = inside.chunks(inside.len().div_ceil(TIME_BINS).max(1));
            bins.filter_map(|bin| bin.iter().copied().max_by(|one, other| one.1.total_cmp(&other.1))).collect()
        };
        let server = || facts.server.samples.iter();
        self.running = line(server().map(|sample| (sample.at, sample.running)).collect());
        self.waiting = line(server().map(|sample| (sample.at, sample.waiting)).collect());
        self.cache_percent = line(server().map(|sample| (sample.at, sample.kv_cache_percent)).collect());
        let Some(machine) = &facts.machine else { return };
        let gibibytes = |bytes: u64| bytes as f64 / BYTES_IN_A_GIB;
        self.process_gib = line(machine.processes.iter().map(|s| (s.at, Some(gibibytes(s.memory_bytes)))).collect());
        let used = || machine.devices.iter().filter(|device| device.facts.used_by_server.is_some());
        // Each device's latest reading, since one may miss a sample.
        let total = |at: Nanos| -> Option<f64> {
            let latest = used().map(|log| log.samples[..log.samples.partition_point(|s| s.at <= at)].last());
            latest.map(|sample| sample?.memory_bytes.map(gibibytes)).sum()
        };
        let moments = used().next_back().into_iter().flat_map(|log| &log.samples).map(|sample| sample.at);
        self.device_gib = line(moments.map(|at| (at, total(at))).collect());
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_long_run_keeps_its_area_its_percentiles_and_its_rare_failure_in_a_few_points() {
        let request = |n: i64| {
            let sent = Nanos::millis(n);
            let time = Some(Nanos::millis(1 + n % 100)).filter(|_| n != 77_777);
            let ended = sent + Nanos::millis(50);
            let input = Some(n as u32 % 60 + 10);
            Request { due: sent, sent, ended, ttft: time, tpot: None, e2el: time, input, output: None }
        };
        let detail = Detail::of((0..100_000).map(request).collect(), std::iter::empty());
        let timeline = detail.timeline.unwrap();
        assert!(timeline.bars.len() <= MOST_BARS + 1);
        assert!((timeline.in_flight[100].1 - 50.0).abs() < 1e-6);
        assert_eq!(Vec::from_iter(timeline.bars.iter().filter(|bar| bar.failed).map(|bar| bar.place)), [77_777]);
        assert!(detail.curves[&Latency::Ttft].contains(&(50.0, 50.0)));
        assert!(!detail.curves.contains_key(&Latency::Tpot));
        let lengths = detail.input_lengths;
        assert_eq!(
            (lengths.least, lengths.width, lengths.counts.len(), lengths.counts.iter().sum()),
            (10, 2, 30, 100_000u64)
        );
    }
}
