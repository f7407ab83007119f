//! Which client a line was written for, and what SGLang's means by it.

use super::backend::{Api, Backend};
use super::catalogue::Flag;
use super::dataset::{Client, DatasetName};
use super::offline::Benchmark;
use super::output::PrintedLatency;
use super::properties::Property;
use super::request::LoraAssignment;
use super::run_spec::RunSpec;
use super::sglang_flags::LoraDistribution;
use super::synthetic::Look;
use super::values::Seconds;
use crate::error::{Result, require};
use serde_json::json;
use std::time::Duration;

const REPLY_TOKENS: u32 = 1024;
const LONGEST_WARM_UP_REPLY: u32 = 32;
const READY_PATIENCE: Duration = Duration::from_secs(60);
const JPEG_QUALITY: u8 = 85;
/// Its client writes each id of a Mooncake trace as a number and 128 words.
const TOKENS_FOR_AN_ID: u32 = 130;
/// The server knows by this name that it is to wait for no prefill.
const FAKE_PREFILL_HOST: &str = "2.2.2.2";

/// Ids of flags that both clients have. These choose prompts, and do so differently.
const UNLIKE_IN_BOTH: [&str; 5] =
    ["given_backend", "dataset_name", "random_input_len", "random_output_len", "random_range_ratio"];
const OF_A_DRY_RUN: [&str; 3] = ["dry_run", "show_bodies", "list_requests"];
const ALIKE_IN_BOTH: &str = "base_url host port ready_check_timeout_sec dataset_path seed model served_model_name \
    tokenizer given_prompts sharegpt_output_len request_rate max_concurrency goodput disable_tqdm disable_stream \
    no_ignore_eos temperature top_p profile header";

impl RunSpec {
    /// What only SGLang's client would take, as it was typed.
    pub(super) fn sign_of_sglang(&self) -> Option<String> {
        // That client has no audio, and so no defaults for it.
        let has_audio = matches!(self.dataset.dataset_name, DatasetName::RandomAudio | DatasetName::CustomAudio);
        if has_audio || self.request.given_backend.is_some_and(|backend| backend.api().is_for_audio()) {
            return None;
        }
        let backend = self.request.given_backend.filter(|backend| backend.is_sglangs());
        let dataset = Some(self.dataset.dataset_name).filter(|name| name.is_sglangs());
        let flag = Flag::all().iter().find(|flag| self.given.has(flag.id()) && flag.has(Property::OfSglang));
        (backend.map(|backend| format!("--backend {}", backend.name())))
            .or(dataset.map(|name| format!("--dataset-name {name}")))
            .or(flag.map(|flag| format!("--{}", flag.name())))
    }

    fn could_be_sglangs(&self) -> bool {
        let flags =
            || self.given_flags().into_iter().map(|given| given.flag.id()).filter(|id| !OF_A_DRY_RUN.contains(id));
        let is_in_both = |id| UNLIKE_IN_BOTH.contains(&id) || ALIKE_IN_BOTH.split(' ').any(|alike| alike == id);
        let backend = self.given.values("given_backend").and_then(<[String]>::last);
        backend.is_none_or(|name| name.starts_with("vllm") && self.request.given_backend.is_some_and(is_known_to_both))
            && matches!(self.dataset.dataset_name, DatasetName::Random | DatasetName::Sharegpt | DatasetName::Custom)
            && flags().all(is_in_both)
            && flags().any(|id| UNLIKE_IN_BOTH.contains(&id))
    }

    /// Says how the line was read, unless it says that itself or can be read in only one way.
    pub(super) fn note_on_client(&self) -> Option<String> {
        let typed = self.as_typed.as_deref().unwrap_or(self);
        if self.benchmark != Benchmark::Serve || self.request.flags_of.is_some() {
            return None;
        }
        match typed.sign_of_sglang() {
            Some(sign) => Some(format!(
                "{sign} is SGLang's, so the line has its defaults and meanings: {}; --flags-of vllm gives vLLM's",
                self.sglangs_reading()
            )),
            None => typed.could_be_sglangs().then(|| {
                "the line is read as vLLM's client reads it. SGLang's would send other prompts and lengths; \
                 --flags-of sglang sends those, and --flags-of vllm ends this note"
                    .into()
            }),
        }
    }

