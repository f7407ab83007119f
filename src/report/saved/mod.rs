//! Reads what was saved: result files of ours and of vLLM's, their records, and a suite's ledger.

mod collection;
mod conditions;
mod detail;
mod document;
mod foreign;
mod ledger;
mod shelf;
mod variants;

pub use collection::{Collection, Reading, Row};
pub use conditions::Conditions;
pub use detail::{Detail, Histogram, Line};
pub use ledger::{Check, Entry, FAILED_FOLDER, INVALID_ENDING, LEDGER_NAME, Ledger, State};
pub use variants::{Metadata, VARIANT_PREFIX, telling_keys};

use super::details::FORMAT_VERSION;
use super::result_json;
use super::usage::BYTES_IN_A_MIB;
use super::{Outcome, SuitePart, first_method_version};
use crate::analysis::{Doubts, Interval};
use crate::error::{Error, Result, printable, require};
use crate::hub::short_hash;
use crate::settings::Benchmark;
use document::Document;
use indexmap::IndexMap;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use serde_json::value::RawValue;
use shelf::Shelved;
use std::collections::BTreeSet;
use std::io::Read;
use std::path::Path;

const LARGEST_RESULT: u64 = 4 << 30;

/// A verdict's status, or the lack of one.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Trust {
    Valid,
    /// Another tool's result, in which nothing is plainly wrong.
    Unchecked,
    Suspect,
    Invalid,
}

#[derive(Debug, Clone)]
pub struct Saved {
    pub benchmark: Benchmark,
    /// Without its lists by request, and with null for `ours`.
    stated: Document,
    /// Its `tokpace` key, if it has one.
    ours: Option<Document>,
    pub trust: Trust,
    pub reasons: Vec<String>,
    /// As JSON.
    detail: Option<Shelved>,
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

impl Saved {
    /// A file may hold several, appended. It holds none if it is JSON of another kind.
    pub fn read(path: &Path, reading: Reading, notes: &mut Vec<String>) -> Result<Vec<Self>> {
        let text = read_text(path, LARGEST_RESULT)?;
        let mut results = Vec::new();
        for json in serde_json::Deserializer::from_str(&foreign::strict_json(&text)).into_iter::<&RawValue>() {
            let json = json
                .and_then(parse)
                .map_err(|why| Error::input(format!("{} is not whole JSON: {why}", path.display())))?;
            results.extend(Self::of(json, path, reading, notes)?);
        }
        require!(!text.trim().is_empty(), "{} is empty", path.display());
        Ok(results)
    }

    /// As it would be read, had it been saved without its records.
    pub fn of_outcome(outcome: &Outcome) -> Result<Self> {
        Self::of(result_json(outcome)?, "the result".as_ref(), Reading::ForHistory, &mut Vec::new())?
            .ok_or_else(|| Error::failed("the run gave no figures"))
    }

    fn of(mut json: Value, path: &Path, reading: Reading, notes: &mut Vec<String>) -> Result<Option<Self>> {
        let kinds = [
            ("avg_latency", Benchmark::Latency),
            ("requests_per_second", Benchmark::Throughput),
            ("request_throughput", Benchmark::Serve),
        ];
        // Metadata is text, and may have any key.
        let present = kinds.into_iter().filter(|(key, _)| json.get(key).is_some());
        let Some((_, benchmark)) = present.min_by_key(|(key, _)| json[key].is_string()) else { return Ok(None) };
        if json["tokpace"].is_string() {
            json["tokpace"] = Value::Null;
        }
        let ours = &json["tokpace"];
        require!(
            ours.is_null() || ours["format_version"] == FORMAT_VERSION,
            "{} is in result format {}, and this tokpace reads {FORMAT_VERSION}; use a newer one",
            path.display(),
            ours["format_version"]
        );
        let (trust, reasons) = if ours.is_null() { foreign::verdict(benchmark, &json) } else { verdict(ours) };
        let detail =
            match ours["records_file"].as_str().filter(|name| is_plain_name(name) && reading == Reading::WithRecords) {
                Some(name) => Detail::from_records(&path.with_file_name(name), ours)
                    .map_err(|why| notes.push(format!("{name} gives no charts of single requests: {why}")))
                    .ok(),
                None => None,
            };
        let detail = detail.or_else(|| foreign::detail(benchmark, &json));
        let detail = detail.and_then(|detail| Some(Shelved::new(&serde_json::to_string(&detail).ok()?)));
        if json["tokpace"].is_null() {
            json["errors"] = foreign::errors(&json);
        }
        if let Some(times) = json["latencies"].as_array().filter(|_| benchmark == Benchmark::Latency) {
            json["num_iters"] = times.len().into();
        }
        json.as_object_mut().into_iter().for_each(|members| members.retain(|_, value| !value.is_array()));
        let ours = json.get_mut("tokpace").filter(|ours| !ours.is_null()).map(|ours| Document::of(&ours.take()));
        Ok(Some(Self { benchmark, stated: Document::of(&json), ours, trust, reasons, detail }))
    }

