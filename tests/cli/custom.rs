//! A user's own files, however they were saved.

use crate::bad_input::assert_refused;
use crate::mock::Mock;
use crate::support::{Ran, Workspace};
use serde_json::{Value, json};
use std::io::Write;

const CSV: &str = "prompt,output_tokens\n\"One, \"\"two\"\"\",1200\n\"Größe\nzwei\",7\n";

fn plan(name: &str, content: impl AsRef<[u8]>, flags: &str) -> Ran {
    let workspace = Workspace::new();
    workspace.write(name, content);
    workspace.plan(&format!("--dataset-name custom --dataset-path {name} --num-prompts all --disable-shuffle {flags}"))
}

pub fn utf16(text: &str) -> Vec<u8> {
    text.encode_utf16().flat_map(u16::to_le_bytes).collect()
}

fn gzip(text: &str) -> Vec<u8> {
    let mut encoder = flate2::write::GzEncoder::new(Vec::new(), Default::default());
    encoder.write_all(text.as_bytes()).and_then(|()| encoder.finish()).unwrap()
}

#[test]
fn every_way_to_save_the_same_rows_gives_the_same_requests() {
    let rows = [
        json!({"prompt": "One, \"two\"", "output_tokens": 1200}),
        json!({"Output Tokens": "7", "PROMPT": "Größe\nzwei"}),
    ];
    let lines = format!("{}\r\n\r\n\u{feff}{}", rows[0], rows[1]);
    let reordered =
        "Our prompts;;\n\n;Output_Tokens;PROMPT\n0;\"1,200\";\"One, \"\"two\"\"\"\n;;\n1;7.0;\"Größe\nzwei\"";
    for (name, content) in [
        ("a.csv", CSV.into()),
        ("A.CSV", format!("\u{feff}{}", CSV.replace('\n', "\r\n")).into_bytes()),
        ("a.txt", utf16(&format!("\u{feff}{}", CSV.replace("t,", "t\t").replace("\",", "\"\t")))),
        ("a.csv", utf16(&format!("\u{feff}sep=,\n{CSV}\n\nprompt,output_tokens\n"))),
        ("a.csv", reordered.into()),
        ("a.json", lines.clone().into()),
        ("a.JSONL", serde_json::to_vec_pretty(&rows).unwrap()),
        ("a.jsonl.gz", gzip(&lines)),
        ("no-extension", lines.clone().into()),
    ] {
        let ran = plan(name, content, "--custom-output-len -1");
        assert_eq!(
            (json!(ran.planned("/body/prompt")), json!(ran.planned("/body/max_tokens"))),
            (json!(["One, \"two\"", "Größe\nzwei"]), json!([1200, 7])),
            "{name}"
        );
    }
    for (name, content) in [
        ("a.txt", "\u{feff}[INST] a, b \r\n\r\nc, text\r\n"),
        ("a.csv", "Prompt\n[INST] a, b\n\"c, text\"\n"),
        ("a.csv", "id; prompt\n1; [INST] a, b\n2; c, text\n"),
        ("a.json", r#"["[INST] a, b", "c, text"]"#),
    ] {
        assert_eq!(plan(name, content, "").planned("/body/prompt"), ["[INST] a, b", "c, text"], "{content}");
    }
}

#[test]
fn what_is_ambiguous_or_broken_is_refused_with_its_line_and_cause() {
    for (name, content, words) in [
        ("a.csv", &b"prompt,id\na,1\nb, c,2\n"[..], "a.csv, line 3: this row has 3 cells and the header 2"),
        (
            "a.csv",
            b"prompt,id\r\n\r\n\"open,1\r\nb,2\r\n",
            "line 3: a cell that opens with a quote does not end with one",
        ),
        ("a.csv", b"id, prompt\n1, \"a\"\n", "line 2: a quote comes after a space"),
        ("a.csv", b"prompt,id\nGr\xf6\xdfe,1\n", "line 2: this is not UTF-8"),
        ("a.csv", b"title\nprompt,Prompt\na,b\n", "line 2: two columns are named \"Prompt\""),
        ("a.csv", b"a,1\nb,2\n", "found neither JSON nor a header with one of the columns prompt"),
        ("a.csv", b"prompt,max_tokens\na,\"2,000\"\n", "line 2: the reply's length: \"2,000\" may mean 2000 or 2"),
        ("a.xlsx", b"PK\x03\x04", "save a spreadsheet as CSV"),
        ("a.jsonl", b"{\"prompt\": \"a\"}\n{\"prompt\": \"b\"\n{\"prompt\": \"c\"}", "line 2: expected `,` or `}`"),
        ("a.jsonl", b"{\"ask\": \"a\"}", "its columns are \"ask\"; name the prompt's with --prompt-column"),
        ("a.jsonl", b"{\"prompt\": \"a\"}\n{\"prompt\": \"a\", \"n\": 2}", "line 2: this row asks for several choices"),
        ("a.jsonl", b"{\"messages\": [{\"content\": \"a\"}]}", "line 1: a message has no \"role\""),
        ("a.jsonl", b"{\"prompt\": \"a\", \"audio\": \"a.wav\"}", "the audio \"a.wav\" is not there"),
    ] {
        assert_refused(&plan(name, content, "--num-prompts 1"), 2, words);
    }
}

#[test]
fn skipped_rows_are_counted_shown_and_saved() {
    let workspace = Workspace::new();
    let mock = Mock::healthy();
    workspace.write(
        "a.jsonl",
        [json!({"prompt": "a"}), json!({"prompt": " "}), json!({"prompt": null, "text": "b"})]
            .map(|row| format!("{row}\n"))
            .concat(),
    );
    let ran = workspace.serve(&mock.url, "--dataset-name custom --dataset-path a.jsonl --output-len 2 --num-prompts 0");
    assert_eq!(
        (mock.prompts(), ran.ours("/workload/file/skipped")),
        (vec!["a".into()], &json!({"with no prompt": {"count": 2, "example": "line 2"}}))
    );
    assert!(ran.stderr.contains("skipped 2 rows with no prompt (such as line 2)"));
}

#[test]
fn rows_are_shuffled_and_sized_as_in_vllm() {
    let workspace = Workspace::new();
    workspace.write(
        "a.jsonl",
        (0..10).map(|row| format!("{}\n", json!({"prompt": row.to_string(), "output_tokens": 9}))).collect::<String>(),
    );
    let ran = workspace.plan("--dataset-name custom --dataset-path a.jsonl --num-prompts 4 --seed 42");
    assert_eq!(
        (json!(ran.planned("/body/prompt")), &ran.planned("/output_tokens")[0]),
        (json!(["7", "3", "2", "8"]), &json!(256))
    );
    assert!(ran.stderr.contains("used only with --custom-output-len -1"));
}

fn body_with_tools() -> Value {
    let call =
        json!({"id": "c1", "type": "function", "function": {"name": "weather", "arguments": "{\"city\":\"Oslo\"}"}});
    json!({
        "model": "another", "stream": false, "max_tokens": 33, "temperature": 0.9, "top_p": 0.5, "stop": "END", "user": "u1",
        "tools": [{"type": "function", "function": {"name": "weather", "parameters": {"type": "object"}}}], "tool_choice": "required",
        "messages": [
            {"role": "system", "content": "Be brief."},
            {"role": "user", "content": [{"type": "text", "text": "Here?"}, {"type": "image_url", "image_url": {"url": "data:image/png;base64,AA=="}}]},
            {"role": "assistant", "content": null, "tool_calls": [call]},
            {"role": "tool", "tool_call_id": "c1", "content": "rain"},
        ],
    })
}

#[test]
fn a_whole_body_is_sent_in_each_apis_terms_and_flags_win_over_it() {
    let batch_line = json!({"custom_id": "1", "method": "POST", "body": body_with_tools()}).to_string();
    let bodies = ["openai-chat", "openai-responses", "anthropic-messages"].map(|backend| {
        plan("a.jsonl", &batch_line, &format!("--backend {backend} --temperature 0")).planned("/body")[0].to_string()
    });
    insta::assert_snapshot!(bodies.join("\n\n"));

    let flat = plan("a.jsonl", body_with_tools().to_string(), "--backend openai-chat --custom-output-len 5");
    let body = &flat.planned("/body")[0];
    assert_eq!([&body["messages"], &body["tools"]], [&body_with_tools()["messages"], &body_with_tools()["tools"]]);
    assert!(body["max_completion_tokens"] == 5);
    assert!(body.get("max_tokens").or(body.get("user")).is_none());
    assert!(flat.stderr.contains("and not \"model\", \"stream\", \"user\""));
}

#[test]
fn other_spellings_of_messages_give_the_same_and_a_closing_answer_is_not_sent() {
    let expected = json!([{"role": "system", "content": "S"}, {"role": "user", "content": "Q"}]);
    let turns =
        json!([{"From": "system", "Value": "S"}, {"from": "Human", "value": "Q"}, {"from": "gpt", "value": "A"}]);
    for (name, content) in [
        ("a.jsonl", json!({"conversations": turns}).to_string()),
        ("a.csv", format!("messages\n\"{}\"", expected.to_string().replace('"', "\"\""))),
    ] {
        assert_eq!(plan(name, content, "--backend openai-chat").planned("/body/messages")[0], expected);
    }
    assert_eq!(plan("a.jsonl", r#"{"prompt": [5, 6], "system": ""}"#, "").planned("/body/prompt"), [json!([5, 6])]);
    assert_refused(&plan("a.jsonl", r#"{"prompt": [5, 6], "system": "S"}"#, ""), 2, "cannot go with token ids");
}

#[test]
fn a_system_prompt_that_rows_share_is_a_planned_cache_hit() {
    let workspace = Workspace::new();
    let row = |i| format!("{}\n", json!({"system": "rule ".repeat(200), "prompt": format!("q{i} ").repeat(100)}));
    workspace.write("a.jsonl", (0..6).map(row).collect::<String>());
    let (_sim, url) = workspace.sim("");
    let ran = workspace.serve(
        &url,
        "--dataset-name custom --dataset-path a.jsonl --backend openai-chat --output-len 2 --max-concurrency 1",
    );
    assert_eq!((ran.lasting_codes(), ran.ours("/metrics/cached_tokens")), (vec![], &json!(5 * 192)));
}

#[test]
fn utf16_without_its_mark_is_refused_and_not_guessed() {
    assert_refused(&plan("a.csv", utf16(CSV), ""), 2, "UTF-16 with no byte-order mark");
}

#[test]
fn a_row_with_a_known_name_does_not_stand_in_for_a_header_with_none() {
    assert_refused(
        &plan("a.csv", "id,frage\n1,Hello\n2,text\n3,more\n", ""),
        2,
        "nor a header with one of the columns",
    );
}

#[test]
fn the_header_is_the_first_line_that_fits_its_rows_and_prose_is_no_table() {
    let workspace = Workspace::new();
    for (name, text, expected) in [
        ("a.csv", "prompt,label\none,a\nquestion,text\ntwo,b\n", &["one", "question", "two"][..]),
        ("b.csv", "prompt\none\nquestion,text\ntwo\n", &["one", "question,text", "two"]),
        ("b.csv", "prompt\nPut this, text\nHello, you\nWell, fine", &["Put this, text", "Hello, you", "Well, fine"]),
        ("b.csv", "```csv\nprompt,label\none,a\n```\n", &["one"]),
        ("c.csv", "Question\n\nprompt,label\none,a\ntwo,b\n", &["one", "two"]),
        ("d.csv", "Text,of May,\nprompt,label,id\none,a,1\ntwo,b,2\n", &["one", "two"]),
        ("e.txt", "Question, please\nHello, you\n", &["Question, please", "Hello, you"]),
        ("f.txt", "prompt\tlabel\none, two\ta\n", &["one, two"]),
    ] {
        workspace.write(name, text);
        let flags = "--skip-chat-template --num-prompts all --disable-shuffle";
        assert_eq!(
            workspace.plan(&format!("--dataset-name custom --dataset-path {name} {flags}")).planned("/body/prompt"),
            expected
        );
    }
}
