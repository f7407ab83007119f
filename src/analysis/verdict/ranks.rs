//! Did all the ranks of a run take part, and at one time?

use super::evidence::Evidence;
use super::reason::{Code, Reason};
use crate::record::{Nanos, RankFacts, rank_names};

const LEAST_APART: Nanos = Nanos::millis(10);
/// A rank that is out of step by this part of the run moves throughput by as much.
const PARTS_OF_A_RUN: i64 = 100;
const LEAST_FILLED: f64 = 0.95;

pub fn missing(evidence: &Evidence) -> Option<Reason> {
    let facts = &evidence.run.facts;
    let missing = &facts.missing_ranks;
    let all = facts.missing_ranks.len() + facts.ranks.len();
    let message = format!("the records of {} of {all} are missing or unfinished", rank_names(missing));
    Code::RankMissing.because(message, "wait for the job to end, or read its output").filter(|_| !missing.is_empty())
}

pub fn apart(evidence: &Evidence) -> Option<Reason> {
    let ranks = &evidence.run.facts.ranks;
    let limit = LEAST_APART.max(evidence.summary.duration / PARTS_OF_A_RUN);
    let earliest = ranks.iter().filter(|rank| rank.requests > 0).map(|rank| rank.late).min()?;
    let late = |rank: &RankFacts| rank.late.since(earliest);
    let doubt = |rank: &RankFacts| rank.alignment.doubt;
    let apart = Vec::from_iter(ranks.iter().filter(|rank| rank.requests > 0 && late(rank) + doubt(rank) > limit));
    let worst = apart.iter().max_by_key(|rank| late(rank) + doubt(rank))?;
    let names = rank_names(&Vec::from_iter(apart.iter().map(|rank| rank.rank)));
    let ms = (late(worst) + doubt(worst)).as_millis();
    let (how, advice) = match late(worst) > doubt(worst) {
        true => ("started", "raise --start-delay, and give the ranks idle cores"),
        false => ("may have started", "synchronise the machines' clocks, or make the run longer"),
    };
    Code::RanksApart
        .because(format!("{names} {how} apart from the rest, by up to {ms:.0} ms on {}", worst.host), advice)
}

/// One process would have kept every slot taken until its last send.
pub fn uneven(evidence: &Evidence) -> Option<Reason> {
    let facts = &evidence.run.facts;
    let load = &evidence.settings.load;
    let records = &evidence.run.records;
    // Where users think or their number changes, slots are empty by design.
    let is_even = load.stages().is_none() && facts.think_time == Nanos::ZERO;
    let is_whole = facts.ranks.len() > 1 && is_even && facts.missing_ranks.is_empty() && facts.cut_short.is_none();
    let cap =
        load.max_concurrency.filter(|&cap| is_whole && load.is_closed_loop() && records.arrivals().count() > cap)?;
    let spans = || records.arrivals().map(|turns| (turns.first().due(), turns.last().ended()));
    let last_due = spans().map(|(due, _)| due).max()?;
    let taken_s: f64 = spans().map(|(due, ended)| ended.min(last_due).since(due).as_secs()).sum();
    let mean = taken_s / last_due.since(evidence.summary.start).as_secs();
    let message = format!("some ranks ran out of requests early, so {mean:.1} of {cap} slots were taken on average");
    Code::RanksUneven
        .because(message, "send more, or bound the run with --duration")
        .filter(|_| mean < cap as f64 * LEAST_FILLED)
}
