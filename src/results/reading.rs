//! The door for stored results: our own, a study's, and those of other tools.

use super::detail::Detail;
use super::details::{Details, FORMAT_VERSION};
use super::names::StudyPaths;
use super::object::object;
use super::run_result::{RunResult, drop_lists};
use super::study_facts::OPEN_SEARCH;
use super::text_file::{is_plain_name, read_text};
use super::verdict::Trust;
use super::{foreign, peers};
use crate::error::{Error, Result, require};
use crate::record::{Records, Run, read_records};
use crate::settings::Benchmark;
use crate::words::printable;
use indexmap::IndexMap;
use serde::Deserialize;
use serde_json::Value;
use serde_json::value::RawValue;
use std::path::Path;
use std::sync::Arc;

pub const LARGEST_RESULT: u64 = 4 << 30;

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub enum ReadMode {
    #[default]
    WithRecords,
    /// No records are needed.
    FiguresOnly,
    /// Nor here, and a file that was cut off is a failed result.
    ForHistory,
}

impl RunResult {
    /// A file may hold several, appended. It holds none if it is JSON of another kind.
    pub fn read(path: &Path, mode: ReadMode, notes: &mut Vec<String>) -> Result<Vec<Self>> {
        let text = read_text(path, LARGEST_RESULT)?;
        require!(!text.trim().is_empty(), "{} is empty", path.display());
        let torn = |why| Error::input(format!("{} is not whole JSON: {why}", path.display()));
        let mut results = Vec::new();
        for json in serde_json::Deserializer::from_str(&foreign::strict_json(&text)).into_iter::<&RawValue>() {
            for json in peers::in_vllms_keys(json.and_then(parse).map_err(torn)?) {
                results.extend(Self::from_json(json).map_err(|error| error.about(&path.display().to_string()))?);
            }
        }
        if mode == ReadMode::WithRecords {
            results.iter_mut().for_each(|result| result.add_records(path, notes));
        }
        Ok(results)
    }

    /// The last of a file that tokpace itself has named. A sweep's comes with its points.
    pub fn read_one(path: &Path, mode: ReadMode, notes: &mut Vec<String>) -> Result<Self> {
        let gone = || Error::input(format!("{} is no longer a result", path.file_name().unwrap_or_default().display()));
        let mut result = Self::read(path, mode, notes)?.pop().ok_or_else(gone)?;
        let runs = StudyPaths::around(path).runs;
        for point in result.sweep().map(|sweep| sweep.points.clone()).unwrap_or_default() {
            for name in point.results.iter().filter_map(|file| file.as_ref()?.file_name()) {
                let run = Self::read(&runs.join(name), mode, notes)?.pop().ok_or_else(gone)?;
                result.points.push((point.load.0, run.into()));
            }
        }
        Ok(result)
    }

    /// `None` if it is JSON of another kind.
    pub fn from_json(mut json: Value) -> Result<Option<Self>> {
        let Some(benchmark) = benchmark_of(&json) else { return Ok(None) };
        // vLLM's metadata may have any key.
        if json["tokpace"].is_string() {
            json["tokpace"] = Value::Null;
        }
        let details = details_of(&json["tokpace"])?;
        let (trust, reasons) = details.as_ref().map_or_else(|| foreign::verdict(benchmark, &json), verdict_of);
        let detail = foreign::detail(benchmark, &json).map(Arc::new);
        if details.is_none() {
            json["errors"] = foreign::errors(&json);
        }
        let mut vllm_keys = object(json);
        drop_lists(&mut vllm_keys, benchmark);
        let text = serde_json::to_string(&vllm_keys).map_err(Error::failed)?.into();
        vllm_keys.shift_remove("tokpace");
        Ok(Some(Self {
            vllm_keys,
            tokpace: details.map(Box::new),
            benchmark,
            trust,
            reasons,
            detail,
            points: Vec::new(),
            text,
        }))
    }

    fn add_records(&mut self, path: &Path, notes: &mut Vec<String>) {
        let Some(ours) = self.ours() else { return };
        let Some(name) = ours.records_file.as_deref().filter(|name| is_plain_name(name)) else { return };
        match read_run(&path.with_file_name(name), ours.started.as_deref(), false) {
            Ok(run) => self.detail = Detail::of_run(&run, !ours.settings.known().disable_stream).map(Arc::new),
            Err(why) => notes.push(format!("{name} gives no charts of single requests: {why}")),
        }
    }
}

/// Our own lists by request can be long. They are of use only for batches, and as `--save-detailed` has them.
fn parse(result: &RawValue) -> serde_json::Result<Value> {
    let members: IndexMap<String, &RawValue> = serde_json::from_str(result.get()).unwrap_or_default();
    if !members.contains_key("tokpace") || members.contains_key("avg_latency") || members.contains_key("ttfts") {
        return serde_json::from_str(result.get());
    }
    let others = members.into_iter().filter(|(_, value)| !value.get().starts_with('['));
    others.map(|(key, value)| Ok((key, serde_json::from_str::<Value>(value.get())?))).collect()
}

fn benchmark_of(json: &Value) -> Option<Benchmark> {
    let marks = [
        ("avg_latency", Benchmark::Latency),
        ("requests_per_second", Benchmark::Throughput),
        ("request_throughput", Benchmark::Serve),
    ];
    // Metadata is text, and may have any key.
    let by_figures =
        marks.into_iter().filter(|(key, _)| json.get(key).is_some()).min_by_key(|(key, _)| json[key].is_string());
    // A sweep has no figures of its own, nor has a search in which no load passed.
    let is_a_study = ["sweep", "capacity"].iter().any(|key| json["tokpace"][key].is_object());
    by_figures.map(|(_, benchmark)| benchmark).or(is_a_study.then_some(Benchmark::Serve))
}

fn details_of(json: &Value) -> Result<Option<Details>> {
    let version = &json["format_version"];
    require!(
        json.is_null() || *version == FORMAT_VERSION,
        "it is in result format {version}, and this tokpace reads {FORMAT_VERSION}; use a newer one"
    );
    Option::deserialize(json)
        .map_err(|why| Error::input(format!("its tokpace key is damaged: {}", printable(&why.to_string()))))
}

fn verdict_of(details: &Details) -> (Trust, Vec<String>) {
    let Some(verdict) = &details.verdict else { return (Trust::Invalid, vec!["its verdict cannot be read".into()]) };
    let mut reasons = verdict.reasons_in_words();
    if reasons.is_empty() && verdict.status != Trust::Valid {
        let ending =
            details.sweep.as_ref().map(|sweep| &sweep.ending).or(details.capacity.as_ref().map(|found| &found.ending));
        reasons.extend(ending.map(|ending| printable(&ending.answer)));
    }
    // A search's file has the verdict of its best probe.
    if let Some(found) = details.capacity.as_ref().filter(|found| found.open_bounds().is_some()) {
        reasons.push(printable(&format!("{OPEN_SEARCH}: {}", found.ending.answer)));
        return (verdict.status.max(Trust::Suspect), reasons);
    }
    (verdict.status, reasons)
}

/// `started` is their result's.
pub(super) fn read_run(path: &Path, started: Option<&str>, keeps_texts: bool) -> Result<Run, String> {
    let mut records = Records::new(keeps_texts);
    let (header, facts) = read_records(path, |record| _ = records.push(&record))?;
    if header["started"].as_str() != started {
        return Err("they are those of another run".into());
    }
    Ok(Run { records, facts })
}
