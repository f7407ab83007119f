//! Did the server do the work that was asked for, and pass it on as it went?

use super::doubts::widest_doubt;
use super::evidence::Evidence;
use super::reason::{Code, Reason};
use crate::record::{CountSource, Nanos, Row};
use crate::settings::Api;

const LENGTH_TOLERANCE: f64 = 0.01;
/// Text that is tokenized again seldom gives the very count that was generated.
const RECOUNT_TOLERANCE: f64 = 0.10;
const LONGEST_TEMPLATE: i64 = 1024;
/// With one or two prompts, a constant difference shows nothing.
const LONGEST_UNCONFIRMED_TEMPLATE: i64 = 128;
/// Rerankers differ by this many tokens in what they put around a query and a document.
const SEPARATOR_TOLERANCE: i64 = 2;
/// Events closer than this arrived together.
const SAME_ARRIVAL: Nanos = Nanos::micros(200);
const EVENTS_IN_A_LUMP: usize = 4;
const LUMP_TOLERANCE: f64 = 0.10;
const CHECK_FOR_CUTS: &str =
    "check that the server does not cut long prompts short, and that --tokenizer is the model's";

pub fn input_length(evidence: &Evidence) -> Option<Reason> {
    unlike_planned(evidence).or_else(|| below_minimum(evidence))
}

/// Where the server adds an unknown amount, only a shortfall shows anything.
fn below_minimum(evidence: &Evidence) -> Option<Reason> {
    let known = evidence.successes().filter(|record| record.input_is_minimum() && !record.input_estimated());
    let pairs = known.filter_map(|record| Some((record.asked_input(), record.usage_input()?)));
    let short =
        pairs.clone().filter(|&(least, counted)| f64::from(counted) < f64::from(least) * (1.0 - LENGTH_TOLERANCE));
    let count = short.clone().count();
    let all = pairs.count();
    let (least, counted) = short.max_by_key(|(least, counted)| least - counted)?;
    let message =
        format!("the server counted too few tokens in {count} of {all} prompts ({counted} in one of at least {least})");
    Code::InputLength.because(message, CHECK_FOR_CUTS).filter(|_| count as f64 >= all as f64 * LENGTH_TOLERANCE)
}

fn unlike_planned(evidence: &Evidence) -> Option<Reason> {
    let exact = evidence.successes().filter(|record| !record.input_is_minimum());
    let api = evidence.settings.request.api();
    let pairs = exact.filter_map(|record| {
        let planned = i64::from(record.asked_input());
        let extra = i64::from(record.usage_input()?) - planned;
        let documents = record.inputs().filter(|_| api == Api::Rerank).unwrap_or(0);
        Some((planned, if extra.abs() <= i64::from(documents) * SEPARATOR_TOLERANCE { 0 } else { extra }))
    });
    let mut extras: Vec<i64> = pairs.clone().map(|(_, extra)| extra).collect();
    extras.sort_unstable();
    let usual = *extras.get(extras.len() / 2)?;
    let count = extras.len() as f64;
    let planned = pairs.map(|(planned, _)| planned).sum::<i64>() as f64 / count;
    let distance_from = |extra: i64| extras.iter().map(|each| (each - extra).abs()).sum::<i64>() as f64 / count;
    let longest_template = if extras.len() > 2 { LONGEST_TEMPLATE } else { LONGEST_UNCONFIRMED_TEMPLATE };
    let is_template =
        (1..=longest_template).contains(&usual) && distance_from(usual) <= (planned * LENGTH_TOLERANCE).max(1.0);
    if distance_from(0) <= planned * LENGTH_TOLERANCE || (is_template && api.takes_messages()) {
        return None;
    }
    let counted = planned + extras.iter().sum::<i64>() as f64 / count;
    let message = format!("the server counted {counted:.1} tokens a prompt, where {planned:.1} were planned");
    let advice = if evidence.successes().any(|record| record.input_estimated()) {
        "prompt lengths were estimates; give the model's --tokenizer"
    } else if is_template {
        "it adds the same number to each, as a chat template does; --backend openai-chat allows for that"
    } else if usual < 0 {
        CHECK_FOR_CUTS
    } else {
        "check that --tokenizer is the model's"
    };
    Code::InputLength.because(message, advice)
}

