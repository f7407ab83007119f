//! Throughput and latency against load, and the knee between them.

use super::{Conclusion, Measured, Repeats, cost_of_a_million, dotted, named, share_words};
use crate::analysis::{Finding, Interval, has_too_few_samples, percentile_name};
use crate::report::pages::{main_figure, rounded};
use crate::report::{Chart, Mark, Page, Scale, Table, Tone, Trust, decimal};
use crate::settings::Vary;
use serde_json::{Value, json};

/// Beyond the knee, 1% more throughput costs over this many percent of latency. A simple queue has it at 80% of its limit.
const THROUGHPUT_WEIGHT: i32 = 4;
const BAR_WIDTH: f64 = 12.0;
const LATENCIES: [(&str, &str); 3] = [("ttft", "TTFT"), ("tpot", "TPOT"), ("e2el", "E2EL")];

pub struct Curve {
    pub vary: Vary,
    /// From the lowest load up.
    pub points: Vec<(f64, Repeats)>,
    pub percents: Vec<f64>,
    pub cost_per_hour: Option<f64>,
}

#[derive(Clone, Copy)]
struct Point<'a> {
    load: f64,
    repeats: &'a Repeats,
}

impl Point<'_> {
    /// As `Measured::figure` has it.
    fn figure(self, name: &str) -> Option<f64> {
        self.stated(&self.repeats.runs[0].as_felt(name))
    }

    /// Under this very key in its results.
    fn stated(self, name: &str) -> Option<f64> {
        self.repeats.mean(|run| run.saved.figure(name)).map(|(mean, _)| mean)
    }

    /// Between its runs, or else within its one.
    fn interval(self, name: &str) -> Option<Interval> {
        match &self.repeats.runs[..] {
            [run] => run.saved.interval(name),
            _ => self.repeats.mean(|run| run.saved.figure(name))?.1,
        }
    }

    fn finding(self) -> Finding {
        self.repeats.runs.iter().map(|run| run.standing.finding).max().unwrap_or(Finding::KeptUp)
    }

    fn trust(self) -> Option<Trust> {
        self.repeats.runs.iter().map(|run| run.saved.trust).max()
    }

    fn is_good(&self) -> bool {
        self.finding() == Finding::KeptUp && self.repeats.invalid().is_none()
    }
}

