//! What a result was measured under. Results whose conditions differ are not runs of the same thing.

use super::{Saved, VARIANT_PREFIX};
use crate::hub::short_hash;
use crate::settings::{Benchmark, Settings, dataset_reads};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::sync::LazyLock;

/// These say where things are kept or how they are shown, or stand under another key.
const IDLE_SETTINGS: &str = "model api_key ca_cert client_cert client_key insecure ready_check_timeout_sec \
    skip_server_check stop_timeout cleanup_timeout request_id_prefix dataset_path no_stream hub dataset_hub download_path \
    request_timeout stall_timeout connect_timeout threads percentile_metrics metric_percentiles max_error_rate strict \
    steady_state_threshold steady_state_min_window no_steady_state hardware sample_interval save_result save_detailed \
    append_result result_dir result_filename label metadata disable_tqdm in_process goodput \
    arrival_seed text_seed";

const LONGEST_SAME_START: usize = 20;
const MOST_MARKS: usize = 4;

/// Only what differs from these counts, so a flag that a later version adds changes no earlier result's conditions.
static DEFAULTS: LazyLock<Value> = LazyLock::new(|| {
    let of = |benchmark| json!(Settings::of(benchmark, &["--port=1".into()], &[]).ok());
    Benchmark::ALL.into_iter().map(|benchmark| (benchmark.name(), of(benchmark))).collect()
});

/// In words, by name. The engine's version is none of them, since that is what a history is about.
#[derive(Debug, Clone, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Conditions(pub BTreeMap<String, String>);

impl Conditions {
    pub fn of(saved: &Saved) -> Self {
        let mut conditions = Self::default();
        conditions.set("model", saved.model());
        conditions.set("hardware", hardware(saved));
        if saved.is_ours() {
            conditions.add_ours(saved);
        } else {
            conditions.add_foreign(saved);
        }
        conditions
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

    pub fn get(&self, name: &str) -> Option<&str> {
        self.0.get(name).map(String::as_str)
    }

    fn add_ours(&mut self, saved: &Saved) {
        self.set("method", saved.text("/method").map(|method| format!("tokpace, {}", method.replace('_', " "))));
        self.set("simulated", saved.is_simulated().then_some(true));
        let settings = saved.ours("/settings");
        let (defaults, dataset) = (&DEFAULTS[saved.benchmark.name()], settings["dataset_name"].as_str());
        for (name, value) in settings.as_object().into_iter().flatten() {
            let is_idle =
                IDLE_SETTINGS.split(' ').any(|idle| idle == name) || !dataset_reads(dataset.unwrap_or_default(), name);
            match value.as_array() {
                _ if is_idle || *value == defaults[name] => {}
                // Adapters get new names for each run on a server that stays up.
                Some(names) if name == "lora_modules" => self.set(name, names.len()),
                Some(words) if name.starts_with("engine_") => self.set(name, in_order(words)),
                _ if value.is_null() => self.set(name, "none"),
                _ => self.set(name, value),
            }
        }
        // A sample depends on the tokenizer too, and a path on the machine.
        let file =
            ["sample_sha256", "sha256", "name"].iter().find_map(|key| saved.text(&format!("/workload/file/{key}")));
        self.set("prompts", file.map(|hash| format!("{hash:.16}")));
        let command = saved.text("/engine/command").unwrap_or_default();
        self.set("slots", command.split_once(" --parallel ").and_then(|(_, rest)| rest.split(' ').next()));
        let urls = saved.ours("/server/urls");
        let urls = urls.as_array().filter(|_| saved.ours("/hardware").is_null() && saved.ours("/engine").is_null());
        let host = |url: &Value| Some(url::Url::parse(url.as_str()?).ok()?.host_str()?.to_owned());
        self.set("server", urls.map(|urls| urls.iter().filter_map(host).collect::<Vec<_>>().join(" ")));
        self.set("served_by", saved.text("/server/owned_by"));
    }

    /// vLLM saves few of its settings, so the mean lengths stand for its dataset.
    fn add_foreign(&mut self, saved: &Saved) {
        self.set("method", "vllm bench");
        for name in
            ["num_prompts", "num_requests", "request_rate", "burstiness", "max_concurrency", "tensor_parallel_size"]
        {
            self.set(name, saved.stated(name));
        }
        self.set(
            "backend",
            ["backend", "endpoint_type"].map(|key| saved.stated(key)).into_iter().find(|name| !name.is_null()),
        );
        let tokens = saved.figure("total_input_tokens").or(saved.figure("total_num_tokens"));
        let mean =
            tokens.zip(saved.figure("completed").or(saved.figure("num_requests"))).map(|(all, count)| all / count);
        self.set("tokens_each", mean.and_then(|mean| format!("{mean:.1e}").parse::<f64>().ok()));
        // Replies vary between runs as prompts do not, so theirs is coarser.
        let reply = saved.figure("total_output_tokens").zip(saved.figure("completed")).map(|(all, count)| all / count);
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
fn hardware(saved: &Saved) -> Option<String> {
    let processor = saved.text("/hardware/cpu").or_else(|| saved.text("/hardware/arch"))?;
    let cores = saved.ours("/hardware/cores").as_u64().map(|cores| format!("{cores} cores"));
    let parts = [saved.text("/hardware/accelerators"), Some(processor), cores];
    Some(parts.into_iter().flatten().collect::<Vec<_>>().join(", "))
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
    fn each_idle_setting_is_a_setting() {
        IDLE_SETTINGS.split(' ').for_each(|name| assert!(DEFAULTS["throughput"].get(name).is_some(), "{name}"));
    }

    #[test]
    fn the_order_of_an_objects_keys_is_no_condition() {
        let mut conditions = Conditions::default();
        conditions.set("extra_body", json!({"b": {"d": 1, "c": 2}, "a": 3}));
        assert_eq!(conditions.get("extra_body"), Some(r#"{"a":3,"b":{"c":2,"d":1}}"#));
    }
}
