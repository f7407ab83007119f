use super::values::{JsonObject, Secret, share};
use std::path::PathBuf;

#[derive(Debug, Clone, clap::Subcommand)]
pub enum HistoryCommand {
    /// Record a commit's results, tokpace's or vLLM's
    Add(AddSettings),
    /// Print the trends, and write them as HTML
    Show(ShowSettings),
    /// Find the commits that changed a figure; exits with 3 while a regression stands, and 1 if it cannot tell
    Check(CheckSettings),
    /// Accept the regressions at a commit, so that they no longer fail the check
    Accept(AcceptSettings),
    /// Compare results with the history and record nothing; exits with 3 if one is worse, and 1 if it cannot tell
    Compare(CompareSettings),
    /// Fill the history from the search index
    Pull(PullSettings),
}

#[derive(Debug, Clone, clap::Args)]
pub struct Database {
    /// The history's SQLite file
    #[arg(long, value_name = "FILE", default_value = "tokpace.db")]
    pub db: PathBuf,
}

#[derive(Debug, Clone, clap::Args)]
pub struct Baseline {
    /// For a first run: pass a test that has no baseline yet
    #[arg(long)]
    pub allow_missing_baseline: bool,
}

#[derive(Debug, Clone, clap::Args)]
pub struct AddSettings {
    /// A folder of results, or single files
    #[arg(value_name = "RESULTS", required_unless_present = "failed")]
    pub paths: Vec<PathBuf>,
    #[command(flatten)]
    pub database: Database,
    /// The commit that was measured [default: HEAD]
    #[arg(long, alias = "commit-id", value_name = "SHA")]
    pub commit: Option<String>,
    /// The commit's time, such as 2026-03-01T12:00:00+01:00; UTC if it has no zone [default: from git]
    #[arg(long, alias = "created-at", value_name = "TIME")]
    pub date: Option<String>,
    /// The commit's subject line [default: from git]
    #[arg(long, alias = "commit-title")]
    pub title: Option<String>,
    /// The commit's branch; each branch has its own trends [default: from git]
    #[arg(long)]
    pub branch: Option<String>,
    /// A release or another label for the commit; may be repeated [default: from git]
    #[arg(long, alias = "tags", value_name = "NAME", value_delimiter = ',')]
    pub tag: Vec<String>,
    /// The git repository
    #[arg(long, value_name = "DIR", default_value = ".")]
    pub repo: PathBuf,
    /// The server's hardware, for results that do not record it: vLLM's own, or a remote server's
    #[arg(long, value_name = "NAME")]
    pub device: Option<String>,
    /// Record that the commit could not be measured, for this reason
    #[arg(long, alias = "error", value_name = "REASON")]
    pub failed: Option<String>,
    /// Replace the commit's earlier results in these series, and all its failures
    #[arg(long)]
    pub again: bool,
}

/// Which trends to look at, and how closely.
#[derive(Debug, Clone, clap::Args)]
#[command(next_help_heading = "Trends")]
pub struct TrendSettings {
    /// The figures to follow, by their keys in a result [default: throughput, and the usual latencies]
    #[arg(long, value_name = "KEYS", value_delimiter = ',')]
    pub metric: Vec<String>,
    /// The smallest change worth reporting
    #[arg(long, value_name = "SHARE", default_value = "2%", value_parser = change)]
    pub min_change: f64,
}

#[derive(Debug, Clone, clap::Args)]
pub struct Selection {
    #[command(flatten)]
    pub database: Database,
    /// Only the tests whose names match this regular expression
    #[arg(long, alias = "test", value_name = "PATTERN")]
    pub select: Option<String>,
    /// Only this branch
    #[arg(long)]
    pub branch: Option<String>,
    #[command(flatten)]
    pub trends: TrendSettings,
}

#[derive(Debug, Clone, clap::Args)]
pub struct ShowSettings {
    /// Where the HTML goes [default: beside the history, with .html]
    #[arg(long, short, alias = "html", value_name = "FILE")]
    pub output: Option<PathBuf>,
    /// Print every point and change as JSON instead, and write HTML only with --output
    #[arg(long)]
    pub json: bool,
    #[command(flatten)]
    pub selection: Selection,
}

