//! Progress on stderr: a live view on a terminal, and plain lines elsewhere.

use super::bar::{LINE_EVERY, terminal_bar};
use super::course::Course;
use super::downloads::Downloads;
use super::live_view::LiveView;
use super::terminal::tell;
use crate::analysis::Latency;
use crate::hub::Watcher;
use crate::load::Activity;
use crate::record::{Nanos, Record, ServerSample};
use crate::render::{PageFiles, console};
use crate::results::AnalysedRun;
use crate::run::{Event, Observer};
use crate::settings::RunSpec;
use crate::words::{listed, printable, rounded, time_words};
use indicatif::ProgressBar;
use std::collections::{HashMap, HashSet};
use std::sync::{Arc, Mutex};

const DRAW_EVERY: Nanos = Nanos::millis(250);
/// A plain line tells of the requests with no token yet once one has waited this long.
const NOTABLE_WAIT: Nanos = Nanos::millis(1_000);

#[derive(Default)]
pub struct Progress {
    silent: bool,
    streamed: bool,
    stage: Option<Stage>,
    /// Which of several runs it is.
    label: String,
    /// Notes that each of those runs would repeat.
    shown_notes: HashSet<String>,
    /// One line for each of them that has ended.
    earlier_runs: Vec<String>,
    pub pages: PageFiles,
    /// Where they are kept: the runs' summaries, by their names.
    pub summaries: Option<HashMap<String, String>>,
}

struct Stage {
    name: String,
    /// It only moves the cursor, and sets no mode. So even a kill leaves the terminal as it was.
    view: Option<ProgressBar>,
    course: Course,
    next_shown: Nanos,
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
            Event::StageBegan { name, requests, schedule } => self.begin(name, Course::new(requests, schedule)),
            Event::RequestsEnded { records, activity, server } => self.advance(records, activity, server),
            Event::StageEnded => self.end(),
            Event::RunEnded { run, .. } => {
                self.earlier_runs.push(in_one_line(run));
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
        let view = self.stage.as_ref().and_then(|stage| stage.view.as_ref());
        view.map_or_else(|| tell(words), |view| view.suspend(|| tell(words)));
    }

    fn begin(&mut self, name: &str, course: Course) {
        if !self.silent {
            let view = terminal_bar("", None, "{msg}");
            let next_shown = if view.is_some() { Nanos::ZERO } else { LINE_EVERY };
            self.stage = Some(Stage { name: format!("{}{name}", self.label), view, course, next_shown });
        }
    }

    fn advance(&mut self, ended: &[Record], activity: Activity, server: Option<ServerSample>) {
        let first_failure =
            ended.iter().find(|record| record.failed()).and_then(|record| record.reply.failure.as_ref());
        if let Some(failure) =
            first_failure.filter(|_| self.stage.as_ref().is_some_and(|stage| stage.course.failed == 0))
        {
            self.say(&format!("first failure: {failure}"));
        }
        let Some(stage) = &mut self.stage else { return };
        stage.course.advance(ended, activity, server);
        if activity.elapsed < stage.next_shown {
            return;
        }
        stage.next_shown = activity.elapsed + if stage.view.is_some() { DRAW_EVERY } else { LINE_EVERY };
        let Stage { name, view: Some(view), course, .. } = stage else { return tell(stage.line(self.streamed)) };
        let (rows, columns) = ::console::Term::stderr().size();
        let live = LiveView { name, course, is_streamed: self.streamed, earlier_runs: &self.earlier_runs };
        view.set_message(live.lines(columns.into(), rows.into()).join("\n"));
    }

    fn end(&mut self) {
        let Some(stage) = self.stage.take() else { return };
        stage.view.iter().for_each(ProgressBar::finish_and_clear);
        if self.label.is_empty() && (stage.view.is_none() || stage.course.cancelled > 0) {
            tell(stage.line(self.streamed));
        }
    }
}

impl Stage {
    fn line(&self, streamed: bool) -> String {
        let course = &self.course;
        let activity = course.now.activity;
        let rates = course.recent_rates();
        let of = course.requests.map(|requests| format!("/{requests}")).unwrap_or_default();
        let mut parts = vec![format!("{}{of} done", course.now.done), format!("{} failed", course.failed)];
        parts.extend((course.cancelled > 0).then(|| format!("{} cancelled", course.cancelled)));
        parts.extend([format!("{} in flight", activity.in_flight), format!("{:.1} req/s", rates.requests_per_s)]);
        parts.extend(streamed.then(|| format!("{:.0} chunks/s", rates.events_per_s)));
        if let Some(latencies) = course.latencies.as_ref().filter(|latencies| !latencies.is_empty()) {
            let [median, tail] = [0.5, 0.99].map(|quantile| latencies.value_at_quantile(quantile) as f64 / 1e3);
            parts.push(format!("{} p50 {median:.0} p99 {tail:.0} ms", if streamed { "TTFT" } else { "E2EL" }));
        }
        let wait = course.now.longest_wait;
        if wait >= NOTABLE_WAIT {
            parts.push(format!("{} with no token yet, one for {}", activity.unanswered(), time_words(wait.as_secs())));
        }
        let left_s = course.seconds_left().filter(|_| !activity.is_over && course.cancelled == 0);
        parts.extend(left_s.map(|seconds| format!("about {} left", time_words(seconds))));
        format!("{} {:.0} s: {}", self.name, activity.elapsed.as_secs(), listed(parts))
    }
}

fn in_one_line(AnalysedRun { setup, summary, .. }: &AnalysedRun) -> String {
    let median = |latency: Latency| {
        Some(format!("{} {} ms", latency.name(), rounded(summary.latencies.get(&latency)?.median_ms)))
    };
    let served = summary.output_throughput().map(|tokens| format!("{} tok/s", rounded(tokens)));
    let figures = listed([served, median(Latency::Ttft), median(Latency::Tpot)].into_iter().flatten());
    printable(&format!("{}: {figures}", setup.suite.as_ref().map_or("", |part| &part.name)))
}
