//! What a search for the highest load has found.

use super::{Conclusion, Measured, cost_of_a_million, dotted, named, share_words};
use crate::analysis::{Answer, Finding, Search};
use crate::report::pages::{main_figure, rounded};
use crate::report::{Chart, Mark, Page, Scale, Series, Table, Tone, Trust, decimal};
use crate::settings::{Slo, Vary};
use serde_json::{Value, json};

pub struct Capacity {
    pub vary: Vary,
    pub goodput: Vec<Slo>,
    pub attainment: f64,
    pub cost_per_hour: Option<f64>,
    pub search: Search,
    /// One for each of the search's.
    pub probes: Vec<Measured>,
    /// The search's ceiling is what this machine can open.
    pub is_ceiling_the_clients: bool,
    /// A run which shows that no lower load would pass.
    pub hopeless: Option<Measured>,
}

impl Capacity {
    fn load(&self, place: usize) -> f64 {
        self.search.probes[place].trial.load
    }

    /// Why no higher load is the answer. `None` while the search has not met a limit.
    fn limited_by(&self, answer: &Answer) -> Option<&'static str> {
        let is_at_ceiling = answer.best.is_some_and(|best| self.load(best) >= self.search.ceiling);
        match answer.limit.map(|limit| self.probes[limit].standing.finding) {
            Some(Finding::ClientLimit) => Some("client"),
            Some(Finding::RateLimited) => Some("rate_limit"),
            Some(_) => Some("server"),
            None => is_at_ceiling.then_some(if self.is_ceiling_the_clients { "client" } else { "max_load" }),
        }
    }

    fn verdict(&self, answer: &Answer, high: Option<f64>) -> (String, Tone) {
        let limits = self.goodput.iter().map(|slo| {
            format!("{} {} ms", json!(slo.metric).as_str().unwrap_or_default().to_uppercase(), slo.limit_ms)
        });
        let slo =
            format!("{} of requests within {}", share_words(self.attainment), Vec::from_iter(limits).join(" and "));
        let at = |place: usize| self.vary.words(self.load(place));
        let fate = |run: &Measured| {
            format!("{}, with {} in the SLO", run.standing.finding.words(), share_words(run.standing.attained))
        };
        if let Some(upset) = self.probes.last().and_then(|last| last.upset).filter(|_| self.search.is_stuck()) {
            let passed = self.search.probes.iter().filter(|probe| probe.passed).map(|probe| probe.trial.load);
            let (load, most) = (at(self.probes.len() - 1), self.vary.words(passed.fold(0.0, f64::max)));
            let words = format!(
                "The capacity is not known: the server {upset} in each try at {load}, though {most} had passed."
            );
            return (words, Tone::Bad);
        }
        let Some(best) = answer.best else {
            let lowest = answer.limit.map(|limit| format!("at {}, {}", at(limit), fate(&self.probes[limit])));
            let alone = self
                .hopeless
                .as_ref()
                .map(|run| format!("one request at a time had {} in the SLO", share_words(run.standing.attained)));
            let lowest =
                lowest.or(self.probes.last().and_then(|last| last.upset).map(|upset| format!("the server {upset}")));
            let is_sure = alone.is_some() || self.search.next().is_none();
            let (opening, why) =
                (if is_sure { "No load passes" } else { "No load has passed so far" }, alone.or(lowest));
            return (format!("{opening} ({slo}): {}.", why.unwrap_or_default()), Tone::Bad);
        };
        let above =
            answer.limit.map(|limit| format!("At {}: {}.", at(limit), fate(&self.probes[limit]))).unwrap_or_default();
        let (least, rest) = match self.limited_by(answer) {
            Some("server") => {
                let bracket = match (answer.low, high) {
                    (Some(low), Some(high)) => format!("between {low} and {}", self.vary.words(high)),
                    (None, Some(high)) => format!(
                        "below {}, and no probe was long enough to be sure of a lower end",
                        self.vary.words(high)
                    ),
                    (Some(low), None) => format!(
                        "above {}, and no probe was long enough to be sure of an upper end",
                        self.vary.words(low)
                    ),
                    (None, None) => "near it, but no probe was long enough to be sure".into(),
                };
                (false, format!("The limit lies {bracket}. {above}"))
            }
            Some("client") => (
                true,
                "The client was the limit, not the server: give it more cores or files, or another machine.".into(),
            ),
            Some("rate_limit") => (true, format!("A rate limit (429) stood in the way, not saturation. {above}")),
            Some(_) => (true, "That is the ceiling; raise --max-load to find the limit.".into()),
            None => (true, "No higher load was tried.".into()),
        };
        let (prefix, confirmed) =
            (if least { "at least " } else { "" }, if answer.is_confirmed { "confirmed" } else { "not confirmed" });
        let tone = if answer.is_confirmed && !least { Tone::Good } else { Tone::Doubtful };
        (format!("Capacity: {prefix}{} ({slo}; {confirmed}). {rest}", at(best)), tone)
    }

    fn table(&self, answer: &Answer) -> Table {
        let note = "A probe that was stopped early has only the requests that had ended. At a set rate, TTFT and E2EL \
                    count from when a request was due.";
        let (mut table, probes) = (Table::new("Probes", note), || self.probes.iter());
        let heading = if self.vary == Vary::Rate { "Rate (req/s)" } else { "Streams" };
        table.add(heading, true, (0..self.probes.len()).map(|place| Some(self.load(place).to_string())));
        let ended = |run: &Measured| Some((run.figure("completed")? + run.figure("failed")?).to_string());
        table.add("Requests", true, probes().map(ended));
        table.add("In SLO", true, probes().map(|run| Some(share_words(run.standing.attained))));
        let whole = |run: &Measured, name: &str| run.figure(name).filter(|_| !run.standing.was_stopped).map(rounded);
        table.add("Output (tok/s)", true, probes().map(|run| whole(run, "output_throughput")));
        for slo in &self.goodput {
            let (key, percent) =
                (json!(slo.metric).as_str().unwrap_or_default().to_owned(), (self.attainment * 1e8).round() / 1e6);
            let cells = probes().map(|run| whole(run, &format!("p{percent}_{key}_ms")));
            table.add(&format!("{} (p{percent} ms)", key.to_uppercase()), true, cells);
        }
        let outcome = |(place, run): (usize, &Measured)| {
            if let Some(upset) = run.upset.filter(|_| !self.search.decides(place)) {
                return Some(format!("decides nothing: the server {upset}"));
            }
            let words = if run.standing.finding == Finding::KeptUp { "passed" } else { run.standing.finding.words() };
            let marks = [
                (!run.standing.is_sure, ", but not surely"),
                (run.standing.was_stopped, "; stopped early"),
                (run.saved.trust == Trust::Suspect, "; suspect"),
                (answer.best == Some(place), "; the answer"),
            ];
            Some([words].into_iter().chain(marks.into_iter().filter(|mark| mark.0).map(|mark| mark.1)).collect())
        };
        table.add("Outcome", false, probes().enumerate().map(outcome));
        table
    }

    fn charts(&self, answer: &Answer) -> Vec<Chart> {
        let unit = if self.vary == Vary::Rate { "requests a second" } else { "streams" };
        let dots = |at: &dyn Fn(usize) -> (f64, f64)| {
            let point =
                |place: usize| (format!("probe {}, {}", place + 1, self.vary.words(self.load(place))), at(place));
            let with = |passed| {
                (0..self.probes.len()).filter(move |&place| self.search.probes[place].passed == passed).map(point)
            };
            vec![
                dotted("good", Mark::Dots, with(true)),
                dotted("bad", Mark::Dots, with(false)),
                dotted("good ring", Mark::Dots, answer.best.map(point)),
            ]
        };
        let mut shares = dots(&|place| (self.load(place), self.probes[place].standing.attained * 100.0));
        let most = (0..self.probes.len()).map(|place| self.load(place)).fold(0.0, f64::max);
        shares
            .insert(0, Series::new("c7", Mark::Dashes, [0.0, most].map(|load| (load, self.attainment * 100.0)).into()));
        let (path, count) = (dots(&|place| (place as f64 + 1.0, self.load(place))), self.probes.len() as f64);
        let charts = [
            Chart::new("Requests within the SLO", (unit, Scale::FromZero), ("%", Scale::FromZero), shares),
            Chart::new("The search", ("probe", Scale::UpTo(count)), (unit, Scale::LogIfWide), path)
                .map(Chart::with_whole_x),
        ];
        let keyed = |mut chart: Chart| {
            chart.key = [("good", "passed; the answer is ringed"), ("bad", "failed")]
                .map(|(class, words)| (class.into(), words.into()))
                .into();
            chart
        };
        charts.into_iter().flatten().map(keyed).collect()
    }

    pub fn conclusion(&self) -> Option<Conclusion> {
        let (first, answer) = (self.probes.first()?, self.search.answer());
        let (best, limited_by) = (answer.best.map(|best| &self.probes[best]), self.limited_by(&answer));
        // Only the server's own failure says that it can do no more.
        let high = answer.high.filter(|_| limited_by == Some("server"));
        let cost = |name| cost_of_a_million(self.cost_per_hour, best.and_then(|best| best.figure(name)));
        let probe = |(place, run): (usize, &Measured)| {
            let (mut facts, standing) = (crate::report::object(run.facts()), run.standing);
            facts.extend(crate::report::object(json!({
                "load": self.load(place), "passed": self.search.probes[place].passed, "finding": standing.finding,
                "attainment": standing.attained, "stopped_early": standing.was_stopped, "sure": standing.is_sure,
                "decides": self.search.decides(place),
            })));
            facts
        };
        let facts = json!({
            "vary": self.vary,
            "attainment": self.attainment,
            "goodput": self.goodput,
            "load": answer.best.map(|best| self.load(best)),
            "confirmed": answer.is_confirmed,
            "bracket": [answer.low, high],
            "limited_by": limited_by,
            "result": best.and_then(Measured::file),
            "cost_per_million_output_tokens": cost("output_throughput"),
            "cost_per_million_tokens": cost("total_token_throughput"),
            "probes": Value::from_iter(self.probes.iter().enumerate().map(probe)),
        });
        let ((verdict, tone), (main, unit)) = (self.verdict(&answer, high), main_figure(&first.saved));
        let served = best.and_then(|best| best.figure(main)).map(|figure| {
            let cost =
                cost("output_throughput").map(|cost| format!(", at {} for a million output tokens", decimal(cost)));
            format!("At the answer it serves {} {unit}{}.", rounded(figure), cost.unwrap_or_default())
        });
        let limit = answer.limit.map(|limit| &self.probes[limit]);
        let errors = limit
            .into_iter()
            .flat_map(|run| run.saved.errors())
            .map(|(count, words)| format!("At the limit, {count} failed as {words}"));
        let page =
            Page::new("Capacity", verdict, vec![self.table(&answer)], served.into_iter().chain(errors).collect());
        let mut conclusion = Conclusion::new("capacity", facts, page, tone);
        conclusion.doubt(named(best.or(limit).into_iter()));
        conclusion.charts = self.charts(&answer);
        conclusion.shown = best.into_iter().chain(limit).map(Measured::row).collect();
        conclusion.result = best.cloned();
        Some(conclusion)
    }
}
