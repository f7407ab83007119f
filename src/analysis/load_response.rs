//! How a server stood up to one run's load and, if it did not, whose limit that was.

use super::metric::Latency;
use super::summary::{Summary, limited_by};
use super::verdict::{Code, Verdict};
use crate::record::{ClientUse, CutShort, FailureKind, Nanos, Records, Row, Run};
use crate::settings::{LoadSettings, RunSpec, SloMetric};
use crate::stats::{FAILED_STRAIN, Judgement, Misses, Pace, Request, judge, queue_grew, waits_grew};
use serde::{Deserialize, Serialize};
use std::fmt;

/// An event loop that is busy for this share of the time may be what sets the pace.
const BUSY_CLIENT: f64 = 0.9;
const SHORTEST_TO_TELL: Nanos = Nanos::millis(1_000);
/// A closed loop with fewer prompts than this for each stream is too short if its slots end up idle for the share below.
const ENOUGH_WAVES: usize = 5;
const MOST_IDLE: f64 = 0.15;

/// Programs match on these names, so they never change.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Finding {
    KeptUp,
    TooShort,
    MissedSlo,
    QueueGrew,
    Failures,
    RateLimited,
    ClientLimit,
    EngineDied,
}

/// What else than its load may have made a run fail. It displays as words that follow "the server".
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Disturbance {
    Died,
    Restarted,
    WentAway,
    Froze,
    HadOtherWork,
}

#[derive(Debug, Clone, Copy, Serialize, Deserialize)]
pub struct LoadResponse {
    pub finding: Finding,
    /// Of the requests that ended. A failed one is a miss.
    pub attained: f64,
    /// The same, had none waited for `--max-concurrency` or the client.
    pub attained_once_sent: f64,
    /// A far longer run would hardly have come out otherwise.
    pub is_sure: bool,
    pub was_stopped: bool,
    /// Only for a probe with random arrivals, which they decided.
    pub misses: Option<Misses>,
    /// Only for a run that failed.
    pub disturbance: Option<Disturbance>,
}

pub fn pace_of(load: &LoadSettings) -> Pace {
    match load.burstiness.0 {
        _ if load.is_closed_loop() => Pace::Closed,
        f64::INFINITY => Pace::Even,
        shape => Pace::Random(shape),
    }
}

/// A closed loop's first requests, one for each stream. They come together as no later ones need to, so a probe does not
/// fail on their latencies.
#[derive(Clone, Copy, Default)]
pub struct OpeningWave {
    arrivals: u64,
}

impl OpeningWave {
    pub fn of(load: &LoadSettings) -> Self {
        Self { arrivals: load.max_concurrency.filter(|_| load.is_closed_loop()).unwrap_or(0) as u64 }
    }

    pub fn excuses(self, record: Row) -> bool {
        record.arrival() < self.arrivals && !record.is_follow_up() && record.succeeded()
    }
}

pub(super) fn is_client_busy(client: &ClientUse) -> bool {
    client.elapsed > SHORTEST_TO_TELL && client.busiest_thread_cpu.as_secs() > client.elapsed.as_secs() * BUSY_CLIENT
}

pub fn is_miss(record: Row, settings: &RunSpec) -> bool {
    record.failed() || (record.succeeded() && strain(record, settings, Nanos::ZERO) > 1.0)
}

/// Its worst latency as a multiple of that one's limit. `excused` is a part of its wait that does not count.
fn strain(record: Row, settings: &RunSpec, excused: Nanos) -> f64 {
    let closed_loop = settings.load.is_closed_loop();
    let each = settings.metrics.goodput.iter().filter_map(|slo| {
        let holds_wait = !closed_loop && matches!(slo.metric, SloMetric::Ttft | SloMetric::E2el);
        let excused = if holds_wait { excused } else { Nanos::ZERO };
        Some((limited_by(slo, closed_loop).of(record)? - excused).as_millis() / slo.limit_ms)
    });
    if record.succeeded() { each.fold(0.0, f64::max) } else { FAILED_STRAIN }
}

/// A session is in the backlog from its first turn to its last.
fn requests(run: &Run, settings: &RunSpec, wave: OpeningWave, excused: fn(Row) -> Nanos) -> Vec<Request> {
    let mut all = Vec::new();
    for turns in run.records.arrivals() {
        let due_s = turns.first().due().as_secs();
        let last = turns.last();
        let ended = turns.iter().filter(|&record| (record.succeeded() || record.failed()) && !wave.excuses(record));
        all.extend(ended.map(|record| Request {
            due_s,
            ended_s: if record.is_follow_up() { due_s } else { (last.ended() - excused(record)).as_secs() },
            strain: strain(record, settings, excused(record)),
        }));
    }
    all
}

/// Its last wave runs below the load that was asked for, and so flattens a curve.
fn is_short_of_prompts(records: &Records, streams: usize) -> bool {
    let mut ends = Vec::from_iter(records.arrivals().map(|turns| turns.last().ended()));
    ends.sort_unstable();
    let Some((start, &end)) = records.iter().filter_map(|record| record.sent()).min().zip(ends.last()) else {
        return false;
    };
    let idle_s: f64 = ends.iter().rev().take(streams).map(|&own| (end - own).as_secs()).sum();
    ends.len() < streams
        || (ends.len() < streams * ENOUGH_WAVES && idle_s > MOST_IDLE * streams as f64 * (end - start).as_secs())
}

impl LoadResponse {
    pub const KEPT_UP: Self = Self {
        finding: Finding::KeptUp,
        attained: 1.0,
        attained_once_sent: 1.0,
        is_sure: true,
        was_stopped: false,
        misses: None,
        disturbance: None,
    };

