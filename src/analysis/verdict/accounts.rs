//! Do the accounts agree: those of each reply, and the run's with the server's own?

use super::evidence::Evidence;
use super::reason::{Code, Range, Reason};
use crate::analysis::distribution::Distribution;
use crate::analysis::metric::{Latency, Metric, Total};
use crate::analysis::witness::Pair;
use crate::record::{Grounds, Leeway, Nanos, Row, Timing, is_same_model};
use crate::words::printable;

const SHARE_THAT_MATTERS: f64 = 0.02;
const MS_THAT_MATTER: f64 = 1.0;
/// The server stops its clock a little before or after it writes an event.
const SERVER_SHARE: f64 = 0.05;
const SERVER_SLACK_MS: f64 = 3.0;
const COUNT_TOLERANCE: f64 = 0.01;
/// Faint grounds count where this share of the replies with unseen tokens have some, and fair ones at this share of all.
const FAINT_HABIT: f64 = 0.75;
/// A long unseen tail often has a stall in it.
const FAINT_HABIT_AT_THE_END: f64 = 0.9;
const FAIR_HABIT: f64 = 0.2;
const FEWEST_IN_A_HABIT: u64 = 3;

#[derive(Clone, Copy, PartialEq)]
enum Bound {
    Least,
    Most,
}

pub fn unbalanced_replies(evidence: &Evidence) -> Option<Reason> {
    let summary = evidence.summary;
    let audit = &evidence.summary.audit;
    if audit.open_replies == 0 {
        return None;
    }
    let leeway = leeways_that_count(evidence);
    let mut ranges = Vec::new();
    for latency in [Latency::Ttft, Latency::Tpot, Latency::E2el] {
        ranges.extend(ranges_of(evidence, latency, &leeway).into_iter().flatten());
    }
    let uncounted: f64 = evidence.successes().map(|record| f64::from(leeway(record).uncounted)).sum();
    let more = uncounted / summary.output.total as f64;
    if let Some(least) = summary.output_throughput().filter(|_| more > SHARE_THAT_MATTERS) {
        ranges.push(Range { figure: Total::OutputThroughput.into(), least, most: least * (1.0 + more) });
    }
    let open = Vec::from_iter(evidence.successes().filter(|&record| leeway(record).is_open()));
    let (cause, advice) = cause_of(&open, &leeway);
    let message = format!("{} of {} replies {cause}", open.len(), summary.completed);
    Code::UnbalancedReplies.with_ranges(message, advice, ranges)
}

/// A sound engine's stalls leave a reply open now and then. That counts only as a habit, or if no stall can explain it.
fn leeways_that_count(evidence: &Evidence) -> impl Fn(Row) -> Leeway + use<> {
    let summary = evidence.summary;
    let audit = &evidence.summary.audit;
    let is_habit = |count: u64, share: f64, all: u64| {
        count as f64 >= all as f64 * share && count >= FEWEST_IN_A_HABIT.min(summary.completed)
    };
    let is_uneven = |record: &Row| {
        record.output_tokens() as usize > record.token_events() || record.corrected() || record.leeway().is_some()
    };
    let uneven = evidence.successes().filter(is_uneven).count() as u64;
    let open =
        |is_meant: fn(&Leeway) -> bool| evidence.successes().filter_map(Row::leeway).filter(is_meant).count() as u64;
    let is_a_habit = is_habit(open(|leeway| leeway.last_sooner == Nanos::ZERO), FAINT_HABIT, uneven)
        || is_habit(audit.open_replies, FAINT_HABIT_AT_THE_END, uneven)
        || is_habit(open(|leeway| leeway.grounds >= Grounds::Fair), FAIR_HABIT, summary.completed);
    let often = |does: fn(Row) -> bool| {
        is_habit(evidence.successes().filter(|&record| does(record)).count() as u64, FAIR_HABIT, summary.completed)
    };
    let holds_finishes_back = often(|record| record.finish_held_back());
    let sends_idle_events = often(|record| record.had_idle_events());
    // The way to the engine is in both ends alike, and a first token that was not seen only in one.
    let starts_sooner = audit.mean_ttft_ms.zip(audit.mean_e2el_ms).is_some_and(|(first, last)| {
        first.excess() - last.excess() > MS_THAT_MATTER.max(first.server * SHARE_THAT_MATTERS)
    });
    let times_agree = audit.mean_decoding_ms().is_some_and(|pair| pair.agrees(SHARE_THAT_MATTERS, MS_THAT_MATTER));
    let counts_agree = audit.output_tokens.is_some_and(|pair| pair.agrees(COUNT_TOLERANCE, 0.0));
    move |record| {
        let leeway = record.leeway().unwrap_or_default();
        match () {
            // The server's own account decides.
            () if starts_sooner && leeway.first_sooner > Nanos::ZERO => leeway,
            () if times_agree && counts_agree => Leeway::default(),
            () if leeway.grounds == Grounds::Plain || is_a_habit || sends_idle_events => leeway,
            () if holds_finishes_back && leeway.last_sooner > Nanos::ZERO => leeway,
            () => Leeway::default(),
        }
    }
}