    /// Without its lists by request.
    pub fn json(&self) -> Value {
        let mut json = self.stated.at([]);
        self.ours.iter().for_each(|ours| json["tokpace"] = ours.at([]));
        json
    }

    /// `None` if neither the result nor a records file has single requests.
    pub fn detail(&self) -> Option<Detail> {
        serde_json::from_str(&self.detail.as_ref()?.text()).ok()
    }

    /// The same for a copy, whatever the order of its keys.
    pub fn digest(&self) -> String {
        let mut json = self.json();
        json.sort_all_objects();
        short_hash(&json.to_string())
    }

    pub fn is_ours(&self) -> bool {
        self.ours.is_some()
    }

    /// What lies at one of the keys that vLLM's results have too.
    pub fn stated(&self, key: &str) -> Value {
        self.stated.at([key])
    }

    pub fn stated_keys(&self) -> Vec<String> {
        keys(self.stated.at([]))
    }

    /// What lies at the pointer under the `tokpace` key.
    pub fn ours(&self, pointer: &str) -> Value {
        self.ours.as_ref().map(|ours| ours.at(pointer.split('/').skip(1))).unwrap_or_default()
    }

    pub fn text(&self, pointer: &str) -> Option<String> {
        self.ours(pointer).as_str().map(String::from)
    }

    pub fn notes(&self) -> Vec<String> {
        [self.texts("/notes"), self.troubles()].concat()
    }

    /// How the server froze, drifted or restarted, in words.
    pub fn troubles(&self) -> Vec<String> {
        self.texts("/stability/remarks")
    }

    fn texts(&self, pointer: &str) -> Vec<String> {
        self.ours(pointer).as_array().into_iter().flatten().filter_map(Value::as_str).map(String::from).collect()
    }

    /// `None` unless tokpace's own client measured it.
    pub fn method_version(&self) -> Option<u32> {
        let stated = u32::deserialize(self.ours("/method_version")).ok();
        (self.ours("/method") == "http").then(|| stated.unwrap_or_else(first_method_version))
    }

    pub fn suite_part(&self) -> Option<SuitePart> {
        SuitePart::deserialize(self.ours("/suite")).ok()
    }

    pub fn model(&self) -> Option<String> {
        ["model_id", "model_name"].into_iter().find_map(|key| self.stated(key).as_str().map(String::from))
    }

    pub fn is_simulated(&self) -> bool {
        self.ours("/simulated") == true
    }

    /// By its key in a result, or by one of the further names that `docs/suites.md` lists.
    pub fn figure(&self, name: &str) -> Option<f64> {
        let ours = |pointer: &str| self.ours(pointer).as_f64();
        let count = |key: &str| self.stated(key).as_f64();
        let further = || match name {
            "good_share" => Some(ours("/metrics/good_requests")? / (count("completed")? + count("failed")?)),
            "error_rate" => {
                ours("/metrics/error_rate").or(Some(count("failed")? / (count("completed")? + count("failed")?)))
            }
            "startup_s" => ours("/engine/startup_s"),
            "peak_memory_mib" => Some(ours("/hardware/peak_memory_bytes")? / BYTES_IN_A_MIB),
            "joules_per_output_token" => ours("/hardware/joules_per_output_token"),
            "output_throughput" => Some(ours("/metrics/output_tokens/total")? / count("elapsed_time")?),
            _ => match name.strip_suffix("_ms")?.split_once('_')? {
                ("mean", "latency") => Some(count("avg_latency")? * 1e3),
                ("median", "latency") => Some(self.stated("percentiles")["50"].as_f64()? * 1e3),
                (percentile, "latency") => {
                    Some(self.stated("percentiles")[percentile.strip_prefix('p')?].as_f64()? * 1e3)
                }
                (statistic, latency) => ours(&format!("/metrics/latencies/{latency}/{statistic}_ms")),
            },
        };
        count(name).or_else(further).filter(|figure| figure.is_finite())
    }

    /// The keys of its throughputs and main latencies.
    pub fn figure_names(&self) -> Vec<String> {
        let throughputs = "request_throughput request_goodput output_throughput total_token_throughput \
                           requests_per_second tokens_per_second";
        let is_held_back = self.stated("request_rate").is_number() && self.stated("max_concurrency").is_number();
        let latencies = match self.benchmark {
            Benchmark::Serve if is_held_back => "ttft ttft_from_due tpot itl e2el e2el_from_due",
            Benchmark::Serve => "ttft tpot itl e2el",
            Benchmark::Latency => "latency",
            Benchmark::Throughput => "",
        };
        let stated = self.stated_keys().into_iter().chain(keys(self.ours("/metrics/latencies/e2el")));
        let mut percents: Vec<f64> =
            stated.filter_map(|key| key.strip_prefix('p')?.split('_').next()?.parse().ok()).collect();
        percents.extend((self.benchmark == Benchmark::Latency).then_some(99.0));
        percents.sort_by(f64::total_cmp);
        percents.dedup();
        let tails = percents.iter().filter(|&&percent| percent != 50.0).map(|percent| format!("p{percent}"));
        let statistics: Vec<String> = ["mean".into(), "median".into()].into_iter().chain(tails).collect();
        let times =
            latencies.split(' ').flat_map(|latency| statistics.iter().map(move |s| format!("{s}_{latency}_ms")));
        throughputs.split(' ').map(String::from).chain(times).filter(|name| self.figure(name).is_some()).collect()
    }