impl Curve {
    fn points(&self) -> impl Iterator<Item = Point<'_>> + Clone {
        self.points
            .iter()
            .filter(|(_, repeats)| !repeats.runs.is_empty())
            .map(|(load, repeats)| Point { load: *load, repeats })
    }

    /// The most throughput for its latency, by Kleinrock's generalised power. It is no knee until a higher load has done worse.
    fn knee(&self, main: &str) -> Option<Point<'_>> {
        let power = |point: &Point| Some(point.figure(main)?.powi(THROUGHPUT_WEIGHT) / point.figure("mean_e2el_ms")?);
        let good = self.points().filter(Point::is_good).filter_map(|point| Some((point, power(&point)?)));
        let (knee, _) = good.max_by(|one, other| one.1.total_cmp(&other.1))?;
        let is_the_servers = |point: Point| match point.finding() {
            Finding::RateLimited | Finding::ClientLimit => false,
            Finding::TooShort => self.vary == Vary::Rate && power(&point) < power(&knee),
            _ => true,
        };
        self.points().any(|point| point.load > knee.load && is_the_servers(point)).then_some(knee)
    }

    fn cost(&self, point: Point, throughput: &str) -> Option<f64> {
        cost_of_a_million(self.cost_per_hour, point.figure(throughput))
    }

    fn verdict(&self, (main, unit): (&str, &str), knee: Option<Point>, peak: Option<Point>) -> String {
        let describe = |point: Point| {
            let times =
                [("median_ttft_ms", "TTFT"), ("median_tpot_ms", "TPOT"), ("median_e2el_ms", "E2EL")].into_iter();
            let times =
                times.filter_map(|(key, name)| Some(format!(", median {name} {} ms", rounded(point.figure(key)?))));
            let cost = self
                .cost(point, "output_throughput")
                .map(|cost| format!(", {} for a million output tokens", decimal(cost)));
            let figure = rounded(point.figure(main).unwrap_or_default());
            format!("{}: {figure} {unit}{}", self.vary.words(point.load), times.take(2).chain(cost).collect::<String>())
        };
        let Some(peak) = peak else {
            let first = self
                .points()
                .next()
                .map(|point| format!(" At {}, {}.", self.vary.words(point.load), point.finding().words()));
            return format!("At no load was the server seen to keep up.{}", first.unwrap_or_default());
        };
        match knee {
            None => format!("No knee was reached. The highest throughput is at {}.", describe(peak)),
            Some(knee) => {
                let is_open_below = self.points().all(|point| point.load >= knee.load)
                    && (self.vary, knee.load) != (Vary::Concurrency, 1.0);
                let place = if is_open_below { "at or below" } else { "at" };
                let gain =
                    peak.figure(main).zip(knee.figure(main)).filter(|_| peak.load > knee.load).map(|(most, its)| {
                        format!(
                            " More load adds at most {:.0}%, at {}.",
                            (most / its - 1.0) * 100.0,
                            self.vary.words(peak.load)
                        )
                    });
                format!("The knee is {place} {}.{}", describe(knee), gain.unwrap_or_default())
            }
        }
    }

    fn table(&self, main: &str, knee: Option<Point>) -> Table {
        let note = "TTFT and E2EL at a set rate count from when a request was due. Latencies leave failed requests out. \
                    † has too few samples to trust.";
        let (mut table, points) = (Table::new("Load curve", note), || self.points());
        let heading = if self.vary == Vary::Rate { "Rate (req/s)" } else { "Streams" };
        table.add(heading, true, points().map(|point| Some(point.load.to_string())));
        table.add("Served (req/s)", true, points().map(|point| point.figure("request_throughput").map(decimal)));
        table.add("Output (tok/s)", true, points().map(|point| point.figure("output_throughput").map(rounded)));
        let most = points().filter_map(|point| point.figure(main)).fold(f64::MIN_POSITIVE, f64::max);
        table.add(
            "",
            false,
            points().map(|point| Some("█".repeat((point.figure(main)? / most * BAR_WIDTH).round() as usize))),
        );
        let within =
            |point: Point| Some(format!("{:.1}%", point.interval(main)?.precision(point.figure(main)?) * 100.0));
        table.add("Within (95%)", true, points().map(|point| within(point).filter(|_| point.repeats.runs.len() > 1)));
        let is_streamed = points().any(|point| point.figure("median_ttft_ms").is_some());
        for (key, name) in LATENCIES.into_iter().filter(|(key, _)| is_streamed != (*key == "e2el")) {
            table.add(
                &format!("{name} (median ms)"),
                true,
                points().map(|point| point.figure(&format!("median_{key}_ms")).map(rounded)),
            );
            for &percent in self.percents.iter().filter(|&&percent| percent != 50.0) {
                let cell = |point: Point| {
                    let mark = if has_too_few_samples(point.figure("completed")?, percent) { "†" } else { "" };
                    Some(rounded(point.figure(&format!("{}_{key}_ms", percentile_name(percent)))?) + mark)
                };
                table.add(&format!("{name} ({} ms)", percentile_name(percent)), true, points().map(cell));
            }
        }
        table.add("In SLO", true, points().map(|point| point.figure("good_share").map(share_words)));
        let has_failures = points().any(|point| point.figure("failed") > Some(0.0));
        table.add(
            "Failed",
            true,
            points().map(|point| point.figure("error_rate").filter(|_| has_failures).map(share_words)),
        );
        table.add("Cost (1M out)", true, points().map(|point| self.cost(point, "output_throughput").map(decimal)));
        table.add(
            "Cost (1M in+out)",
            true,
            points().map(|point| self.cost(point, "total_token_throughput").map(decimal)),
        );
        let finding = |point: Point| {
            let marks = [
                knee.filter(|knee| knee.load == point.load).map(|_| "knee"),
                Some(point.finding()).filter(|&finding| finding != Finding::KeptUp).map(Finding::words),
                (point.trust() == Some(Trust::Suspect)).then_some("suspect"),
            ];
            Some(Vec::from_iter(marks.into_iter().flatten()).join("; ")).filter(|words| !words.is_empty())
        };
        table.add("Finding", false, points().map(finding));
        table
    }

    fn charts(&self, (main, unit): (&str, &'static str), knee: Option<Point>) -> Vec<Chart> {
        type Axis<'a> = &'a dyn Fn(Point) -> Option<f64>;
        let chart = |title: &str, across, x: Axis, up, ys: &[(Mark, Axis)]| {
            let line = |class, mark, y: Axis, points: Vec<Point>| {
                let tip = |point: Point| format!("{}, {}", self.vary.words(point.load), point.finding().words());
                dotted(class, mark, points.into_iter().filter_map(|point| Some((tip(point), (x(point)?, y(point)?)))))
            };
            let mut lines: Vec<_> = ys.iter().map(|&(mark, y)| line("c0", mark, y, self.points().collect())).collect();
            lines.push(line("bad", Mark::Dots, ys[0].1, self.points().filter(|point| !point.is_good()).collect()));
            lines.push(line("good ring", Mark::Dots, ys[0].1, Vec::from_iter(knee)));
            let mut chart = Chart::new(title, across, up, lines)?;
            chart.key.extend(knee.map(|_| ("good".into(), "knee".into())));
            chart
                .key
                .extend(self.points().any(|point| !point.is_good()).then(|| ("bad".into(), "did not keep up".into())));
            Some(chart)
        };
        let (load, served) =
            (|point: Point| Some(point.load).filter(|load| load.is_finite()), |point: Point| point.figure(main));
        let by_load = (if self.vary == Vary::Rate { "requests offered a second" } else { "streams" }, Scale::FromZero);
        let tail = percentile_name(self.percents.last().copied().unwrap_or(99.0));
        let latency = |(key, name): (&str, &str)| {
            let [median, slowest] =
                ["median", &tail].map(|statistic| move |point: Point| point.figure(&format!("{statistic}_{key}_ms")));
            let title = format!("{name}: median, and {tail} dashed");
            chart(
                &title,
                (unit, Scale::FromZero),
                &served,
                ("ms", Scale::LogIfWide),
                &[(Mark::Line, &median), (Mark::Dashes, &slowest)],
            )
        };
        let cost = |point: Point| self.cost(point, "output_throughput");
        let throughput = chart("Throughput", by_load, &load, (unit, Scale::FromZero), &[(Mark::Line, &served)]);
        let cost =
            chart("Cost of a million output tokens", by_load, &load, ("", Scale::LogIfWide), &[(Mark::Line, &cost)]);
        [throughput].into_iter().chain(LATENCIES.map(latency)).chain([cost]).flatten().collect()
    }

    pub fn conclusion(&self) -> Option<Conclusion> {
        let first = &self.points().next()?.repeats.runs[0];
        let (main, unit) = main_figure(&first.saved);
        let (knee, served) = (self.knee(main), |point: &Point| point.figure(main).unwrap_or_default());
        let peak = self.points().filter(Point::is_good).max_by(|one, other| served(one).total_cmp(&served(other)));
        let load = |load: f64| if load.is_finite() { json!(load) } else { json!("inf") };
        let facts = |point: Point| {
            let run = &point.repeats.runs[0];
            let names =
                Vec::from_iter(run.saved.figure_names().into_iter().flat_map(|name| [run.as_felt(&name), name]));
            json!({
                "load": load(point.load),
                "finding": point.finding(),
                "verdict": point.trust(),
                "figures": Value::from_iter(names.iter().map(|name| (name, json!(point.stated(name))))),
                "intervals": Value::from_iter(names.iter().map(|name| (name, json!(point.interval(name).map(Interval::ends))))),
                "error_rate": point.figure("error_rate"),
                "attainment": point.figure("good_share"),
                "cost_per_million_output_tokens": self.cost(point, "output_throughput"),
                "cost_per_million_tokens": self.cost(point, "total_token_throughput"),
                "results": Value::from_iter(point.repeats.runs.iter().map(Measured::file)),
            })
        };
        let facts = json!({
            "vary": self.vary,
            "knee": knee.map(|knee| load(knee.load)),
            "peak": peak.map(|peak| load(peak.load)),
            "points": Value::from_iter(self.points().map(facts)),
        });
        let first_with =
            |finding| self.points().find(|point| point.finding() == finding).map(|point| self.vary.words(point.load));
        let client = first_with(Finding::ClientLimit)
            .map(|load| format!("At {load} the client was the limit, not the server; give it more cores or files."));
        let limited = first_with(Finding::RateLimited)
            .map(|load| format!("At {load} a rate limit (429) turned requests away. That is not saturation."));
        let short = first_with(Finding::TooShort).map(|load| match self.vary {
            Vary::Rate => {
                format!("At {load} waits grew, but the run was too short to tell overload from chance; send more.")
            }
            Vary::Concurrency => format!("At {load} there were too few prompts to keep the streams busy; send more."),
        });
        let imprecise = self.points().filter_map(|point| {
            Some(format!("At {}, {}", self.vary.words(point.load), point.repeats.lack_of_precision()?))
        });
        let has_tokens = self.points().any(|point| point.figure("completed") > Some(0.0));
        let tone = match () {
            () if !has_tokens => Tone::Bad,
            () if peak.is_none() || client.is_some() || short.is_some() => Tone::Doubtful,
            () => Tone::Good,
        };
        let mut remarks: Vec<String> = client.into_iter().chain(limited).chain(short).chain(imprecise).collect();
        let failed = self.points().find_map(|point| point.repeats.invalid());
        remarks.extend(failed.map(|run| format!("{}: {}", run.part.name, run.saved.reasons.join("; "))));
        let page = Page::new("Sweep", self.verdict((main, unit), knee, peak), vec![self.table(main, knee)], remarks);
        let mut conclusion = Conclusion::new("sweep", facts, page, tone);
        conclusion.doubt(named(self.points().filter(Point::is_good).flat_map(|point| &point.repeats.runs)));
        conclusion.charts = self.charts((main, unit), knee);
        conclusion.shown = self.points().map(|point| point.repeats.runs[0].row()).collect();
        Some(conclusion)
    }
}
