//! What a search for the highest load has found.

use super::measured::{Measured, cost_of_a_million};
use crate::analysis::{Finding, Latency, LoadResponse, Total};
use crate::results::object::object;
use crate::results::statement::Statement;
use crate::results::study_facts::LimitedBy;
use crate::results::verdict::Trust;
use crate::settings::{LoadUnit, Slo, Vary};
use crate::stats::{Answer, Search};
use crate::words::{decimal, rounded, share_words};
use serde_json::{Value, json};

#[derive(Clone)]
pub struct FoundCapacity {
    pub vary: Vary,
    pub unit: LoadUnit,
    pub goodput: Vec<Slo>,
    pub attainment: f64,
    pub cost_per_hour: Option<f64>,
    pub demand: Option<f64>,
    pub search: Search,
    /// One for each of the search's.
    pub probes: Vec<Measured>,
    /// The search's ceiling is what this machine can open.
    pub is_ceiling_the_clients: bool,
    /// A run which shows that no lower load would pass.
    pub hopeless: Option<Measured>,
}

impl FoundCapacity {
    /// Of the probe at this place.
    pub fn load(&self, place: usize) -> f64 {
        self.search.probes[place].trial.load
    }

    fn load_in_words(&self, place: usize) -> String {
        self.unit.words(self.load(place))
    }

    /// The probe that is the answer.
    pub fn best(&self) -> Option<&Measured> {
        self.search.answer().best.map(|best| &self.probes[best])
    }

    /// That of the lowest load above it that failed.
    pub fn limit(&self) -> Option<&Measured> {
        self.search.answer().limit.map(|limit| &self.probes[limit])
    }

    /// `None` while the search has not met a limit.
    fn limited_by(&self) -> Option<LimitedBy> {
        let is_at_ceiling = self.search.answer().best.is_some_and(|best| self.load(best) >= self.search.ceiling);
        match self.limit().map(|limit| limit.response.finding) {
            Some(Finding::ClientLimit) => Some(LimitedBy::Client),
            Some(Finding::RateLimited) => Some(LimitedBy::RateLimit),
            Some(_) => Some(LimitedBy::Server),
            None if is_at_ceiling && self.is_ceiling_the_clients => Some(LimitedBy::Client),
            None => is_at_ceiling.then_some(LimitedBy::MaxLoad),
        }
    }

    /// Only the server's own failure says that it can do no more.
    pub(super) fn bracket(&self) -> [Option<f64>; 2] {
        let Answer { low, high, .. } = self.search.answer();
        [low, high.filter(|_| self.limited_by() == Some(LimitedBy::Server))]
    }

    /// Of a million of the tokens that this throughput counts, at the answer.
    fn cost(&self, throughput: Total) -> Option<f64> {
        cost_of_a_million(self.cost_per_hour, self.best()?.figure_from_due(throughput))
    }

    fn slo_in_words(&self) -> String {
        let limits = Vec::from_iter(
            self.goodput.iter().map(|slo| format!("{} {} ms", Latency::from(slo.metric).name(), slo.limit_ms)),
        );
        format!("{} of requests within {}", share_words(self.attainment), limits.join(" and "))
    }

    /// Such as "8 req/s: missed the SLO, with 91% in the SLO", with this between the two.
    fn limit_in_words(&self, between: &str) -> Option<String> {
        let load = self.load_in_words(self.search.answer().limit?);
        let LoadResponse { finding, attained, .. } = self.limit()?.response;
        Some(format!("{load}{between}{}, with {} in the SLO", finding.words(), share_words(attained)))
    }

    fn why_it_is_stuck(&self) -> Option<String> {
        let disturbance = self.probes.last()?.response.disturbance.filter(|_| self.search.is_stuck())?;
        let passed = self.search.probes.iter().filter(|probe| probe.passed).map(|probe| probe.trial.load);
        let most = self.unit.words(passed.fold(0.0, f64::max));
        let load = self.load_in_words(self.probes.len() - 1);
        Some(format!(
            "The capacity is not known: the server {disturbance} in each try at {load}, though {most} had passed."
        ))
    }

    fn why_nothing_passed(&self) -> String {
        let alone = self.hopeless.as_ref().map(|run| {
            format!("one request at a time had {} in the SLO", share_words(run.response.attained_once_sent))
        });
        let is_sure = alone.is_some() || self.search.next().is_none();
        let opening = if is_sure { "No load passes" } else { "No load has passed so far" };
        let lowest = self.limit_in_words(", ").map(|limit| format!("at {limit}"));
        let disturbance = self
            .probes
            .last()
            .and_then(|last| last.response.disturbance)
            .map(|disturbance| format!("the server {disturbance}"));
        format!("{opening} ({}): {}.", self.slo_in_words(), alone.or(lowest).or(disturbance).unwrap_or_default())
    }

