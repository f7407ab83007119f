//! Progress on stderr: a bar on a terminal, and plain lines elsewhere.

use super::bar::{LINE_EVERY, terminal_bar};
use super::downloads::Downloads;
use super::terminal::tell;
use crate::hub::Watcher;
use crate::load::Activity;
use crate::record::{Nanos, Record};
use crate::render::{PageFiles, console};
use crate::run::{Event, Observer};
use crate::settings::RunSpec;
use hdrhistogram::Histogram;
use indicatif::ProgressBar;
use std::collections::{HashMap, HashSet, VecDeque};
use std::sync::{Arc, Mutex};

/// Rates are taken over this much of the recent past.
const RATE_WINDOW: Nanos = Nanos::millis(5_000);
const BAR: &str = "{prefix} [{bar:30}] {pos}/{len}  {elapsed}, about {eta} left\n{wide_msg}";
const NO_BAR: &str = "{prefix} {pos} done  {elapsed}\n{wide_msg}";

#[derive(Default)]
pub struct Progress {
    silent: bool,
    streamed: bool,
    stage: Option<Stage>,
    /// Which of several runs it is.
    label: String,
    /// Notes that each of those runs would repeat.
    shown_notes: HashSet<String>,
    pub pages: PageFiles,
    /// Where they are kept: the runs' summaries, by their names.
    pub summaries: Option<HashMap<String, String>>,
}

struct Stage {
    name: String,
    requests: Option<u64>,
    bar: Option<ProgressBar>,
    ended: u64,
    failed: u64,
    /// TTFT, or the whole latency of unstreamed replies, in microseconds.
    latencies: Option<Histogram<u64>>,
    /// The activity and the number of ended requests at recent moments.
    recent: VecDeque<(Activity, u64)>,
    last_line: Nanos,
}

impl Progress {
    pub fn new(settings: &RunSpec) -> Self {
        Self { silent: settings.output.disable_tqdm, streamed: !settings.request.disable_stream, ..Self::default() }
    }

    pub fn for_several(silent: bool) -> Self {
        Self { silent, ..Self::default() }
    }
}

impl Observer for Progress {
    fn watcher(&self) -> Arc<dyn Watcher> {
        Arc::new(Downloads { silent: self.silent, current: Mutex::default() })
    }

    fn see(&mut self, event: Event<'_>) {
        if let Some(note) = self.pages.see(&event) {
            self.note(&note);
        }
        match event {
            Event::Note(note) if self.shown_notes.insert(note.into()) => {
                self.say(&format!("note: {}", note.replace(char::is_control, " ")))
            }
            Event::Step(words) => self.say(words),
            Event::NextRun { label, spec } => {
                self.label = format!("{label} ");
                self.streamed = !spec.request.disable_stream;
            }
            Event::StageBegan { name, requests } => self.begin(name, requests),
            Event::RequestsEnded { records, activity } => self.advance(records, activity),
            Event::StageEnded => self.end(),
            Event::RunEnded { run, .. } => {
                if let Some((summaries, part)) = self.summaries.as_mut().zip(run.setup.suite.as_ref()) {
                    summaries.insert(part.name.clone(), console(run));
                }
            }
            Event::Note(_) | Event::StudySaved { .. } | Event::SuiteSaved { .. } => {}
        }
    }
}

impl Progress {
    fn say(&self, words: &str) {
        let bar = self.stage.as_ref().and_then(|stage| stage.bar.as_ref());
        bar.map_or_else(|| tell(words), |bar| bar.suspend(|| tell(words)));
    }

    fn begin(&mut self, name: &str, requests: Option<u64>) {
        if self.silent {
            return;
        }
        let name = format!("{}{name}", self.label);
        self.stage = Some(Stage {
            bar: terminal_bar(&name, requests, if requests.is_some() { BAR } else { NO_BAR }),
            name,
            requests,
            ended: 0,
            failed: 0,
            latencies: Histogram::new(3).ok(),
            recent: VecDeque::from([Default::default()]),
            last_line: Nanos::ZERO,
        });
    }

    fn advance(&mut self, ended: &[Record], activity: Activity) {
        let Some(stage) = &mut self.stage else { return };
        for record in ended {
            stage.count(record);
        }
        stage.recent.push_back((activity, stage.ended));
        while stage.recent.len() > 2 && activity.elapsed - stage.recent[0].0.elapsed > RATE_WINDOW {
            stage.recent.pop_front();
        }
        if let Some(bar) = &stage.bar {
            bar.set_position(stage.ended);
            bar.set_message(stage.figures(self.streamed));
        } else if activity.elapsed - stage.last_line >= LINE_EVERY {
            stage.last_line = activity.elapsed;
            stage.print_line(self.streamed);
        }
    }

    fn end(&mut self) {
        match self.stage.take() {
            Some(Stage { bar: Some(bar), .. }) => bar.finish_and_clear(),
            Some(stage) if self.label.is_empty() => stage.print_line(self.streamed),
            _ => {}
        }
    }
}

impl Stage {
    fn count(&mut self, record: &Record) {
        self.ended += 1;
        self.failed += u64::from(record.failed());
        match (&record.reply.failure, record.timing().ttft(), &mut self.latencies) {
            (None, Some(time), Some(latencies)) => _ = latencies.record(time.0.max(0) as u64 / 1_000),
            (Some(failure), ..) if record.failed() && self.failed == 1 => {
                let say = || tell(format_args!("first failure: {failure}"));
                self.bar.as_ref().map_or_else(say, |bar| bar.suspend(say));
            }
            _ => {}
        }
    }

    fn figures(&self, streamed: bool) -> String {
        let (then, ended_then) = self.recent[0];
        let (now, _) = self.recent[self.recent.len() - 1];
        let per_second = |count: u64| count as f64 / (now.elapsed - then.elapsed).as_secs().max(1e-3);
        let mut figures = format!(
            "{} failed, {} in flight, {:.1} req/s",
            self.failed,
            now.in_flight,
            per_second(self.ended - ended_then)
        );
        if streamed {
            figures += &format!(", {:.0} chunks/s", per_second(now.token_events - then.token_events));
        }
        if let Some(latencies) = self.latencies.as_ref().filter(|latencies| !latencies.is_empty()) {
            let [median, tail] = [0.5, 0.99].map(|quantile| latencies.value_at_quantile(quantile) as f64 / 1e3);
            figures += &format!(", {} p50 {median:.0} p99 {tail:.0} ms", if streamed { "TTFT" } else { "E2EL" });
        }
        figures
    }

    fn print_line(&self, streamed: bool) {
        let of = self.requests.map(|requests| format!("/{requests}")).unwrap_or_default();
        let elapsed_s = self.recent.back().map_or(0.0, |(activity, _)| activity.elapsed.as_secs());
        tell(format_args!("{} {elapsed_s:.0} s: {}{of} done, {}", self.name, self.ended, self.figures(streamed)));
    }
}
