//! What a result was measured under. Results whose conditions differ are not runs of the same thing.

use super::details::{Details, Method};
use super::run_result::RunResult;
use super::study_facts::CapacityFacts;
use super::variants::{Metadata, VARIANT_PREFIX};
use crate::analysis::{HardwareUse, Total};
use crate::hub::short_hash;
use crate::settings::{Benchmark, Flag, Property, RunSpec, dataset_reads};
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value, json};
use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};
use std::sync::LazyLock;

/// The settings in which the runs of one curve differ.
const LOAD_SETTINGS: [&str; 5] =
    ["request_rate", "max_concurrency", "multi_turn_concurrency", "num_prompts", "duration"];

/// The condition that says which load a search has varied.
pub const CAPACITY_OF: &str = "capacity_of";
const LONGEST_SAME_START: usize = 20;
const MOST_MARKS: usize = 4;

static NO_CONDITIONS: LazyLock<HashSet<&str>> =
    LazyLock::new(|| Flag::all().iter().filter(|flag| flag.has(Property::NoCondition)).map(Flag::id).collect());

/// Only what differs from these counts, so a flag that a later version adds changes no earlier result's conditions.
static DEFAULTS: LazyLock<Value> = LazyLock::new(|| {
    let of = |benchmark| json!(RunSpec::of(benchmark, &["--port=1".into()], &[]).ok());
    Benchmark::ALL.into_iter().map(|benchmark| (benchmark.name(), of(benchmark))).collect()
});

/// In words, by name. The engine's version is none of them, since that is what a history is about.
#[derive(Debug, Clone, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Conditions(pub BTreeMap<String, String>);

impl Conditions {
    pub fn of(result: &RunResult) -> Self {
        let mut conditions = Self::default();
        conditions.set("model", result.model());
        conditions.set("hardware", result.hardware().and_then(processors_in_words));
        match result.ours() {
            Some(ours) => conditions.add_ours(ours, result.benchmark),
            None => conditions.add_foreign(result),
        }
        conditions
    }

    /// For runs that differ only in their load.
    pub fn without_load(mut self) -> Self {
        self.0.retain(|name, _| !LOAD_SETTINGS.contains(&name.as_str()));
        self
    }

    pub fn set(&mut self, name: &str, value: impl Serialize) {
        match json!(value) {
            Value::Null => {}
            Value::String(text) => _ = self.0.insert(name.into(), text),
            mut other => {
                other.sort_all_objects();
                self.0.insert(name.into(), other.as_f64().map_or_else(|| other.to_string(), |n| n.to_string()));
            }
        }
    }

    pub fn add_variant(&mut self, metadata: &Metadata, keys: &BTreeSet<String>) {
        keys.iter().for_each(|key| self.set(&format!("{VARIANT_PREFIX}{key}"), metadata.get(key)));
    }

    pub fn get(&self, name: &str) -> Option<&str> {
        self.0.get(name).map(String::as_str)
    }

    fn add_ours(&mut self, ours: &Details, benchmark: Benchmark) {
        let method =
            ours.method.map(|method| if method == Method::Http { "tokpace, http" } else { "tokpace, in process" });
        self.set("method", method);
        self.set("simulated", ours.simulated.then_some(true));
        self.add_settings(&ours.settings.all(), benchmark);

        // A sample depends on the tokenizer too, and a path on the machine. A search picks the size of its own samples.
        let prompts = ours.workload.file.as_ref().map(|file| {
            let sample = file.sample_sha256.as_ref().filter(|_| ours.capacity.is_none());
            sample.or(file.sha256.as_ref()).unwrap_or(&file.name)
        });
        self.set("prompts", prompts.map(|hash| format!("{hash:.16}")));
        self.set("users", ours.workload.starts_spread_over_s.map(|_| "out of step"));
        let slots = ours.engine.as_ref().and_then(|engine| engine.command.split_once(" --parallel "));
        self.set("slots", slots.and_then(|(_, rest)| rest.split(' ').next()));
        if let Some(server) = &ours.server {
            let host = |url: &String| Some(url::Url::parse(url).ok()?.host_str()?.to_owned());
            let is_elsewhere = ours.hardware.is_none() && ours.engine.is_none();
            self.set("server", is_elsewhere.then(|| Vec::from_iter(server.urls.iter().filter_map(host)).join(" ")));
            self.set("served_by", &server.owned_by);
        }
        if let Some(CapacityFacts { vary: Some(vary), attainment, opening_wave_excused, .. }) = &ours.capacity {
            let found = [&vary.flag().replace('-', "_"), "num_prompts", "duration"];
            self.0.retain(|name, _| !found.contains(&name.as_str()));
            self.set(CAPACITY_OF, vary);
            self.set("attainment", attainment);
            self.set("opening_wave", opening_wave_excused.then_some("excused"));
        }
    }

