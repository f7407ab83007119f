//! Each format of sessions, and what is refused in it.

use crate::bad_input::assert_refused;
use crate::hub::Hub;
use crate::support::{Ran, Workspace};
use serde_json::{Value, json};
use std::io::Write;

pub const SESSIONS: &str = "--dataset-name sessions --dataset-path";
const STAND_IN: &str = "(the server's reply)";

pub fn lines(rows: &[Value]) -> String {
    rows.iter().map(|row| format!("{row}\n")).collect()
}

/// With blocks of 64, and a reply of 20 tokens that took a tenth of a second.
pub fn weka_request(t: f64, tokens: u64, ids: impl IntoIterator<Item = u64>) -> Value {
    let ids = Value::from_iter(ids);
    json!({"t": t, "type": "s", "model": "big", "in": tokens, "out": 20, "hash_ids": ids, "api_time": 0.1})
}

pub fn weka_trace(requests: impl IntoIterator<Item = Value>) -> Value {
    let requests = Value::from_iter(requests);
    json!({"id": "a", "models": ["big"], "block_size": 64, "hash_id_scope": "local", "requests": requests})
}

pub fn says(text: &str) -> Value {
    json!([{"role": "user", "content": text}])
}

fn plan(name: &str, content: impl AsRef<[u8]>, flags: &str) -> Ran {
    let workspace = Workspace::new();
    workspace.write(name, content);
    workspace.plan(&format!("{SESSIONS} {name} {flags}"))
}

/// Each request's messages as `role:text`, with `*` for the server's reply.
fn dialogues(ran: &Ran) -> Vec<String> {
    let said = |message: &Value| match message["content"].as_str().unwrap() {
        STAND_IN => "*".into(),
        text => format!("{:.1}:{text}", message["role"].as_str().unwrap()),
    };
    let dialogue = |messages: &Value| Vec::from_iter(messages.as_array().unwrap().iter().map(said)).join(" ");
    ran.planned("/body/messages").iter().map(dialogue).collect()
}

/// For each completion, its words and the most that it has in common with an earlier one.
fn lengths_and_prefixes(ran: &Ran) -> Vec<(usize, usize)> {
    let prompts = ran.planned("/body/prompt");
    let words = Vec::from_iter(prompts.iter().map(|text| Vec::from_iter(text.as_str().unwrap().split_whitespace())));
    let common = |one: &[&str], other: &[&str]| one.iter().zip(other).take_while(|(one, other)| one == other).count();
    let shared = |place: usize| words[..place].iter().map(|earlier| common(earlier, &words[place])).max();
    (0..words.len()).map(|place| (words[place].len(), shared(place).unwrap_or(0))).collect()
}

/// The seed keeps two words that are the same by chance from making a prefix longer.
const AS_TEXT: &str = "--backend openai --text-seed 1";

#[test]
fn weka_prompts_share_just_their_recorded_blocks_through_spawns_and_compaction() {
    let aide = [weka_request(0.0, 200, [1, 50, 51]), weka_request(0.5, 330, [1, 50, 51, 52, 53])];
    let trace = weka_trace([
        weka_request(0.0, 300, 1..=4),
        json!({"t": 2.0, "type": "subagent", "agent_id": "w", "duration_ms": 1000, "requests": aide}),
        weka_request(4.0, 650, 1..=10),
        weka_request(5.0, 260, [1, 2, 70, 71]),
        weka_request(6.0, 400, [1, 2, 70, 71, 72, 73]),
    ]);
    let ran = plan("a.json", trace.to_string(), &format!("{AS_TEXT} --num-prompts 2"));
    let one_play = [(300, 0), (200, 64), (330, 192), (650, 256), (260, 128), (400, 256)];
    assert_eq!(lengths_and_prefixes(&ran), [one_play, one_play].concat());
}

#[test]
fn weka_traces_share_blocks_only_where_their_ids_are_global() {
    for (scope, shared) in [("local", 0), ("global", 128)] {
        let mut trace = weka_trace([weka_request(0.0, 150, [1, 2])]);
        trace["hash_id_scope"] = scope.into();
        let ran = plan("a.jsonl", lines(&[trace.clone(), trace]), AS_TEXT);
        assert_eq!(lengths_and_prefixes(&ran), [(150, 0), (150, shared)], "{scope}");
    }
}

