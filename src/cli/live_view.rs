//! The lines that a terminal shows below its scrollback while a run goes on.

use super::course::{Course, Moment, Rates};
use crate::words::{printable, rounded, time_words};

const LEVELS: [char; 8] = ['▁', '▂', '▃', '▄', '▅', '▆', '▇', '█'];
const BAR_WIDTH: usize = 24;
const LABEL_WIDTH: usize = 17;
const FIGURE_WIDTH: usize = 7;
const EARLIER_RUNS_SHOWN: usize = 5;

pub struct LiveView<'a> {
    pub name: &'a str,
    pub course: &'a Course,
    pub is_streamed: bool,
    /// A line for each run of a study or suite that has ended.
    pub earlier_runs: &'a [String],
}

type Figure = fn(&Moment, &Rates) -> Option<f64>;

const OF_STREAMS: [(&str, Figure); 5] = [
    ("Output tok/s", |_, rates| Some(rates.tokens_per_s)),
    ("TTFT ms", |_, rates| rates.ttft_ms),
    ("TPOT ms", |_, rates| rates.tpot_ms),
    ("In flight", |moment, _| Some(moment.activity.in_flight as f64)),
    ("  no token yet", |moment, _| Some(moment.activity.unanswered() as f64)),
];
const OF_WHOLE_REPLIES: [(&str, Figure); 3] = [
    ("Requests/s", |_, rates| Some(rates.requests_per_s)),
    ("Latency ms", |_, rates| rates.ttft_ms),
    ("In flight", |moment, _| Some(moment.activity.in_flight as f64)),
];
const OF_THE_SERVER: [(&str, Figure); 2] = [
    ("Server's queue", |moment, _| moment.server.waiting),
    ("Its KV cache %", |moment, _| moment.server.kv_cache_percent),
];

impl LiveView<'_> {
    /// None is as wide as the terminal, and the least important go first where it is too low.
    pub fn lines(&self, columns: usize, rows: usize) -> Vec<String> {
        let course = self.course;
        let mut lines = vec![self.heading(columns)];
        let own = if self.is_streamed { &OF_STREAMS[..] } else { &OF_WHOLE_REPLIES[..] };
        lines.extend(own.iter().chain(&OF_THE_SERVER).filter_map(|&(label, figure)| self.row(label, figure, columns)));
        lines.extend(
            course.last_failure.iter().map(|last| printable(&format!("! {} failed; the last: {last}", course.failed))),
        );
        lines.extend(course.signs.in_words().map(|sign| format!("! {sign}")));
        lines.extend(self.earlier_runs.first().map(|_| "So far:".into()));
        lines.extend(self.earlier_runs.iter().rev().take(EARLIER_RUNS_SHOWN).rev().map(|run| format!("  {run}")));
        lines.truncate(rows.saturating_sub(1).max(1));
        lines.iter().map(|line| console::truncate_str(line, columns.saturating_sub(1), "").into()).collect()
    }

    fn heading(&self, columns: usize) -> String {
        let Course { now, requests, .. } = self.course;
        let elapsed_s = now.activity.elapsed.as_secs();
        let left_s = self.course.seconds_left();
        let of = requests.map(|requests| format!("/{requests}")).unwrap_or_default();
        let left = left_s.map(|seconds| format!(", about {} left", time_words(seconds))).unwrap_or_default();
        let words = format!("{}{of} done in {}{left}", now.done, time_words(elapsed_s));
        let by_count = requests.map(|requests| now.done as f64 / requests.max(1) as f64);
        let share = by_count.or(left_s.map(|left_s| elapsed_s / (elapsed_s + left_s))).unwrap_or(0.0);
        let width = columns.saturating_sub(self.name.len() + words.len() + 5).min(BAR_WIDTH);
        format!("{} [{:<width$}] {words}", self.name, "=".repeat((share.min(1.0) * width as f64) as usize))
    }

    /// `None` for a figure that the run has never had.
    fn row(&self, label: &str, figure: Figure, columns: usize) -> Option<String> {
        let course = self.course;
        let present = figure(&course.now, &course.recent_rates());
        let past = Vec::from_iter(course.moments.array_windows().map(|[from, to]| figure(to, &course.rates(from, to))));
        let highest = past.iter().flatten().copied().chain(present).reduce(f64::max)?;
        let level = |figure: f64| {
            LEVELS[(figure / highest.max(f64::MIN_POSITIVE) * (LEVELS.len() - 1) as f64).round() as usize]
        };
        let room = columns.saturating_sub(LABEL_WIDTH + FIGURE_WIDTH + 3);
        let line =
            String::from_iter(past[past.len().saturating_sub(room)..].iter().map(|figure| figure.map_or(' ', level)));
        let shown = match present {
            Some(count) if count.fract() == 0.0 && count < 100.0 => count.to_string(),
            other => other.map_or("-".into(), rounded),
        };
        Some(format!("{label:<LABEL_WIDTH$}{shown:>FIGURE_WIDTH$}  {line}"))
    }
}