fn ranges_of(evidence: &Evidence, latency: Latency, leeway: &impl Fn(Row) -> Leeway) -> Option<Vec<Range>> {
    evidence.summary.latencies.get(&latency)?;
    let at = |bound: Bound| {
        let samples = evidence.successes().filter_map(|record| sample(record, leeway(record), latency, bound));
        Distribution::of(samples, &evidence.percents())
    };
    let least = at(Bound::Least)?;
    let most = at(Bound::Most)?;
    // A token's share of a millisecond adds up over a reply.
    let slack_ms = if latency == Latency::Tpot { 0.0 } else { MS_THAT_MATTER };
    let range = |((name, least), (_, most))| Range { figure: Metric::Request(name, latency), least, most };
    let matters = |Range { least, most, .. }: &Range| most - least > slack_ms.max(most * SHARE_THAT_MATTERS);
    let mut all = Vec::from_iter(least.figures().zip(most.figures()).map(range));
    // The message names the first.
    all.sort_by_key(|range| !matters(range));
    matters(all.first()?).then_some(all)
}

fn sample(record: Row, leeway: Leeway, latency: Latency, bound: Bound) -> Option<Nanos> {
    let timing = record.timing();
    let first = timing.first_token?;
    let last = timing.last_token?;
    let (first, last, later_tokens) = match (latency, bound) {
        // Tokens that came sooner take their time with them, so TPOT moves only with their number.
        (Latency::Tpot, Bound::Least) => {
            (first, last - leeway.last_sooner, timing.later_tokens.saturating_add(leeway.more_between))
        }
        (Latency::Tpot, Bound::Most) => {
            let tokens = timing.later_tokens.saturating_sub(leeway.fewer_between);
            (first, last + leeway.last_later, tokens.max(timing.later_tokens.min(1)))
        }
        (_, Bound::Least) => (first - leeway.first_sooner, last - leeway.last_sooner, 0),
        (_, Bound::Most) => (first + leeway.first_later, last + leeway.last_later, 0),
    };
    let timing = Timing { first_token: Some(first), last_token: Some(last), later_tokens, ..timing };
    match latency {
        Latency::Ttft => timing.ttft(),
        Latency::Tpot => timing.tpot().filter(|_| record.in_later_events() > 0),
        _ => timing.e2el(),
    }
}

/// The commonest, as words that follow "replies", and what to try.
fn cause_of(open: &[Row], leeway: &impl Fn(Row) -> Leeway) -> (&'static str, &'static str) {
    type Cause<'a> = (&'a dyn Fn(Row, Leeway) -> bool, &'static str, &'static str);
    let causes: [Cause; 7] = [
        (
            &|record, _| record.usage_output().is_none(),
            "came with no usage, and their events do not show how many tokens were made or when",
            "have the server send usage, and give the model's --tokenizer",
        ),
        (
            &|record, leeway| {
                leeway.uncounted > 0 && record.output_tokens().saturating_add(leeway.uncounted) == record.asked_output()
            },
            "ended on a length limit, and count fewer tokens than were asked for",
            "check the server's context size and its limit on replies, or go straight to the engine",
        ),
        (
            &|_, leeway| leeway.uncounted > 0,
            "had more tokens in their text, or in their usage's total, than their usage counts as output",
            "check that --tokenizer is the model's, or go straight to the engine",
        ),
        (
            &|record, leeway| record.reasoned() && leeway.first_sooner > Nanos::ZERO && leeway.more_between == 0,
            "began with reasoning that the server counts and does not stream, which TTFT includes",
            "for what a user waits, read first_answer; for the first token, have the reasoning streamed or switched off",
        ),
        (
            &|_, leeway| leeway.first_sooner > Nanos::ZERO,
            "had tokens that were held back or not shown, and may have been made before the first event",
            "have any reasoning streamed, switch off parsers and guardrails, and give the model's --tokenizer",
        ),
        (
            &|_, leeway| leeway.last_sooner > Nanos::ZERO,
            "finished later than the tokens that they did not show can explain",
            "go straight to the engine, or name its metrics with --metrics-url",
        ),
        (
            &|_, leeway| leeway.first_later > Nanos::ZERO,
            "began with empty events that may or may not have been tokens",
            "name the engine's metrics with --metrics-url",
        ),
    ];
    let place_of = |record: Row| causes.iter().position(|(fits, ..)| fits(record, leeway(record)));
    let count = |place: &usize| open.iter().filter(|&&record| place_of(record) == Some(*place)).count();
    let (_, words, advice) = causes[(0..causes.len()).rev().max_by_key(count).unwrap_or_default()];
    (words, advice)
}

