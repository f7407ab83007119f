//! The command line that starts an engine.

use crate::error::{Result, require};
use crate::net::{Secrets, variable};
use crate::settings::{Api, Benchmark, Engine, HubName, PORT_MARK, RunSpec, last_value};
use std::borrow::Cow;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

/// llama.cpp's own limit.
const MOST_LLAMA_SLOTS: usize = 256;
/// Room for a chat template, and for lengths that were only estimated.
const SPARE_CONTEXT_TOKENS: u32 = 256;
const LISTEN: [&str; 4] = ["--host", "127.0.0.1", "--port", PORT_MARK];

/// The size of the load, for an engine that must be sized to it.
#[derive(Debug, Clone, Copy, Default)]
pub struct Demand {
    /// Prompt and reply together, where that is known.
    longest_request_tokens: Option<u32>,
    /// `None` for a load with no cap.
    most_streams: Option<usize>,
    /// The context is sized also where the engine's flags set the slots.
    sizes_given_slots: bool,
}

/// What the runs will ask of the engine.
#[derive(Debug, Clone, Default)]
pub struct Needs {
    pub demand: Demand,
    /// Names and paths.
    pub adapters: Vec<(String, String)>,
    pub lora_rank: Option<u32>,
}

#[derive(Debug, Clone, Default, PartialEq, Eq, Hash)]
pub struct EngineCommand {
    words: Vec<String>,
    /// As a shell would take it, with no secret and no port.
    pub shown: String,
    pub(super) variables: Vec<(String, String)>,
    pub secrets: Secrets,
}

/// Arguments as they are gathered. Those that the user gives the engine are left out, so that the user's win.
struct Arguments<'a> {
    settings: &'a RunSpec,
    words: Vec<String>,
}

impl Demand {
    pub fn of(RunSpec { load, request, .. }: &RunSpec, longest_request_tokens: Option<u32>) -> Self {
        let most_streams = load.max_concurrency.map(|_| load.most_streams() * request.choices() as usize);
        Self { longest_request_tokens, most_streams, sizes_given_slots: false }
    }

    /// For runs that try several numbers of slots.
    pub fn for_slots_as_given() -> Self {
        Self { sizes_given_slots: true, ..Self::default() }
    }

    /// Enough for either load.
    pub fn or(self, other: Self) -> Self {
        Self {
            longest_request_tokens: self.longest_request_tokens.max(other.longest_request_tokens),
            most_streams: self.most_streams.max(other.most_streams),
            sizes_given_slots: self.sizes_given_slots || other.sizes_given_slots,
        }
    }
}

impl EngineCommand {
    pub fn server(settings: &RunSpec, needs: &Needs) -> Self {
        let mut arguments = Arguments { settings, words: Vec::new() };
        let Some(engine) = settings.launch.engine else { return Self::shell(settings, needs) };
        match engine {
            Engine::Vllm => arguments.vllm(needs),
            Engine::Sglang => arguments.sglang(needs),
            Engine::LlamaCpp => arguments.llama_cpp(needs),
            Engine::Sim => arguments.sim(needs),
        }
        let mut command = Self::of_engine(settings, arguments.words);
        if engine == Engine::Vllm && !settings.launch.passes(&["--host"]) {
            // It opens the routes that reset caches, which only loopback should reach.
            command.set_default("VLLM_SERVER_DEV_MODE", "1");
        }
        command
    }

    /// The engine's program with these arguments, and then the user's flags.
    pub fn of_engine(settings: &RunSpec, arguments: Vec<String>) -> Self {
        let flags = settings.launch.engine_flags.iter().map(|flag| flag.0.clone());
        let words: Vec<String> =
            [program(settings).display().to_string()].into_iter().chain(arguments).chain(flags).collect();
        Self::new(&in_shell(&words), words, settings)
    }

