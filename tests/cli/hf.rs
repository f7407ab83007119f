//! `hf` datasets, from a hub and from a folder.

use crate::bad_input::assert_refused;
use crate::hub::{Hub, sha256};
use crate::mock::*;
use crate::support::Workspace;
use crate::tokenizers::workspace_with_tokenizer;
use parquet::data_type::{ByteArray, ByteArrayType};
use parquet::file::writer::SerializedFileWriter;
use serde_json::{Value, json};

const VISION_ARENA: &[u8] = include_bytes!("../fixtures/vision_arena.parquet");
const HF: &str = "--dataset-name hf --skip-tokenizer-init --dataset-path";

/// 40 row groups of 20 rows, whose unwanted column is the larger.
fn large_parquet() -> Vec<u8> {
    let schema = parquet::schema::parser::parse_message_type(
        "message m { required binary question (UTF8); required binary notes; }",
    );
    let mut writer = SerializedFileWriter::new(Vec::new(), schema.unwrap().into(), Default::default()).unwrap();
    for group in 0..40 {
        let mut columns = writer.next_row_group().unwrap();
        for length in [1_000, 20_000] {
            let cell = |row| ByteArray::from(format!("{} {}", group * 20 + row, "w".repeat(length)).as_str());
            let mut column = columns.next_column().unwrap().unwrap();
            column.typed::<ByteArrayType>().write_batch(&(0..20).map(cell).collect::<Vec<_>>(), None, None).unwrap();
            column.close().unwrap();
        }
        columns.close().unwrap();
    }
    writer.into_inner().unwrap()
}

fn large_json_lines() -> Vec<u8> {
    (0..40_000)
        .flat_map(|row| format!("{}\n", json!({"question": format!("{row} {}", "w".repeat(200))})).into_bytes())
        .collect()
}

#[test]
fn only_what_the_sample_needs_is_fetched_and_it_then_works_offline() {
    for (name, content, hub_flag) in
        [("data/train-0.parquet", large_parquet(), "hf"), ("train.jsonl", large_json_lines(), "modelscope")]
    {
        let others = [("a.md", Vec::new()), ("b.md", Vec::new()), ("test.parquet", Vec::new())];
        let files: Vec<_> = others
            .into_iter()
            .chain([(name, content.clone())])
            .map(|(path, bytes)| ("datasets/org/set", path, bytes))
            .collect();
        let (hub, flags) = (Hub::new(&files), format!("--num-prompts 30 --seed 5 --dataset-hub {hub_flag}"));
        let workspace = hub.workspace();
        assert_eq!(workspace.run(&format!("fetch {HF} org/set {flags}")).stdout, "30 rows of org/set\n");
        assert!(hub.bytes_sent() < content.len() / 10, "{} of {}", hub.bytes_sent(), content.len());

        let offline = workspace.with("HF_HUB_OFFLINE", "1");
        let prompts = offline.plan(&format!("{HF} org/set {flags}")).planned("/body/prompt");
        offline.write(&format!("copy/{name}"), &content);
        assert_eq!(offline.plan(&format!("{HF} copy {flags}")).planned("/body/prompt"), prompts);
        assert_ne!(offline.plan(&format!("{HF} copy {flags} --seed 6")).planned("/body/prompt"), prompts);
        assert_eq!(prompts.iter().map(Value::to_string).collect::<std::collections::HashSet<_>>().len(), 30);
        assert_eq!(
            offline
                .serve(&Mock::healthy().url, &format!("{HF} org/set {flags} --output-len 1"))
                .ours("/workload/file/sha256"),
            &sha256(&content)
        );
        assert_refused(&offline.plan(&format!("{HF} org/set {flags} --num-prompts all")), 1, "offline mode is on");
    }
}

