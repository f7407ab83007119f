//! Tests that served like prompts under the same limits, by what each serves at its best load.

use super::families::{ATTAINMENT, LoadPoint, TestFamily};
use super::grouping::grouped;
use super::run_result::RunResult;
use crate::analysis::{Latency, Total};
use crate::settings::{Benchmark, USUAL_RUN_NOISE};

pub struct Contender<'a> {
    pub family: &'a TestFamily<'a>,
    /// Its highest throughput within `--goodput`, or with no such load its highest.
    pub point: &'a LoadPoint<'a>,
    pub misses_limits: bool,
    /// At some load, no other has both more throughput and more speed for each user.
    pub is_on_frontier: bool,
}

impl Contender<'_> {
    /// As a share. `None` if that is enough to tell them apart, or only this one is within the limits.
    pub fn narrow_lead_over(&self, next: &Self) -> Option<f64> {
        let [own, its] = [self, next].map(|one| one.point.figure(Total::OutputThroughput));
        Some(own? / its? - 1.0).filter(|&lead| lead < 2.0 * USUAL_RUN_NOISE && !next.misses_limits)
    }
}

impl LoadPoint<'_> {
    /// In tokens a second.
    pub fn user_speed(&self) -> Option<f64> {
        self.figure(Latency::Tpot.median()).filter(|&ms| ms > 0.0).map(|ms| 1e3 / ms)
    }

    /// Each user's speed, and the output throughput.
    pub fn trade_off(&self) -> Option<(f64, f64)> {
        self.user_speed().zip(self.figure(Total::OutputThroughput))
    }

    /// `None` with no `--goodput`.
    pub fn meets_limits(&self) -> Option<bool> {
        self.figure(Total::GoodShare).map(|share| share >= ATTAINMENT)
    }
}

/// The trade-offs that no other beats in both figures, from the quickest for each user down.
pub fn frontier(families: &[&TestFamily]) -> Vec<(f64, f64)> {
    let mut all = Vec::from_iter(families.iter().flat_map(|family| &family.points).filter_map(LoadPoint::trade_off));
    all.sort_by(|one, other| other.0.total_cmp(&one.0).then(other.1.total_cmp(&one.1)));
    let mut most = 0.0;
    all.retain(|&(_, throughput)| {
        let is_higher = throughput > most;
        most = throughput.max(most);
        is_higher
    });
    all
}

/// Groups of several, each with the best first. Searches for a capacity have their own ranking.
pub fn contenders<'a>(families: &'a [TestFamily<'a>]) -> Vec<Vec<Contender<'a>>> {
    let first = |family: &'a TestFamily<'a>| family.points[0].measured().next();
    let serving = families.iter().filter(|family| family.benchmark == Benchmark::Serve);
    let plain = serving.filter(|family| first(family).is_some_and(|result| result.capacity().is_none()));
    let question = |family: &&'a TestFamily<'a>| {
        // One load says nothing of what the server could do at another.
        let only_load = (family.points.len() == 1).then(|| family.points[0].load());
        first(family).map(|result| (result.goodput_limits(), prompts_of(result), only_load))
    };
    let mut groups = Vec::from_iter(grouped(plain, question).iter().map(|group| ranked(group)));
    groups.retain(|group| group.len() > 1);
    groups
}

/// Throughputs of other prompts are no rivals. Another tool's result shows its prompts only by their mean lengths.
fn prompts_of(result: &RunResult) -> String {
    let Some(ours) = result.ours() else {
        let mean = |total| Some(format!("{:.0e}", result.figure(total)? / result.figure(Total::Completed)?));
        return format!("{:?}", [Total::InputTokens, Total::OutputTokens].map(mean));
    };
    let known = result.settings();
    let file = ours.workload.file.as_ref().map(|file| &file.name);
    format!("{:?}", (known.dataset_name, file, known.random_input_len, known.random_output_len))
}

fn ranked<'a>(families: &[&'a TestFamily<'a>]) -> Vec<Contender<'a>> {
    let frontier = frontier(families);
    let contender = |family: &&'a TestFamily<'a>| {
        let (highest, _) = family.highest(Total::OutputThroughput.into())?;
        let point = family.highest_within_limits().unwrap_or(highest);
        let is_on_frontier = family.points.iter().filter_map(LoadPoint::trade_off).any(|own| frontier.contains(&own));
        Some(Contender { family, point, misses_limits: point.meets_limits() == Some(false), is_on_frontier })
    };
    let throughput = |one: &Contender| one.point.figure(Total::OutputThroughput).unwrap_or(0.0);
    let mut all = Vec::from_iter(families.iter().filter_map(contender));
    all.sort_by(|one, other| {
        one.misses_limits.cmp(&other.misses_limits).then(throughput(other).total_cmp(&throughput(one)))
    });
    all
}