    /// With no `attainment`, only failures and a growing queue count against it.
    pub fn of(run: &Run, summary: &Summary, verdict: &Verdict, settings: &RunSpec, attainment: Option<f64>) -> Self {
        let pace = pace_of(&settings.load);
        let was_stopped = run.facts.cut_short == Some(CutShort::Hopeless);
        let has_errors = summary.error_rate() > Some(settings.metrics.max_error_rate);
        // A run that has no other requests has only those to be judged by.
        let wave = Some(OpeningWave::of(&settings.load)).filter(|_| attainment.is_some());
        let has_others = |wave: &OpeningWave| run.records.successes().any(|record| !wave.excuses(record));
        let wave = wave.filter(has_others).unwrap_or_default();
        let judged = |excused| {
            let requests = requests(run, settings, wave, excused);
            let planned = if was_stopped { 0 } else { requests.len() as u64 };
            let judgement = judge(&requests, planned, attainment.unwrap_or(1.0), pace);
            match attainment {
                // A pass must be a valid result too.
                Some(_) => Judgement { passed: judgement.passed && !has_errors, ..judgement },
                None => {
                    let queue_grew = queue_grew(&requests, pace);
                    Judgement { passed: !queue_grew && !has_errors, queue_grew, ..judgement }
                }
            }
        };
        let Judgement { attained, queue_grew, passed, is_sure } = judged(|_| Nanos::ZERO);
        let failed_as = |kind| summary.failures.get(&kind).map_or(0, |group| group.count);
        let misses = match attainment {
            Some(_) => {
                run.records.iter().filter(|&record| is_miss(record, settings) && !wave.excuses(record)).count() as u64
            }
            None => summary.failed,
        };
        let is_most = |count: u64| count > 0 && 2 * count >= misses && (has_errors || attainment.is_some());
        let is_busy = is_client_busy(&run.facts.client);
        let has_lag = summary.latencies.contains_key(&Latency::ClientLag);
        let is_too_short = || match pace {
            // Each user has sessions to the end.
            Pace::Closed if summary.conversations.is_some() && settings.load.num_prompts.is_none() => false,
            Pace::Closed => settings.load.max_concurrency.is_some_and(|cap| is_short_of_prompts(&run.records, cap)),
            Pace::Even => false,
            Pace::Random(_) => waits_grew(&requests(run, settings, wave, |_| Nanos::ZERO)),
        };
        let finding = match () {
            () if run.facts.engine_death.is_some() => Finding::EngineDied,
            () if is_busy || failed_as(FailureKind::ClientResources) > 0 => Finding::ClientLimit,
            () if passed && attainment.is_none() && is_too_short() => Finding::TooShort,
            () if passed => Finding::KeptUp,
            () if is_most(failed_as(FailureKind::RateLimited)) => Finding::RateLimited,
            () if has_lag && judged(|record| record.lag().unwrap_or_default()).passed => Finding::ClientLimit,
            () if is_most(summary.failed) || has_errors => Finding::Failures,
            () if queue_grew => Finding::QueueGrew,
            () => Finding::MissedSlo,
        };
        let disturbance = disturbance_of(run, summary, verdict).filter(|_| finding > Finding::TooShort);
        let is_counted =
            attainment.is_some() && matches!((pace, finding), (Pace::Random(_), Finding::KeptUp | Finding::MissedSlo));
        let misses = is_counted.then(|| Misses::of(&requests(run, settings, wave, |_| Nanos::ZERO))).flatten();
        let before_sending = |record: Row| record.sent().map_or(Nanos::ZERO, |sent| sent.since(record.due()));
        let attained_once_sent = judged(before_sending).attained;
        Self { finding, attained, attained_once_sent, is_sure, was_stopped, misses, disturbance }
    }
}

fn disturbance_of(run: &Run, summary: &Summary, verdict: &Verdict) -> Option<Disturbance> {
    // A gateway answers so for a server that is gone.
    let found_it_gone = |record: Row| {
        let is_cut_off = matches!(record.failure_kind(), Some(FailureKind::Connect | FailureKind::ConnectionLost));
        is_cut_off || matches!(record.status(), Some(502))
    };
    let is_shared = verdict.reasons.iter().any(|reason| matches!(reason.code, Code::OtherTraffic | Code::SharedDevice));
    match () {
        () if run.facts.engine_death.is_some() => Some(Disturbance::Died),
        () if summary.stability.restarted_by_s.is_some() => Some(Disturbance::Restarted),
        () if run.records.iter().any(found_it_gone) => Some(Disturbance::WentAway),
        () if summary.stability.stop_count > 0 => Some(Disturbance::Froze),
        () if is_shared => Some(Disturbance::HadOtherWork),
        () => None,
    }
}

impl fmt::Display for Disturbance {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(match self {
            Self::Died => "died",
            Self::Restarted => "restarted",
            Self::WentAway => "went away",
            Self::Froze => "froze",
            Self::HadOtherWork => "had other work",
        })
    }
}

impl Finding {
    pub fn words(self) -> &'static str {
        match self {
            Self::KeptUp => "kept up",
            Self::TooShort => "too short to tell",
            Self::MissedSlo => "missed the SLO",
            Self::QueueGrew => "overloaded: the queue grew",
            Self::Failures => "overloaded: requests failed",
            Self::RateLimited => "rate limited (429)",
            Self::ClientLimit => "the client was the limit",
            Self::EngineDied => "overloaded: the engine died",
        }
    }
}