#[test]
fn a_hub_that_cuts_or_ignores_ranges_gives_the_same_sample_and_wrong_bytes_give_none() {
    let content = large_parquet();
    let flags = format!("{HF} org/set --num-prompts 3");
    let files = [("datasets/org/set", "train.parquet", content.clone())];
    let whole = |content: &[u8]| {
        vec![write(format!("HTTP/1.1 200 OK\r\nContent-Length: {}\r\n\r\n", content.len())), write(content)]
    };
    let expected = Hub::new(&files).workspace().plan(&format!("{flags} --no-stream")).planned("/body");
    let cutting =
        Hub::faulty(
            &files,
            |number, reply| if number == 1 { vec![write(&reply[..500]), Step::Close] } else { vec![write(reply)] },
        );
    let wrong: Vec<u8> = content.iter().map(|&byte| if byte == b'w' { b'v' } else { byte }).collect();
    for hub in [cutting, Hub::faulty(&files, move |_, _| whole(&content))] {
        assert_eq!(hub.workspace().plan(&flags).planned("/body"), expected);
    }
    assert_refused(
        &Hub::faulty(&files, move |_, _| whole(&wrong)).workspace().plan(&flags),
        1,
        "does not match the hash",
    );
}

#[test]
fn vision_arena_sends_its_first_turn_and_first_image() {
    let id = "lmarena-ai/vision-arena-bench-v0.1";
    let hub = Hub::new(&[(&*format!("datasets/{id}"), "data/train-00000-of-00001.parquet", VISION_ARENA)]);
    let ran = hub.workspace().plan(&format!("{HF} {id} --backend openai-chat --disable-shuffle --num-prompts all"));
    let parts = json!([
        {"type": "text", "text": "What is in picture 5?"},
        {"type": "image_url", "image_url": {"url": "data:image/png;base64,iVBORw0KGgoF"}},
    ]);
    assert_eq!(
        (&ran.planned("/body/messages/0/content")[4..], ran.planned("/output_tokens")),
        (&[parts][..], vec![json!(128); 5])
    );
    assert!(ran.stderr.contains("skipped 1 row with no image (row 5)"));
    assert_refused(&hub.workspace().plan(&format!("{HF} {id}")), 2, "has an image, which needs --backend openai-chat");
    assert_refused(
        &hub.workspace().plan(&format!("{HF} {id} --hf-split test")),
        2,
        "no split \"test\"; give --hf-split one of \"train\"",
    );
    assert_refused(&hub.workspace().plan(&format!("{HF} org/none")), 2, "does not exist there");
}

#[test]
fn a_dataset_with_only_a_script_is_read_from_the_hubs_parquet_copy() {
    let hub = Hub::new(&[
        ("datasets/org/set", "set.py", &b"raise SystemExit"[..]),
        ("datasets/org/set@refs/convert/parquet", "default/train/0000.parquet", VISION_ARENA),
    ]);
    let ran = hub.workspace().plan(&format!("{HF} org/set --backend openai-chat --disable-shuffle --num-prompts 1"));
    assert_eq!(ran.planned("/body/messages/0/content/2/type"), ["image_url"]);
}

