//! Single shapes of reply, and what the server's own account does to them. `mixes` has them in combination.

use crate::analysis::metric::Latency;
use crate::analysis::summary::Summary;
use crate::analysis::tests::analyse_with;
use crate::analysis::verdict::Verdict;
use crate::analysis::witness::Witness;
use crate::record::*;

const TOKENS: u32 = 40;
const STEP_MS: i64 = 10;
const FIRST_MS: i64 = 50;

fn at(token: u32) -> Nanos {
    Nanos::millis(FIRST_MS + STEP_MS * i64::from(token))
}

fn blank(kind: BlankKind, at: Nanos, after: u32) -> Blank {
    Blank { kind, at, earliest: at, after }
}

/// Of its tokens, only these are shown. Its finish comes with the last that was made.
fn showing(shown: std::ops::Range<u32>) -> Record {
    Record {
        asked: Asked { input_tokens: 100, output_tokens: TOKENS, ..Asked::default() },
        dispatch: Dispatch { sent: Some(Nanos::ZERO), ..Dispatch::default() },
        reply: Reply {
            token_times: shown.clone().map(at).collect(),
            blanks: vec![blank(BlankKind::Finish, at(TOKENS - 1), shown.len() as u32)],
            text: " word".repeat(shown.len()),
            usage: Usage { input: Some(100), output: Some(TOKENS), ..Usage::default() },
            finish_reason: Some("length".into()),
            bare_finish: true,
            ended: at(TOKENS),
            ..Reply::default()
        },
        ..Record::default()
    }
}

fn analyse(record: Record, server: ServerLog) -> (Summary, Verdict) {
    analyse_with(RunFacts { server, ..RunFacts::default() }, vec![record; 4], "")
}

/// Mean TTFT, TPOT and E2EL, and the reasons' codes.
fn outcome(record: Record, server: ServerLog) -> ([f64; 3], String) {
    let (summary, verdict) = analyse(record, server);
    let means = [Latency::Ttft, Latency::Tpot, Latency::E2el].map(|latency| summary.latencies[&latency].mean_ms);
    (means, Vec::from_iter(verdict.reasons.iter().map(|reason| reason.code.to_string())).join(" "))
}

fn right() -> ([f64; 3], String) {
    ([50.0, 10.0, 440.0], String::new())
}

fn servers_own(ttft_ms: i64, e2el_ms: i64, tokens: u32) -> ServerLog {
    let observed = |ms: i64| Some(Observed { count: 4, sum: Nanos::millis(4 * ms) });
    let generated_tokens = Some(u64::from(4 * tokens));
    ServerLog { ttft: observed(ttft_ms), e2el: observed(e2el_ms), generated_tokens, ..ServerLog::default() }
}

#[test]
fn a_silent_tail_ends_at_the_finish_and_is_no_gap_between_tokens() {
    assert_eq!(outcome(showing(0..10), ServerLog::default()), right());
    let (summary, _) = analyse(showing(0..10), ServerLog::default());
    assert_eq!(summary.latencies[&Latency::Itl].max_ms, 10.0);
    assert_eq!((summary.audit.corrected_replies, summary.audit.unseen_tokens_after), (4, 120));
}

#[test]
fn a_late_finish_is_no_token_where_none_is_missing() {
    let mut record = showing(0..TOKENS);
    record.reply.blanks = vec![blank(BlankKind::Finish, Nanos::millis(900), TOKENS)];
    assert_eq!(outcome(record, ServerLog::default()), right());
}

#[test]
fn an_opening_that_waited_marks_a_first_token_that_was_not_shown() {
    let mut record = showing(3..TOKENS);
    record.reply.blanks.insert(0, blank(BlankKind::Opening, at(0), 0));
    assert_eq!(outcome(record, ServerLog::default()), right());
}