    fn shell(settings: &RunSpec, needs: &Needs) -> Self {
        let flags: Vec<String> = settings.launch.engine_flags.iter().map(|flag| flag.0.clone()).collect();
        let given = settings.launch.launch.as_ref().map_or("", |command| command.0.trim_end());
        let line = format!("{given} {}", in_shell(&flags)).trim_end().to_owned();
        let mut command = Self::new(&line, vec!["/bin/sh".into(), "-c".into(), line.clone()], settings);
        if !needs.adapters.is_empty() {
            command.set_default("VLLM_ALLOW_RUNTIME_LORA_UPDATING", "1");
        }
        if let Some((_, path)) = needs.adapters.first() {
            // vLLM's Rust front end loads from no other place.
            command.set_default("VLLM_RUNTIME_LORA_ALLOWED_PATH_PREFIXES", path);
        }
        command
    }

    fn new(line: &str, words: Vec<String>, settings: &RunSpec) -> Self {
        let mut command = Self { words, variables: settings.launch.variables(), ..Self::default() };
        let assigned =
            command.variables.iter().map(|(name, value)| format!("{name}={} ", in_shell(std::slice::from_ref(value))));
        let line = &(assigned.collect::<String>() + line);
        command.secrets = Secrets::of(&settings.target);
        command.shown = command.secrets.hide_in_command(line);
        command.secrets.blank(&mut command.shown);
        if let Some(HubName::Mirror(url)) = &settings.hub.hub {
            command.secrets.hide_in_command(url.as_str());
        }
        // Python would hold its last words back.
        command.set_default("PYTHONUNBUFFERED", "1");
        // In front, so that the user's own win.
        let mut set = |name: &str, value: &str| command.variables.insert(0, (name.into(), value.into()));
        if let Some(hub) = &settings.hub.hub {
            let is_modelscope = if *hub == HubName::ModelScope { "true" } else { "false" };
            ["VLLM_USE_MODELSCOPE", "SGLANG_USE_MODELSCOPE"].iter().for_each(|name| set(name, is_modelscope));
        }
        if let Some(HubName::Mirror(url)) = &settings.hub.hub {
            let endpoint = url.as_str().trim_end_matches('/');
            if variable("HF_ENDPOINT").is_none_or(|usual| usual.trim_end_matches('/') != endpoint) {
                // As for our own downloads, a mirror gets no token.
                set("HF_ENDPOINT", endpoint);
                set("HF_HUB_DISABLE_IMPLICIT_TOKEN", "1");
            }
        }
        command
    }

    fn set_default(&mut self, name: &str, value: &str) {
        self.variables.splice(..0, std::env::var_os(name).is_none().then(|| (name.into(), value.into())));
    }

    /// The words after its program.
    pub fn arguments(&self) -> &[String] {
        self.words.get(1..).unwrap_or_default()
    }

    pub(super) fn words_on(&self, port: Option<u16>) -> Vec<String> {
        self.words.iter().map(|word| with_port(word, port)).collect()
    }

    pub(super) fn shown_on(&self, port: Option<u16>) -> String {
        with_port(&self.shown, port)
    }

    /// Finds a missing engine before any time is spent on downloads.
    pub fn check_installed(settings: &RunSpec) -> Result<()> {
        let Some(engine) = settings.launch.engine else { return Ok(()) };
        let own_path = settings.launch.variables().into_iter().rfind(|(name, _)| name == "PATH").map(|(_, path)| path);
        let program = program(settings);
        let path = own_path.map(Into::into).or(std::env::var_os("PATH")).unwrap_or_default();
        let can_run = |file: &Path| file.metadata().is_ok_and(|f| f.is_file() && f.permissions().mode() & 0o111 != 0);
        let is_found = match program.components().count() {
            1 => std::env::split_paths(&path).any(|folder| can_run(&folder.join(&program))),
            _ => can_run(&program),
        };
        require!(
            is_found,
            "cannot launch {engine}: found no program {}. Install it, say where it is with --engine-path, \
             or measure a running server with --base-url",
            program.display()
        );
        Self::check_model(settings)
    }