pub fn output_length(evidence: &Evidence) -> Option<Reason> {
    let request = &evidence.settings.request;
    // A transcript's limit holds for each part of its audio.
    let length_key = request.api().length_key().filter(|_| request.api() != Api::Transcription)?;
    let wanted = |record: Row| record.asked_output().saturating_mul(request.choices());
    let asked: u64 = evidence.successes().map(|record| u64::from(wanted(record))).sum();
    // The replies that are off in one direction, as a sentence, if they matter.
    let off = |by: &dyn Fn(Row) -> u32, how: &str| {
        let slack = |record: Row| match record.output_source() {
            CountSource::Usage => 0.0,
            _ => (f64::from(record.asked_output()) * RECOUNT_TOLERANCE).max(2.0),
        };
        let wrong = evidence.successes().filter(|&record| f64::from(by(record)) > slack(record));
        let count = wrong.clone().count();
        let tokens = wrong.clone().map(|record| f64::from(by(record))).sum::<f64>();
        let worst = wrong.max_by_key(|&record| by(record))?;
        let all = evidence.summary.completed;
        (count as f64 >= all as f64 * LENGTH_TOLERANCE || tokens > asked as f64 * LENGTH_TOLERANCE).then(|| {
            let got = worst.output_tokens();
            let wanted = wanted(worst);
            format!("{count} of {all} replies were {how} than asked for (one had {got} tokens for {wanted})")
        })
    };
    // Reasoning that is counted beside the output is beside its limit too.
    let limited = |record: Row| match record.output_source() {
        CountSource::Usage => record.usage_output().unwrap_or_default(),
        _ => record.output_tokens(),
    };
    let long = off(&|record| limited(record).saturating_sub(wanted(record)), "longer");
    let short = off(&|record| wanted(record).saturating_sub(record.output_tokens()), "shorter");

    let mut findings = Vec::new();
    let mut advice = Vec::new();
    if let Some(long) = long {
        findings.push(format!("{long}, so the server ignores {length_key}"));
        advice.push(match request.api() {
            Api::Chat => r#"set the limit under its older name, with --extra-body '{"max_tokens":N}'"#,
            _ => "check the server's own limits on replies",
        });
    }
    if let Some(short) = short.filter(|_| request.ignores_eos()) {
        let stopped = |r: Row| r.output_tokens() < r.asked_output() && r.finish_reason() != Some("length");
        let (cause, remedy) = if evidence.successes().any(stopped) {
            (", so the server ignores ignore_eos", "compare servers only on equal token totals")
        } else if request.choices() > 1 {
            (", so the server ignores n or counts only one reply", "use --n 1, and a larger batch")
        } else if evidence.summary.output_sources.contains_key(&CountSource::Chunks) {
            (", counting chunks", "give the model's --tokenizer, since a chunk may hold several tokens")
        } else {
            (" and ended on a length limit", "check the server's context size and its limit on replies")
        };
        findings.push(format!("{short}{cause}"));
        advice.push(remedy);
    }
    Code::OutputLength.because(findings.join("; "), advice.join("; ")).filter(|_| !findings.is_empty())
}

pub fn buffered_replies(evidence: &Evidence) -> Option<Reason> {
    // Where our own delay may have made the lump, `merged_stamps` speaks.
    let shown = |record: Row| record.output_tokens().saturating_sub(record.unseen_before() + record.unseen_after());
    let can_tell = |record: &Row| shown(*record) as usize >= EVENTS_IN_A_LUMP && !stalled_us(*record);
    let is_lump = |record: &Row| {
        let arrivals = 1 + record.gaps().filter(|&gap| gap > SAME_ARRIVAL).count();
        arrivals == 1 || record.token_events() >= arrivals * EVENTS_IN_A_LUMP
    };
    let judged = evidence.successes().filter(can_tell);
    let lumps = judged.clone().filter(is_lump).count();
    let all = judged.count();
    if evidence.settings.request.disable_stream || lumps as f64 <= all as f64 * LUMP_TOLERANCE {
        return None;
    }
    Code::BufferedReplies.because(
        format!("{lumps} of {all} replies arrived in lumps, so TTFT, TPOT and ITL are not the engine's"),
        "switch off buffering and compression in any gateway (nginx: proxy_buffering off), or go straight to the engine",
    )
}

/// Whether the client was away for a tenth of the request's time.
fn stalled_us(record: Row) -> bool {
    widest_doubt(record) * 10 > record.timing().e2el().unwrap_or_default().max(Nanos::millis(20))
}
