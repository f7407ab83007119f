//! A run's result: vLLM's keys, and one key, `tokpace`, for all that is ours. Other tools' results have only the first.

use super::analysed_run::AnalysedRun;
use super::detail::Detail;
use super::details::{Details, Method};
use super::measurements::OfRequests;
use super::object::object;
use super::setup::{EngineSetup, ServerSetup, SuitePart, first_method_version};
use super::stored_settings::KnownSettings;
use super::study_facts::{CapacityFacts, StudyEnding, SweepFacts};
use super::variants::Metadata;
use super::verdict::{StoredReason, StoredVerdict, Trust};
use super::vllm_keys::vllm_keys;
use crate::analysis::{
    Bounds, Conversations, Diagnosis, Distribution, Doubts, FailureGroup, HardwareUse, Latency, Metric, Statistic,
    Total, has_too_few_samples,
};
use crate::hub::short_hash;
use crate::record::Prediction;
use crate::settings::{Benchmark, LoadUnit, Slo};
use crate::stats::Interval;
use crate::words::printable;
use indexmap::IndexMap;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value, json};
use std::collections::BTreeSet;
use std::sync::Arc;

pub const BYTES_IN_A_MIB: f64 = 1_048_576.0;

#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub struct RunResult {
    /// Which there are depends on the metadata and the percentiles that were asked for.
    #[serde(flatten)]
    pub(super) vllm_keys: Map<String, Value>,
    pub(super) tokpace: Option<Box<Details>>,
    /// The rest follows from those, or from the files beside it.
    #[serde(skip)]
    pub benchmark: Benchmark,
    #[serde(skip)]
    pub trust: Trust,
    /// In words.
    #[serde(skip)]
    pub reasons: Vec<String>,
    /// `None` if neither the result nor a records file has single requests.
    #[serde(skip)]
    pub detail: Option<Arc<Detail>>,
    /// For a sweep in a suite: each load, with its result.
    #[serde(skip)]
    pub points: Vec<(f64, Arc<RunResult>)>,
    /// Its JSON without the lists by request. A history knows a result by this text.
    #[serde(skip)]
    pub(super) text: Box<str>,
}

impl RunResult {
    /// For writing.
    pub(super) fn whole(run: &AnalysedRun, records_file: Option<&str>) -> Self {
        let verdict = StoredVerdict::of(&run.verdict);
        Self {
            vllm_keys: vllm_keys(run),
            tokpace: Some(Details::of(run, records_file).into()),
            benchmark: run.settings.benchmark,
            trust: verdict.status,
            reasons: verdict.reasons_in_words(),
            ..Self::default()
        }
    }

    /// Just as its file would be read.
    pub fn of(run: &AnalysedRun, records_file: Option<&str>) -> Self {
        let mut result = Self::whole(run, records_file);
        let mut json = object(json!(result));
        drop_lists(&mut json, result.benchmark);
        drop_lists(&mut result.vllm_keys, result.benchmark);
        result.text = Value::from(json).to_string().into();
        result.detail = Detail::of_run(&run.run, !run.settings.request.disable_stream).map(Arc::new);
        result
    }

    /// Itself, or a sweep's first point. That tells of the server.
    pub fn first_run(&self) -> &Self {
        self.points.first().map_or(self, |(_, run)| run)
    }

    /// Whether it is a sweep that has no figures to show.
    pub fn has_only_invalid_points(&self) -> bool {
        !self.points.is_empty() && self.points.iter().all(|(_, run)| run.trust == Trust::Invalid)
    }

    /// `None` for another tool's.
    pub fn ours(&self) -> Option<&Details> {
        self.tokpace.as_deref()
    }

    pub fn figure(&self, metric: impl Into<Metric>) -> Option<f64> {
        let metric = metric.into();
        let elsewhere = || match metric {
            Metric::Total(total) => self.further_total(total),
            Metric::Request(statistic, latency) => self.distribution(latency)?.ms(statistic),
            Metric::Batch(statistic) => self.batch_seconds(statistic).map(|seconds| seconds * 1e3),
        };
        self.stated(&metric.to_string()).as_f64().or_else(elsewhere).filter(|figure| figure.is_finite())
    }

