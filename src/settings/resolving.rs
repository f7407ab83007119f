//! From what was typed to what is run: the checks that no single flag can make, and the defaults that depend on others.

use super::backend::Api;
use super::dataset::{Client, DatasetName};
use super::idle_flags;
use super::launch::Engine;
use super::offline::Benchmark;
use super::output::{PrintedLatency, SloMetric};
use super::parsing::parse;
use super::run_spec::{OfflineFlags, RunSpec};
use super::secret_signs::{holds_secret, names_secret};
use super::spelling::respell;
use super::values::Secret;
use crate::error::{Result, require};
use std::sync::Arc;

/// About a sentence. Engines take a few thousand characters at most.
const SPOKEN_TOKENS: u32 = 32;

impl RunSpec {
    /// Resolved, from the words that follow the benchmark's command.
    pub fn of(benchmark: Benchmark, words: &[String], engine_flags: &[String]) -> Result<Self> {
        Self::unresolved(benchmark, words, engine_flags)?.resolved()
    }

    pub fn unresolved(benchmark: Benchmark, words: &[String], engine_flags: &[String]) -> Result<Self> {
        let ours = respell(words.iter().map(Into::into))?;
        let ours = ours.iter().filter_map(|word| word.to_str());
        let words = ours.chain(["--"]).chain(engine_flags.iter().map(String::as_str));
        match benchmark {
            Benchmark::Serve => parse(words),
            _ => Ok(parse::<OfflineFlags>(words)?.into_spec(benchmark)),
        }
    }

    /// Checks what no single flag can, and fills in the defaults that depend on other flags.
    pub fn resolved(mut self) -> Result<Self> {
        self.as_typed = Some(Arc::new(self.clone()));
        if let Some(offline) = &mut self.offline {
            offline.resolve(self.benchmark, &self.given)?;
            self.go_offline()?;
        }
        self.launch.check(&self.target)?;
        self.resolve_run()?;
        self.check_joining()?;
        self.load.check_is_bounded()?;
        if let Some(offline) = &self.offline {
            offline.set_sampling(&mut self.request)?;
        }
        Ok(self)
    }

    /// For settings that each of several runs completes with its own load or server.
    pub fn resolved_in_part(mut self) -> Result<Self> {
        self.as_typed = Some(Arc::new(self.clone()));
        self.resolve_run()?;
        Ok(self)
    }

    /// For recorded sessions whose file holds lengths and no text. Their replies are then to have those lengths too.
    pub fn take_text_as_random(&mut self) {
        self.dataset.has_no_text = true;
        self.request.fix_lengths();
    }

    fn check_joining(&self) -> Result<()> {
        let load = &self.load;
        let flag = if self.dataset.sessions.scenario.is_some() { "--scenario agentx" } else { "--join-sessions-at" };
        let has_fixed_users = load.max_concurrency.is_some() && load.is_closed_loop() && load.stages().is_none();
        require!(
            has_fixed_users || self.dataset.sessions.join_sessions_at.is_none(),
            "{flag} is for a fixed number of sessions at once; give --max-concurrency, and no rate or stages"
        );
        Ok(())
    }

    fn resolve_run(&mut self) -> Result<()> {
        self.take_sglangs_meanings()?;
        let has_scenario = self.dataset.sessions.scenario.is_some();
        if has_scenario {
            self.take_scenarios_defaults();
        }
        let is_replay = self.dataset.dataset_name == DatasetName::Burstgpt && self.load.self_timed;
        self.request
            .resolve(self.dataset.default_backend(), self.dataset.has_fixed_lengths() || is_replay || has_scenario)?;
        if self.dataset.flags_of == Client::Sglang {
            self.take_sglangs_request_defaults();
        }
        let is_about_audio = self.request.api() == Api::Speech || self.dataset.dataset_name == DatasetName::RandomAudio;
        if is_about_audio && !self.given.has("random_input_len") {
            self.dataset.random.random_input_len = SPOKEN_TOKENS;
        }
        self.dataset.resolve()?;
        self.dataset.check_backend(self.request.backend)?;
        require!(
            self.dataset.random.random_output_len > 0 || !self.request.api().generates(),
            "--random-output-len must be a whole number from 1, unless the backend generates no text"
        );
        if !self.request.api().generates() {
            self.dataset.random.random_output_len = 0;
            self.dataset.random.prefix_repetition_output_len = 0;
            self.dataset.groups.gsp_output_len = 0;
        }
        if let Some(cap) = self.dataset.conversation.multi_turn_concurrency {
            self.load.max_concurrency = Some(cap);
        }
        self.load.resolve(&self.dataset)?;
        if has_scenario {
            self.check_scenario()?;
        }
        require!(
            self.benchmark == Benchmark::Serve || !self.dataset.dataset_name.has_sessions(),
            "sessions wait for replies and think, so they are for `tokpace serve`"
        );
        require!(
            self.tokenizer.chat_template.is_none() || self.request.api().completes(),
            "--chat-template is for completions; with --backend {} the server applies its own",
            self.request.backend.name()
        );

        require!(
            self.target.fitted.is_none() || self.is_plain_generation(),
            "a fitted model knows only plain generation: no embeddings, audio, --n or adapters"
        );

        let streamed = !self.request.disable_stream;
        if self.metrics.percentile_metrics.is_empty() {
            self.metrics.percentile_metrics = match self.request.api() {
                _ if !streamed => vec![PrintedLatency::E2el],
                Api::Speech => vec![PrintedLatency::Ttft, PrintedLatency::E2el],
                _ => vec![PrintedLatency::Ttft, PrintedLatency::Tpot, PrintedLatency::Itl],
            };
        }
        self.check_goodput()?;
        self.metrics.metric_percentiles.sort_by(f64::total_cmp);
        self.metrics.metric_percentiles.dedup();
        self.note_secrets();
        Ok(())
    }

