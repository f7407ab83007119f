use super::properties::Property::{AlsoInProcess, Common, Holds, Idle, NoCondition, NotForVllm, OnlyServe, Path};
use super::properties::{Described, Secrecy};
use super::values::{Seconds, Secret, whole};
use serde::Serialize;
use std::path::PathBuf;

/// Where the server is and how to reach it. URLs can hold passwords, so a result lists them from `net::Route`.
#[derive(Debug, Clone, clap::Args, Serialize)]
#[command(next_help_heading = "Server")]
pub struct TargetSettings {
    /// The server's URL, in place of --host and --port. Several take turns
    #[arg(long, value_name = "URL", num_args = 1.., is = [Common, Holds(Secrecy::Url)])]
    #[serde(skip)]
    pub base_url: Vec<Secret>,
    /// The server's name or address [default: 127.0.0.1]
    #[arg(long)]
    #[serde(skip)]
    pub host: Option<String>,
    /// The server's port [default: 8000, 30000 for SGLang's backends, or a free one for a launch]
    #[arg(long, value_parser = whole(1..=u16::MAX))]
    #[serde(skip)]
    pub port: Option<u16>,
    /// Predict from this result of `tokpace fit`, with no server
    #[arg(long, value_name = "FILE", conflicts_with_all = ["base_url", "host", "port", "engine", "launch", "metrics_url"])]
    #[arg(is = [OnlyServe, Path])]
    pub fitted: Option<PathBuf>,
    /// The path after the base URL [default: the backend's]
    #[arg(long, value_name = "PATH", is = [Holds(Secrecy::Url)])]
    #[serde(skip)]
    pub endpoint: Option<Secret>,
    /// The model; also names the tokenizer [default: the server's first]
    #[arg(long, is = [Common, AlsoInProcess, NoCondition, Path])]
    pub model: Option<String>,
    /// The model's name in requests, when it differs from --model
    #[arg(long, value_name = "NAME", is = [AlsoInProcess])]
    pub served_model_name: Option<String>,
    /// Sent as a bearer token [default: $OPENAI_API_KEY; for Anthropic messages, first $ANTHROPIC_API_KEY]
    #[arg(long, value_name = "KEY", is = [Common, NoCondition, Idle, Holds(Secrecy::Key)])]
    pub api_key: Option<Secret>,
    /// Extra headers
    #[arg(long, value_name = "NAME=VALUE", num_args = 1.., is = [Holds(Secrecy::Header)])]
    pub header: Vec<Secret>,
    /// Certificates to trust besides the system's (PEM)
    #[arg(long, value_name = "FILE", is = [AlsoInProcess, NotForVllm, NoCondition, Path])]
    pub ca_cert: Option<PathBuf>,
    /// The certificate to show to the server (PEM)
    #[arg(long, value_name = "FILE", is = [NoCondition, Path])]
    pub client_cert: Option<PathBuf>,
    /// The private key of --client-cert (PEM) [default: in the certificate's file]
    #[arg(long, value_name = "FILE", requires = "client_cert", is = [NoCondition, Path])]
    pub client_key: Option<PathBuf>,
    /// Do not verify the server's certificate
    #[arg(long, is = [NoCondition])]
    pub insecure: bool,
    /// An HTTP proxy, or "none" [default: $http_proxy or $https_proxy, never for loopback]
    #[arg(long, value_name = "URL", is = [Holds(Secrecy::Url)])]
    #[serde(skip)]
    pub proxy: Option<Secret>,
    /// Wait this long for the server to be ready [default: 0, or 20m for a launch]
    #[arg(long, value_name = "TIME", default_value = "0", hide_default_value = true, value_parser = Seconds::or_zero)]
    #[arg(is = [NoCondition, Idle])]
    pub ready_check_timeout_sec: Seconds,
    /// Send the load even if the server does not list the model, or states too short a context
    #[arg(long, is = [NoCondition])]
    pub skip_server_check: bool,
    /// Empty the server's prefix cache before the run
    #[arg(long)]
    pub reset_prefix_cache: bool,
    /// Turn on the server's profiler during the run
    #[arg(long, is = [AlsoInProcess])]
    pub profile: bool,
    /// From the other settings: secrets, and commands or values that may hold some.
    #[arg(skip)]
    #[serde(skip)]
    pub other_secrets: Vec<Secret>,
    #[arg(skip)]
    #[serde(skip)]
    pub texts_with_secrets: Vec<Secret>,
}

impl TargetSettings {
    pub fn names_server(&self) -> bool {
        !self.base_url.is_empty() || self.host.is_some() || self.port.is_some()
    }
}