    fn sglangs_reading(&self) -> String {
        let random = &self.dataset.random;
        let from_to = |most: u32, ratio: f64| format!("{} to {most}", ((f64::from(most) * ratio) as u32).max(1));
        let lengths = format!(
            "prompts of {} tokens and replies of {}",
            from_to(random.random_input_len, random.random_range_ratio.input),
            from_to(random.random_output_len, random.random_range_ratio.output)
        );
        match self.dataset.dataset_name {
            DatasetName::Random | DatasetName::RandomMm => lengths,
            DatasetName::RandomSharegpt => format!("{lengths}, from ShareGPT's text"),
            DatasetName::Sharegpt => "ShareGPT's rows of any length".into(),
            DatasetName::GeneratedSharedPrefix => "the --gsp flags set the number of prompts".into(),
            DatasetName::TimedTrace if self.dataset.trace.ids_set_lengths => format!(
                "{TOKENS_FOR_AN_ID} tokens for each hash id, at the trace's own times \
                 (--dataset-name timed_trace sends the recorded lengths)"
            ),
            _ => "replies go on past the end-of-sequence token".into(),
        }
    }

    /// Turns SGLang's flags into the settings that they stand for, and gives such a line SGLang's defaults.
    pub(super) fn take_sglangs_meanings(&mut self) -> Result<()> {
        let is_sglangs = self.benchmark == Benchmark::Serve && self.sign_of_sglang().is_some();
        let client = self.request.flags_of.unwrap_or(if is_sglangs { Client::Sglang } else { Client::Vllm });
        self.dataset.flags_of = client;
        if client == Client::Sglang {
            self.take_sglangs_defaults();
        }
        self.take_sglangs_datasets()?;
        self.take_sglangs_flags();
        Ok(())
    }

    fn take_sglangs_defaults(&mut self) {
        let Self { given, dataset, metrics, load, target, launch, .. } = self;
        dataset.dataset_name = match dataset.dataset_name {
            _ if !given.has("dataset_name") && dataset.sessions.scenario.is_none() => DatasetName::Sharegpt,
            DatasetName::Random if given.has("dataset_name") => DatasetName::RandomSharegpt,
            DatasetName::Custom if dataset.dataset_path.is_some() => DatasetName::Sharegpt,
            name => name,
        };
        if !given.has("random_output_len") {
            dataset.random.random_output_len = REPLY_TOKENS;
        }
        if !given.has("num_warmups") {
            load.num_warmups = 1;
            load.longest_warm_up_reply = Some(LONGEST_WARM_UP_REPLY);
        }
        if !given.has("ready_check_timeout_sec") && !launch.launches() {
            target.ready_check_timeout_sec = Seconds(READY_PATIENCE);
        }
        if !given.has("metric_percentiles") {
            metrics.metric_percentiles = vec![90.0, 95.0, 99.0];
        }
    }

    fn take_sglangs_datasets(&mut self) -> Result<()> {
        let Self { sglang, dataset, load, .. } = self;
        match dataset.dataset_name {
            DatasetName::RandomIds => dataset.dataset_name = DatasetName::Random,
            DatasetName::Image => {
                dataset.dataset_name = DatasetName::RandomMm;
                let random = &mut dataset.random;
                random.random_mm_bucket_config = sglang.image_resolution.clone();
                random.random_mm_base_items_per_request = sglang.image_count;
                random.random_mm_limit_mm_per_prompt.image = None;
                random.random_mm_fewest_items = sglang.random_image_count.then_some(1);
                random.random_mm_look =
                    Some(Look { format: sglang.image_format, content: sglang.image_content, quality: JPEG_QUALITY });
            }
            DatasetName::Mooncake => {
                require!(
                    dataset.dataset_path.is_some(),
                    "--dataset-name mooncake needs --dataset-path: one of the traces in FAST25-release of \
                     kvcache-ai/Mooncake on GitHub"
                );
                dataset.dataset_name = DatasetName::TimedTrace;
                dataset.trace.ids_set_lengths = true;
                dataset.trace.timed_trace_chunk_hash_size.get_or_insert(TOKENS_FOR_AN_ID);
                dataset.trace.timed_trace_sec_multiplier.get_or_insert(1e-3);
                load.trace_speed = sglang.mooncake_slowdown_factor.map_or(load.trace_speed, f64::recip);
            }
            DatasetName::GeneratedSharedPrefix => {
                dataset.conversation.multi_turn |= dataset.groups.gsp_num_turns > 1;
                if load.duration.is_none() && load.stages().is_none() {
                    load.set_prompts(dataset.groups.prompts())?;
                }
            }
            DatasetName::Sharegpt => {
                dataset.max_model_len = sglang.sharegpt_context_len.into_iter().chain(dataset.max_model_len).min();
                dataset.files.sharegpt_is_templated = sglang.apply_chat_template;
            }
            _ => {}
        }
        Ok(())
    }

