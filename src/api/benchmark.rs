//! One run for a Rust program.

use super::hosting::check_may_run;
use super::outcome::Outcome;
use crate::error::{Error, Result, require};
use crate::run::{Cancel, Notes, Observer, Session, command_line};
use crate::settings::{self, Flag, Override, RunSpec, TestKind};
use std::fmt;

/// One run, set by the flags of the command of the same name.
///
/// To launch its engine, the program must have called [`host_engines`](crate::host_engines).
#[derive(Clone)]
pub struct Benchmark(RunSpec);

impl Benchmark {
    /// Like `tokpace serve`.
    ///
    /// # Errors
    /// [`Error::Input`] for a flag that is unknown, wrong, or only for the program.
    pub fn serve(flags: impl IntoIterator<Item = impl Into<String>>) -> Result<Self, Error> {
        Self::of(settings::Benchmark::Serve, flags)
    }

    /// Like `tokpace throughput`, with the errors of [`serve`](Self::serve).
    pub fn throughput(flags: impl IntoIterator<Item = impl Into<String>>) -> Result<Self, Error> {
        Self::of(settings::Benchmark::Throughput, flags)
    }

    /// Like `tokpace latency`, with the errors of [`serve`](Self::serve).
    pub fn latency(flags: impl IntoIterator<Item = impl Into<String>>) -> Result<Self, Error> {
        Self::of(settings::Benchmark::Latency, flags)
    }

    fn of(kind: settings::Benchmark, flags: impl IntoIterator<Item = impl Into<String>>) -> Result<Self> {
        let words = Vec::from_iter(flags.into_iter().map(Into::into));
        let mut parts = words.splitn(2, |word| word == "--");
        let [ours, engines] = [parts.next(), parts.next()].map(Option::unwrap_or_default);
        let spec = RunSpec::of(kind, ours, engines)?;
        check_may_run(&spec).map(|()| Self(spec))
    }

    /// The same run at this many requests a second.
    ///
    /// # Errors
    /// [`Error::Input`] where `--request-rate` would be refused. The same goes for the next two and their flags.
    pub fn with_request_rate(&self, per_second: f64) -> Result<Self, Error> {
        self.with("request-rate", &[Override::Rate(Some(per_second))])
    }

    /// The same run with at most this many requests in flight.
    pub fn with_max_concurrency(&self, streams: usize) -> Result<Self, Error> {
        self.with("max-concurrency", &[Override::Concurrency(Some(streams)), Override::NoCapOnConversations])
    }

    /// The same run with this many prompts.
    pub fn with_num_prompts(&self, prompts: u64) -> Result<Self, Error> {
        self.with("num-prompts", &[Override::Prompts(prompts)])
    }

    fn with(&self, flag: &str, overrides: &[Override]) -> Result<Self> {
        let kind = TestKind::Run(self.0.benchmark);
        let is_taken =
            Flag::all().iter().any(|known| known.name() == flag && known.is_for(kind, self.0.is_in_process()));
        require!(is_taken, "this {} run has no --{flag}", kind.name());
        self.0.with(overrides).map(Self)
    }

    /// Sends the load, and blocks until it has ended. It prints nothing and handles no signal.
    ///
    /// It raises the process's limit on open files, and counts the whole process's CPU time as the client's.
    ///
    /// # Errors
    /// If nothing could be measured. Requests that fail are no error: they give an [`Outcome`] that is not valid.
    pub fn run(&self) -> Result<Outcome, Error> {
        let mut session = Session::new(&Cancel::default());
        let mut notes = Notes::default();
        let finished = session.run(self.0.clone(), None, &mut notes);
        let stopped = session.close(&mut notes);
        stopped.as_ref().err().iter().for_each(|error| notes.note(&error.to_string()));
        Outcome::of(finished?, stopped, notes.take())
    }
}

/// Shows the command that it stands for, with secrets starred.
impl fmt::Debug for Benchmark {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.debug_tuple("Benchmark").field(&command_line(&self.0)).finish()
    }
}