    /// Empty unless it is suspect.
    pub fn doubts(&self) -> Doubts {
        if self.trust != Trust::Suspect {
            return Doubts::default();
        }
        let reasons = self.ours("/verdict/reasons");
        let doubt = |reason: &Value| {
            (
                reason["code"].as_str().unwrap_or_default().into(),
                Vec::deserialize(&reason["ranges"]).unwrap_or_default(),
            )
        };
        // A suspect run that gives no reason may have any.
        Doubts(
            reasons.as_array().filter(|all| !all.is_empty()).unwrap_or(&vec![Value::Null]).iter().map(doubt).collect(),
        )
    }

    /// Its label and `--metadata`, which vLLM saves as keys of their own.
    pub fn metadata(&self) -> Metadata {
        const OTHER_TEXTS: &str = "date endpoint_type backend model_id model_name tokenizer_id request_rate burstiness \
                                   ramp_up_strategy";
        let stated = super::object(self.stated.at([])).into_iter();
        let own = stated.filter(|(key, _)| OTHER_TEXTS.split(' ').all(|other| other != key));
        own.filter_map(|(key, value)| Some((key, value.as_str()?.to_owned()))).collect()
    }

    /// Its `--goodput`, such as "tpot:50 ttft:500". vLLM saves none.
    pub fn goodput_limits(&self) -> Option<String> {
        let limits = self.ours("/settings/goodput");
        let words = |slo: &Value| Some(format!("{}:{}", slo["metric"].as_str()?, slo["limit_ms"].as_f64()?));
        let all = BTreeSet::from_iter(limits.as_array()?.iter().filter_map(words));
        all.into_iter().reduce(|all, one| format!("{all} {one}"))
    }

    /// Within this run.
    pub fn interval(&self, name: &str) -> Option<Interval> {
        <[f64; 2]>::deserialize(&self.ours("/intervals")[name]).ok().map(|[low, high]| Interval { low, high })
    }

    /// A number, or `inf`.
    pub fn request_rate(&self) -> Option<String> {
        let rate = self.stated("request_rate");
        rate.as_f64().map(|rate| rate.to_string()).or(rate.as_str().map(printable))
    }

    /// Each kind of failure, with its count and the server's words.
    pub fn errors(&self) -> Vec<(u64, String)> {
        let (ours, foreign) = (self.ours("/metrics/failures"), self.stated("errors"));
        let groups = ours.as_object().or(foreign.as_object());
        let words = |kind: &str, group: &Value| match group["message"].as_str() {
            Some(message) => printable(&format!("{kind}: {message}")),
            None => printable(kind),
        };
        groups.into_iter().flatten().map(|(kind, g)| (g["count"].as_u64().unwrap_or(0), words(kind, g))).collect()
    }
}

fn keys(object: Value) -> Vec<String> {
    object.as_object().into_iter().flat_map(|members| members.keys().cloned()).collect()
}

fn verdict(ours: &Value) -> (Trust, Vec<String>) {
    let in_words = |reason: &Value| {
        let [code, message, advice] = ["code", "message", "advice"].map(|key| reason[key].as_str().unwrap_or_default());
        printable(&format!("{code}: {message}. Try: {advice}"))
    };
    let reasons = ours["verdict"]["reasons"].as_array().into_iter().flatten().map(in_words).collect();
    match Trust::deserialize(&ours["verdict"]["status"]) {
        Ok(trust) => (trust, reasons),
        Err(_) => (Trust::Invalid, vec!["its verdict cannot be read".into()]),
    }
}

/// A name from a file may only lead to a file beside it.
fn is_plain_name(name: &str) -> bool {
    Path::new(name).file_name().is_some_and(|last| last == name)
}

/// In any encoding that has a byte order mark, or else UTF-8.
pub fn read_text(path: &Path, most_bytes: u64) -> Result<String> {
    let failed = |why: &dyn std::fmt::Display| Error::input(format!("cannot read {}: {why}", path.display()));
    let mut bytes = Vec::new();
    let read = std::fs::File::open(path).and_then(|file| file.take(most_bytes + 1).read_to_end(&mut bytes));
    if read.map_err(|error| failed(&error))? as u64 > most_bytes {
        return Err(failed(&format_args!("it is over {} MiB", most_bytes >> 20)));
    }
    let (text, encoding, is_garbled) = encoding_rs::UTF_8.decode(&bytes);
    if let Some(at) = text.find(['\u{fffd}', '\0']).filter(|_| is_garbled || text.contains('\0')) {
        let line = text[..at].matches('\n').count() + 1;
        return Err(failed(&format_args!("line {line} is not text in {}; save it as UTF-8", encoding.name())));
    }
    Ok(text.into_owned())
}

impl std::fmt::Display for Trust {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        self.serialize(formatter)
    }
}
