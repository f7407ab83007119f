//! All the figures of one run.

use super::audio::AudioFigures;
use super::cache::CacheUse;
use super::distribution::Distribution;
use super::groups::{self, Group};
use super::metric::Latency;
use super::peaks;
use super::sessions::Conversations;
use super::steady::SteadyState;
use super::tally::tally;
use super::troubles::Stability;
use super::usage::{HardwareUse, ServerUse};
use super::witness::Audit;
use crate::record::{CountSource, FailureKind, Lengths, Nanos, Records, Row, Run};
use crate::settings::{RunSpec, Slo};
use serde::{Deserialize, Serialize};
use std::collections::BTreeMap;

#[derive(Debug, Clone, PartialEq)]
pub struct Summary {
    /// When the first request was due, on the run's clock.
    pub start: Nanos,
    pub duration: Nanos,
    pub completed: u64,
    pub failed: u64,
    /// Ended by the client, for either cause.
    pub cancelled: u64,
    /// Of those, as `--request-cancellation-rate` asked.
    pub abandoned: u64,
    pub failures: BTreeMap<FailureKind, FailureGroup>,
    /// The rest is of the successful requests, unless it says otherwise.
    pub finish_reasons: BTreeMap<String, u64>,
    pub input: Lengths,
    pub inputs_from_usage: u64,
    pub output: Lengths,
    pub output_sources: BTreeMap<CountSource, u64>,
    pub cache: CacheUse,
    pub token_events: u64,
    pub doubtful_events: u64,
    pub events_sent_together: u64,
    pub stopped_at_once: u64,
    pub reasoned: u64,
    pub repetitive: u64,
    /// Of all requests.
    pub resent: u64,
    pub good_requests: Option<u64>,
    pub peak_output_tokens_per_s: Option<f64>,
    pub peak_concurrency: u64,
    /// Between the first send and the last, of requests or conversations. `None` in a closed loop.
    pub sent_per_s: Option<f64>,
    /// The same for the schedule.
    pub scheduled_per_s: Option<f64>,
    /// Those that have samples.
    pub latencies: BTreeMap<Latency, Distribution>,
    pub steady_state: Option<SteadyState>,
    /// The texts that were embedded or ranked. `None` where the server generates.
    pub inputs: Option<u64>,
    pub images: u64,
    pub videos: u64,
    pub audio: Option<AudioFigures>,
    pub by_server: Vec<(String, Group)>,
    pub by_adapter: Vec<(String, Group)>,
    pub by_turn: Vec<(String, Group)>,
    pub by_context: Vec<(String, Group)>,
    pub by_stage: Vec<(String, Group)>,
    pub conversations: Option<Conversations>,
    pub server: Option<ServerUse>,
    pub hardware: Option<HardwareUse>,
    pub audit: Audit,
    pub stability: Stability,
}

#[derive(Debug, Clone, PartialEq, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct FailureGroup {
    pub count: u64,
    /// The first one's.
    pub message: String,
}

