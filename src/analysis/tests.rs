//! Runs with known times, and the figures and verdicts that they must give.

use super::troubles::{Stability, StopKind};
use super::verdict::Status;
use super::*;
use crate::record::*;
use crate::settings::RunSpec;
use crate::tokenizer::Tokenizer;

fn ms(millis: i64) -> Nanos {
    Nanos::millis(millis)
}

/// Sent when due, with its first token `ttft` later and one more every `gap`. It is just as long as was asked.
fn request(sent: i64, ttft: i64, gap: i64, events: u32) -> Record {
    let token_times: Vec<Nanos> = (0..i64::from(events)).map(|i| ms(sent + ttft + i * gap)).collect();
    Record {
        asked: Asked { input_tokens: 1000, output_tokens: events, ..Asked::default() },
        dispatch: Dispatch { scheduled: ms(sent), due: ms(sent), sent: Some(ms(sent)), ..Dispatch::default() },
        reply: Reply {
            ended: *token_times.last().unwrap(),
            token_times,
            usage: Usage { input: Some(1000), output: Some(events), ..Usage::default() },
            finish_reason: Some("length".into()),
            ..Reply::default()
        },
        ..Record::default()
    }
}

/// A hundred healthy requests, ten a second, each then changed by `change`.
fn hundred(change: impl Fn(i64, &mut Record)) -> Vec<Record> {
    let changed = |i| {
        let mut record = request(i * 100, 50, 10, 20);
        change(i, &mut record);
        record
    };
    (0..100).map(changed).collect()
}

pub(super) struct WordCounter;

impl Tokenizer for WordCounter {
    fn count(&self, text: &str, _: bool) -> crate::error::Result<u32> {
        Ok(text.split_whitespace().count() as u32)
    }
}

pub(super) fn analyse_with(facts: RunFacts, mut records: Vec<Record>, flags: &str) -> (Summary, Verdict) {
    let settings = RunSpec::from_flags(flags).unwrap();
    let mut accounts = Accounts::new(&settings.request, Some(&WordCounter));
    records.iter_mut().for_each(|record| accounts.balance(record));
    let run = Run { records: records.into_iter().collect(), facts };
    let summary = Summary::of(&run, &settings);
    let verdict = Verdict::of(&run, &summary, &settings);
    (summary, verdict)
}

fn counted_without_tokenizer(mut record: Record) -> TokenCounts {
    Accounts::new(&RunSpec::from_flags("").unwrap().request, None).balance(&mut record);
    record.tokens
}

fn analyse(records: Vec<Record>, flags: &str) -> (Summary, Verdict) {
    analyse_with(RunFacts::default(), records, flags)
}

fn words(verdict: &Verdict) -> String {
    let reasons = verdict.reasons.iter().map(|reason| format!("; {}: {}", reason.code, reason.message));
    format!("{}{}", verdict.status, reasons.collect::<String>())
}

fn judge(records: Vec<Record>, flags: &str) -> String {
    words(&analyse(records, flags).1)
}

/// Each so many events arrive with the last of them.
fn lump(record: &mut Record, events: usize) {
    let times = &record.reply.token_times;
    record.reply.token_times = times.chunks(events).flat_map(|lump| vec![lump[events - 1]; events]).collect();
}

fn fail(record: &mut Record, kind: FailureKind) {
    record.reply.failure = Some(Failure::new(kind, "it broke").into());
}

#[test]
fn statistics_are_numpys() {
    let times = Distribution::of([40, 10, 30, 20, 100].map(ms).into_iter(), &[0.0, 90.0, 100.0]).unwrap();
    assert_eq!((times.mean_ms, times.median_ms, times.std_ms), (40.0, 30.0, 1000f64.sqrt()));
    assert_eq!(times.percentiles.iter().map(|p| p.ms.round()).collect::<Vec<_>>(), [10.0, 76.0, 100.0]);
    assert_eq!(times.weak_percentiles().map(|weak| weak.to_string()).collect::<Vec<_>>(), ["p90"]);
    assert_eq!(Distribution::of((0..500).map(ms), &[99.0]).unwrap().weak_percentiles().count(), 0);
    assert_eq!(Distribution::of([].into_iter(), &[99.0]), None);
}

