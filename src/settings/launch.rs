use super::TargetSettings;
use super::properties::Property::{Common, Holds, Idle, NoCondition, NoKey, OnlyOverHttp, Path};
use super::properties::{Described, Secrecy};
use super::sim::SIMULATOR_OWNER;
use super::values::{Seconds, Secret};
use crate::error::{Result, require};
use serde::Serialize;
use std::fmt;
use std::path::PathBuf;

/// What a launch command has where the port goes.
pub const PORT_MARK: &str = "{port}";

#[derive(Debug, Clone, Copy, PartialEq, Eq, clap::ValueEnum, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Engine {
    Vllm,
    Sglang,
    #[value(name = "llama.cpp", aliases = ["llama-cpp", "llamacpp"])]
    #[serde(rename = "llama.cpp")]
    LlamaCpp,
    Sim,
}

/// Commands can hold keys, so a result shows them from `server::EngineCommand`.
#[derive(Debug, Clone, clap::Args, Serialize)]
#[command(next_help_heading = "Launching")]
pub struct LaunchSettings {
    /// Start this engine with --model, and stop it afterwards
    #[arg(long, value_name = "NAME", conflicts_with_all = ["base_url", "host"], is = [Common])]
    pub engine: Option<Engine>,
    /// Start this shell command instead, with a free port in the place of {port}
    #[arg(long, value_name = "COMMAND", conflicts_with_all = ["engine", "engine_path", "base_url", "host"])]
    #[arg(is = [Common, OnlyOverHttp])]
    #[serde(skip)]
    pub launch: Option<Secret>,
    /// The engine's program [default: vllm, python3 or llama-server, from $PATH]
    #[arg(long, value_name = "FILE", is = [Path])]
    #[serde(skip)]
    pub engine_path: Option<PathBuf>,
    /// Environment variables for the engine
    #[arg(long, value_name = "NAME=VALUE", num_args = 1.., value_parser = variable, is = [Holds(Secrecy::NamedValue)])]
    #[serde(skip)]
    pub engine_env: Vec<(String, Secret)>,
    /// The engine's log file [default: a new file beside the result, or in the temporary folder]
    #[arg(long, value_name = "FILE", is = [NoKey])]
    #[serde(skip)]
    pub engine_log: Option<PathBuf>,
    /// When stopping the engine, the time between SIGTERM and SIGKILL
    #[arg(long, value_name = "TIME", default_value = "15", value_parser = Seconds::or_zero, is = [NoCondition, Idle])]
    pub stop_timeout: Seconds,
    /// After stopping the engine, wait this long for its port and device memory to come free
    #[arg(long, value_name = "TIME", default_value = "60", value_parser = Seconds::or_zero, is = [NoCondition, Idle])]
    pub cleanup_timeout: Seconds,
    /// Flags for a launched engine. Flags that tokpace does not know go to the engine even without --
    #[arg(last = true, value_name = "ENGINE FLAGS")]
    #[serde(skip)]
    pub engine_flags: Vec<Secret>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, clap::ValueEnum, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum HardwareChoice {
    /// If the engine is launched, or is seen to run on this machine
    Auto,
    /// The server is on this machine, perhaps in a container or behind a gateway
    Local,
    /// Never
    None,
}

#[derive(Debug, Clone, clap::Args, Serialize)]
#[command(next_help_heading = "Hardware and server metrics")]
pub struct WatchSettings {
    /// Whether to report this machine's devices and processes as the server's hardware
    #[arg(long, value_name = "WHEN", default_value = "auto", is = [NoCondition])]
    pub hardware: HardwareChoice,
    /// The metrics URLs of the engines behind a gateway [default: each server's /metrics]
    #[arg(long, value_name = "URL", num_args = 1.., is = [OnlyOverHttp, Holds(Secrecy::Url)])]
    #[serde(skip)]
    pub metrics_url: Vec<Secret>,
    /// The mean time between samples; 0 takes them only before and after the run
    #[arg(long, value_name = "TIME", default_value = "1", value_parser = Seconds::or_zero, is = [NoCondition])]
    pub sample_interval: Seconds,
}

impl LaunchSettings {
    pub fn launches(&self) -> bool {
        self.engine.is_some() || self.launch.is_some()
    }

    /// The last value of each name wins.
    pub fn variables(&self) -> Vec<(String, String)> {
        self.engine_env.iter().map(|(name, value)| (name.clone(), value.0.clone())).collect()
    }

    /// Whether the engine flags have one of these, in either spelling.
    pub fn passes(&self, names: &[&str]) -> bool {
        let name = |flag: &Secret| flag.0.split('=').next().unwrap_or_default().replace('_', "-");
        self.engine_flags.iter().any(|flag| names.contains(&name(flag).as_str()))
    }

    pub(super) fn check(&self, target: &TargetSettings) -> Result<()> {
        let first_flag = self.engine_flags.first().and_then(|flag| flag.0.split('=').next());
        let for_launching = [
            first_flag,
            self.engine_path.as_ref().map(|_| "--engine-path"),
            self.engine_env.first().map(|_| "--engine-env"),
            self.engine_log.as_ref().map(|_| "--engine-log"),
        ];
        if let Some(flag) = for_launching.into_iter().flatten().next() {
            require!(self.launches(), "{flag} cannot change a running server; leave it out, or use --engine");
        }
        if let Some(Secret(command)) = &self.launch {
            require!(!command.trim().is_empty(), "--launch needs a command");
            require!(
                command.contains(PORT_MARK) || target.port.is_some(),
                "--launch needs {PORT_MARK} in its command, or --port to say where it will listen"
            );
            require!(
                first_flag.is_none() || takes_more_words(command),
                "{} would not reach the engine from the end of that --launch command; write it into the command",
                first_flag.unwrap_or_default()
            );
        }
        if let Some(engine) = self.engine {
            require!(
                target.model.is_some() || engine == Engine::Sim,
                "launching {engine} needs --model; for a server that is running, give --base-url"
            );
            require!(
                !self.passes(&["--port"]),
                "give --port to tokpace, not among the engine's flags, so that it knows it too"
            );
        }
        Ok(())
    }
}

fn variable(text: &str) -> Result<(String, Secret), String> {
    let is_name = |name: &str| !name.is_empty() && name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_');
    let pair = text.split_once('=').filter(|(name, _)| is_name(name));
    pair.map(|(name, value)| (name.into(), Secret(value.into())))
        .ok_or_else(|| "it must have the form NAME=VALUE, with letters, digits and _ in the name".into())
}

/// Whether the simple command that has the port runs on to the end of the line.
fn takes_more_words(line: &str) -> bool {
    let rest = line.trim_end().rsplit(PORT_MARK).next().unwrap_or_default().replace(">&", "");
    !rest.contains(['|', '&', ';', '#', ')', '\n'])
        && ['\'', '"'].iter().all(|&quote| rest.matches(quote).count().is_multiple_of(2))
}

impl Engine {
    /// By the `owned_by` in its list of models. A router may pass that on, or hide it.
    pub fn of_owner(owner: &str) -> Option<Self> {
        match owner {
            "vllm" | "vllm-frontend-rs" => Some(Self::Vllm),
            "sglang" => Some(Self::Sglang),
            "llamacpp" => Some(Self::LlamaCpp),
            SIMULATOR_OWNER => Some(Self::Sim),
            _ => None,
        }
    }
}

impl fmt::Display for Engine {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(formatter)
    }
}