impl Summary {
    pub fn of(run: &Run, settings: &RunSpec) -> Self {
        let records = &run.records;
        let completed = records.successes().count() as u64;
        let total = |each: fn(Row) -> u64| records.successes().map(each).sum::<u64>();
        let first_due = records.iter().map(|record| record.due()).min().unwrap_or_default();
        // Stages count from the schedule's start, although the first may send nothing.
        let start = if settings.load.stages().is_some() { run.facts.start.min(first_due) } else { first_due };
        let busy = records.iter().map(|record| record.ended()).max().unwrap_or_default().since(start);
        // Leaving out the quiet after the last arrival would give more throughput than was offered.
        let duration = busy.max(run.facts.offered_for.unwrap_or_default());
        let streamed = !settings.request.disable_stream;
        let closed_loop = settings.load.is_closed_loop();
        let latency =
            |latency: Latency| Some((latency, latency.over(records.iter(), &settings.metrics.kept_percentiles())?));
        let slos = &settings.metrics.goodput;
        let failed = records.iter().filter(|record| record.failed()).count() as u64;
        let generates = settings.request.api().generates();
        let generated = || records.successes().filter(|_| generates);
        let sends = || records.openers().filter_map(|record| Some((record.sent()?, record.scheduled())));
        let finish_reasons = tally(generated().map(|record| record.finish_reason().unwrap_or("none")));
        let cache = CacheUse::of(run, settings);

        let mut summary = Self {
            start,
            duration,
            completed,
            failed,
            cancelled: records.len() as u64 - completed - failed,
            abandoned: records.iter().filter(|record| record.failure_kind() == Some(FailureKind::Abandoned)).count()
                as u64,
            failures: failure_groups(records),
            finish_reasons: finish_reasons.into_iter().map(|(reason, count)| (reason.into(), count)).collect(),
            input: records.successes().filter_map(|record| record.input_tokens()).collect(),
            inputs_from_usage: total(|record| record.usage_input().is_some().into()),
            output: records.successes().map(|record| record.output_tokens()).collect(),
            output_sources: tally(generated().map(|record| record.output_source())),
            cache,
            token_events: total(|record| record.token_events() as u64),
            doubtful_events: total(|record| record.doubts().len() as u64),
            events_sent_together: total(|record| record.sent_together().into()),
            stopped_at_once: total(|record| record.stopped_at_once().into()),
            reasoned: total(|record| record.reasoned().into()),
            repetitive: total(|record| record.repetitive().into()),
            resent: records.iter().filter(|record| record.resent()).count() as u64,
            good_requests: (!slos.is_empty()).then(|| {
                records.successes().filter(|&record| slos.iter().all(|slo| meets(record, slo, closed_loop))).count()
                    as u64
            }),
            peak_output_tokens_per_s: None,
            peak_concurrency: peaks::under_way(
                records.successes().filter_map(|record| Some((record.sent()?, record.ended()))),
            )
            .map(|(_, count)| count)
            .max()
            .unwrap_or(0) as u64,
            sent_per_s: rate(sends().map(|(sent, _)| sent)).filter(|_| !closed_loop),
            scheduled_per_s: rate(sends().map(|(_, scheduled)| scheduled)).filter(|_| !closed_loop),
            latencies: Latency::ALL
                .iter()
                .copied()
                .filter(|l| streamed || !l.needs_stream())
                .filter(|&l| generates || l != Latency::Itl)
                .filter_map(latency)
                .collect(),
            steady_state: SteadyState::of(run, settings, start, duration),
            inputs: (!generates).then(|| total(|record| record.inputs().unwrap_or(1).into())),
            images: total(|record| record.images().into()),
            videos: total(|record| record.videos().into()),
            audio: AudioFigures::of(records, duration)
                .map(|audio| AudioFigures { gapless_share: audio.gapless_share.filter(|_| streamed), ..audio }),
            by_server: groups::by_server(run, settings, duration),
            by_adapter: groups::by_adapter(records, settings, duration),
            by_turn: groups::by_turn(records, settings, duration),
            by_context: groups::by_context(records, settings, duration),
            by_stage: groups::by_stage(run, settings),
            conversations: Conversations::of(records, duration, cache.tokens(), &settings.metrics.kept_percentiles()),
            server: None,
            hardware: None,
            audit: Audit::default(),
            stability: Stability::default(),
        };
        summary.audit = Audit::of(run, &summary, settings);
        summary.stability = Stability::of(run, &summary, settings);
        let window = run.facts.monotonic_origin + start..=run.facts.monotonic_origin + start + busy;
        let cached = summary.cache.tokens().zip(summary.total_input_tokens().filter(|&all| all > 0));
        let cached_share = cached.map(|(hits, all)| hits as f64 / all as f64);
        summary.server = ServerUse::of(&run.facts.server, &window, cached_share, summary.cache.is_disaggregated);
        let output = Some(summary.output.total);
        let all = summary.all_tokens();
        summary.hardware = run.facts.machine.as_ref().map(|log| HardwareUse::of(log, &window, output, all));
        // The last second is only partly filled, so in a short run every count can fall below the mean rate.
        let peak = peaks::most_tokens_in_a_second(records).filter(|_| streamed && generates);
        summary.peak_output_tokens_per_s = peak.map(|peak| peak.max(summary.output_throughput().unwrap_or(peak)));
        summary
    }

    /// `None` unless every successful request's is known.
    pub fn total_input_tokens(&self) -> Option<u64> {
        (self.input.count == self.completed).then_some(self.input.total)
    }

    pub fn all_tokens(&self) -> Option<u64> {
        Some(self.total_input_tokens()? + self.output.total)
    }

    pub fn error_rate(&self) -> Option<f64> {
        let ended = self.completed + self.failed;
        (ended > 0).then(|| self.failed as f64 / ended as f64)
    }

    pub fn request_throughput(&self) -> Option<f64> {
        self.per_second(self.completed)
    }

    pub fn request_goodput(&self) -> Option<f64> {
        self.per_second(self.good_requests?)
    }

    pub fn output_throughput(&self) -> Option<f64> {
        self.per_second(self.output.total)
    }

    pub fn input_sequence_throughput(&self) -> Option<f64> {
        self.per_second(self.inputs?)
    }

    pub fn total_token_throughput(&self) -> Option<f64> {
        self.per_second(self.all_tokens()?)
    }

    /// The successful requests that were in flight, over the run's duration.
    pub fn mean_concurrency(&self) -> Option<f64> {
        Some(self.latencies.get(&Latency::E2el)?.mean_ms / 1e3 * self.request_throughput()?)
    }

    pub fn tokens_per_chunk(&self) -> Option<f64> {
        let shown = self.output.total.saturating_sub(self.audit.unseen_tokens_before + self.audit.unseen_tokens_after);
        (self.token_events > 0).then(|| shown as f64 / self.token_events as f64)
    }

    fn per_second(&self, count: u64) -> Option<f64> {
        (self.duration > Nanos::ZERO).then(|| count as f64 / self.duration.as_secs())
    }
}

/// At a set rate a user's wait begins when the request is due, whatever then holds it back.
pub(super) fn limited_by(slo: &Slo, closed_loop: bool) -> Latency {
    let latency = Latency::from(slo.metric);
    latency.since_due().filter(|_| !closed_loop).unwrap_or(latency)
}

fn meets(record: Row, slo: &Slo, closed_loop: bool) -> bool {
    limited_by(slo, closed_loop).of(record).is_none_or(|time| time.as_millis() <= slo.limit_ms)
}

fn rate(moments: impl Iterator<Item = Nanos> + Clone) -> Option<f64> {
    let span = moments.clone().max()? - moments.clone().min()?;
    (span > Nanos::ZERO).then(|| (moments.count() - 1) as f64 / span.as_secs())
}

fn failure_groups(records: &Records) -> BTreeMap<FailureKind, FailureGroup> {
    let kinds = tally(records.iter().filter(|record| record.failed()).filter_map(Row::failure_kind));
    let group =
        |(kind, count)| Some((kind, FailureGroup { count, message: records.first_failure(kind)?.message.clone() }));
    kinds.into_iter().filter_map(group).collect()
}
