//! What a report decides, apart from whether its figures can be trusted: whether the limits were met, and what is best.

use super::findings::Tone;
use crate::analysis::Total;
use crate::results::{
    ATTAINMENT, Collection, LoadPoint, ResultRow, RunResult, TestFamily, candidates, contenders, families,
};
use crate::words::{counted, decimal, printable, rounded, share_words};
use serde::Serialize;

#[derive(Serialize)]
pub struct Outcome {
    pub tone: Tone,
    pub words: String,
}

/// Of `--goodput`. A search's best probe is within its own attainment, whatever that is.
pub fn good_share(result: &RunResult) -> Option<f64> {
    result.figure(Total::GoodShare).filter(|_| result.capacity().is_none())
}

pub fn goodput_in_words(share: f64) -> String {
    let word = if share >= ATTAINMENT { "met" } else { "missed" };
    let target = share_words(ATTAINMENT);
    format!("{word}: {} of requests were within the goodput limits; the target is {target}", share_words(share))
}

/// For one result. `None` if it had no limits.
pub fn outcome_of_row(row: &ResultRow) -> Option<(Tone, String)> {
    match row.measured().and_then(good_share) {
        Some(share) if share < ATTAINMENT => Some((Tone::Bad, format!("missed ({})", share_words(share)))),
        _ if row.missed_checks() => Some((Tone::Bad, "missed".into())),
        None if row.entry.checks.is_empty() => None,
        _ => Some((Tone::Good, "met".into())),
    }
}

/// `None` where no limit was set, and the server had no trouble.
pub fn outcome(collection: &Collection) -> Option<Outcome> {
    let parts = [of_assertions(collection), of_goodput(collection), of_troubles(collection)].into_iter().flatten();
    let (tones, words): (Vec<Tone>, Vec<String>) = parts.unzip();
    Some(Outcome { tone: tones.into_iter().max()?, words: words.join(" ") })
}

fn of_assertions(collection: &Collection) -> Option<(Tone, String)> {
    collection.rows.iter().find(|row| !row.entry.checks.is_empty())?;
    Some(match collection.rows.iter().filter(|row| row.missed_checks()).count() {
        0 => (Tone::Good, "Every assertion is met.".into()),
        missed => (Tone::Bad, format!("{missed} missed an SLO.")),
    })
}

/// A curve is meant to go beyond its limits, so it is bad only if none of its loads is within them.
fn of_goodput(collection: &Collection) -> Option<(Tone, String)> {
    let shares = Vec::from_iter(collection.measured().filter_map(|(_, result)| good_share(result)));
    let missed = shares.iter().filter(|&&share| share < ATTAINMENT).count();
    let has_no_good_load = |family: &TestFamily| {
        family.points[0].measured().any(|result| good_share(result).is_some())
            && family.highest_within_limits().is_none()
    };
    let tone = match missed {
        0 => Tone::Good,
        _ if families(collection).iter().any(has_no_good_load) => Tone::Bad,
        _ => Tone::Doubtful,
    };
    let within = format!("{} of requests within the goodput limits", share_words(ATTAINMENT));
    let words = match shares[..] {
        [] => return None,
        [share] => format!("The SLO was {}.", goodput_in_words(share)),
        _ if missed == 0 => format!("All {} results have {within}.", shares.len()),
        _ => format!("{missed} of {} results missed the SLO of {within}.", shares.len()),
    };
    Some((tone, words))
}

fn of_troubles(collection: &Collection) -> Option<(Tone, String)> {
    let count = collection.measured().filter(|(_, result)| !result.troubles().is_empty()).count();
    (count > 0)
        .then(|| (Tone::Doubtful, format!("The server froze, drifted or restarted in {}.", counted(count, "result"))))
}

/// In a sentence or two. `None` unless the report asks just one question.
pub fn recommendation(collection: &Collection) -> Option<String> {
    if let [ranked] = &candidates(collection)[..] {
        let cheapest = &ranked[0];
        let unit = if cheapest.sizing().is_some() { "a month" } else { "for a million output tokens" };
        let answer = &cheapest.result.study_ending()?.answer;
        return Some(printable(&format!(
            "Cheapest: {}, at {} {unit}. {answer}",
            cheapest.row.name(),
            decimal(cheapest.cost)
        )));
    }
    let families = families(collection);
    let words = match (&contenders(&families)[..], &families[..]) {
        ([ranked], _) if ranked[0].misses_limits => "No variant is within the SLO at any load.".into(),
        ([ranked], _) => {
            let [first, second] = [0, 1].map(|place| &ranked[place].family.name);
            let opening = match ranked[0].narrow_lead_over(&ranked[1]) {
                Some(lead) => format!("No clear best: {first} leads {second} by only {:.1}%", lead * 100.0),
                None => format!("Best: {first}"),
            };
            format!("{opening}. It {}", served_in_words(ranked[0].point)?)
        }
        ([], [only]) => match only.points[0].measured().next()?.study_ending() {
            Some(ending) => ending.answer.clone(),
            None => {
                let highest = only.highest(Total::OutputThroughput.into()).map(|(point, _)| point);
                format!("The server {}", served_in_words(only.highest_within_limits().or(highest)?)?)
            }
        },
        _ => return None,
    };
    Some(printable(&words))
}

fn served_in_words(point: &LoadPoint) -> Option<String> {
    let within = point.meets_limits().map_or("", |is_met| if is_met { " within the SLO" } else { ", outside the SLO" });
    let tokens = rounded(point.figure(Total::OutputThroughput)?);
    let limit = point.measured().find_map(RunResult::diagnosis).filter(|found| found.limit.is_named());
    let limit = limit.map(|found| format!(" Its limit is {found}")).unwrap_or_default();
    Some(format!("serves {tokens} output tokens/s{within} (load: {}).{limit}", point.load()))
}
