//! What the rest of the program must know of a flag. Each flag states its own, as in `#[arg(long, is = [Path])]`.

use clap::Arg;
use clap::builder::ArgExt;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Property {
    /// `-h` lists it. The others are left to `--help`.
    Common,
    OnlyServe,
    NotServe,
    /// Only SGLang's client has it, so a line with it is read as that one reads it.
    OfSglang,
    /// It shapes the prompts or the load, which `fit` chooses itself.
    OfWorkload,
    /// Although its heading's flags are of the workload.
    AlsoFit,
    /// Of `throughput` and `latency`, only that one has it.
    OnlyThroughput,
    OnlyLatency,
    OnlyInProcess,
    OnlyOverHttp,
    /// Although its heading's flags are only for HTTP.
    AlsoInProcess,
    /// With `--in-process`, tokpace acts on it itself, or hands it over in another form.
    NotForVllm,
    /// It goes to vLLM only if there are adapters.
    OfLora,
    /// It does not shape a series: it says where things are kept or how they are shown, or stands under another key.
    NoCondition,
    /// It changes no figure, so `--resume` keeps a result when it changes.
    Idle,
    /// In a suite's file, its value may be a path from that file's folder.
    Path,
    /// A suite has its own, or sets it for each result.
    NoKey,
    Holds(Secrecy),
}

/// Where in a flag's value a secret may be. Any other value is searched for what looks like one.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Secrecy {
    Key,
    Header,
    Url,
    Json,
    NamedValue,
}

#[derive(Debug, Clone)]
struct Stated(Vec<Property>);

impl ArgExt for Stated {}

pub trait Described: Sized {
    fn is(self, properties: impl Into<Vec<Property>>) -> Self;

    /// Its own, and those of its heading.
    fn properties(&self) -> impl Iterator<Item = Property>;

    fn has(&self, property: Property) -> bool {
        self.properties().any(|its| its == property)
    }
}

impl Described for Arg {
    fn is(self, properties: impl Into<Vec<Property>>) -> Self {
        self.add(Stated(properties.into()))
    }

    fn properties(&self) -> impl Iterator<Item = Property> {
        let own = self.get::<Stated>().map_or(&[][..], |stated| &stated.0);
        own.iter().chain(of_heading(self.get_help_heading().unwrap_or_default())).copied()
    }
}

/// Those that all the flags under a heading of the help have.
fn of_heading(heading: &str) -> &'static [Property] {
    use Property::*;
    match heading {
        "Batches" => &[Common, NotServe, OnlyLatency],
        "Capacity" => &[Common],
        "Comparison" => &[Common],
        "Sweep" => &[Common],
        "Dataset" => &[OfWorkload],
        "Conversations" => &[OnlyServe, OfWorkload],
        "Sessions" => &[OnlyServe, OfWorkload],
        "Synthetic agents" => &[OnlyServe, OfWorkload],
        "Random prompts" => &[OnlyThroughput, OfWorkload],
        "Prompts from files" => &[OnlyThroughput, OfWorkload],
        "Audio" => &[OnlyThroughput, OfWorkload],
        "SGLang's flags" => &[OnlyServe, OfSglang],
        "SGLang's shared prefixes" => &[OnlyServe, OfSglang, OfWorkload],
        "Traces" => &[OnlyThroughput, OfWorkload],
        "Benchmark" => &[NotServe],
        "Server" => &[OnlyOverHttp],
        "Requests" => &[OnlyOverHttp],
        "Load" => &[OnlyOverHttp, OfWorkload],
        "Launching" => &[NotForVllm],
        "Hardware and server metrics" => &[NotForVllm],
        "Downloads" => &[NotForVllm],
        "Metrics" => &[NotForVllm],
        "Output" => &[NotForVllm],
        _ => &[],
    }
}