#[test]
fn made_up_tool_results_follow_their_calls_unless_they_are_to_be_plain() {
    let mut calling = weka_request(0.0, 640, 1..=10);
    calling["stop"] = "tool_use".into();
    let mut trace = weka_trace([calling, weka_request(1.0, 1280, 1..=20), weka_request(2.0, 1920, 1..=30)]);
    trace["system_tokens"] = 100.into();
    let last = |flags: &str| plan("a.json", trace.to_string(), flags).planned("/body/messages").pop().unwrap();
    let roles = |messages: &Value| Value::from_iter(messages.as_array().unwrap().iter().map(|it| it["role"].clone()));
    let messages = last("");
    assert_eq!(roles(&messages), json!(["system", "user", "assistant", "tool", "assistant", "user"]));
    assert_eq!(messages[2]["tool_calls"][0]["id"].as_str().unwrap(), messages[3]["tool_call_id"]);
    assert_eq!(
        roles(&last("--plain-tool-results")),
        json!(["system", "user", "assistant", "user", "assistant", "user"])
    );
}

#[test]
fn a_dag_gives_forks_the_history_and_spawns_none() {
    let rows = [
        json!({"session_id": "lead", "turns": [
            {"messages": says("plan"), "forks": [{"child": "twin", "background": true}], "spawns": ["aide"]},
            {"messages": says("sum"), "max_tokens": 7, "extra": {"top_k": 3}},
        ]}),
        json!({"session_id": "twin", "turns": [{"messages": says("other")}]}),
        json!({"session_id": "aide", "turns": [{"messages": says("look")}]}),
        json!({"session_id": "boss", "orchestrator": true, "spawns": ["aide"], "rounds": 2}),
    ];
    let ran = plan("a.jsonl", lines(&rows), "");
    assert_eq!(dialogues(&ran), ["u:plan", "u:plan * u:other", "u:look", "u:plan * u:sum", "u:look", "u:look"]);
    let body = &ran.planned("/body")[3];
    assert_eq!([&body["max_completion_tokens"], &body["top_k"]], [7, 3]);
}

#[test]
fn a_second_pass_over_real_text_is_kept_from_the_cache_of_the_first() {
    let row = json!({"turns": [{"role": "system", "text": "S"}, {"text": "a"}, {"text": "b", "output_length": 5}]});
    let ran = plan("a.jsonl", lines(&[row]), "--num-prompts 2");
    let second = ["s:[pass 2]\n\nS u:a", "s:[pass 2]\n\nS u:a * u:b"];
    assert_eq!(dialogues(&ran), [["s:S u:a", "s:S u:a * u:b"], second].concat());
}

#[test]
fn mooncakes_rows_are_each_a_new_message_after_the_real_replies() {
    let row = |session: &str, tokens: u64, ids: Value| json!({"session_id": session, "input_length": tokens, "output_length": 9, "hash_ids": ids});
    let rows = [row("s", 600, json!([0, 1])), row("t", 700, json!([0, 5])), row("s", 80, json!([2]))];
    let ran = plan("a.jsonl", lines(&rows), "--text-seed 1");
    assert_eq!(ran.planned("/input_tokens"), [600, 680, 700]);
    let messages = ran.planned("/body/messages");
    assert_eq!([&messages[1][0], &messages[1][1]["content"]], [&messages[0][0], &json!(STAND_IN)]);
    let [first, other] = [0, 2].map(|place| messages[place][0]["content"].as_str().unwrap().split(' '));
    // The template's own tokens are the rest of the block.
    assert_eq!(first.zip(other).take_while(|(one, other)| one == other).count(), 512 - 8);
}

fn bailian(id: i64, parent: i64, tokens: u64, ids: Value) -> Value {
    json!({"chat_id": id, "parent_chat_id": parent, "timestamp": id, "input_length": tokens, "output_length": 7, "hash_ids": ids})
}

#[test]
fn bailians_rows_are_whole_prompts_whose_last_block_changes() {
    let rows = [
        bailian(1, -1, 40, json!([5, 6, 90])),
        bailian(2, -1, 20, json!([5, 8])),
        bailian(3, 1, 70, json!([5, 6, 7, 9, 91])),
    ];
    assert_eq!(lengths_and_prefixes(&plan("a.jsonl", lines(&rows), AS_TEXT)), [(40, 0), (70, 32), (20, 16)]);
}