    pub fn check_model(settings: &RunSpec) -> Result<()> {
        let model = settings.target.model.as_deref().unwrap_or_default();
        require!(
            settings.launch.engine != Some(Engine::LlamaCpp) || is_hub_id(model) || Path::new(model).is_file(),
            "--model {model}: llama.cpp needs a GGUF file, or an id on the hub"
        );
        Ok(())
    }
}

fn is_hub_id(model: &str) -> bool {
    !model.ends_with(".gguf") && !model.starts_with(['/', '.']) && !Path::new(model).exists()
}

fn with_port(text: &str, port: Option<u16>) -> String {
    port.map_or_else(|| text.into(), |port| text.replace(PORT_MARK, &port.to_string()))
}

fn program(settings: &RunSpec) -> PathBuf {
    settings.launch.engine_path.clone().unwrap_or_else(|| match settings.launch.engine {
        Some(Engine::Sglang) => "python3".into(),
        Some(Engine::LlamaCpp) => "llama-server".into(),
        Some(Engine::Sim) => std::env::current_exe().unwrap_or_else(|_| "tokpace".into()),
        Some(Engine::Vllm) | None => "vllm".into(),
    })
}

pub fn in_shell(words: &[String]) -> String {
    let is_plain =
        |word: &str| !word.is_empty() && word.chars().all(|c| c.is_alphanumeric() || "-_./=:,@+".contains(c));
    let quote = |word| match is_plain(&str::replace(word, PORT_MARK, "0")) {
        true => Cow::Borrowed(word),
        false => format!("'{}'", word.replace('\'', r"'\''")).into(),
    };
    words.iter().map(|word| quote(word.as_str())).collect::<Vec<_>>().join(" ")
}

