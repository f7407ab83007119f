//! Chat templates, and the datasets of questions and verse that get them.

use crate::bad_input::assert_refused;
use crate::mock::*;
use crate::support::Workspace;
use crate::tokenizers::workspace_with_tokenizer;
use serde_json::json;

const TEMPLATE: &str =
    "{{ bos_token }}{% for m in messages %}<{{ m.role }}> {{ m.content }} {% endfor %}<assistant{{ mood }}>";
const CUSTOM: &str = "--dataset-name custom --dataset-path a.txt --num-prompts 1 --output-len 1";

fn workspace(prompt: &str) -> Workspace {
    let workspace = workspace_with_tokenizer();
    workspace.write("m/tokenizer_config.json", json!({"chat_template": TEMPLATE, "bos_token": "<s>"}).to_string());
    workspace.write("a.txt", prompt);
    workspace
}

#[test]
fn a_template_is_applied_once_and_only_where_the_server_will_not() {
    for (prompt, flags, at, expected) in [
        ("hi", "", "/prompt", "<user> hi <assistant>"),
        ("<s><user> hi <assistant>", "", "/prompt", "<user> hi <assistant>"),
        ("hi", "--chat-template-kwargs.mood !", "/prompt", "<user> hi <assistant!>"),
        ("hi", "--skip-chat-template", "/prompt", "hi"),
        ("hi", "--backend openai-chat", "/messages/0/content/0/text", "hi"),
        ("hi", "--backend openai-chat --chat-template-kwargs.mood !", "/chat_template_kwargs/mood", "!"),
        ("hi", "--backend openai-responses", "/input", "hi"),
        ("hi", "--backend openai-embeddings", "/input", "hi"),
    ] {
        assert_eq!(
            workspace(prompt).plan(&format!("{CUSTOM} {flags}")).planned(&format!("/body{at}")),
            [expected],
            "{flags}"
        );
    }
    assert_eq!(workspace("hi").plan(CUSTOM).planned("/input_tokens"), [4]);
    assert!(
        workspace("<|im_start|>user hi")
            .plan(&format!("{CUSTOM} --backend openai-chat"))
            .stderr
            .contains("already hold a chat template")
    );

    let ollama =
        Mock::new(|request| (request.path == "/api/version").then(|| plain(200, json!({"version": "0.24.0"}))));
    workspace("hi").serve(&ollama.url, CUSTOM);
    assert_eq!(ollama.prompts(), ["hi"]);
}

#[test]
fn a_jinja_file_wins_over_the_config_and_a_missing_template_is_said() {
    let workspace = workspace("hi");
    workspace.write("m/chat_template.jinja", "A {{ messages[0].content }}\n");
    workspace.write("mine.jinja", "B {{ messages[0].content }}\r\n");
    workspace.write("broken.jinja", "{% if %}");
    assert_eq!(workspace.plan(CUSTOM).planned("/body/prompt"), ["A hi"]);
    assert_eq!(workspace.plan(&format!("{CUSTOM} --chat-template mine.jinja")).planned("/body/prompt"), ["B hi"]);
    assert_refused(
        &workspace.plan(&format!("{CUSTOM} --chat-template broken.jinja")),
        2,
        "error: broken.jinja cannot be applied",
    );

    let bare = workspace_with_tokenizer();
    bare.write("a.txt", "hi");
    assert!(bare.plan(CUSTOM).stderr.contains("prompts are sent with no chat template"));
    bare.write("a.txt", json!({"system": "S", "prompt": "hi"}).to_string());
    assert_refused(&bare.plan(CUSTOM), 2, "line 1: messages or tools need a chat template");
}

#[test]
fn question_sets_are_filtered_by_category_and_cut() {
    let workspace = workspace("");
    let rows = [("math", "a b c d"), ("code", "e"), ("math", "f")];
    workspace.write(
        "spec.jsonl",
        rows.map(|(category, text)| json!({"category": category, "turns": [text, "more"]}).to_string()).join("\n"),
    );
    workspace.write(
        "speed/throughput_1k.jsonl",
        rows.map(|(category, text)| json!({"category": category, "messages": [{"content": text}]}).to_string())
            .join("\n"),
    );
    let plan = |flags: &str| workspace.plan(&format!("--num-prompts all --disable-shuffle {flags}"));
    let spec = plan("--dataset-name spec_bench --dataset-path spec.jsonl --spec-bench-category math");
    assert_eq!(spec.planned("/body/prompt"), ["<user> a b c d <assistant>", "<user> f <assistant>"]);
    let speed =
        "--dataset-name speed-bench --dataset-path speed --speed-bench-config throughput_1k --skip-chat-template";
    let cut = plan(&format!("{speed} --speed-bench-max-input-len 3"));
    assert_eq!(
        (json!(cut.planned("/body/prompt")), &cut.planned("/output_tokens")[0]),
        (json!(["a b ", "e", "f"]), &json!(4096))
    );
    assert_refused(&plan(&format!("{speed} --speed-bench-category art")), 2, "its categories are code, math");
}

#[test]
fn sonnet_prompts_share_a_prefix_and_keep_within_their_length() {
    let workspace =
        workspace(&(0..50).map(|line| format!("line{line}{}\r\n\r\n", " w".repeat(2 + line % 3))).collect::<String>());
    let flags =
        "--dataset-name sonnet --dataset-path a.txt --num-prompts 20 --sonnet-input-len 100 --sonnet-prefix-len 30";
    let ran = workspace.plan(flags);
    let start = "<user> Write out as many of the following lines as you can:\nline0 w w\nline1 w w w\nline2 w w w w\nline3 w w\n";
    let prompts = ran.planned("/body/prompt");
    assert!(prompts.iter().all(|prompt| prompt.as_str().unwrap().starts_with(start)));
    assert!(prompts[0] != prompts[1]);
    assert!(ran.planned("/input_tokens").iter().all(|tokens| (85..=100).contains(&tokens.as_u64().unwrap())));
    assert_refused(&workspace.plan(&format!("{flags} --sonnet-input-len 10")), 2, "must be above 14");
}

#[test]
fn the_date_in_a_template_is_sent_and_leaves_the_samples_hash_alone() {
    let workspace = workspace("hi");
    let mock = Mock::healthy();
    workspace.write("dated.jinja", format!("{{{{ strftime_now('%d %b %Y %T%.f') }}}} {TEMPLATE}"));
    let line = format!("{CUSTOM} --chat-template dated.jinja");
    let hashes = [(); 2].map(|()| workspace.serve(&mock.url, &line).ours("/workload/file/sample_sha256").clone());
    assert!(mock.prompts()[0] != mock.prompts()[1]);
    assert!(hashes[0].is_string());
    assert!(hashes[0] == hashes[1]);
}