#[test]
fn tracelabs_rounds_and_its_table_give_the_same_prompts() {
    let rounds = [(0, 900), (700, 500), (100, 50)];
    let round = |(&(prefix, new), index): (&(u64, u64), u64)| {
        let at = |second: u64| format!("2026-01-01T00:0{index}:0{second}Z");
        json!({
            "session_id": "claude:1", "round_index": index, "input_tokens_total": prefix + new, "prefix_tokens": prefix,
            "output_tokens": 30, "timing_events": [
                {"event_type": "tool_result", "timestamp": at(0)}, {"event_type": "text", "timestamp": at(3)},
            ],
        })
    };
    let json_lines = lines(&Vec::from_iter(rounds.iter().zip(0..).map(round)));
    let mut packed = flate2::write::GzEncoder::new(Vec::new(), Default::default());
    packed.write_all(json_lines.as_bytes()).unwrap();
    let table = "session_id,round_idx,prefix_len,input_len,output_len,tool_wait_after_ms\n1,0,0,900,30,5\n1,2,100,50,30,0\n1,1,700,500,30,5\n";
    let as_saved = format!("My sessions\n\n{}", table.replace(',', ";").replace('\n', "\r\n").to_uppercase());
    for (name, content) in [
        ("a.jsonl", json_lines.clone().into_bytes()),
        ("a.jsonl.gz", packed.finish().unwrap()),
        ("a.jsonl.zst", zstd::encode_all(json_lines.as_bytes(), 0).unwrap()),
        ("a.csv", table.into()),
        ("b.csv", as_saved.into()),
    ] {
        assert_eq!(lengths_and_prefixes(&plan(name, content, AS_TEXT)), [(900, 0), (1200, 700), (150, 100)], "{name}");
    }
    for (last_row, why) in
        [("Total,3,800,1450,90,10", "a sum of the others"), ("1,3,1.200,50,30,1.523", "may group thousands")]
    {
        assert_refused(&plan("c.csv", format!("{table}{last_row}"), AS_TEXT), 2, why);
    }
}

/// A call that is answered by a tool, and the call that has its result.
fn spans_of_a_tool_step() -> [(Value, Value); 2] {
    let question = json!({"role": "user", "parts": [{"type": "text", "content": "weather?"}]});
    let call =
        json!({"role": "assistant", "parts": [{"type": "tool_call", "id": "c1", "name": "look", "arguments": {}}]});
    let result = json!({"role": "tool", "parts": [{"type": "tool_call_response", "id": "c1", "response": "rain"}]});
    let answer = json!({"role": "assistant", "parts": [{"type": "text", "content": "It rains."}]});
    [(json!([question]), json!([call])), (json!([question, call, result]), json!([answer]))]
}

#[test]
fn flat_spans_and_an_otlp_export_give_the_same_requests() {
    let mut flat = Vec::new();
    let mut otlp = Vec::new();
    for ((input, output), number) in spans_of_a_tool_step().into_iter().zip(1u64..) {
        let attributes = json!({
            "gen_ai.operation.name": "chat", "gen_ai.usage.output_tokens": 10 + number,
            "gen_ai.input.messages": input.to_string(), "gen_ai.output.messages": output.to_string(),
        });
        let typed = |(key, value): (&String, &Value)| match value.as_str() {
            Some(text) => json!({"key": key, "value": {"stringValue": text}}),
            None => json!({"key": key, "value": {"intValue": value.to_string()}}),
        };
        let pairs = Value::from_iter(attributes.as_object().unwrap().iter().map(typed));
        let [start, end] = [0, 5].map(|tenths| (number * 1_000_000_000 + tenths * 100_000_000).to_string());
        let span = |id: String, parent: String| json!({"traceId": "t", "spanId": id, "parentSpanId": parent, "startTimeUnixNano": start, "endTimeUnixNano": end, "attributes": pairs});
        // A second library has recorded each call too.
        otlp.extend([
            span(format!("outer{number}"), String::new()),
            span(format!("inner{number}"), format!("outer{number}")),
        ]);
        let [start, end] = [0, 5].map(|tenths| format!("2026-01-01T00:00:0{number}.{tenths}"));
        flat.push(json!({"span_id": number, "start_time": start, "end_time": end, "attributes": attributes}));
    }
    let flat = plan("a.json", json!({"trace_id": "t", "spans": flat}).to_string(), "");
    let otlp = plan("a.json", json!({"resourceSpans": [{"scopeSpans": [{"spans": otlp}]}]}).to_string(), "");
    assert_eq!(flat.planned("/body"), otlp.planned("/body"));
    assert_eq!(dialogues(&flat), ["u:weather?", "u:weather? * t:rain"]);
    assert_eq!(flat.planned("/body/max_completion_tokens"), [11, 12]);
    assert_eq!(flat.planned("/body/messages/1/tool_calls/0/id")[1], "c1");
}

#[test]
fn mlperfs_prompts_hold_the_recorded_replies_and_their_tools() {
    let tools = json!([{"type": "function", "function": {"name": "ls"}}]);
    let calls = json!([{"id": "c1", "type": "function", "function": {"name": "ls", "arguments": "{}"}}]);
    let rows = [
        json!({"conversation_id": "c", "turn": 1, "role": "user", "content": "fix", "system": "S", "tools": tools}),
        json!({"conversation_id": "c", "turn": 2, "role": "assistant", "content": "", "tool_calls": calls}),
        json!({"conversation_id": "c", "turn": 3, "role": "tool", "tool_results": [{"tool_call_id": "c1", "content": "a.rs"}]}),
        json!({"conversation_id": "c", "turn": 4, "role": "assistant", "content": "done"}),
    ];
    let ran = plan("a.jsonl", lines(&rows), "");
    assert_eq!(dialogues(&ran), ["s:S u:fix", "s:S u:fix a: t:a.rs"]);
    assert_eq!(ran.planned("/body/tools"), [tools.clone(), tools]);
    assert_eq!(ran.planned("/body/messages/2/tool_calls")[1], calls);
}