pub fn server_disagrees(evidence: &Evidence) -> Option<Reason> {
    fewer_tokens(evidence).or_else(|| other_times(evidence))
}

/// More tokens than ours are other traffic.
fn fewer_tokens(evidence: &Evidence) -> Option<Reason> {
    let summary = evidence.summary;
    let audit = &evidence.summary.audit;
    let has_all_requests = audit.requests.is_some_and(|pair| pair.excess() == 0.0) && summary.failed == 0;
    let by_usage = evidence.successes().all(|record| record.usage_output().is_some());
    // Where another server does the prefill, it makes each first token.
    let slack = summary.completed as f64;
    let tokens = audit.output_tokens.filter(|pair| pair.excess() > 0.0 && !pair.agrees(COUNT_TOLERANCE, slack))?;
    let most = summary.output_throughput().filter(|_| has_all_requests && by_usage)?;
    Code::ServerDisagrees.with_ranges(
        format!(
            "for the same requests, the server's metrics count {} tokens and its replies {}",
            tokens.server, tokens.tokpace
        ),
        "go straight to the engine, since something between may rewrite the usage",
        vec![Range { figure: Total::OutputThroughput.into(), least: most * tokens.server / tokens.tokpace, most }],
    )
}

/// Ours may be longer by the way to the engine and back, but never shorter, and decoding takes as long for both.
fn other_times(evidence: &Evidence) -> Option<Reason> {
    let audit = &evidence.summary.audit;
    let differs = |pair: &Pair| !pair.agrees(SERVER_SHARE, SERVER_SLACK_MS);
    let is_shorter = |pair: &Pair| pair.excess() < 0.0 && differs(pair);
    let decoding = audit.mean_decoding_ms().filter(differs);
    let between = |figure: Metric, Pair { tokpace, server }| Range {
        figure,
        least: tokpace.min(server),
        most: tokpace.max(server),
    };
    let tpot = evidence.summary.latencies.get(&Latency::Tpot).zip(decoding).map(|(ours, decoding)| {
        let scaled = Pair { tokpace: ours.mean_ms, server: ours.mean_ms * decoding.server / decoding.tokpace };
        audit.mean_tpot_ms.unwrap_or(scaled)
    });
    let is_off = |pair: &Pair| is_shorter(pair) || (decoding.is_some() && differs(pair));
    let ranges = [
        audit.mean_ttft_ms.filter(is_off).map(|pair| between(Latency::Ttft.mean(), pair)),
        tpot.filter(|pair| pair.server.is_finite()).map(|pair| between(Latency::Tpot.mean(), pair)),
        audit.mean_e2el_ms.filter(is_off).map(|pair| between(Latency::E2el.mean(), pair)),
    ];
    Code::ServerDisagrees.with_ranges(
        "the server's own latencies for the same requests are not those of its replies",
        "go straight to the engine, and switch off any parser that holds tokens back",
        ranges.into_iter().flatten().collect(),
    )
}

pub fn other_model(evidence: &Evidence) -> Option<Reason> {
    let names = &evidence.run.facts.model_names;
    let asked = names.first()?;
    let mut last_known = "";
    let mut others = evidence.successes().filter_map(Row::model).filter(|&model| {
        // Nearly all replies name the same one.
        let is_known = model == last_known || names.iter().any(|name| is_same_model(name, model));
        last_known = if is_known { model } else { last_known };
        !is_known
    });
    let other = printable(others.next()?);
    let count = 1 + others.count();
    let all = evidence.summary.completed;
    Code::OtherModel.because(
        format!("{count} of {all} replies came from another model than \"{}\", such as \"{other}\"", printable(asked)),
        "look for a fallback in the gateway; if the name is an alias, give it as --served-model-name and the model as --model",
    )
}

/// A server that sends finish reasons leaves one out where it gives a reply up.
pub fn no_finish_reason(evidence: &Evidence) -> Option<Reason> {
    let is_short = |record: &Row| record.finish_reason().is_none() && record.output_tokens() < record.asked_output();
    let count = evidence.successes().filter(is_short).count();
    let all = evidence.summary.completed;
    let others_have_one = evidence.successes().any(|record| record.finish_reason().is_some());
    Code::NoFinishReason
        .because(
            format!("{count} of {all} replies ended early with no finish reason, so they may have been cut short"),
            "read the log of the server and of any gateway",
        )
        .filter(|_| others_have_one && count as f64 > all as f64 * COUNT_TOLERANCE)
}