#[derive(Debug, Clone, clap::Args)]
pub struct CheckSettings {
    /// Print the changes as JSON
    #[arg(long)]
    pub json: bool,
    #[command(flatten)]
    pub baseline: Baseline,
    #[command(flatten)]
    pub selection: Selection,
}

#[derive(Debug, Clone, clap::Args)]
pub struct AcceptSettings {
    /// The commit as `history check` names it; for a range, the last commit
    #[arg(required_unless_present = "all", conflicts_with = "all")]
    pub commit: Option<String>,
    /// Accept every current regression
    #[arg(long)]
    pub all: bool,
    /// Withdraw the commit's acceptance, or with --all every acceptance
    #[arg(long, conflicts_with = "reason")]
    pub undo: bool,
    /// Why the regression is accepted; shown beside it
    #[arg(long, default_value = "", hide_default_value = true)]
    pub reason: String,
    #[command(flatten)]
    pub selection: Selection,
}

#[derive(Debug, Clone, clap::Args)]
pub struct CompareSettings {
    /// Print the answer and its tables as JSON
    #[arg(long)]
    pub json: bool,
    /// A folder of results, or single files
    #[arg(value_name = "RESULTS", required = true)]
    pub paths: Vec<PathBuf>,
    /// The server's hardware, for results that do not record it
    #[arg(long, value_name = "NAME")]
    pub device: Option<String>,
    #[command(flatten)]
    pub baseline: Baseline,
    #[command(flatten)]
    pub selection: Selection,
}

/// Where the documents are, and which of them are of this history.
#[derive(Debug, Clone, clap::Args)]
#[command(next_help_heading = "Search index")]
pub struct IndexSettings {
    /// Elasticsearch or OpenSearch [default: $ES_OM_DOMAIN]. $ES_OM_AUTHORIZATION is the whole Authorization header
    #[arg(long, value_name = "URL")]
    pub es_url: Option<Secret>,
    /// Certificates to trust for the index's server besides the system's (PEM)
    #[arg(long, value_name = "FILE")]
    pub es_ca_cert: Option<PathBuf>,
    /// The indexes are PREFIX_serving_v1 and so on
    #[arg(long, value_name = "PREFIX", default_value = "vllm_benchmark", value_parser = index_name)]
    pub index_prefix: String,
    /// The documents' device field [default: from the results]; only matching documents are pulled
    #[arg(long, value_name = "NAME")]
    pub device: Option<String>,
    /// The documents' extra_features field; only matching documents are pulled
    #[arg(long, alias = "extra-feat", value_name = "JSON")]
    pub extra_features: Option<JsonObject>,
    /// The documents' vllm_branch field [default: the version of a vLLM server]
    #[arg(long, value_name = "NAME")]
    pub vllm_branch: Option<String>,
}

#[derive(Debug, Clone, clap::Args)]
pub struct PullSettings {
    #[command(flatten)]
    pub database: Database,
    #[command(flatten)]
    pub index: IndexSettings,
}

#[derive(Debug, Clone, clap::Args)]
pub struct PublishSettings {
    #[command(flatten)]
    pub database: Database,
    #[command(flatten)]
    pub index: IndexSettings,
    /// The documents' vllm_ascend_branch field [default: the commit's branch]
    #[arg(long, value_name = "NAME")]
    pub vllm_ascend_branch: Option<String>,
    /// Publish suspect results too
    #[arg(long)]
    pub include_suspect: bool,
    /// Also send documents that were sent before, such as after the index was emptied
    #[arg(long)]
    pub resend: bool,
}

pub(super) fn change(text: &str) -> Result<f64, String> {
    // A bare 0.5 may be meant as half a percent.
    let most = if text.ends_with('%') { 1.0 } else { 0.25 };
    share(text).ok().filter(|&share| share < most).ok_or_else(|| "give it in percent and below 100, such as 2%".into())
}

fn index_name(text: &str) -> Result<String, String> {
    let is_plain = text.chars().all(|c| c.is_ascii_lowercase() || c.is_ascii_digit() || "_-".contains(c));
    let name = Some(text.to_owned()).filter(|_| is_plain && text.starts_with(|c: char| c.is_ascii_alphanumeric()));
    name.ok_or_else(|| "it must be of lower-case letters, digits, _ and -".into())
}