    fn what_limits_it(&self) -> String {
        let above = self.limit_in_words(": ").map(|limit| format!("At {limit}.")).unwrap_or_default();
        let words = |load| self.unit.words(load);
        let bracket = match self.bracket() {
            [Some(low), Some(high)] => format!("between {low} and {}", words(high)),
            _ => "near it".into(),
        };
        match self.limited_by() {
            Some(LimitedBy::Server) => format!("The limit lies {bracket}. {above}"),
            Some(LimitedBy::Client) => {
                "The client was the limit, not the server: give it more cores or files, or another machine.".into()
            }
            Some(LimitedBy::RateLimit) => format!("A rate limit (429) stood in the way, not saturation. {above}"),
            Some(LimitedBy::MaxLoad) => "That is the ceiling; raise --max-load to find the limit.".into(),
            None => "No higher load was tried.".into(),
        }
    }

    fn answer(&self) -> (String, Trust) {
        if let Some(words) = self.why_it_is_stuck() {
            return (words, Trust::Invalid);
        }
        let Answer { best: Some(best), is_confirmed, .. } = self.search.answer() else {
            return (self.why_nothing_passed(), Trust::Invalid);
        };
        let is_the_servers = self.limited_by() == Some(LimitedBy::Server);
        let at_least = if is_the_servers { "" } else { "at least " };
        let confirmed = if is_confirmed { "confirmed" } else { "not confirmed" };
        let load = self.load_in_words(best);
        let words =
            format!("Capacity: {at_least}{load} ({}; {confirmed}). {}", self.slo_in_words(), self.what_limits_it());
        (words, if is_confirmed && is_the_servers { Trust::Valid } else { Trust::Suspect })
    }

    pub(super) fn statement(&self) -> Option<Statement> {
        let (main, unit) = self.probes.first()?.result().main_figure();
        let cost = self
            .cost(Total::OutputThroughput)
            .map(|cost| format!(", at {} for a million output tokens", decimal(cost)));
        let served = self.best().and_then(|best| best.figure_from_due(main));
        let mut remarks =
            Vec::from_iter(served.map(|figure| {
                format!("At the answer it serves {} {unit}{}.", rounded(figure), cost.unwrap_or_default())
            }));
        let has_excused =
            |best: &&Measured| best.figure_from_due(Total::GoodShare) < Some(best.response.attained - 1e-9);
        remarks.extend(self.best().filter(has_excused).map(|_| {
            "The first request of each stream comes in one wave, which is in the run's figures but not held to the SLO.".into()
        }));
        let errors = self.limit().map(|limit| limit.result().errors()).unwrap_or_default();
        remarks.extend(errors.iter().map(|(count, words)| format!("At the limit, {count} failed as {words}")));
        let diagnosis =
            self.limit().and_then(|limit| limit.result().diagnosis()).filter(|found| found.limit.is_named());
        remarks.extend(diagnosis.map(|found| format!("Beyond it, the limit is {found}")));
        let (mut answer, trust) = self.answer();
        if let Some([sizing, assumption]) = self.sizing_in_words().filter(|_| trust != Trust::Invalid) {
            answer = format!("{} {sizing}", answer.trim_end());
            remarks.push(assumption);
        }
        let mut statement = Statement { answer, remarks, trust };
        statement.add_doubts(self.best().or(self.limit()).into_iter().map(|run| &run.named));
        Some(statement)
    }

    pub(super) fn facts(&self) -> Value {
        let of_probe = |(place, run): (usize, &Measured)| {
            let mut facts = run.facts();
            facts.extend(object(json!({
                "load": self.load(place),
                "passed": self.search.probes[place].passed,
                "finding": run.response.finding,
                "attainment": run.response.attained,
                "stopped_early": run.response.was_stopped,
                "sure": run.response.is_sure,
                "decides": self.search.decides(place),
            })));
            facts
        };
        let answer = self.search.answer();
        json!({
            "vary": self.vary,
            "attainment": self.attainment,
            "opening_wave_excused": self.vary == Vary::Concurrency,
            "goodput": self.goodput,
            "load": answer.best.map(|best| self.load(best)),
            "confirmed": answer.is_confirmed,
            "bracket": self.bracket(),
            "limited_by": self.limited_by(),
            "result": self.best().and_then(Measured::file),
            "cost_per_million_output_tokens": self.cost(Total::OutputThroughput),
            "cost_per_million_tokens": self.cost(Total::TokenThroughput),
            "limit": self.limit().and_then(|limit| Some(limit.result().diagnosis()?.limit)),
            "sizing": self.sizing(),
            "probes": Value::from_iter(self.probes.iter().enumerate().map(of_probe)),
        })
    }
}

/// The percentile that an attainment is about.
pub fn in_percent(attainment: f64) -> f64 {
    (attainment * 1e8).round() / 1e6
}