#[test]
fn a_broken_graph_is_refused_with_its_file_and_line() {
    let spawner =
        |name: &str, child: &str| json!({"session_id": name, "turns": [{"messages": says("a"), "spawns": [child]}]});
    let sound = json!({"session_id": "ok", "turns": [{"messages": says("a")}]});
    let first_turn = bailian(1, -1, 16, json!([1]));
    let span = |id: &str, parent: &str| {
        let attributes = json!({"gen_ai.operation.name": "chat", "gen_ai.usage.input_tokens": 5});
        json!({"trace_id": "t", "span_id": id, "parent_span_id": parent, "start_time": 1, "end_time": 2, "attributes": attributes})
    };
    let late_join = json!({"turns": [{"messages": says("a"), "spawns": [{"children": ["ok"], "join_at": 4}]}]});
    for (rows, words) in [
        (vec![sound.clone(), spawner("a", "b"), spawner("b", "a")], "line 2: its children lead back to it, in a cycle"),
        (vec![sound.clone(), spawner("a", "gone")], "line 2: its child \"gone\" is not in the file"),
        (vec![sound.clone(), sound.clone()], "line 2: an earlier row has this \"session_id\" too"),
        (vec![sound.clone(), late_join], "line 2: turn 0 has \"join_at\": 4"),
        (vec![sound, json!({"turns": [{"messages": says("a"), "spawn": ["ok"]}]})], "line 2"),
        (vec![first_turn.clone(), bailian(2, 9, 16, json!([1]))], "line 2: its parent, chat 9, is not in the file"),
        (
            vec![first_turn, bailian(2, 3, 16, json!([1])), bailian(3, 2, 16, json!([1]))],
            "line 2: the parents of chat 2",
        ),
        (vec![span("a", "b"), span("b", "a")], "line 1: the parents of a span lead back to it"),
        (vec![weka_trace([]), weka_trace([json!({"t": 1, "type": "s"})])], "line 2: the request at t = 1 needs"),
        (vec![json!({"prompt": "a"})], "line 1: rows with \"prompt\" are no format of sessions"),
    ] {
        assert_refused(&plan("a.jsonl", lines(&rows), ""), 2, &format!("a.jsonl, {words}"));
    }
}

#[test]
fn sessions_that_cannot_fit_are_counted_and_left_out_whole() {
    let workspace = Workspace::new();
    let (_sim, url) = workspace.sim("--max-model-len 500");
    let growing = |to: u64| weka_trace([weka_request(0.0, 100, [1]), weka_request(0.2, to, [1])]);
    workspace.write("a.jsonl", lines(&[growing(481), growing(480), growing(9_000)]));
    let ran = workspace.serve(&url, &format!("{SESSIONS} a.jsonl --num-prompts all"));
    assert_eq!((ran.outcome(), &ran.result["input_lens"]), ((0, 2, 0), &json!([100, 480])));
    assert!(ran.stderr.contains("left out 2 sessions over the context of 500 tokens"));
    let none = workspace.serve(&url, &format!("{SESSIONS} a.jsonl --max-model-len 400"));
    assert_refused(&none, 2, "the smallest needs 500");
}

#[test]
fn a_folder_and_a_dataset_on_the_hub_are_read_whole() {
    let files = [("one.json", 100), ("two.json", 200)]
        .map(|(name, tokens)| ("datasets/org/set", name, weka_trace([weka_request(0.0, tokens, [1])]).to_string()));
    let hub = Hub::new(&files);
    let workspace = hub.workspace();
    files.iter().for_each(|(_, name, content)| workspace.write(&format!("copy/{name}"), content));
    workspace.write("copy/about.json", r#"{"licence": "none"}"#);
    assert_eq!(workspace.run(&format!("fetch {SESSIONS} org/set --skip-tokenizer-init")).exit, Some(0));
    let offline = workspace.with("HF_HUB_OFFLINE", "1");
    for place in ["org/set", "copy"] {
        let ran = offline.plan(&format!("{SESSIONS} {place}"));
        assert_eq!(ran.planned("/input_tokens"), [100, 200], "{place}");
        assert_eq!(ran.stderr.contains("about.json holds no sessions"), place == "copy");
    }
}