#[test]
fn a_healthy_run_is_valid_and_its_figures_add_up() {
    let (summary, verdict) = analyse(hundred(|_, _| {}), "--request-rate 10");
    assert_eq!(words(&verdict), "valid");
    let medians = [Latency::Ttft, Latency::Tpot, Latency::Itl, Latency::E2el].map(|l| summary.latencies[&l].median_ms);
    assert_eq!(medians, [50.0, 10.0, 10.0, 240.0]);
    assert_eq!((summary.duration, summary.peak_concurrency, summary.sent_per_s), (ms(10_140), 3, Some(10.0)));
    assert_eq!((summary.total_input_tokens(), summary.output.total), (Some(100_000), 2000));
    assert_eq!(summary.total_token_throughput(), Some(102_000.0 / 10.14));
    assert_eq!(summary.peak_output_tokens_per_s, Some(200.0));
}

#[test]
fn waiting_behind_the_cap_shows_from_the_due_time_and_in_goodput() {
    let queued = |i: i64| {
        let mut record = request(i * 500, 500, 0, 1);
        record.dispatch =
            Dispatch { scheduled: ms(i * 100), due: ms(i * 100), cap_wait: ms(i * 400), ..record.dispatch };
        record
    };
    let (summary, verdict) =
        analyse((0..8).map(queued).collect(), "--request-rate 10 --max-concurrency 1 --goodput e2el:1000");
    assert_eq!(summary.latencies[&Latency::E2el].max_ms, 500.0);
    assert_eq!(summary.latencies[&Latency::E2elFromDue].max_ms, 3300.0);
    assert_eq!((summary.good_requests, summary.peak_concurrency), (Some(2), 1));
    assert_eq!(words(&verdict), "suspect; rate_missed: 2.00 requests a second were sent, of 10.00 scheduled");
    assert!(verdict.reasons[0].advice.contains("--max-concurrency"));
}

#[test]
fn without_usage_the_text_is_counted_and_the_limit_is_never_assumed() {
    let mut record = request(0, 100, 5, 24);
    record.asked.output_tokens = 512;
    record.reply.usage = Usage::default();
    record.reply.text = " w".repeat(24);
    let (summary, _) = analyse(vec![record.clone()], "");
    assert_eq!((summary.output.total, summary.latencies[&Latency::Tpot].mean_ms), (24, 5.0));
    assert_eq!(summary.output_sources.keys().collect::<Vec<_>>(), [&CountSource::Tokenizer]);
    record.asked.input_estimated = true;
    let counts = counted_without_tokenizer(record);
    assert_eq!((counts.input, counts.output, counts.output_source), (None, 24, CountSource::Chunks));
}

#[test]
fn chunks_weigh_as_their_tokens() {
    let mut record = request(0, 40, 40, 100);
    record.asked.output_tokens = 400;
    record.reply.usage.output = Some(400);
    record.reply.text = " w".repeat(400);
    record.reply.first_event_bytes = 8;
    record.reply.packs_words = true;
    assert_eq!(counted_without_tokenizer(record.clone()).in_first_event, 4);
    let (summary, verdict) = analyse(vec![record], "");
    assert_eq!((summary.peak_output_tokens_per_s, summary.tokens_per_chunk()), (Some(100.0), Some(4.0)));
    assert_eq!([Latency::Tpot, Latency::Itl].map(|latency| summary.latencies[&latency].mean_ms), [10.0, 40.0]);
    assert_eq!(words(&verdict), "valid");
}

#[test]
fn the_peak_is_never_below_the_mean() {
    let (summary, _) = analyse(vec![request(0, 10, 10, 50)], "");
    assert_eq!(summary.peak_output_tokens_per_s, Some(100.0));
}

#[test]
fn an_end_of_sequence_token_with_no_text_does_not_shrink_tpot() {
    let mut record = request(0, 100, 30, 8);
    record.reply.usage.output = Some(9);
    record.reply.bare_finish = true;
    record.reply.finish_reason = Some("stop".into());
    let (summary, _) = analyse(vec![record], "");
    assert_eq!((summary.output.total, summary.latencies[&Latency::Tpot].mean_ms), (9, 30.0));
}

