//! The command line for `vllm bench throughput` and `latency`, with local paths for what tokpace has downloaded.

use super::adapters::Adapters;
use super::prepare::Prepared;
use crate::error::{Error, Result, require};
use crate::server::EngineCommand;
use crate::settings::{Benchmark, DatasetName, RunSpec};
use crate::workload::FileFacts;
use serde_json::{Value, json};
use std::path::{Path, PathBuf};
use std::{fs, io};

/// Newer versions ignore `--input-len` and its like, and older ones reject these, so both go at first.
const NEWER_FLAGS: [&str; 4] = ["--random-input-len", "--random-output-len", "--random-prefix-len", HF_NAME];
const HF_NAME: &str = "--hf-name";

pub struct Handover {
    folder: PathBuf,
    dataset: Option<String>,
    /// The id on the hub, where `dataset` is our copy.
    copy_of: Option<String>,
    adapter: Option<String>,
}

pub fn check(settings: &RunSpec) -> Result<()> {
    use DatasetName::{Burstgpt, Hf, PrefixRepetition, Random, Sharegpt, Sonnet};
    let name = settings.dataset.dataset_name;
    // vLLM would measure `random` in the place of the other synthetic ones.
    require!(
        matches!(name, Random | Sharegpt | Sonnet | Burstgpt | Hf | PrefixRepetition),
        "vLLM's own benchmark does not run --dataset-name {name}; leave out --in-process"
    );
    require!(settings.dataset.can_be_read_twice(), "--in-process needs the dataset in a file, not a pipe");
    require!(!settings.load.takes_all_rows(), "--in-process needs a number for --num-prompts");
    require!(
        !(settings.target.profile && settings.benchmark == Benchmark::Latency),
        "vLLM's own latency benchmark gives no result with --profile; leave out either it or --in-process"
    );
    Ok(())
}

/// Of the flags that vLLM did not know, those that it can go without.
pub fn dispensable<'a>(unknown: impl Iterator<Item = &'a str>) -> Vec<&'static str> {
    unknown.filter_map(|word| NEWER_FLAGS.into_iter().find(|flag| *flag == word)).collect()
}

impl Handover {
    /// It writes in the folder, and so will vLLM.
    pub fn new(settings: &RunSpec, prepared: &Prepared, adapters: &Adapters, folder: PathBuf) -> Result<Self> {
        let failed = |error| Error::failed(format!("cannot write in {}: {error}", folder.display()));
        let file = prepared.setup.workload.file.as_ref();
        let downloaded = file.filter(|file| !file.downloads.is_empty());
        let copy = downloaded.map(|file| copy_dataset(file, settings, &folder.join("dataset"))).transpose();
        Ok(Self {
            dataset: copy.map_err(failed)?.or(file.map(|file| file.name.clone())),
            copy_of: downloaded.map(|file| file.name.clone()),
            adapter: adapters.first().map(|(_, path)| path.clone()),
            folder,
        })
    }

    /// With the names that were given, where a run would have the paths of its downloads.
    pub fn unfetched(settings: &RunSpec) -> Self {
        Self {
            folder: "{temporary}".into(),
            dataset: settings.dataset.dataset_path.as_ref().map(|path| path.display().to_string()),
            copy_of: None,
            adapter: settings.offline.as_ref().and_then(|offline| offline.lora_path.clone()),
        }
    }

    pub fn result_file(&self) -> PathBuf {
        self.folder.join("result.json")
    }

