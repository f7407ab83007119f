//! The replay of timed traces.

use crate::bad_input::assert_refused;
use crate::custom::utf16;
use crate::support::{Ran, Workspace};
use serde_json::{Value, json};

const AZURE: &str =
    "TIMESTAMP,ContextTokens,GeneratedTokens\n2023-11-16 18:15:46.5000000,1313,44\n2023-11-16 18:15:48.0000000,9,7\n";
const BURSTGPT: &str = "Timestamp,Session ID,Elapsed time,Model,Request tokens,Response tokens,Total tokens,Log Type\n";

fn plan(content: impl AsRef<[u8]>, flags: &str) -> Ran {
    let workspace = Workspace::new();
    workspace.write("trace", content);
    workspace.plan(&format!("--dataset-name timed_trace --dataset-path trace --seed 1 {flags}"))
}

fn schedule(ran: &Ran) -> Value {
    json!(["/due_s", "/input_tokens", "/output_tokens"].map(|pointer| ran.planned(pointer)))
}

fn mooncake() -> String {
    let rows = [(0, 1100, vec![0, 1, 2]), (200, 1030, vec![0, 1, 3]), (400, 600, vec![4, 1])];
    rows.map(|(at, input, ids)| {
        format!("{}\n", json!({"timestamp": at, "input_length": input, "output_length": 2, "hash_ids": ids}))
    })
    .concat()
}

#[test]
fn a_mooncake_trace_keeps_its_times_lengths_and_shared_blocks() {
    let ran = plan(mooncake(), "--trace-speed 2");
    assert_eq!(schedule(&ran), json!([[0.0, 0.1, 0.2], [1100, 1030, 600], [2, 2, 2]]));
    let prompts = ran.planned("/body/prompt");
    let words: Vec<Vec<&str>> = prompts.iter().map(|prompt| prompt.as_str().unwrap().split(' ').collect()).collect();
    assert_eq!(words.iter().map(Vec::len).collect::<Vec<_>>(), [1100, 1030, 600]);
    assert!(words[0][..1024] == words[1][..1024]);
    assert!(words[0][1024..1030] != words[1][1024..]);
    assert!(words[0][..8] != words[2][..8]);

    let wrong_size = plan(mooncake(), "--timed-trace-chunk-hash-size 16 --timed-trace-sec-multiplier 0.01");
    assert_eq!(schedule(&wrong_size), json!([[0.0, 2.0, 4.0], [1100, 1030, 600], [2, 2, 2]]));
    assert!(wrong_size.stderr.contains("do not match the trace's lengths, as 512 would"));
    assert_eq!(plan(mooncake(), "--timed-trace-chunk-hash-size 16").planned("/due_s"), [0.0, 0.2, 0.4]);
}

#[test]
fn rows_in_any_order_give_the_earliest_requests_with_their_own_blocks() {
    let reversed = Vec::from_iter(mooncake().lines().rev().map(String::from)).join("\n");
    let [forward, backward] = [mooncake(), reversed].map(|rows| plan(rows, "--num-prompts 2 --text-seed 1"));
    assert_eq!(schedule(&backward), json!([[0.0, 0.2], [1100, 1030], [2, 2]]));
    assert_eq!(backward.planned("/body/prompt"), forward.planned("/body/prompt"));
}

#[test]
fn a_ramp_over_a_time_is_the_same_however_many_rows_there_are() {
    let ramp = "--no-self-timed --duration 4 --ramp-up-strategy linear --ramp-up-start-rps 1 --ramp-up-end-rps 19";
    let times = |rows: usize| plan(format!("input_len,output_len\n{}", "8,2\n".repeat(rows)), ramp).planned("/due_s");
    let synthetic = Workspace::new().plan(&format!("--seed 1 --input-len 8 {ramp}")).planned("/due_s");
    assert!(synthetic.len() > 20);
    assert!(times(100) == synthetic);
    assert!(times(10) == synthetic[..10]);
}

#[test]
fn a_replay_gets_just_the_cache_hits_that_the_trace_has() {
    let workspace = Workspace::new();
    workspace.write("trace", mooncake());
    let (_sim, url) = workspace.sim("");
    for _ in 0..2 {
        let ran = workspace.serve(
            &url,
            "--dataset-name timed_trace --dataset-path trace --max-concurrency 1 --seed 1 --num-warmups 4",
        );
        assert_eq!(
            (ran.outcome(), ran.lasting_codes(), ran.ours("/metrics/cached_tokens")),
            ((0, 3, 0), vec![], &json!(1024))
        );
        assert!(ran.result["input_lens"] == json!([1100, 1030, 600]));
        assert!(ran.result["duration"].as_f64() > Some(0.4));
    }
}