#[test]
fn unstreamed_replies_have_only_an_end_to_end_latency() {
    let whole = hundred(|_, record| record.reply.token_times = vec![record.reply.ended]);
    let (summary, verdict) = analyse(whole, "--disable-stream");
    assert!(summary.latencies.contains_key(&Latency::E2el));
    assert!(!summary.latencies.contains_key(&Latency::Ttft));
    assert_eq!((summary.peak_output_tokens_per_s, words(&verdict).as_str()), (None, "valid"));
}

#[test]
fn the_steady_state_leaves_out_the_drain() {
    let lane = |lane: i64| (0..10 + lane * 5).map(|turn| request(turn * 1000, 100, 100, 10));
    let (summary, _) = analyse((0..2).flat_map(lane).collect(), "--max-concurrency 2");
    let steady = summary.steady_state.as_ref().unwrap();
    assert_eq!((steady.duration_s, steady.output_throughput), (10.0, 20.0));
    assert!((steady.request_throughput - 2.0).abs() < 1e-12);
    assert_eq!((steady.too_short, summary.output_throughput()), (false, Some(250.0 / 15.0)));
}

#[test]
fn the_steady_state_counts_a_last_wave_that_ends_together() {
    let wave = |wave: i64| (0..100).map(move |slot| request(wave * 10_000 + slot, 100, 100, 100));
    let steady = analyse((0..4).flat_map(wave).collect(), "--max-concurrency 100").0.steady_state.unwrap();
    assert!((steady.request_throughput - 10.0).abs() < 0.03, "{steady:?}");
}

#[test]
fn failures_past_the_limit_make_a_run_invalid() {
    let failing = |count| {
        hundred(|i, record| {
            if i < count {
                fail(record, FailureKind::ErrorEvent)
            }
        })
    };
    assert_eq!(judge(failing(1), ""), "valid");
    assert_eq!(judge(failing(63), "--max-error-rate 70%"), "valid");
    assert_eq!(
        judge(failing(2), ""),
        "invalid; error_rate: 2 of 100 requests failed (2.0%, over the limit of 1%); 2 of them as error_event: it broke"
    );
    let (summary, verdict) = analyse(failing(100), "--max-error-rate 1");
    assert!(summary.latencies.is_empty());
    assert!(words(&verdict).starts_with("invalid; no_tokens"));
    let short_of_files = hundred(|i, record| {
        if i == 0 {
            fail(record, FailureKind::ClientResources)
        }
    });
    assert!(judge(short_of_files, "").starts_with("suspect; client_resources"));
}

#[test]
fn our_own_delay_counts_only_when_it_moves_a_figure() {
    let late = |by: Nanos| hundred(|_, record| record.dispatch.due = record.dispatch.due - by);
    assert_eq!(judge(late(Nanos::micros(900)), "--request-rate 10"), "valid");
    assert_eq!(
        judge(late(ms(2)), "--request-rate 10"),
        "suspect; client_lag: the client sent up to 2.0 ms late, which moved mean ttft_from_due from 50.0 to 52.0 ms"
    );
    assert_eq!(judge(late(ms(2)), "--max-concurrency 3"), "valid");
    assert!(judge(late(ms(3)), "--max-concurrency 3").starts_with("suspect; client_lag"));
    let mut connecting = late(ms(2));
    connecting.iter_mut().for_each(|record| record.dispatch.connect_wait = ms(2));
    assert!(judge(connecting, "--request-rate 10").starts_with("suspect; connect_wait"));
}

#[test]
fn sending_a_closed_loops_first_requests_in_turn_counts_only_when_it_thins_the_load() {
    let burst = |count: i64, lag: fn(i64) -> Nanos| {
        let sent_late = |place| {
            let mut record = request(0, 50, 10, 20);
            record.dispatch.scheduled = Nanos::ZERO - lag(place);
            record.dispatch.due = Nanos::ZERO - lag(place);
            record
        };
        Vec::from_iter((0..count).map(sent_late))
    };
    let in_turn = |place| Nanos::micros(20) * place;
    assert_eq!(judge(burst(200, in_turn), ""), "valid");
    assert!(judge(burst(200, in_turn), "--request-rate 1e6").starts_with("suspect; client_lag"));
    assert_eq!(
        judge(burst(400, in_turn), ""),
        "suspect; client_lag: the client took 8.0 ms to send the first 400 requests, \
         which moved mean e2el_from_due from 240.0 to 244.0 ms"
    );
    let held_up = |place| if place < 190 { Nanos::ZERO } else { ms(30) };
    assert_eq!(
        judge(burst(200, held_up), ""),
        "suspect; client_lag: the client sent up to 30.0 ms late, which moved p99 e2el_from_due from 250.0 to 270.0 ms"
    );
}