#[test]
fn stated_reasoning_leaves_only_the_first_token_in_doubt() {
    let mut record = showing(30..TOKENS);
    record.reply.usage.reasoning = Some(30);
    assert_eq!(outcome(record.clone(), ServerLog::default()), ([350.0, 10.0, 440.0], "unbalanced_replies".into()));
    let ranges = &analyse(record, ServerLog::default()).1.reasons[0].ranges;
    assert!(ranges.iter().all(|range| range.figure.latency() == Some(Latency::Ttft)), "{ranges:?}");
    let range = &ranges[0];
    assert_eq!((range.figure, range.most), (Latency::Ttft.mean(), 350.0));
    assert!(range.least <= 50.0, "{range:?}");
}

#[test]
fn tokens_that_were_held_and_released_together_do_not_shrink_tpot() {
    let mut record = showing(0..TOKENS);
    record.reply.token_times[..20].fill(at(19));
    assert_eq!(outcome(record.clone(), ServerLog::default()), ([240.0, 10.0, 440.0], "unbalanced_replies".into()));
    record.reply.first_byte = Some(Nanos::ZERO);
    record.reply.blanks.insert(0, blank(BlankKind::Opening, at(0), 0));
    assert_eq!(outcome(record, ServerLog::default()), right());
}

#[test]
fn an_opening_marks_the_first_of_even_a_few_held_tokens() {
    let mut record = showing(0..TOKENS);
    record.reply.token_times[..3].fill(at(2));
    record.reply.blanks.insert(0, blank(BlankKind::Opening, at(0), 0));
    assert_eq!(outcome(record, ServerLog::default()), right());
}

#[test]
fn an_opening_that_took_most_of_the_wait_marks_the_first_held_token_despite_a_stall() {
    let mut record = showing(0..TOKENS);
    record.reply.token_times = (0..TOKENS).map(|token| at(token.max(1) + 3)).collect();
    record.reply.blanks = vec![blank(BlankKind::Opening, at(0), 0)];
    let ([ttft, _, e2el], codes) = outcome(record, ServerLog::default());
    assert_eq!((ttft, e2el, codes.as_str()), (50.0, 470.0, ""));
}

/// Its opening comes with the reply's head and its first token. That is not shown, and a long stall follows it.
fn stalled_after_an_unshown_start() -> Record {
    let mut record = showing(1..TOKENS);
    record.reply.token_times.iter_mut().for_each(|at| *at = *at + Nanos::millis(190));
    record.reply.blanks = vec![blank(BlankKind::Opening, at(0), 0)];
    record.reply.first_byte = Some(at(0));
    record
}

#[test]
fn a_server_that_opened_one_reply_with_its_first_text_opens_the_others_with_their_first_token() {
    let mut plain = showing(0..TOKENS);
    plain.reply.blanks.insert(0, blank(BlankKind::Opening, at(0), 0));
    let (summary, verdict) = analyse_with(RunFacts::default(), vec![plain, stalled_after_an_unshown_start()], "");
    assert_eq!((summary.latencies[&Latency::Ttft].max_ms, verdict.reasons.len()), (50.0, 0));
}

#[test]
fn the_servers_own_ttft_upholds_a_doubt_on_one_start_though_decoding_agrees() {
    let mut records = vec![showing(0..TOKENS); 40];
    records[0] = stalled_after_an_unshown_start();
    let observed = |ms: i64| Some(Observed { count: 40, sum: Nanos::millis(ms) });
    let ttft = observed(40 * 50);
    let e2el = observed(40 * 440 + 190);
    let server = ServerLog { ttft, e2el, generated_tokens: Some(1_600), ..ServerLog::default() };
    let (_, verdict) = analyse_with(RunFacts { server, ..RunFacts::default() }, records, "");
    let range = &verdict.reasons[0].ranges[0];
    assert_eq!((range.figure, range.least, range.most), (Latency::Ttft.mean(), 50.0, 55.0));
}

#[test]
fn a_short_reply_whose_only_gap_is_a_stall_ends_with_its_stop() {
    let mut record = showing(0..2);
    record.reply.token_times[1] = at(9);
    record.reply.blanks[0].at = at(10);
    record.reply.usage.output = Some(3);
    record.reply.finish_reason = Some("stop".into());
    assert_eq!(outcome(record, ServerLog::default()).0, [50.0, 50.0, 150.0]);
}