    /// Those that are not among vLLM's keys, or not always.
    fn further_total(&self, total: Total) -> Option<f64> {
        let ended = || Some(self.figure(Total::Completed)? + self.figure(Total::Failed)?);
        match total {
            Total::GoodShare => Some(self.of_requests()?.good_requests? as f64 / ended()?),
            Total::ErrorRate => {
                self.of_requests().and_then(|all| all.error_rate).or(Some(self.figure(Total::Failed)? / ended()?))
            }
            Total::Startup => self.engine()?.startup_s,
            Total::PeakMemory => Some(self.hardware()?.peak_memory_bytes? as f64 / BYTES_IN_A_MIB),
            Total::JoulesPerOutputToken => self.hardware()?.joules_per_output_token,
            Total::OutputThroughput => {
                Some(self.ours()?.metrics.output_tokens()? as f64 / self.figure(Total::ElapsedTime)?)
            }
            Total::Capacity => self.capacity()?.load,
            Total::SessionThroughput => self.sessions()?.per_second,
            Total::SessionTime => Some(self.sessions()?.duration.as_ref()?.median_ms),
            Total::FirstUserToken => Some(self.sessions()?.first_user_token.as_ref()?.median_ms),
            Total::CacheHitRate => self.sessions()?.cache_hit_rate,
            Total::IdealCacheHitRate => self.sessions()?.ideal_cache_hit_rate,
            Total::Waiting => Some(self.diagnosis()?.ttft?.waiting_ms),
            Total::Prefill => Some(self.diagnosis()?.ttft?.prefill_ms),
            Total::Outside => self.diagnosis()?.ttft?.outside_ms,
            Total::Knee => Some(self.sweep()?.knee?.0),
            // vLLM writes a zero for a run without audio.
            Total::AudioThroughput => self.stated("rtfx").as_f64().filter(|&rate| rate > 0.0),
            // These are only ever keys of their own.
            Total::RequestThroughput
            | Total::RequestRtfx
            | Total::GaplessShare
            | Total::RequestGoodput
            | Total::TokenThroughput
            | Total::RequestsPerSecond
            | Total::TokensPerSecond
            | Total::Failed
            | Total::Completed
            | Total::Duration
            | Total::ElapsedTime
            | Total::MaxConcurrency
            | Total::PeakConcurrency
            | Total::PeakOutputThroughput
            | Total::InputSequenceThroughput
            | Total::InputTokens
            | Total::OutputTokens
            | Total::Requests
            | Total::Tokens
            | Total::Batches
            | Total::ConversationsCompleted
            | Total::ConversationsFailed
            | Total::TurnsCompleted
            | Total::ConversationTime
            | Total::AcceptanceRate
            | Total::AcceptanceLength => None,
        }
    }

    fn batch_seconds(&self, statistic: Statistic) -> Option<f64> {
        match statistic {
            Statistic::Mean => self.stated("avg_latency").as_f64(),
            Statistic::Median => self.batch_seconds(Statistic::Percentile(50.0)),
            Statistic::Percentile(percent) => self.stated("percentiles")[percent.to_string()].as_f64(),
            Statistic::Std | Statistic::Min | Statistic::Max => None,
        }
    }

    /// What it is first judged by, and that figure's unit in words.
    pub fn main_figure(&self) -> (Metric, &'static str) {
        match self.benchmark {
            Benchmark::Latency => (Metric::Batch(Statistic::Mean), "ms a batch"),
            Benchmark::Throughput => (Total::TokensPerSecond.into(), "tokens/s, in and out"),
            Benchmark::Serve if self.figure(Total::AudioThroughput).is_some() => {
                (Total::AudioThroughput.into(), "seconds of audio a second")
            }
            Benchmark::Serve if self.figure(Total::OutputThroughput).is_some() => {
                (Total::OutputThroughput.into(), "output tokens/s")
            }
            Benchmark::Serve => (Total::RequestThroughput.into(), "requests/s"),
        }
    }

    /// Its throughputs and main latencies.
    pub fn usual_metrics(&self) -> Vec<Metric> {
        let tails = self.percents().into_iter().filter(|&percent| percent != 50.0).map(Statistic::Percentile);
        let statistics = Vec::from_iter([Statistic::Mean, Statistic::Median].into_iter().chain(tails));
        let is_held_back = self.is_paced() && self.figure(Total::MaxConcurrency).is_some();
        let mut metrics = Vec::from_iter(Metric::throughputs());
        match self.benchmark {
            Benchmark::Serve => {
                let with_waits =
                    |latency: Latency| [latency].into_iter().chain(latency.since_due().filter(|_| is_held_back));
                for latency in Latency::main().flat_map(with_waits) {
                    metrics.extend(statistics.iter().map(|&statistic| Metric::Request(statistic, latency)));
                }
            }
            Benchmark::Latency => metrics.extend(statistics.into_iter().map(Metric::Batch)),
            Benchmark::Throughput => {}
        }
        metrics.retain(|&metric| self.figure(metric).is_some());
        metrics
    }