#[test]
fn every_way_to_save_a_trace_gives_the_same_schedule() {
    for content in [
        AZURE.into(),
        utf16(&format!("\u{feff}Azure trace\r\n\r\n{}", AZURE.to_lowercase().replace(',', ";").replace('\n', "\r\n"))),
        "Generated Tokens;Context Tokens;Timestamp\n7;9;16.11.2023 18:15:48\n44;1.313;16.11.2023 18:15:46,5\n".into(),
        AZURE.replace("2023-11-16 18", "11/16/2023 6").replace("000,", " PM,").into(),
        "timestamp,input_length,output_length\n1700158546500,1313,44\n1700158548000,9,7\n".into(),
        r#"[{"timestamp": 60.5, "input_length": 1313, "output_length": 44}, {"timestamp": 62, "input_length": 9.0, "output_length": 7}]"#.into(),
        format!("{BURSTGPT}5,a,1,ChatGPT,1313,44,0,x\n6,,1,GPT-4,50,0,0,x\n6.5,b,1,GPT-4,9,7,0,x\n").into(),
    ] {
        assert_eq!(schedule(&plan(content, "")), json!([[0.0, 1.5], [1313, 9], [44, 7]]));
    }
    let labels =
        "--timed-trace-label-timestamp t --timed-trace-label-input-length i --timed-trace-label-output-length o";
    assert_eq!(
        schedule(&plan("o,i,t\n44,1313,0\n7,9,3", &format!("{labels} --duration 2"))),
        json!([[0.0], [1313], [44]])
    );
    assert_eq!(schedule(&plan(AZURE, "--no-self-timed --request-rate 4")), json!([[0.0, 0.25], [1313, 9], [44, 7]]));
    assert_eq!(schedule(&plan(AZURE, "--max-model-len 100 --output-len 3")), json!([[0.0], [9], [3]]));
    assert!(plan(AZURE, "--num-prompts 1").stderr.contains("the first 1 of the trace's 2 requests are sent"));
}

#[test]
fn a_trace_that_could_be_read_in_two_ways_is_refused() {
    let header = "TIMESTAMP,ContextTokens,GeneratedTokens";
    for (content, flags, words) in [
        (
            format!("{header}\n01/02/2024 23:59:59,5,5\n02/02/2024 00:00:01,5,5"),
            "",
            "trace, line 3: the day and the month are ambiguous",
        ),
        (format!("{header}\n45246.76096,5,5"), "", "line 2: the times may be seconds or a spreadsheet's days"),
        (format!("{header}\n15:46.7,5,5"), "", "line 2: \"15:46.7\" is not a number, or a date"),
        (format!("{AZURE}Total,1322,51"), "", "line 4: the time \"Total\" is not written as the earlier ones are"),
        (AZURE.replace(",9,", ",-9,"), "", "line 3: \"ContextTokens\": \"-9\" is not a whole number"),
        ("timestamp,in,out\n1,2,3".into(), "", "name its column with --timed-trace-label-input-length"),
        (mooncake().replace("1100", "99000"), "", "give --timed-trace-chunk-hash-size"),
        (AZURE.into(), "--request-rate 5", "a trace has its own times"),
    ] {
        assert_refused(&plan(content, flags), 2, words);
    }
}

#[test]
fn burstgpt_samples_the_rows_that_vllm_samples() {
    let rows = (0..10).map(|row| format!("{row},s,1,GPT-4,{},5,0,x\n{row},s,1,ChatGPT,99,5,0,x\n", 10 + row));
    let ran = plan(BURSTGPT.to_owned() + &rows.collect::<String>(), "--dataset-name burstgpt --num-prompts 4 --seed 0");
    assert_eq!(schedule(&ran), json!([[0.0, 0.0, 0.0, 0.0], [12, 18, 14, 19], [5, 5, 5, 5]]));
    assert!(ran.stderr.contains("skipped 10 rows of models other than GPT-4"));
}

#[test]
fn a_time_too_far_off_to_be_reached_is_refused() {
    let workspace = Workspace::new();
    workspace.write("trace.csv", "timestamp,input_length,output_length\n0,8,2\n1e300,8,2");
    let ran = workspace.plan("--dataset-name timed_trace --dataset-path trace.csv");
    assert!(ran.exit == Some(2));
    assert!(ran.stderr.contains("line 3"));
    assert!(ran.stderr.contains("100 years"));
}

#[test]
fn a_column_that_changes_the_load_is_refused_and_any_other_is_named() {
    let trace = |column: &str, cells: [&str; 2]| {
        format!("time,input_len,output_len,{column}\n0,9,2,{}\n1,9,2,{}\n", cells[0], cells[1])
    };
    for (column, cells, harmless) in [
        ("NumImages", ["0", "2"], ["0", "0"]),
        ("audio_tokens", ["0", "9"], ["0", "0"]),
        ("lora_name", ["", "a"], ["None", ""]),
        ("prefix_len", ["0", "104"], ["0", ""]),
        ("Session ID", ["a", "a"], ["a", "b"]),
        ("parent_chat_id", ["-1", "0"], ["-1", "-1"]),
        ("tool_wait_after_ms", ["0", "50"], ["0", "0"]),
    ] {
        assert_refused(&plan(trace(column, cells), ""), 2, &format!("line 3: the column \"{column}\" says"));
        let ignoring = format!("--timed-trace-ignore-columns {}", column.replace(' ', "_"));
        for ran in [plan(trace(column, cells), &ignoring), plan(trace(column, harmless), "")] {
            assert_eq!(schedule(&ran), json!([[0.0, 1.0], [9, 9], [2, 2]]));
            assert!(ran.stderr.contains(&format!("other columns are left out: \"{column}\"")));
        }
    }
    // Its hash ids say what the turns share.
    let with_sessions = mooncake().replace("{", "{\"session_id\":1,");
    assert_eq!(schedule(&plan(with_sessions, "")), schedule(&plan(mooncake(), "")));
}

#[test]
fn a_trace_needs_no_reply_length_where_a_flag_gives_one() {
    let trace = mooncake().replace("\"output_length\":2,", "");
    assert_eq!(plan(&trace, "--output-len 16").planned("/output_tokens"), [16; 3]);
    assert_refused(&plan(&trace, ""), 2, "or give --output-len");
}