#[test]
fn stamps_that_merged_are_judged_by_how_far_they_may_be_off() {
    let last_token_waited = |wait: Nanos| {
        hundred(|_, record| record.reply.doubts = vec![Doubt { event: 19, earliest: record.reply.ended - wait }])
    };
    assert_eq!(judge(last_token_waited(Nanos::micros(950)), ""), "valid");
    assert!(judge(last_token_waited(ms(9)), "").starts_with("suspect; merged_stamps: 100 of 2000 token events"));
    let slept_through = hundred(|_, record| {
        lump(record, 20);
        record.reply.doubts = (0..20).map(|event| Doubt { event, earliest: record.dispatch.due }).collect();
    });
    assert_eq!(
        analyse(slept_through, "").1.reasons.iter().map(|r| r.code.to_string()).collect::<Vec<_>>(),
        ["merged_stamps"]
    );
}

#[test]
fn a_few_merged_stamps_that_push_real_gaps_into_the_tail_are_suspect() {
    let reply = |place: i64| {
        let mut record = request(place * 100, 50, 20, 20);
        let Reply { token_times, doubts, .. } = &mut record.reply;
        if place < 15 {
            token_times[5] = token_times[6];
            doubts.push(Doubt { event: 5, earliest: token_times[6] - ms(30) });
        } else if place < 25 {
            token_times[5] = token_times[5] + ms(4);
        }
        record
    };
    let verdict = judge((0..100).map(reply).collect(), "");
    assert!(verdict.ends_with("may have moved p99 itl from 20.0 to 24.0 ms"), "{verdict}");
}

#[test]
fn replies_in_lumps_are_suspect() {
    let one_lump = hundred(|_, record| lump(record, 20));
    assert!(judge(one_lump, "").starts_with("suspect; buffered_replies: 100 of 100"));
    let lumps = hundred(|_, record| lump(record, 10));
    assert!(judge(lumps, "").starts_with("suspect; buffered_replies"));
}

#[test]
fn a_prompt_count_may_differ_by_a_chat_template_and_by_nothing_else() {
    let counted = |count: fn(i64) -> i64| hundred(|i, record| record.reply.usage.input = Some(count(i) as u32));
    let chat = "--backend openai-chat";
    assert_eq!(judge(counted(|_| 1030), chat), "valid");
    assert_eq!(
        judge(counted(|_| 1030), ""),
        "suspect; input_length: the server counted 1030.0 tokens a prompt, where 1000.0 were planned"
    );
    for count in [|_| 5031, |_| 512, |i| 1100 + i * 3] {
        assert!(judge(counted(count), chat).starts_with("suspect; input_length"));
    }
}

#[test]
fn the_verdict_names_what_the_server_ignores() {
    let short = || {
        hundred(|i, record| {
            if i == 0 {
                record.asked.output_tokens = 1024;
                record.reply.finish_reason = Some("stop".into());
            }
        })
    };
    assert_eq!(
        judge(short(), ""),
        "suspect; output_length: 1 of 100 replies were shorter than asked for (one had 20 tokens for 1024), \
         so the server ignores ignore_eos"
    );
    assert_eq!(judge(short(), "--dataset-name sharegpt --dataset-path x"), "valid");
    let long = hundred(|_, record| record.asked.output_tokens = 4);
    assert!(judge(long, "--backend openai-chat").ends_with("ignores max_completion_tokens"));
}