#[test]
fn a_stall_does_not_make_a_burst_of_the_tokens_before_it() {
    let mut record = showing(0..TOKENS);
    record.reply.token_times[30..].iter_mut().for_each(|at| *at = *at + Nanos::millis(3_900));
    assert_eq!(outcome(record, ServerLog::default()), ([50.0, 110.0, 4_340.0], String::new()));
}

#[test]
fn a_running_count_shows_that_the_missing_tokens_are_not_in_a_late_finish() {
    let mut record = showing(15..TOKENS);
    record.reply.first_event_bytes = " word".len();
    record.reply.first_event_usage = Some(16);
    record.reply.blanks[0].at = at(TOKENS + 14);
    assert_eq!(outcome(record, ServerLog::default()), ([200.0, 10.0, 440.0], "unbalanced_replies".into()));
}

#[test]
fn a_gap_that_a_replys_tokens_fill_is_no_freeze() {
    let mut record = showing(0..6);
    record.asked.output_tokens = 200;
    record.reply.usage.output = Some(200);
    record.reply.text = " word".repeat(200);
    record.reply.first_event_bytes = " word".len();
    record.reply.token_times[5] = at(199);
    record.reply.blanks.clear();
    record.reply.ended = at(199);
    assert_eq!(analyse(record, ServerLog::default()).0.stability.stop_count, 0);
}

#[test]
fn events_and_text_overrule_a_usage_that_counts_fewer() {
    let mut record = showing(0..TOKENS);
    record.reply.usage.output = Some(1);
    assert_eq!(outcome(record.clone(), ServerLog::default()), right());
    assert_eq!(analyse(record, ServerLog::default()).0.output.total, 160);
}

#[test]
fn the_servers_own_times_settle_a_finish_that_is_too_late_for_its_tokens() {
    let mut record = showing(0..TOKENS - 1);
    record.reply.blanks = vec![blank(BlankKind::Finish, Nanos::millis(900), TOKENS - 1)];
    assert_eq!(outcome(record.clone(), ServerLog::default()).1, "unbalanced_replies");
    assert_eq!(outcome(record.clone(), servers_own(49, 899, TOKENS)).1, "");
    assert_eq!(outcome(record, servers_own(49, 439, TOKENS)).1, "unbalanced_replies server_disagrees");
}

#[test]
fn the_way_to_the_engine_may_add_time_but_nothing_may_take_any_away() {
    let code = |ttft_ms, e2el_ms, tokens| outcome(showing(0..TOKENS), servers_own(ttft_ms, e2el_ms, tokens)).1;
    assert_eq!(code(10, 400, TOKENS), "");
    assert_eq!(code(150, 540, TOKENS), "server_disagrees");
    assert_eq!(code(10, 440, TOKENS), "server_disagrees");
    assert_eq!(code(50, 440, 30), "server_disagrees");
}

#[test]
fn the_audit_lists_only_what_there_was_to_check_against() {
    let witnesses = |record, server| analyse(record, server).0.audit.checked_against;
    assert_eq!(witnesses(showing(0..TOKENS), servers_own(50, 440, TOKENS)).last(), Some(&Witness::ServerLatencies));
    let mut bare = showing(0..TOKENS);
    bare.reply.usage = Usage::default();
    bare.reply.text.clear();
    assert_eq!(witnesses(bare, ServerLog::default()), []);
}

#[test]
fn one_token_over_and_over_is_told_from_text() {
    use super::text::is_repetitive;
    assert!(is_repetitive(&format!("Sure, here it is:{}", " the".repeat(40))));
    assert!(is_repetitive(&"!".repeat(20)));
    assert!(!is_repetitive(&" this text is made up by the simulator".repeat(40)));
    assert!(!is_repetitive("no no no"));
}