    fn add_settings(&mut self, settings: &Map<String, Value>, benchmark: Benchmark) {
        let defaults = &DEFAULTS[benchmark.name()];
        let dataset = settings.get("dataset_name").and_then(Value::as_str);
        for (name, value) in settings {
            let is_idle = NO_CONDITIONS.contains(name.as_str()) || !dataset_reads(dataset.unwrap_or_default(), name);
            match value.as_array() {
                _ if is_idle || *value == defaults[name] => {}
                // Adapters get new names for each run on a server that stays up.
                Some(names) if name == "lora_modules" => self.set(name, names.len()),
                Some(words) if name.starts_with("engine_") => self.set(name, in_order(words)),
                _ if value.is_null() => self.set(name, "none"),
                _ => self.set(name, value),
            }
        }
    }

    /// vLLM saves few of its settings, so the mean lengths stand for its dataset.
    fn add_foreign(&mut self, result: &RunResult) {
        self.set("method", result.stated("measured_by").as_str().unwrap_or("vllm bench"));
        for name in [
            "num_prompts",
            "num_requests",
            "request_rate",
            "burstiness",
            "max_concurrency",
            "tensor_parallel_size",
            "sglang_dataset",
        ] {
            self.set(name, result.stated(name));
        }
        self.set(
            "backend",
            ["backend", "endpoint_type"].map(|key| result.stated(key)).into_iter().find(|name| !name.is_null()),
        );
        let tokens = result.figure(Total::InputTokens).or(result.figure(Total::Tokens));
        let mean = tokens
            .zip(result.figure(Total::Completed).or(result.figure(Total::Requests)))
            .map(|(all, count)| all / count);
        self.set("tokens_each", mean.and_then(|mean| format!("{mean:.1e}").parse::<f64>().ok()));
        // Replies vary between runs as prompts do not, so theirs is coarser.
        let reply =
            result.figure(Total::OutputTokens).zip(result.figure(Total::Completed)).map(|(all, count)| all / count);
        self.set("output_tokens_each", reply.and_then(|mean| format!("{mean:.0e}").parse::<f64>().ok()));
    }

    /// For each of several namesakes, the conditions that tell it from the others, such as "request_rate 4". No two
    /// that differ get the same words.
    pub fn marks(namesakes: &[&Self]) -> Vec<String> {
        let names = BTreeSet::from_iter(namesakes.iter().flat_map(|conditions| conditions.0.keys()));
        let differs = |name: &&String| namesakes.iter().any(|one| one.get(name) != namesakes[0].get(name));
        let mut names = Vec::from_iter(names.into_iter().filter(differs));
        // The lengths of vLLM's results are worked out from their totals, and say least.
        names.sort_by_key(|name| (!name.starts_with(VARIANT_PREFIX), name.ends_with("tokens_each")));
        let words = |conditions: &&Self| {
            let mark = |name: &&String| {
                Some(format!("{} {:.40}", name.trim_start_matches(VARIANT_PREFIX), conditions.get(name)?))
            };
            Vec::from_iter(names.iter().filter_map(mark).take(MOST_MARKS)).join(", ")
        };
        let mut marks = Vec::from_iter(namesakes.iter().map(words));
        let mut counts = HashMap::<String, usize>::new();
        marks.iter().for_each(|mark| *counts.entry(mark.clone()).or_default() += 1);
        for (mark, conditions) in
            marks.iter_mut().zip(namesakes).filter(|(mark, _)| counts[*mark] > 1 && !names.is_empty())
        {
            *mark = format!("{mark} #{:.6}", short_hash(&json!(conditions).to_string()));
        }
        marks
    }

