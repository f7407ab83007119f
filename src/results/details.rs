//! What a result holds under its `tokpace` key. `docs/results.md` describes it.

use super::analysed_run::AnalysedRun;
use super::measurements::Measurements;
use super::object::object;
use super::setup::{EngineSetup, ServerSetup, Setup, SuitePart, TokenizerSetup, WorkloadSetup};
use super::stability::stability_remarks;
use super::stored_settings::StoredSettings;
use super::study_facts::{CapacityFacts, StudyEnding, SweepFacts};
use super::verdict::StoredVerdict;
use crate::analysis::{Agentx, Audit, Confidence, Diagnosis, HardwareUse, ServerUse, Stability};
use crate::record::{Prediction, RankFacts};
use crate::settings::{Benchmark, RunSpec};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

pub const FORMAT_VERSION: u32 = 1;

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Method {
    Http,
    InProcess,
}

/// A part that nothing reads back is not deserialised, so a stored one cannot fail to open over it.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Details {
    pub format_version: u32,
    pub verdict: Option<StoredVerdict>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub prediction: Option<Prediction>,
    pub diagnosis: Option<Diagnosis>,
    pub version: Option<String>,
    pub started: Option<String>,
    #[serde(skip_deserializing)]
    benchmark: Benchmark,
    pub method: Option<Method>,
    pub method_version: Option<u32>,
    pub command: Option<String>,
    pub suite: Option<SuitePart>,
    pub simulated: bool,
    pub server: Option<ServerSetup>,
    pub engine: Option<EngineSetup>,
    #[serde(skip_deserializing)]
    pub(super) tokenizer: Option<TokenizerSetup>,
    pub workload: WorkloadSetup,
    pub notes: Vec<String>,
    pub settings: StoredSettings,
    pub metrics: Measurements,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub agentx: Option<Agentx>,
    #[serde(skip_deserializing)]
    accounts: Option<Audit>,
    pub stability: Option<StoredStability>,
    pub intervals: Confidence,
    #[serde(skip_deserializing)]
    server_metrics: Option<ServerUse>,
    pub hardware: Option<HardwareUse>,
    #[serde(skip_deserializing)]
    client: Value,
    pub records_file: Option<String>,
    #[serde(skip_deserializing, skip_serializing_if = "Vec::is_empty")]
    ranks: Vec<Value>,
    /// A study's file has one of these.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub capacity: Option<CapacityFacts>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub sweep: Option<SweepFacts>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub repeats: Option<StudyEnding>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub tune: Option<StudyEnding>,
}

#[derive(Debug, Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct StoredStability {
    #[serde(flatten, skip_deserializing)]
    figures: Stability,
    /// How the server froze, drifted or restarted, in words.
    pub remarks: Vec<String>,
}

impl Details {
    pub fn of(analysed: &AnalysedRun, records_file: Option<&str>) -> Self {
        let AnalysedRun { settings, setup, summary, run, .. } = analysed;
        let over_http = !settings.is_in_process();
        let is_measured = over_http && run.facts.prediction.is_none();
        let stability = || StoredStability { figures: summary.stability.clone(), remarks: stability_remarks(summary) };
        Self {
            format_version: FORMAT_VERSION,
            verdict: Some(StoredVerdict::of(&analysed.verdict)),
            prediction: run.facts.prediction.clone(),
            diagnosis: analysed.diagnosis.clone(),
            version: Some(env!("CARGO_PKG_VERSION").into()),
            started: Some(setup.began.timestamp().to_string()),
            benchmark: settings.benchmark,
            method: Some(method_of(settings)),
            method_version: over_http.then_some(setup.method_version),
            command: Some(setup.command.clone()),
            suite: setup.suite.clone(),
            simulated: setup.simulated,
            server: over_http.then(|| setup.server.clone()),
            engine: setup.engine.clone(),
            tokenizer: over_http.then(|| setup.tokenizer.clone()),
            workload: setup.workload.clone(),
            notes: setup.notes.clone(),
            settings: StoredSettings::of(settings, setup),
            metrics: Measurements::of(analysed),
            agentx: analysed.agentx.clone(),
            accounts: is_measured.then(|| summary.audit.clone()),
            stability: over_http.then(stability),
            intervals: analysed.confidence.clone(),
            server_metrics: summary.server.clone(),
            hardware: summary.hardware.clone(),
            client: if is_measured { client(analysed) } else { Value::Null },
            records_file: records_file.map(String::from),
            ranks: run.facts.ranks.iter().map(rank).collect(),
            capacity: None,
            sweep: None,
            repeats: None,
            tune: None,
        }
    }
}

/// What is known before the run. The records file opens with it.
pub fn setup_json(settings: &RunSpec, setup: &Setup) -> Value {
    let mut keys = object(json!({
        "version": env!("CARGO_PKG_VERSION"),
        "started": setup.began.timestamp().to_string(),
        "benchmark": settings.benchmark,
        "method": method_of(settings),
    }));
    keys.extend(object(json!(setup)));
    keys.insert("settings".into(), json!(StoredSettings::of(settings, setup)));
    keys.into()
}

fn method_of(settings: &RunSpec) -> Method {
    if settings.is_in_process() { Method::InProcess } else { Method::Http }
}

fn client(outcome: &AnalysedRun) -> Value {
    let used = &outcome.run.facts.client;
    json!({
        "threads": used.threads,
        "cpu_s": used.cpu.as_secs(),
        "cores_used": used.cores_used(),
        "busiest_thread_cpu_s": used.busiest_thread_cpu.as_secs(),
        "peak_memory_bytes": used.peak_memory_bytes,
        "connections_opened": used.connections_opened,
        "reads_with_kernel_stamp": used.stamped_reads,
        "reads_without_kernel_stamp": used.unstamped_reads,
        "clock_steps": used.clock_steps,
        "hardware": outcome.run.facts.ranks.first().map_or_else(crate::sys::host, |first| first.hardware.clone()),
    })
}

fn rank(facts: &RankFacts) -> Value {
    json!({
        "rank": facts.rank,
        "host": facts.host,
        "requests": facts.requests,
        "late_ms": facts.late.as_millis(),
        "cores_used": facts.cores_used,
        "clock": {
            "synchronised": facts.clock.synchronised,
            "max_error_ms": facts.clock.max_error_us.map(|micros| f64::from(micros) / 1e3),
            "offset_ms": facts.alignment.offset.as_millis(),
            "doubt_ms": facts.alignment.doubt.as_millis(),
        },
        "hardware": facts.hardware,
    })
}