    /// A limit on a time that no reply has would be met by all.
    fn check_goodput(&self) -> Result<()> {
        let api = self.request.api();
        let limits = |metric| self.metrics.goodput.iter().any(|slo| slo.metric == metric);
        require!(
            !self.request.disable_stream || !(limits(SloMetric::Ttft) || limits(SloMetric::Tpot)),
            "--goodput can limit only e2el here: a reply that is not streamed has no ttft or tpot"
        );
        require!(
            api != Api::Speech || !limits(SloMetric::Tpot),
            "speech has no tpot; --goodput can limit its playback_gap"
        );
        require!(
            (api == Api::Speech && !self.request.disable_stream) || !limits(SloMetric::PlaybackGap),
            "--goodput can limit playback_gap only for streamed speech"
        );
        require!(
            api.is_for_audio() || !limits(SloMetric::TimePerAudioS),
            "--goodput can limit time_per_audio_s only for transcription and speech"
        );
        Ok(())
    }

    pub fn is_plain_generation(&self) -> bool {
        let api = self.request.api();
        api.generates() && !api.is_for_audio() && self.request.choices() == 1 && self.request.lora_modules.is_empty()
    }

    /// `throughput` and `latency` are `serve` with a load and defaults of their own.
    fn go_offline(&mut self) -> Result<()> {
        let Some(offline) = &self.offline else { return Ok(()) };
        if !self.target.names_server() && self.launch.launch.is_none() {
            self.launch.engine.get_or_insert(Engine::Vllm);
        }
        require!(
            !offline.in_process || self.launch.engine == Some(Engine::Vllm),
            "--in-process runs vLLM's own benchmark; other engines are measured over HTTP"
        );
        if let Some(file) = &offline.output_json {
            self.output.save_result = true;
            self.output.result_filename = Some(file.clone());
        }
        if !self.given.has("max_error_rate") {
            self.metrics.max_error_rate = 0.0;
        }
        offline.choose_prompts(&mut self.dataset, self.benchmark, &self.given);
        self.metrics.no_steady_state = true;
        // An engine in the same process hands back whole replies too.
        self.request.disable_stream = true;
        self.request.ignore_eos = true;
        self.load.go_offline()
    }

    /// A server may repeat any of them, so whatever talks to one must know them all.
    fn note_secrets(&mut self) {
        let named = self.launch.variables().into_iter().chain(self.output.metadata.clone());
        let (secrets, others): (Vec<_>, Vec<_>) =
            named.partition(|(name, value)| names_secret(name) || holds_secret(value));
        let in_json = self.request.extra_body.secrets();
        self.target.other_secrets = secrets.into_iter().map(|(_, value)| value).chain(in_json).map(Secret).collect();
        let flags = shlex::try_join(self.launch.engine_flags.iter().map(|flag| flag.0.as_str())).ok();
        let commands = others.into_iter().map(|(_, value)| value).chain(flags).map(Secret);
        self.target.texts_with_secrets = commands.chain(self.launch.launch.clone()).collect();
    }

    pub fn notes_on_flags(&self) -> Vec<String> {
        idle_flags::notes(self)
    }

    #[cfg(any(test, fuzzing))]
    pub fn from_flags(flags: &str) -> Result<Self> {
        parse::<Self>(flags.split_whitespace())?.resolved()
    }
}