#[test]
fn known_datasets_have_their_columns_splits_and_lengths() {
    let workspace = workspace_with_tokenizer();
    let image = "data:image/png;base64,AA==";
    let four = "w w w w";
    let edit = |distance| json!({"code": "CODE", "change_request": "CHANGE", "norm_distance": distance});
    for (id, file, rows, words, reply) in [
        (
            "lmarena-ai/VisionArena-Chat",
            "train",
            json!([{"conversation": [[{"content": "Q"}]], "images": [{"bytes": image}]}]),
            "Q .* image_url",
            128,
        ),
        ("Lin-Chen/MMStar", "val", json!([{"question": "Q\nOptions: A", "image": image}]), "\"Q\" .* image_url", 128),
        (
            "lmms-lab/LLaVA-OneVision-Data",
            "train",
            json!([{"conversations": [{"value": four}, {"value": four}], "image": image}]),
            "w w .* image_url",
            5,
        ),
        ("philschmid/mt-bench", "train", json!([{"turns": ["Q", "later"]}]), "\"Q\"", 256),
        ("openai/openai_humaneval", "test", json!([{"prompt": "Q"}]), "\"Q\"", 256),
        ("openai/gsm8k", "main/test", json!([{"question": "Q", "answer": "A"}]), "\"Q\"", 256),
        ("likaixin/InstructCoder", "train", json!([{"input": "CODE", "instruction": "CHANGE"}]), "CODE .* CHANGE", 200),
        (
            "AI-MO/NuminaMath-CoT",
            "train",
            json!([{"problem": "Q", "solution": four}, {"problem": four, "solution": four}]),
            four,
            5,
        ),
        ("vdaita/edit_5k_char", "train", json!([edit(1.5), edit(0.5)]), "CODE .* CHANGE", 4000),
        (
            "zed-industries/zeta",
            "train",
            json!([{"events": "EDIT", "input": "CODE", "output": "w <|editable_region_start|> w"}]),
            "EDIT .* CODE",
            3,
        ),
        (
            "mgoin/mlperf-inference-llama2-data",
            "train",
            json!([{"system_prompt": "S", "question": four, "output": four}]),
            "system .* user",
            5,
        ),
    ] {
        workspace.write(&format!("{id}/{file}.json"), rows.to_string());
        workspace.write(&format!("{id}/other/train.json"), "not this one");
        let ran =
            workspace.plan(&format!("--dataset-name hf --dataset-path {id} --backend openai-chat --num-prompts all"));
        let messages = ran.planned("/body/messages")[0].to_string();
        let in_order = words.split(" .* ").try_fold(messages.as_str(), |rest, word| Some(rest.split_once(word)?.1));
        assert!(in_order.is_some(), "{id}: {}", ran.stdout);
        assert!(ran.planned("/output_tokens") == [reply], "{id}: {}", ran.stdout);
    }
    assert_refused(
        &workspace.plan(&format!("{HF} philschmid/mt-bench --hf-name openai/gsm8k")),
        2,
        "no column \"question\", only \"turns\"",
    );
}

#[test]
fn function_calling_categories_take_turns_and_get_json_types() {
    let workspace = Workspace::new();
    let row = |text| json!({"question": [[{"role": "user", "content": text}]], "function": [{"name": "f", "parameters": {"type": "dict"}}]});
    workspace.write("bfcl/BFCL_v3_a.json", format!("{}\n{}", row("a1"), row("a2")));
    workspace.write("bfcl/BFCL_v3_b.json", row("b1").to_string());
    let flags = format!(
        "{HF} bfcl --hf-name gorilla-llm/Berkeley-Function-Calling-Leaderboard --backend openai-chat --num-prompts 3"
    );
    let ran = workspace.plan(&format!("{flags} --bfcl-categories a,b --disable-shuffle"));
    assert_eq!(ran.planned("/body/messages/0/content"), ["a1", "b1", "a2"]);
    assert_eq!(
        ran.planned("/body/tools")[0],
        json!([{"type": "function", "function": {"name": "f", "parameters": {"type": "object"}}}])
    );
    assert_refused(&workspace.plan(&flags), 2, "no category \"simple\"; give --bfcl-categories some of: a, b");
}

#[test]
fn other_datasets_columns_are_detected_or_named() {
    let workspace = workspace_with_tokenizer();
    workspace.write(
        "set/train.jsonl",
        json!({"Question": "Q", "answer": "w w", "hint": "H", "long": "w w w w"}).to_string(),
    );
    let plan = |flags: &str| workspace.plan(&format!("--dataset-name hf --dataset-path set --num-prompts 1 {flags}"));
    for (flags, prompt, reply) in
        [("", "Q", 3), ("--hf-text-column hint --hf-output-column long", "H", 5), ("--hf-output-len 9", "Q", 9)]
    {
        let body = &plan(flags).planned("/body")[0];
        assert_eq!((&body["prompt"], &body["max_tokens"]), (&json!(prompt), &json!(reply)));
    }
    assert!(plan("").stderr.contains("made of the columns \"Question\", \"answer\", and not \"hint\", \"long\""));
    assert_refused(
        &plan("--hf-text-column nope"),
        2,
        "train.jsonl, line 1: there is no column \"nope\", only \"Question\"",
    );
    workspace.write("set/train.parquet", &VISION_ARENA[..1000]);
    assert_refused(&plan(""), 2, "cannot read the dataset set/train.parquet");
}
