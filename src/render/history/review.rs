//! What the history has to say: as text, Markdown, HTML and JSON.

use crate::history::{FoundChange, Gaps, Kind, Known, Review, Trend};
use crate::render::html::{Chart, ChartSeries, Html, Mark, Scale};
use crate::render::page::Page;
use crate::render::table::Table;
use crate::words::{SIMULATED, decimal, percent, printable};
use serde_json::{Value, json};
use std::io::{self, Write};

const SPARKS: [char; 8] = ['▁', '▂', '▃', '▄', '▅', '▆', '▇', '█'];
const SPARK_POINTS: usize = 30;
/// A spark line spans at least this share of its figure, so that noise looks flat.
const LEAST_SPARK_SPAN: f64 = 0.1;
const MOST_FAILURES: usize = 20;
const CHARTS_KEY: &str = "Grey lines are the levels found. A red dot starts a regression that stands, an amber \
    one is suspect, and a grey one below the line failed. Point at a dot for its commit.";
/// The newest so many points of a chart have dots, which name their commits.
const MOST_DOTS: usize = 100;
/// Failed commits are drawn at this share of the lowest figure.
const BELOW_THE_LINE: f64 = 0.97;

impl Review<'_> {
    /// What needs attention.
    pub fn check_page(&self, gaps: &Gaps) -> Page {
        let tables =
            self.change_tables(|kind| kind <= Kind::MethodChanged).chain([self.unconfirmed(), self.failures()]);
        let is_open = !gaps.is_empty() && self.regressions().next().is_none() && self.method_changes().next().is_none();
        let verdict = if is_open { "No regression is shown, but one is not ruled out.".into() } else { self.verdict() };
        Page::new("Performance history", verdict, tables.collect(), [self.remarks(), gaps.in_words()].concat())
    }

    pub fn show_page(&self) -> Page {
        let tables = [self.latest()]
            .into_iter()
            .chain(self.change_tables(|_| true))
            .chain([self.unconfirmed(), self.failures()]);
        Page::new("Performance history", self.verdict(), tables.collect(), self.remarks())
    }

    fn verdict(&self) -> String {
        let mut causes: Vec<_> = self.regressions().map(|finding| finding.likeliest).collect();
        causes.sort_unstable();
        causes.dedup();
        let judged = self.trends.iter().filter(|t| t.can_be_judged()).count();
        let smallest = self.sensitivity.smallest_change;
        let surest = self.regressions().min_by_key(|finding| finding.last - finding.after);
        if let (None, Some(finding)) = (surest, self.method_changes().next()) {
            return format!(
                "A change {} came with a new version of tokpace's method, so it may be a correction and not the engine's. \
                 Measure the commits before it again (--again), or accept it.",
                self.culprit(finding)
            );
        }
        match (surest, causes.len()) {
            (Some(finding), 1) => format!("A regression stands {}.", self.culprit(finding)),
            (Some(_), count) => format!("Regressions stand at {count} commits."),
            (None, _) if judged == 0 => {
                "There is too little history to find a change: a series needs 6 commits.".into()
            }
            (None, _) => {
                format!(
                    "No regression of {}% or more stands. Trends checked: {judged}.",
                    (smallest * 1e6).round() / 1e4
                )
            }
        }
    }

    fn remarks(&self) -> Vec<String> {
        let count = |kind| self.findings.iter().filter(|finding| finding.kind == kind).count();
        let short = self.trends.iter().filter(|trend| !trend.can_be_judged()).count();
        let doubts = self.trends.iter().filter_map(|trend| {
            let (place, _) = trend.suspect.last().filter(|(place, _)| Some(*place) == trend.newest_place())?;
            Some((&trend.name, trend.doubt_at(*place)))
        });
        let first_doubt = doubts.clone().find(|(_, doubt)| !doubt.is_empty());
        let counts = [
            (count(Kind::Accepted), "Accepted regressions"),
            (count(Kind::Undone), "Regressions that were undone"),
            (count(Kind::Improvement), "Improvements"),
            (if short < self.trends.len() { short } else { 0 }, "Trends too short to judge"),
            (doubts.count(), "Trends whose newest figure is suspect"),
        ];
        let counts = counts.iter().filter(|(count, _)| *count > 0).map(|(count, what)| format!("{what}: {count}"));
        let is_simulated = self.trends.iter().any(|trend| trend.series.conditions.get("simulated").is_some());
        let doubt = first_doubt.map(|(name, doubt)| printable(&format!("The first of those, {name}: {doubt}")));
        counts.chain(doubt).chain(is_simulated.then(|| SIMULATED.into())).collect()
    }

    /// One for each commit or range.
    fn change_tables(&self, wanted: fn(Kind) -> bool) -> impl Iterator<Item = Table> {
        let groups =
            self.findings.chunk_by(|one, next| (one.kind, one.after, one.last) == (next.kind, next.after, next.last));
        groups.filter(move |group| wanted(group[0].kind)).map(|group| {
            let kind = match group[0].kind {
                Kind::Regression => "Regression",
                Kind::MethodChanged => "Change with tokpace's method",
                Kind::Accepted => "Accepted regression",
                Kind::Undone => "Regression, since undone,",
                Kind::Improvement => "Improvement",
            };
            let mut table = Table::new(format!("{kind} {}", self.culprit(&group[0])), "");
            let rows = || group.iter().map(|finding| (finding, &self.trends[finding.trend], finding.change.shift));
            table.add("Test", false, rows().map(|(_, trend, _)| Some(trend.name.clone())));
            table.add("Figure", false, rows().map(|(_, trend, _)| Some(trend.figure.to_string())));
            table.add("Before", true, rows().map(|(finding, ..)| Some(decimal(finding.change.before))));
            table.add("After", true, rows().map(|(finding, ..)| Some(decimal(finding.change.after))));
            table.add("Change", true, rows().map(|(.., shift)| Some(percent(shift.size))));
            table.add(
                "95% interval",
                true,
                rows().map(|(.., s)| s.size.is_finite().then(|| format!("{} to {}", percent(s.low), percent(s.high)))),
            );
            table.add("Moved most", false, group.iter().map(|finding| self.moved_part(finding)));
            let causes = |finding| Some(self.other_causes(finding).join("; ")).filter(|causes| !causes.is_empty());
            table.add("Also changed", false, group.iter().map(causes));
            let reason = |finding: &FoundChange| {
                finding.acceptance.map(|a| a.reason.clone()).filter(|reason| !reason.is_empty())
            };
            table.add("Reason", false, group.iter().map(reason));
            table
        })
    }

    fn unconfirmed(&self) -> Table {
        let newest = self.trends.iter().filter_map(|trend| Some((trend, trend.levels.unconfirmed?)));
        let rows: Vec<_> =
            newest.filter(|(trend, (_, change))| trend.can_be_judged() && trend.figure.is_worse(*change)).collect();
        let mut table = Table::new("Worse of late, but not yet told from an outlier", "");
        table.add("Test", false, rows.iter().map(|(trend, _)| Some(trend.name.clone())));
        table.add("Figure", false, rows.iter().map(|(trend, _)| Some(trend.figure.to_string())));
        table.add("Change", true, rows.iter().map(|(_, (_, change))| Some(percent(*change))));
        table.add(
            "Since",
            false,
            rows.iter().map(|(trend, (at, _))| Some(self.commit(trend.points[*at].0).in_words())),
        );
        table
    }

    fn failed_commits(&self) -> impl DoubleEndedIterator<Item = &Known> + Clone {
        self.history.commits.iter().filter(|known| !known.failures.is_empty() && self.is_in_scope(&known.commit))
    }

    fn failures(&self) -> Table {
        let count = self.failed_commits().count();
        let newest = self.failed_commits().rev().take(MOST_FAILURES);
        let title = if count > MOST_FAILURES {
            format!("The newest of {count} failed commits")
        } else {
            "Failed commits".into()
        };
        let reason = |known: &Known| {
            let more =
                Some(known.failures.len() - 1).filter(|&more| more > 0).map(|more| format!(" (and {more} more)"));
            Some(known.failures[0].in_words() + &more.unwrap_or_default())
        };
        let mut table = Table::new(title, "");
        table.add("Commit", false, newest.clone().map(|known| Some(known.commit.in_words())));
        table.add("Reason", false, newest.map(reason));
        table
    }

    fn latest(&self) -> Table {
        let trends = || self.trends.iter();
        let mut table = Table::new("Trends", "");
        let is_first = |place: usize| place == 0 || self.trends[place - 1].name != self.trends[place].name;
        table.add(
            "Test",
            false,
            trends().enumerate().map(|(place, trend)| is_first(place).then(|| trend.name.clone())),
        );
        table.add("Figure", false, trends().map(|trend| Some(trend.figure.to_string())));
        table.add("Commits", true, trends().map(|trend| Some(trend.points.len().to_string())));
        let has_suspects = trends().any(|trend| !trend.suspect.is_empty());
        table.add("Suspect", true, trends().map(|trend| has_suspects.then(|| trend.suspect.len().to_string())));
        table.add("Latest", true, trends().map(|trend| trend.points.last().map(|point| decimal(point.1))));
        table.add("Lately", false, trends().map(spark_line));
        table
    }

    pub fn html(&self, out: &mut dyn Write) -> io::Result<()> {
        let section = |trends: &[Trend]| {
            let facts =
                trends[0].series.conditions.0.iter().map(|(name, value)| [name, value].map(|text| printable(text)));
            let charts: Vec<_> = trends.iter().filter_map(|trend| self.chart(trend)).collect();
            json!({"name": printable(&trends[0].name), "facts": facts.collect::<Vec<_>>(), "charts": charts})
        };
        let sections =
            self.trends.chunk_by(|one, next| std::ptr::eq(one.series, next.series) && one.branch == next.branch);
        let page = self.show_page();
        let is_judged = self.trends.iter().any(Trend::can_be_judged);
        let tone = if self.regressions().next().is_some() {
            "bad"
        } else if is_judged && self.method_changes().next().is_none() {
            "good"
        } else {
            "doubtful"
        };
        let values = json!({
            "verdict": page.verdict,
            "tone": tone,
            "remarks": page.remarks,
            "tables": page.tables.get(1..).filter(|_| !self.trends.is_empty()).unwrap_or(&page.tables),
        });
        let mut html = Html::open(out, page.title)?;
        html.add(include_str!("page.html"), values)?;
        html.add_each(include_str!("trends.html"), sections.map(section))?;
        html.add_note(CHARTS_KEY)?;
        html.close()
    }

    fn chart(&self, trend: &Trend) -> Option<Chart> {
        let line = &self.lines[trend.branch];
        let at = |place: usize| line.partition_point(|&other| other <= place) as f64;
        let dotted = |class: &str, mark, points: &[(usize, f64)], mark_words: &str| {
            let tip = |&(place, figure): &(usize, f64)| {
                let commit = self.commit(place);
                let tags: String = commit.tags.iter().map(|tag| format!(", {tag}")).collect();
                printable(&format!(
                    "{}{mark_words}: {}, {:.10}{tags}",
                    decimal(figure),
                    commit.in_words(),
                    commit.time.to_string()
                ))
            };
            let points = &points[points.len().saturating_sub(MOST_DOTS)..];
            let line =
                ChartSeries::new(class, mark, points.iter().map(|&(place, figure)| (at(place), figure)).collect());
            ChartSeries { tips: points.iter().map(tip).collect(), ..line }
        };
        let levels = trend
            .levels
            .levels
            .iter()
            .flat_map(|(span, level)| [span.start, span.end - 1].map(|p| (at(trend.points[p].0), *level)));
        let worse = self.regressions().filter(|finding| std::ptr::eq(&self.trends[finding.trend], trend));
        let worse: Vec<_> = worse.map(|finding| trend.points[finding.change.at]).collect();
        let suspect = as_measured(trend);
        let least = trend.points.iter().chain(&suspect).map(|point| point.1).reduce(f64::min)?;
        let failed = line.iter().filter(|&&place| !self.history.commits[place].failures.is_empty());
        let failed: Vec<usize> = failed.rev().take(MOST_FAILURES).copied().collect();
        let failed = ChartSeries {
            tips: failed.iter().map(|&place| format!("failed: {}", self.commit(place).in_words())).collect(),
            ..ChartSeries::new(
                "c7",
                Mark::Dots,
                failed.iter().map(|&place| (at(place), least * BELOW_THE_LINE)).collect(),
            )
        };
        let lines = vec![
            failed,
            ChartSeries::new(
                "c0 thin",
                Mark::Line,
                trend.points.iter().map(|&(place, figure)| (at(place), figure)).collect(),
            ),
            ChartSeries::new("c7", Mark::Strokes, levels.collect()),
            dotted("c0", Mark::Dots, &trend.points, ""),
            dotted("doubtful", Mark::Dots, &suspect, " (suspect)"),
            dotted("bad", Mark::Dots, &worse, " (regression)"),
        ];
        let better = if trend.figure.is_higher_better() { "higher is better" } else { "lower is better" };
        let across = ("commits, oldest first, by their dates", Scale::UpTo(line.len() as f64));
        let date = |number: f64| {
            let place = line.get((number as usize).checked_sub(1).filter(|_| number.fract() == 0.0)?)?;
            Some(self.commit(*place).time.strftime("%b %-d").to_string())
        };
        Chart::new(trend.figure.to_string(), across, (better, Scale::Close), lines)
            .map(|chart| chart.with_x_words(date))
    }

    /// With `with_points`, also the whole history that is in scope.
    pub fn json(&self, with_points: bool) -> Value {
        let id = |place: usize| &self.commit(place).id;
        let change = |finding: &FoundChange| {
            let trend = &self.trends[finding.trend];
            let shift = finding.change.shift;
            json!({
                "kind": finding.kind, "test": trend.series.test, "series": trend.series.id(), "branch": trend.branch,
                "figure": trend.figure, "commit": id(finding.likeliest), "after_commit": id(finding.after),
                "last_commit": id(finding.last), "before": finding.change.before, "after": finding.change.after,
                "change": shift.size, "interval": [shift.low, shift.high], "moved": self.moved_part(finding),
            })
        };
        let failed = self.failed_commits().map(|known| json!({"commit": known.commit.id, "failures": known.failures}));
        let mut all =
            json!({"changes": Value::from_iter(self.findings.iter().map(change)), "failed": Value::from_iter(failed)});
        if with_points {
            let points = |points: &[(usize, f64)]| {
                Value::from_iter(points.iter().map(|&(place, figure)| json!([id(place), figure])))
            };
            let trend = |trend: &Trend| {
                json!({
                    "test": trend.series.test, "series": trend.series.id(), "conditions": trend.series.conditions,
                    "branch": trend.branch, "figure": trend.figure, "points": points(&trend.points), "suspect": points(&as_measured(trend)),
                })
            };
            all["trends"] = self.trends.iter().map(trend).collect();
            all["commits"] = self
                .history
                .commits
                .iter()
                .map(|known| &known.commit)
                .filter(|c| self.is_in_scope(c))
                .map(|c| json!(c))
                .collect();
        }
        all
    }
}

/// Its doubted points.
fn as_measured(trend: &Trend) -> Vec<(usize, f64)> {
    trend.suspect.iter().map(|(place, reading)| (*place, reading.value)).collect()
}

fn spark_line(trend: &Trend) -> Option<String> {
    let figures = trend.points[trend.points.len().saturating_sub(SPARK_POINTS)..].iter().map(|point| point.1);
    let least = figures.clone().reduce(f64::min)?;
    let most = figures.clone().reduce(f64::max)?;
    let span = (most - least).max(most * LEAST_SPARK_SPAN);
    Some(figures.map(|figure| SPARKS[(((figure - least) / span * 8.0) as usize).min(SPARKS.len() - 1)]).collect())
}
