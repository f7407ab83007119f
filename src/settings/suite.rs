use super::given::GivenFlags;
use super::properties::Property;
use super::values::{Seconds, whole};
use super::{Flag, Given};
use clap::{ArgMatches, Command, FromArgMatches};
use std::path::{Path, PathBuf};
use std::time::Instant;

/// The overrides that the help lists.
const USUAL: [&str; 6] = ["engine", "engine-path", "base-url", "model", "hub", "strict"];

#[derive(Debug, Clone, Copy, PartialEq, Eq, clap::ValueEnum)]
pub enum Dialect {
    Vllm,
    VllmAscend,
}

#[derive(Debug, Clone, clap::Args)]
pub struct SuiteSettings {
    #[command(flatten)]
    pub overrides: Overrides,
    /// Suite files, or folders of them: tokpace's TOML, or the JSON tests of vLLM or vllm-ascend
    #[arg(value_name = "PATH", required_unless_present = "schema")]
    pub paths: Vec<PathBuf>,
    /// The folder for results, logs and reports. What an earlier run left there is moved to earlier/ [default: results]
    #[arg(long, value_name = "DIR")]
    pub result_dir: Option<PathBuf>,
    /// Run only the tests or results whose names match this regular expression [default: $TEST_SELECTOR]
    #[arg(long, value_name = "PATTERN")]
    pub select: Option<String>,
    /// Keep the results that are finished and whose settings have not changed
    #[arg(long)]
    pub resume: bool,
    /// Stop at the first failure
    #[arg(long)]
    pub fail_fast: bool,
    /// Fail a test that takes longer, with all its results and its engine's start
    #[arg(long, alias = "test-timeout", value_name = "TIME")]
    pub time_limit: Option<Seconds>,
    /// Print each result's name and its commands; needs no network or engine
    #[arg(long)]
    pub dry_run: bool,
    /// Measure the JSON files' latency and throughput tests through a server
    #[arg(long, alias = "over-http", conflicts_with = "in_process")]
    pub no_in_process: bool,
    /// Leave these keys or engine flags out of every test, such as those that a newer vLLM lacks
    #[arg(long, value_name = "KEYS", value_delimiter = ',')]
    pub without: Vec<String>,
    /// How many devices there are, for skipping tests [default: the visible ones, else the NUMA nodes]
    #[arg(long, value_name = "N", value_parser = whole(0..=1_000_000usize))]
    pub devices: Option<usize>,
    /// Whose script the JSON files are for, which decides the results' names [default: told from their keys and place]
    #[arg(long, value_name = "PROJECT")]
    pub dialect: Option<Dialect>,
    /// Show no progress within a test
    #[arg(long)]
    pub disable_tqdm: bool,
    /// Print the results as JSON on stdout, and nothing else
    #[arg(long, conflicts_with_all = ["dry_run", "schema"])]
    pub json: bool,
    /// Print the JSON Schema of the TOML format, for editors
    #[arg(long)]
    pub schema: bool,
    /// Further flags for every engine
    #[arg(last = true, value_name = "ENGINE FLAGS")]
    pub engine_flags: Vec<String>,
    /// When the whole suite is cut short.
    #[arg(skip)]
    pub deadline: Option<Instant>,
    /// The suite is written for the first checkout, and will run in the second.
    #[arg(skip)]
    pub moves: Option<(PathBuf, PathBuf)>,
}

impl SuiteSettings {
    pub fn folder(&self) -> &Path {
        self.result_dir.as_deref().unwrap_or("results".as_ref())
    }
}

/// The benchmarks' flags, which win over a suite file's keys.
#[derive(Debug, Clone, Default)]
pub struct Overrides(pub Vec<Given>);

impl Flag {
    /// Whether a suite's test can have it.
    pub fn is_key(&self) -> bool {
        !self.has(Property::NoKey)
    }
}

impl FromArgMatches for Overrides {
    fn from_arg_matches(matches: &ArgMatches) -> Result<Self, clap::Error> {
        Ok(Self(GivenFlags::from_arg_matches(matches)?.listed().into_iter().filter(|g| g.flag.is_key()).collect()))
    }

    fn update_from_arg_matches(&mut self, matches: &ArgMatches) -> Result<(), clap::Error> {
        Self::from_arg_matches(matches).map(|given| *self = given)
    }
}

impl clap::Args for Overrides {
    fn augment_args(command: Command) -> Command {
        let flags = Flag::all().iter().filter(|flag| flag.is_key());
        command.args(flags.map(|flag| {
            let heading = "For every test (any flag that a test has will do)";
            flag.unchecked().hide(!USUAL.contains(&flag.name())).help_heading(heading)
        }))
    }

    fn augment_args_for_update(command: Command) -> Command {
        Self::augment_args(command)
    }
}