    fn take_sglangs_flags(&mut self) {
        let Self { sglang, request, output, .. } = self;
        if let Some(file) = &sglang.output_file {
            output.result_filename = Some(file.clone());
            output.append_result = true;
        }
        output.save_detailed |= sglang.output_details;
        output.label = output.label.take().or(sglang.tag.clone());
        self.target.reset_prefix_cache |= sglang.flush_cache;
        self.load.num_warmups = sglang.warmup_requests.unwrap_or(self.load.num_warmups);
        self.metrics.steady_state_threshold =
            sglang.steady_state_concurrency_ratio.unwrap_or(self.metrics.steady_state_threshold);

        request.lora_modules.extend(sglang.lora_name.clone());
        match sglang.lora_request_distribution {
            Some(LoraDistribution::Distinct) => request.lora_assignment = LoraAssignment::RoundRobin,
            Some(LoraDistribution::Skewed) => {
                request.lora_assignment = LoraAssignment::Geometric;
                request.lora_zipf_exponent = sglang.lora_zipf_alpha;
            }
            Some(LoraDistribution::Uniform) | None => {}
        }

        let body = &mut request.extra_body.0;
        let rivals = sglang.top_logprobs_num;
        match request.given_backend.unwrap_or(self.dataset.default_backend()).api() {
            _ if !sglang.return_logprob => {}
            Api::Generate => {
                body.extend([("return_logprob".into(), json!(true)), ("top_logprobs_num".into(), json!(rivals))])
            }
            Api::Completions if rivals > 0 => request.logprobs = Some(rivals),
            // Its client asks for none there.
            _ => {}
        }
        if sglang.fake_prefill {
            body.extend([("bootstrap_host".into(), json!(FAKE_PREFILL_HOST)), ("bootstrap_room".into(), json!(0))]);
        }
        body.extend(sglang.extra_request_body.clone().unwrap_or_default().0);
    }

    /// Those that depend on the backend, once that is known.
    pub(super) fn take_sglangs_request_defaults(&mut self) {
        use PrintedLatency::{E2el, Itl, Tpot, Ttft};
        if self.request.api().generates() {
            self.request.sampling.temperature.get_or_insert(0.0);
        }
        if self.metrics.percentile_metrics.is_empty() && !self.request.disable_stream {
            self.metrics.percentile_metrics = vec![Ttft, Tpot, Itl, E2el];
        }
    }

    /// The name under which the user asked for the dataset.
    pub fn typed_dataset_name(&self) -> DatasetName {
        let typed = self.as_typed.as_deref().filter(|_| self.given.has("dataset_name"));
        typed.unwrap_or(self).dataset.dataset_name
    }

    /// SGLang's client always adds its result to a file. So does a lone run, unless flags of ours say what to do with it.
    pub fn saving_as_sglang_does(mut self) -> Self {
        let output = &self.output;
        let has_other_use = output.saves() || output.json || output.dry_run || output.result_filename.is_some();
        if self.dataset.flags_of == Client::Sglang && !has_other_use {
            let random = &self.dataset.random;
            let lengths = format!("{}_{}", random.random_input_len, random.random_output_len);
            let workload = match self.typed_dataset_name() {
                DatasetName::Random | DatasetName::RandomIds => lengths,
                DatasetName::Image => {
                    let size = self.given.values("image_resolution").and_then(<[String]>::last);
                    format!("{lengths}_{}imgs_{}", self.sglang.image_count, size.map_or("1080p", |size| size.trim()))
                }
                name => name.to_string(),
            };
            let day = jiff::ZonedDateTime::now().strftime("%m%d").to_string();
            let prompts = self.load.num_prompts.unwrap_or_default();
            let name = format!("{}_{day}_{prompts}_{workload}.jsonl", self.request.backend.name());
            self.output.result_filename = Some(name.into());
            self.output.append_result = true;
        }
        self
    }
}

fn is_known_to_both(backend: Backend) -> bool {
    matches!(backend, Backend::Vllm | Backend::OpenaiChat | Backend::OpenaiEmbeddings)
}
