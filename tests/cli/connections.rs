//! What becomes of a request when its connection or its reply goes wrong.

use crate::mock::*;
use crate::support::{PROGRAM, Workspace, serve_line, wait_for};
use serde_json::json;
use std::collections::HashSet;
use std::sync::{Arc, Barrier, Mutex};

#[test]
fn each_failure_is_counted_by_kind_and_never_retried() {
    let begun = |rest: Vec<Step>| [vec![write(STREAM_HEAD), write(token())], rest].concat();
    for (kind, bad) in [
        ("rate_limited", plain(429, "slow down")),
        ("http_status", plain(500, "{}")),
        ("error_event", begun(vec![write(event(json!({"error": "died"})) + &event("[DONE]") + "0\r\n\r\n")])),
        ("truncated", begun(vec![write("0\r\n\r\n")])),
        ("connection_lost", begun(vec![Step::Close])),
        ("connection_lost", vec![Step::Sleep(2_000), Step::Close]),
    ] {
        let mock = Mock::generating(move |request| if request.number % 2 == 1 { bad.clone() } else { good(request) });
        let ran = Workspace::new().serve(&mock.url, "");
        assert_eq!((ran.outcome(), mock.generations().len()), ((1, 3, 3), 6), "{kind}");
        assert_eq!(
            (ran.ours(&format!("/metrics/failures/{kind}/count")), &ran.result["total_output_tokens"]),
            (&json!(3), &json!(24))
        );
        assert_eq!(ran.lasting_codes(), ["error_rate"]);
        assert_eq!(ran.stdout.matches("Failed, and left out here (%):           50.00").count(), 3);
    }
}

#[test]
fn connections_are_reused_and_no_more_are_opened_than_the_cap() {
    let mock = Mock::healthy();
    let ran = Workspace::new().serve(&mock.url, "--num-prompts 30");
    assert_eq!(mock.generations().iter().map(|request| request.connection).collect::<HashSet<_>>().len(), 3);
    assert_eq!(ran.ours("/client/connections_opened"), 3);
}

#[test]
fn a_server_that_closes_after_each_reply_causes_no_failure() {
    let mock = Mock::generating(|request| [good(request), vec![Step::Close]].concat());
    let ran = Workspace::new().serve(&mock.url, "--num-prompts 40");
    assert_eq!((ran.outcome(), mock.generations().len()), ((0, 40, 0), 40));
}

#[test]
fn a_request_that_meets_a_closing_idle_connection_is_sent_once_more() {
    for (closes, outcome) in [(1..2, (0, 2, 0)), (1..9, (1, 1, 1))] {
        // On a busy machine the mock may close too late for it to count as a race.
        let attempt = |_| {
            let closes = closes.clone();
            let mock =
                Mock::generating(
                    move |request| if closes.contains(&request.number) { vec![Step::Close] } else { good(request) },
                );
            (Workspace::new().serve(&mock.url, "--num-prompts 2 --max-concurrency 1"), mock.generations().len())
        };
        let (ran, requests) = (0..10).map(attempt).find(|(ran, _)| ran.ours("/metrics/resent") == 1).unwrap();
        assert_eq!((ran.outcome(), requests), (outcome, 3));
    }
}

#[test]
fn a_new_connection_that_closes_is_a_failure() {
    let mock = Mock::generating(|_| vec![Step::Close]);
    assert_eq!((Workspace::new().serve(&mock.url, "").outcome(), mock.generations().len()), ((1, 0, 6), 6));
}

#[test]
fn the_stall_timeout_starts_at_the_first_token_and_pings_do_not_feed_it() {
    let mock = Mock::generating(|request| match request.number {
        0 => vec![write(STREAM_HEAD), Step::Sleep(1_000), write(token() + &ending(request, 1))],
        1 => vec![Step::Sleep(600_000)],
        _ => {
            let pings = (0..30_000).flat_map(|_| [Step::Sleep(20), write("3\r\n:\n\n\r\n")]);
            [write(STREAM_HEAD), write(token())].into_iter().chain(pings).collect()
        }
    });
    let ran =
        Workspace::new().serve(&mock.url, "--num-prompts 3 --output-len 1 --stall-timeout 300ms --request-timeout 5");
    assert_eq!(ran.outcome(), (1, 1, 2));
    assert_eq!([ran.ours("/metrics/failures/stalled/count"), ran.ours("/metrics/failures/timeout/count")], [1, 1]);
}