    /// The percentiles that it has of its latencies, in order.
    pub fn percents(&self) -> Vec<f64> {
        let stated = self.vllm_keys.keys().filter_map(|key| Metric::named(key)?.percent());
        let kept = self.distribution(Latency::E2el).into_iter().flat_map(|times| &times.percentiles);
        let of_batches = (self.benchmark == Benchmark::Latency).then_some(99.0);
        let mut percents = Vec::from_iter(stated.chain(kept.map(|one| one.percent)).chain(of_batches));
        percents.sort_by(f64::total_cmp);
        percents.dedup();
        percents
    }

    /// Whether it is a percentile with too few samples beyond it to be trusted.
    pub fn has_too_few_samples(&self, metric: Metric) -> bool {
        let counted = metric.latency().and_then(|latency| self.distribution(latency)).map(|times| times.samples as f64);
        let stand_in = match metric {
            Metric::Batch(_) => Total::Batches,
            Metric::Request(_, Latency::Itl) => Total::OutputTokens,
            _ => Total::Completed,
        };
        let samples = counted.or(self.figure(stand_in));
        samples.zip(metric.percent()).is_some_and(|(samples, percent)| has_too_few_samples(samples, percent))
    }

    /// Within this run.
    pub fn interval(&self, metric: Metric) -> Option<Interval> {
        self.ours()?.intervals.of_metric(metric)
    }

    /// Where the true figure lies, given the reasons of a suspect verdict.
    pub fn bounds(&self, metric: Metric, figure: f64) -> Bounds {
        self.doubts().bounds(metric, figure)
    }

    /// Empty unless it is suspect.
    pub fn doubts(&self) -> Doubts {
        self.ours().and_then(|ours| ours.verdict.as_ref()).map(StoredVerdict::doubts).unwrap_or_default()
    }

    fn stored_reasons(&self) -> &[StoredReason] {
        self.ours().and_then(|ours| ours.verdict.as_ref()).map_or(&[], |verdict| &verdict.reasons)
    }

    pub fn has_reason(&self, code: &str) -> bool {
        self.stored_reasons().iter().any(|reason| reason.code == code)
    }

    /// Without their codes and advice.
    pub fn reason_messages(&self) -> impl Iterator<Item = &str> {
        self.stored_reasons().iter().map(|reason| reason.message.as_str())
    }

    /// As it is stored, without the lists by request.
    pub fn json(&self) -> Value {
        serde_json::from_str(&self.text).unwrap_or_default()
    }

    /// The same for a copy, whatever the order of its keys.
    pub fn digest(&self) -> String {
        let mut json = self.json();
        json.sort_all_objects();
        short_hash(&json.to_string())
    }

    /// What a history knows it by, if it has this name.
    pub fn digest_as(&self, name: &str) -> String {
        short_hash(&format!("{name} {}", self.text))
    }

    pub fn notes(&self) -> Vec<String> {
        [self.ours().map_or(&[][..], |ours| &ours.notes), self.troubles()].concat()
    }

    /// How the server froze, drifted or restarted, in words.
    pub fn troubles(&self) -> &[String] {
        self.ours().and_then(|ours| ours.stability.as_ref()).map_or(&[], |stability| &stability.remarks)
    }

    pub fn method(&self) -> Option<Method> {
        self.ours()?.method
    }

    /// `None` unless tokpace's own client measured it.
    pub fn method_version(&self) -> Option<u32> {
        let ours = self.ours().filter(|ours| ours.method == Some(Method::Http))?;
        Some(ours.method_version.unwrap_or_else(first_method_version))
    }

    pub fn suite_part(&self) -> Option<&SuitePart> {
        self.ours()?.suite.as_ref()
    }

    pub fn command(&self) -> Option<&str> {
        self.ours()?.command.as_deref()
    }

    pub fn server(&self) -> Option<&ServerSetup> {
        self.ours()?.server.as_ref()
    }

    pub fn engine_version(&self) -> Option<&str> {
        self.server()?.version.as_deref()
    }

    /// `None` unless tokpace launched it.
    pub fn engine(&self) -> Option<&EngineSetup> {
        self.ours()?.engine.as_ref()
    }

    pub fn hardware(&self) -> Option<&HardwareUse> {
        self.ours()?.hardware.as_ref()
    }

    pub fn capacity_unit(&self) -> Option<LoadUnit> {
        let has_sessions = self.of_requests().is_some_and(|all| all.conversations.is_some());
        Some(self.capacity()?.vary?.unit(has_sessions))
    }