#[test]
fn only_unplanned_cache_hits_are_suspect() {
    let cached =
        |shared| hundred(|_, record| (record.asked.shared_tokens, record.reply.usage.cached) = (shared, Some(504)));
    assert_eq!(judge(cached(500), ""), "valid");
    assert_eq!(
        judge(cached(0), ""),
        "suspect; cache_hits: 50000 prompt tokens (50.0%) came from the server's cache unplanned"
    );
    let facts = RunFacts {
        server: ServerLog { cache_hit_tokens: Some(90_000), ..ServerLog::default() },
        ..RunFacts::default()
    };
    assert!(words(&analyse_with(facts, hundred(|_, _| {}), "").1).starts_with("suspect; cache_hits"));
    assert!(judge(hundred(|i, record| record.asked.repeats_prompt = i >= 90), "").contains("10 requests repeat"));
}

#[test]
fn a_freeze_is_told_with_its_length_and_a_long_prefill_is_none() {
    let frozen = |i: i64| match i {
        ..50 => request(i * 250, 50, 10, 20),
        50 => request(i * 250, 5_050, 10, 20),
        _ => request(i * 250 + 5_000, 50, 10, 20),
    };
    let (summary, verdict) = analyse((0..100).map(frozen).collect(), "--max-concurrency 1");
    let [stop] = &summary.stability.stops[..] else { panic!("{:?}", summary.stability) };
    assert_eq!((stop.kind, stop.start_s, stop.duration_s, stop.requests), (StopKind::Freeze, 12.5, 5.05, 1));
    assert_eq!(summary.stability.output_throughput_otherwise.map(f64::round), Some(80.0));
    assert_eq!(words(&verdict), "valid");

    let long_prompts = (0..20).map(|i| request(i * 6_000, 5_000, 10, 20)).collect();
    assert_eq!(analyse(long_prompts, "--max-concurrency 1").0.stability, Stability::default());
}

#[test]
fn an_outage_lasts_from_the_first_refusal_to_the_next_answer() {
    let away = hundred(|i, record| {
        if (40..60).contains(&i) {
            fail(record, FailureKind::Connect);
            record.reply.token_times.clear();
            record.reply.ended = record.dispatch.due + ms(1);
        }
    });
    let stability = analyse(away, "--request-rate 10").0.stability;
    let [stop] = &stability.stops[..] else { panic!("{stability:?}") };
    assert_eq!((stop.kind, stop.start_s, stop.duration_s, stop.requests), (StopKind::Outage, 4.001, 1.999, 20));
}

#[test]
fn a_drift_is_told_with_its_size_and_its_start() {
    let slowing = (0..200).map(|i| request(i * 500, 50, if i < 120 { 10 } else { 15 }, 20)).collect();
    let drifts = analyse(slowing, "--request-rate 2").0.stability.drifts;
    let [drift] = &drifts[..] else { panic!("{drifts:?}") };
    assert_eq!((drift.latency, drift.first_ms, drift.last_ms), (Latency::Tpot, 10.0, 15.0));
    assert!((55.0..66.0).contains(&drift.since_s), "{drift:?}");
}

#[test]
fn hits_in_an_offload_tier_count_unless_the_prompts_are_new_or_a_prefill_server_counts_them_too() {
    let judge = |sources: usize, flags: &str| {
        let server = ServerLog {
            sources: vec![String::new(); sources],
            prompt_tokens: Some(100_000 * sources as u64),
            cache_hit_tokens: Some(0),
            external_hit_tokens: Some(99_900),
            ..ServerLog::default()
        };
        let records = hundred(|_, record| record.reply.usage.cached = Some(0));
        let (summary, verdict) = analyse_with(RunFacts { server, ..RunFacts::default() }, records, flags);
        (verdict.status, summary.cache.is_disaggregated)
    };
    assert_eq!(judge(1, "--seed 1"), (Status::Suspect, false));
    assert_eq!(judge(1, ""), (Status::Valid, true));
    assert_eq!(judge(2, "--seed 1"), (Status::Valid, true));
}

#[test]
fn a_short_reply_with_no_finish_reason_among_others_is_suspect() {
    let cut = hundred(|i, record| {
        record.asked.output_tokens = 100;
        record.reply.finish_reason = (i >= 10).then(|| "stop".into());
    });
    assert!(judge(cut, "--no-ignore-eos").starts_with("suspect; no_finish_reason: 10 of 100"));
}