    pub fn command(&self, settings: &RunSpec, lacking: &[&str]) -> EngineCommand {
        let dataset = &settings.dataset;
        let random = &settings.dataset.random;
        let mut flags = vec![("--output-json", Some(self.result_file().display().to_string()))];
        let lengths = |names: [&'static str; 3]| {
            let tokens = [random.random_input_len, random.random_output_len, random.random_prefix_len];
            names.into_iter().zip(tokens.map(|tokens| Some(tokens.to_string())))
        };
        let older = lengths(["--input-len", "--output-len", "--prefix-len"]);
        if settings.benchmark == Benchmark::Latency {
            flags.extend(older.take(2));
        } else {
            // A version that cannot be told what our copy is gets the id, and downloads it itself.
            let id = self.copy_of.clone().filter(|_| lacking.contains(&HF_NAME));
            flags.extend([
                ("--backend", Some(if settings.request.api().takes_messages() { "vllm-chat" } else { "vllm" }.into())),
                ("--dataset-name", Some(dataset.dataset_name.to_string())),
                ("--dataset-path", id.or(self.dataset.clone())),
                (HF_NAME, dataset.files.hf_name.clone().or(self.copy_of.clone())),
                ("--lora-path", self.adapter.clone()),
            ]);
            let number = |name, value: u32| (name, Some(value.to_string()));
            match dataset.dataset_name {
                DatasetName::Random => {
                    flags.extend(older.chain(lengths([NEWER_FLAGS[0], NEWER_FLAGS[1], NEWER_FLAGS[2]])))
                }
                DatasetName::Sonnet => flags.extend([
                    number("--input-len", dataset.files.sonnet_input_len),
                    number("--output-len", dataset.files.sonnet_output_len),
                    number("--prefix-len", dataset.files.sonnet_prefix_len),
                ]),
                DatasetName::PrefixRepetition => flags.extend([
                    number("--prefix-repetition-prefix-len", random.prefix_repetition_prefix_len),
                    number("--prefix-repetition-suffix-len", random.prefix_repetition_suffix_len),
                    number("--prefix-repetition-num-prefixes", random.prefix_repetition_num_prefixes),
                    number("--prefix-repetition-output-len", random.prefix_repetition_output_len),
                ]),
                name => {
                    let tokens = match name {
                        DatasetName::Sharegpt => dataset.files.sharegpt_output_len,
                        DatasetName::Hf => dataset.files.hf_output_len,
                        _ => dataset.output_len,
                    };
                    flags.extend(tokens.map(|tokens| number("--output-len", tokens)));
                }
            }
        }
        let ours = flags.into_iter().filter(|(name, _)| !lacking.contains(name));
        let ours = ours.filter_map(|(name, value)| Some([name.to_owned(), value?])).flatten();
        let given = settings.offline.iter().flat_map(|offline| offline.flags_for_vllm.clone());
        let words = ["bench", settings.benchmark.name()].map(String::from).into_iter().chain(given).chain(ours);
        EngineCommand::of_engine(settings, words.collect())
    }
}

/// A folder that Hugging Face's `datasets` library reads, with links to the files that the sample needed.
fn copy_dataset(file: &FileFacts, settings: &RunSpec, folder: &Path) -> io::Result<String> {
    fs::create_dir(folder)?;
    let mut names = Vec::new();
    for (number, path) in file.downloads.iter().enumerate() {
        names.push(format!("{number}-{}", path.file_name().unwrap_or_default().display()));
        std::os::unix::fs::symlink(std::path::absolute(path)?, folder.join(&names[number]))?;
    }
    let flags = &settings.dataset.files;
    // vLLM asks for the split and subset that were named, or else for those that it takes to be the dataset's usual.
    let splits = flags.hf_split.as_deref().map_or(vec!["train", "test", "val"], |split| vec![split]);
    let data_files: Vec<_> = splits.iter().map(|split| json!({"split": split, "path": names})).collect();
    let subsets = flags.hf_subset.as_deref().map_or(vec!["default", "main"], |subset| vec![subset]);
    let configs: Value =
        subsets.iter().map(|subset| json!({"config_name": subset, "data_files": data_files})).collect();
    fs::write(folder.join("README.md"), format!("---\nconfigs: {configs}\n---\n"))?;
    Ok(folder.display().to_string())
}