impl Arguments<'_> {
    fn add(&mut self, words: &[&str]) {
        self.words.extend(words.iter().map(|&word| word.into()));
    }

    /// The first name is ours, and the others are the engine's further spellings or opposites of it.
    fn list(&mut self, names: &[&str], values: Option<Vec<String>>) {
        if let Some(values) = values.filter(|_| !self.settings.launch.passes(names)) {
            self.add(&names[..1]);
            self.words.extend(values);
        }
    }

    fn value(&mut self, names: &[&str], value: Option<impl ToString>) {
        self.list(names, value.map(|value| vec![value.to_string()]));
    }

    fn switch(&mut self, names: &[&str], is_on: bool) {
        self.list(names, is_on.then(Vec::new));
    }

    fn model(&self) -> String {
        self.settings.target.model.clone().unwrap_or_default()
    }

    /// What vLLM and SGLang take alike.
    fn python_engine(&mut self, needs: &Needs, [tokenizer, seed, context]: [&str; 3]) {
        let RunSpec { target, dataset, tokenizer: tokens, .. } = self.settings;
        self.add(&LISTEN);
        self.value(&["--served-model-name"], target.served_model_name.as_ref());
        self.value(
            &[tokenizer],
            tokens.tokenizer.as_ref().filter(|name| !tokens.is_the_servers() && !Path::new(name).is_file()),
        );
        self.value(&["--tokenizer-mode"], tokens.tokenizer_mode.as_ref());
        self.switch(&["--trust-remote-code"], tokens.trust_remote_code);
        self.value(&[seed], dataset.seed.filter(|&seed| seed <= u32::MAX.into()));
        self.value(&[context], dataset.max_model_len);
        self.switch(&["--enable-lora"], needs.lora_rank.is_some() || !needs.adapters.is_empty());
        self.value(&["--max-lora-rank"], needs.lora_rank);
    }

    /// `most` names the flag for the slots in a batch, of which the engine needs `spare` beyond the adapters'.
    fn adapters(&mut self, needs: &Needs, flag: &str, most: &[&str], spare: usize) {
        let pairs: Vec<String> = needs.adapters.iter().map(|(name, path)| format!("{name}={path}")).collect();
        let asked = self.settings.offline.as_ref().filter(|offline| offline.enable_lora).map(|o| o.max_loras as usize);
        self.value(most, asked.or(Some(pairs.len())).filter(|&count| count > 0).map(|count| count + spare));
        self.list(&[flag], Some(pairs).filter(|pairs| !pairs.is_empty()));
    }

    fn vllm(&mut self, needs: &Needs) {
        self.add(&["serve", &self.model()]);
        self.python_engine(needs, ["--tokenizer", "--seed", "--max-model-len"]);
        self.adapters(needs, "--lora-modules", &["--max-loras"], 0);
        self.switch(&["--enable-prompt-tokens-details", "--no-enable-prompt-tokens-details"], true);
        let is_latency = self.settings.benchmark == Benchmark::Latency;
        self.switch(&["--no-enable-prefix-caching", "--enable-prefix-caching"], is_latency);
    }

    fn sglang(&mut self, needs: &Needs) {
        self.add(&["-m", "sglang.launch_server", "--model-path", &self.model()]);
        self.python_engine(needs, ["--tokenizer-path", "--random-seed", "--context-length"]);
        // Every version takes the older name. The base model has one of the slots.
        self.adapters(needs, "--lora-paths", &["--max-loras-per-batch", "--max-device-loras"], 1);
        ["--enable-metrics", "--enable-cache-report"].iter().for_each(|name| self.switch(&[name], true));
        self.switch(&["--disable-radix-cache"], self.settings.benchmark == Benchmark::Latency);
    }

    /// It divides its context among a fixed number of slots, so both follow the load.
    fn llama_cpp(&mut self, needs: &Needs) {
        let model = self.model();
        let RunSpec { target, dataset, request, .. } = self.settings;
        self.add(&[if is_hub_id(&model) { "--hf-repo" } else { "--model" }, &model]);
        self.add(&LISTEN);
        self.value(&["--alias", "-a"], Some(target.served_model_name.as_ref().unwrap_or(&model)));
        self.switch(&["--metrics"], true);
        let parallel = ["--parallel", "-np"];
        let context = ["--ctx-size", "-c"];
        let slots = needs.demand.most_streams.map(|streams| streams.min(MOST_LLAMA_SLOTS));
        let slots = slots.filter(|_| !self.settings.launch.passes(&parallel));
        let longest = needs.demand.longest_request_tokens.map(|tokens| tokens + tokens / 2 + SPARE_CONTEXT_TOKENS);
        let each = dataset.max_model_len.or(longest).map(|tokens| tokens.next_multiple_of(SPARE_CONTEXT_TOKENS));
        self.value(&parallel, slots);
        let given = last_value(&self.settings.launch.engine_words(), &["parallel", "np"]);
        let given = given.and_then(|slots| slots.parse().ok()).filter(|&slots| slots <= MOST_LLAMA_SLOTS);
        let slots = slots.or(given.filter(|_| needs.demand.sizes_given_slots));
        self.value(&context, slots.zip(each).map(|(slots, each)| slots as u64 * u64::from(each)));
        self.switch(&["--embeddings", "--embedding", "--reranking", "--rerank"], request.api() == Api::Embeddings);
        self.switch(&["--reranking", "--rerank"], request.api() == Api::Rerank);
        // An input to embed must fit one step.
        let step = each.filter(|_| request.api().pools());
        [["--batch-size", "-b"], ["--ubatch-size", "-ub"]].iter().for_each(|names| self.value(names, step));
        let paths = needs.adapters.iter().map(|(_, path)| path.clone());
        self.value(&["--lora"], paths.reduce(|all, path| format!("{all},{path}")));
    }

    fn sim(&mut self, needs: &Needs) {
        let RunSpec { target, dataset, .. } = self.settings;
        self.add(&["sim"]);
        self.add(&LISTEN);
        self.value(&["--model"], target.served_model_name.as_ref().or(target.model.as_ref()));
        self.value(&["--max-model-len"], dataset.max_model_len);
        self.adapters(needs, "--lora-modules", &["--max-loras"], 0);
    }
}