    /// Such as "num_prompts 200 → 400".
    pub fn differences(&self, other: &Self) -> Vec<String> {
        let names: BTreeSet<&String> = self.0.keys().chain(other.0.keys()).collect();
        let differs = names.into_iter().filter(|name| self.get(name) != other.get(name));
        let words = |name: &String| {
            let [old, new] = [self, other].map(|conditions| conditions.get(name).unwrap_or("unset"));
            let same = old.split_inclusive(' ').zip(new.split_inclusive(' ')).take_while(|(one, other)| one == other);
            // Long commands often differ only near their ends.
            let starts: Vec<usize> =
                same.scan(0, |at, (word, _)| Some(std::mem::replace(at, *at + word.len()))).collect();
            let from = starts.last().copied().filter(|&at| at > LONGEST_SAME_START).unwrap_or(0);
            let cut = if from > 0 { "… " } else { "" };
            format!("{name} {cut}{:.120} → {cut}{:.120}", &old[from..], &new[from..])
        };
        differs.map(words).collect()
    }
}

/// Each flag with its values, whatever their order was.
fn in_order(words: &[Value]) -> Option<String> {
    let words: Vec<&str> = words.iter().filter_map(Value::as_str).collect();
    let starts_anew = |word: &str| word.starts_with('-') && word.parse::<f64>().is_err() || !words[0].starts_with('-');
    let mut flags: Vec<String> = words.chunk_by(|_, next| !starts_anew(next)).map(|flag| flag.join(" ")).collect();
    flags.sort();
    Some(flags.join(" ")).filter(|all| !all.is_empty())
}

/// Without the memory's size, which moves with the kernel.
pub fn processors_in_words(hardware: &HardwareUse) -> Option<String> {
    let host = &hardware.host;
    let processor = host.cpu.clone().or(Some(host.arch.clone()).filter(|arch| !arch.is_empty()))?;
    let parts = [hardware.accelerators.clone(), Some(processor), host.cores.map(|cores| format!("{cores} cores"))];
    Some(Vec::from_iter(parts.into_iter().flatten()).join(", "))
}

/// What has changed between a result that was kept and a new one, although both were asked of the same server.
pub fn change_of_server(kept: &RunResult, new: &RunResult) -> Option<String> {
    let [old_settings, new_settings] = [kept.ours()?.settings.all(), new.ours()?.settings.all()];
    let are_same = |names: &[&str]| names.iter().all(|&name| old_settings.get(name) == new_settings.get(name));
    let [old_urls, new_urls] = [kept, new].map(|result| result.server().map(|server| &server.urls));
    if !are_same(&["engine", "engine_path", "launch"]) || (new.engine().is_none() && old_urls != new_urls) {
        return None;
    }
    // An engine's flags may choose its model.
    let asks_for_same_model = are_same(&["model", "served_model_name", "engine_flags", "engine_env"]);
    let [then, now] = [kept, new].map(|result| {
        let mut found = Conditions::default();
        found.set("model", result.model().filter(|_| asks_for_same_model));
        found.set("engine", result.server().map(|server| &server.owned_by));
        found.set("version", result.engine_version());
        found
    });
    then.differences(&now).into_iter().reduce(|all, one| format!("{all}; {one}"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_difference_at_the_end_of_a_long_command_is_shown() {
        let [a, b] =
            [1, 4].map(|slots| Conditions([("launch".into(), format!("{} -np {slots}", "x".repeat(200)))].into()));
        assert_eq!(a.differences(&b), ["launch … -np 1 → … -np 4"]);
    }

    #[test]
    fn the_order_of_an_objects_keys_is_no_condition() {
        let mut conditions = Conditions::default();
        conditions.set("extra_body", json!({"b": {"d": 1, "c": 2}, "a": 3}));
        assert_eq!(conditions.get("extra_body"), Some(r#"{"a":3,"b":{"c":2,"d":1}}"#));
    }
}