#[test]
fn a_body_that_never_ends_after_done_does_not_hang_the_run() {
    let mock = Mock::generating(|_| vec![write(STREAM_HEAD), write(token() + &event("[DONE]")), Step::Sleep(600_000)]);
    assert_eq!(Workspace::new().serve(&mock.url, "--num-prompts 2").outcome(), (0, 2, 0));
}

#[test]
fn a_prompt_larger_than_the_socket_buffer_arrives_whole() {
    let mock = Mock::healthy();
    let ran = Workspace::new().serve(&mock.url, "--num-prompts 1 --input-len 2000000");
    assert_eq!((ran.outcome(), &ran.result["total_input_tokens"]), ((0, 1, 0), &json!(2_000_000)));
}

/// Stops the client while the server writes `pieces` and for half a second after. Returns the reply's record.
#[cfg(target_os = "linux")]
fn with_client_stopped(pieces: Vec<Step>) -> (crate::support::Ran, serde_json::Value) {
    let workspace = Workspace::new();
    let turn = Arc::new(Barrier::new(2));
    let take_turns = {
        let turn = turn.clone();
        Step::Call(Arc::new(move || _ = turn.wait()))
    };
    let script = Mutex::new(
        [vec![write(STREAM_HEAD), Step::Sleep(200), take_turns.clone(), take_turns.clone()], pieces].concat(),
    );
    let mock = Mock::generating(move |request| {
        [script.lock().unwrap().clone(), vec![take_turns.clone(), Step::Sleep(1_500), write(ending(request, 8))]]
            .concat()
    });
    let client =
        workspace.spawn(workspace.command(PROGRAM).args(serve_line(&mock.url, "--num-prompts 1").split_whitespace()));
    turn.wait();
    client.signal("STOP");
    wait_for("every thread to stop", || {
        let threads = std::fs::read_dir(format!("/proc/{}/task", client.0.id())).unwrap().flatten();
        threads
            .filter_map(|thread| std::fs::read_to_string(thread.path().join("stat")).ok())
            .all(|stat| stat.contains(") T "))
    });
    turn.wait();
    turn.wait();
    std::thread::sleep(std::time::Duration::from_millis(500));
    client.signal("CONT");
    let ran = workspace.finish(client);
    let line: serde_json::Value =
        serde_json::from_str(workspace.read("result.records.jsonl").lines().nth(1).unwrap()).unwrap();
    (ran, line["request"]["reply"].clone())
}

#[test]
#[cfg(target_os = "linux")]
fn a_token_that_is_read_late_keeps_the_time_at_which_it_came() {
    let (_, reply) = with_client_stopped(vec![write(token())]);
    let before_the_end = reply["ended"].as_i64().unwrap() - reply["token_times"][0].as_i64().unwrap();
    // The end was written 1.5 s after the token, and the client woke 0.5 s into that.
    assert!(before_the_end >= 1_500_000_000, "{reply}");
    assert!(reply["doubts"].is_null(), "{reply}");
}

#[test]
#[cfg(target_os = "linux")]
fn tokens_that_waited_unread_are_told_from_tokens_that_were_sent_together() {
    let (ran, reply) = with_client_stopped((0..8).flat_map(|_| [Step::Sleep(30), write(token())]).collect());
    assert_eq!((reply["doubts"].as_array().unwrap().len(), &reply["sent_together"]), (7, &json!(0)));
    assert!(ran.codes().contains(&"merged_stamps"));
    assert!(!ran.codes().contains(&"buffered_replies"));

    let (ran, reply) = with_client_stopped(vec![write(token().repeat(8))]);
    assert_eq!((reply["doubts"].is_null(), &reply["sent_together"]), (true, &json!(7)));
    assert!(ran.codes().contains(&"buffered_replies"));
    assert!(!ran.codes().contains(&"merged_stamps"));
}
