//! The figures of `throughput` and `latency`, whoever measured them.

use super::distribution::Distribution;
use super::summary::Summary;
use crate::record::{Nanos, Records, Row, Rows, Run};
use crate::settings::{Benchmark, RunSpec};

pub const LATENCY_PERCENTS: [f64; 6] = [10.0, 25.0, 50.0, 75.0, 90.0, 99.0];

#[derive(Debug, Clone, PartialEq)]
pub enum Offline {
    Throughput(Throughput),
    /// Of each batch, in order.
    Latency(Vec<Nanos>),
}

#[derive(Debug, Clone, PartialEq)]
pub struct Throughput {
    pub elapsed: Nanos,
    pub requests: u64,
    pub all_tokens: Option<u64>,
    pub input_tokens: Option<u64>,
    pub output_tokens: Option<u64>,
}

impl Offline {
    pub fn of(run: &Run, summary: &Summary, settings: &RunSpec) -> Option<Self> {
        match (settings.benchmark, settings.load.batches) {
            (Benchmark::Serve, _) => None,
            (_, Some(batches)) => Some(Self::Latency(batch_times(&run.records, batches.batch_size))),
            (_, None) => Some(Self::Throughput(Throughput {
                elapsed: summary.duration,
                requests: summary.completed,
                all_tokens: summary.all_tokens(),
                input_tokens: summary.total_input_tokens(),
                output_tokens: Some(summary.output.total),
            })),
        }
    }
}

/// From the first send to the last reply. A batch with a request that failed or was not sent has no time.
fn batch_times(records: &Records, size: usize) -> Vec<Nanos> {
    let batches = records.chunk_by(|one, next| one.index() / size as u64 == next.index() / size as u64);
    let time = |batch: Rows| {
        let last = batch.iter().filter_map(|record| record.last_token()).max()?;
        Some(last - batch.iter().filter_map(|record| record.sent()).min()?)
    };
    batches.filter(|batch| batch.iter().count() == size && batch.iter().all(Row::succeeded)).filter_map(time).collect()
}

pub fn latency_spread(times: &[Nanos]) -> Option<Distribution> {
    Distribution::of(times.iter().copied(), &LATENCY_PERCENTS)
}

impl Throughput {
    pub fn per_second(&self, count: Option<u64>) -> Option<f64> {
        count.filter(|_| self.elapsed > Nanos::ZERO).map(|count| count as f64 / self.elapsed.as_secs())
    }
}