    pub fn capacity(&self) -> Option<&CapacityFacts> {
        self.ours()?.capacity.as_ref()
    }

    pub fn sweep(&self) -> Option<&SweepFacts> {
        self.ours()?.sweep.as_ref()
    }

    /// For a study that has one result in a suite: a sweep, a search or a tuning.
    pub fn study_ending(&self) -> Option<&StudyEnding> {
        let of_search = self.capacity().map(|found| &found.ending);
        of_search.or(self.sweep().map(|sweep| &sweep.ending)).or(self.ours()?.tune.as_ref())
    }

    pub fn settings(&self) -> KnownSettings {
        self.ours().map(|ours| ours.settings.known()).unwrap_or_default()
    }

    pub fn model(&self) -> Option<String> {
        ["model_id", "model_name"].into_iter().find_map(|key| self.stated(key).as_str().map(String::from))
    }

    pub fn label(&self) -> Option<&str> {
        self.stated("label").as_str()
    }

    pub fn is_simulated(&self) -> bool {
        self.ours().is_some_and(|ours| ours.simulated)
    }

    /// Whether its requests were sent at a set rate.
    pub fn is_paced(&self) -> bool {
        self.stated("request_rate").is_number()
    }

    pub fn finite_rate(&self) -> Option<f64> {
        self.stated("request_rate").as_f64()
    }

    pub fn is_ramp(&self) -> bool {
        self.stated("ramp_up_strategy").is_string()
    }

    /// A number, or `inf`.
    pub fn request_rate(&self) -> Option<String> {
        let rate = self.stated("request_rate");
        rate.as_f64().map(|rate| rate.to_string()).or(rate.as_str().map(printable))
    }

    /// Its label and `--metadata`, which vLLM saves as keys of their own.
    pub fn metadata(&self) -> Metadata {
        const OTHER_TEXTS: &str = "date endpoint_type backend model_id model_name tokenizer_id request_rate burstiness \
                                   ramp_up_strategy measured_by sglang_dataset";
        let own = self.vllm_keys.iter().filter(|(key, _)| OTHER_TEXTS.split(' ').all(|other| other != *key));
        own.filter_map(|(key, value)| Some((key.clone(), value.as_str()?.to_owned()))).collect()
    }

    /// Its `--goodput`, such as "tpot:50 ttft:500". vLLM saves none.
    pub fn goodput_limits(&self) -> Option<String> {
        let words = |slo: &Slo| format!("{}:{}", Latency::from(slo.metric), slo.limit_ms);
        let all = BTreeSet::from_iter(self.settings().goodput?.iter().map(words));
        all.into_iter().reduce(|all, one| format!("{all} {one}"))
    }

    /// Each kind of failure, with its count and the server's words.
    pub fn errors(&self) -> Vec<(u64, String)> {
        let foreign = IndexMap::<String, FailureGroup>::deserialize(self.stated("errors")).unwrap_or_default();
        let in_words = |(kind, group): (&String, &FailureGroup)| match group.message.as_str() {
            "" => (group.count, printable(kind)),
            message => (group.count, printable(&format!("{kind}: {message}"))),
        };
        self.of_requests().map_or(&foreign, |all| &all.failures).iter().map(in_words).collect()
    }

    pub(super) fn stated(&self, key: &str) -> &Value {
        self.vllm_keys.get(key).unwrap_or(&Value::Null)
    }

    pub fn diagnosis(&self) -> Option<&Diagnosis> {
        self.ours()?.diagnosis.as_ref()
    }

    /// `None` for a result that was measured.
    pub fn prediction(&self) -> Option<&Prediction> {
        self.ours()?.prediction.as_ref()
    }

    pub fn sessions(&self) -> Option<&Conversations> {
        self.of_requests()?.conversations.as_ref()
    }

    pub fn of_requests(&self) -> Option<&OfRequests> {
        self.ours()?.metrics.requests.as_ref()
    }

    fn distribution(&self, latency: Latency) -> Option<&Distribution> {
        self.of_requests()?.latencies.0.get(&latency)
    }
}

/// Of the batches' times, it keeps how many there were.
pub(super) fn drop_lists(keys: &mut Map<String, Value>, benchmark: Benchmark) {
    let times = keys.get("latencies").and_then(Value::as_array).filter(|_| benchmark == Benchmark::Latency);
    if let Some(count) = times.map(Vec::len) {
        keys.insert(Total::Batches.to_string(), count.into());
    }
    keys.retain(|_, value| !value.is_array());
}
