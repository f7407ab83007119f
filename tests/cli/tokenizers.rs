//! Where the tokenizer comes from, and that prompts have their exact length by it.

use crate::bad_input::assert_refused;
use crate::mock::*;
use crate::support::Workspace;
use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::{Map, Value, json};
use std::os::unix::fs::MetadataExt;

pub enum Flavour {
    /// One token for each word, after a BOS.
    WordsWithBos,
    /// One token for each byte. Like SmolLM2's, its vocabulary lacks some control bytes.
    Bytes,
}

pub fn tokenizer_json(flavour: Flavour) -> String {
    let ids =
        |tokens: Vec<String>| tokens.into_iter().zip(0..).map(|(token, id)| (token, json!(id))).collect::<Map<_, _>>();
    let byte_level = json!({"type": "ByteLevel", "add_prefix_space": false, "trim_offsets": true, "use_regex": true});
    let (model, pre_tokenizer, post_processor) = match flavour {
        Flavour::WordsWithBos => {
            let words = ["<s>".into(), "<unk>".into()].into_iter().chain((0..200).map(|i| format!("word{i}")));
            let bos = json!({"SpecialToken": {"id": "<s>", "type_id": 0}});
            let text = json!({"Sequence": {"id": "A", "type_id": 0}});
            (
                json!({"type": "WordLevel", "vocab": ids(words.collect()), "unk_token": "<unk>"}),
                json!({"type": "WhitespaceSplit"}),
                json!({
                    "type": "TemplateProcessing", "single": [bos, text], "pair": [bos, text, {"Sequence": {"id": "B", "type_id": 0}}],
                    "special_tokens": {"<s>": {"id": "<s>", "ids": [0], "tokens": ["<s>"]}},
                }),
            )
        }
        Flavour::Bytes => {
            let vocab = ids(('!'..='~').chain(['Ġ']).map(String::from).collect());
            (json!({"type": "BPE", "vocab": vocab, "merges": []}), byte_level, Value::Null)
        }
    };
    let truncation = json!({"direction": "Right", "max_length": 5, "strategy": "LongestFirst", "stride": 0});
    json!({
        "version": "1.0", "truncation": truncation, "padding": null, "added_tokens": [], "normalizer": null,
        "pre_tokenizer": pre_tokenizer, "post_processor": post_processor, "decoder": null, "model": model,
    })
    .to_string()
}

/// The tokenizer of its model, `m`, counts a token for each word, and a BOS.
pub fn workspace_with_tokenizer() -> Workspace {
    let workspace = Workspace::new();
    workspace.write("m/tokenizer.json", tokenizer_json(Flavour::WordsWithBos));
    workspace
}

fn word_counts(mock: &Mock) -> Vec<usize> {
    mock.prompts().iter().map(|prompt| prompt.split(' ').count()).collect()
}

#[test]
fn a_folder_or_a_file_gives_prompts_of_exact_length_with_special_tokens_counted() {
    let workspace = Workspace::new();
    workspace.write("folder/tokenizer.json", tokenizer_json(Flavour::WordsWithBos));
    workspace.write("bytes.json", tokenizer_json(Flavour::Bytes));
    let by_word = Mock::healthy();
    let by_byte = Mock::healthy();
    let ran = workspace.serve(&by_word.url, "--tokenizer folder --random-prefix-len 10");
    assert_eq!((word_counts(&by_word), &ran.result["tokenizer_id"]), (vec![41; 6], &json!("folder")));
    assert!(by_word.prompts()[0].starts_with("word"));
    workspace.serve(&by_byte.url, "--tokenizer bytes.json");
    assert_eq!(by_byte.prompts().iter().map(String::len).collect::<Vec<_>>(), [32; 6]);
}

#[test]
fn replies_without_usage_are_counted_by_the_tokenizer() {
    let workspace = Workspace::new();
    workspace.write("bytes.json", tokenizer_json(Flavour::Bytes));
    let text = event(json!({"choices": [{"text": "ab\u{4}c", "finish_reason": "stop"}]}));
    let mock = Mock::generating(move |_| vec![write(STREAM_HEAD), write(token() + &text + "0\r\n\r\n")]);
    let ran = workspace.serve(&mock.url, "--tokenizer bytes.json");
    assert_eq!(
        (&ran.result["output_lens"][0], ran.ours("/metrics/output_counted_by")),
        (&json!(8), &json!({"tokenizer": 6}))
    );
    assert_eq!(ran.result["total_input_tokens"], 6 * 32);
    let blind = workspace.serve(&mock.url, "--skip-tokenizer-init");
    assert_eq!((&blind.result["total_input_tokens"], blind.ours("/tokenizer/source")), (&Value::Null, &json!("none")));
    assert!(blind.stdout.contains("There was no tokenizer"));
    assert!(blind.stdout.contains("as one for each chunk"));
}

/// Like llama.cpp's. It makes two tokens of a word over six letters, and adds two special ones.
fn server_with_tokenizer() -> Mock {
    Mock::new(|request| {
        let words = request.body["content"].as_str().unwrap_or_default().split_whitespace();
        let count = words.map(|word| word.len().div_ceil(6)).sum::<usize>()
            + 2 * usize::from(request.body["add_special"] == true);
        (request.path == "/tokenize").then(|| plain(200, json!({"tokens": vec![0; count]})))
    })
}

#[test]
fn the_servers_tokenizer_stands_in_for_a_missing_one_and_wins_over_one_that_differs() {
    let workspace = Workspace::new();
    workspace.write("words.json", tokenizer_json(Flavour::WordsWithBos));
    for (flags, note) in [("", "using the server's"), ("--tokenizer words.json", "counts tokens differently")] {
        let mock = server_with_tokenizer();
        let ran = workspace.serve(&mock.url, flags);
        assert!(ran.ours("/tokenizer/source") == "server");
        assert!(ran.ours("/notes/0").as_str().unwrap().contains(note));
        assert_eq!(word_counts(&mock), [30; 6]);
        assert!(mock.prompts().join(" ").split(' ').all(|word| word.len() <= 6));
    }
}

/// Single bytes, and then `" wa"` to `" wz"` with their common start, and two runs of digits.
fn ranked_tokens() -> Vec<String> {
    let words = ('a'..='z').flat_map(|letter| [format!("w{letter}"), format!(" w{letter}")]);
    let merged = [" w".to_owned(), "12".into(), "123".into()].into_iter().chain(words).map(String::into_bytes);
    (0..=255).map(|byte| vec![byte]).chain(merged).map(|bytes| BASE64_STANDARD.encode(bytes)).collect()
}

#[test]
fn tiktoken_tekken_and_sentencepiece_files_count_as_their_own_libraries_do() {
    let workspace = Workspace::new();
    let tiktoken: String = ranked_tokens().iter().zip(0..).map(|(token, rank)| format!("{token} {rank}\n")).collect();
    let vocab: Vec<Value> =
        ranked_tokens().iter().zip(0..).map(|(token, rank)| json!({"rank": rank, "token_bytes": token})).collect();
    let config = json!({"pattern": r" ?\p{L}+|\p{N}|.", "default_vocab_size": vocab.len() + 30, "default_num_special_tokens": 30, "version": "v7"});
    let specials = json!([{"rank": 20, "token_str": "[NEW]"}]);
    workspace
        .write("tekken/tekken.json", json!({"config": config, "vocab": vocab, "special_tokens": specials}).to_string());
    workspace.write("qwen/qwen.tiktoken", &tiktoken);
    workspace.write("llama3/tokenizer.model", &tiktoken);
    workspace.write(
        "llama3/tokenizer_config.json",
        json!({"added_tokens_decoder": {"999": {"content": "[NEW]"}}}).to_string(),
    );
    workspace.write("llama3/tokenization.py", "raise SystemExit('this must never run')");
    workspace.write("llama2/tokenizer.model", include_bytes!("../fixtures/sentencepiece.model"));
    for (folder, text, tokens) in [
        ("llama3", "wa wb[NEW]123", 4),
        ("qwen", "wa wb<|im_end|>123", 6),
        ("tekken", "wa wb[NEW]123", 1 + 6),
        ("llama2", "You may reproduce the Work, für 12 days.", 1 + 19),
    ] {
        workspace.write("prompt.txt", text);
        let flags = format!("--tokenizer {folder} --num-prompts 1 --dataset-name custom --dataset-path prompt.txt");
        assert_eq!(workspace.plan(&flags).planned("/input_tokens"), [tokens], "{folder}");
        let random =
            workspace.plan(&format!("--tokenizer {folder} --num-prompts 1 --input-len 50")).planned("/body/prompt");
        workspace.write("prompt.txt", random[0].as_str().unwrap());
        assert_eq!(workspace.plan(&flags).planned("/input_tokens"), [50], "{folder}");
    }
    workspace.write("broken/tokenizer.model", [0x0a, 0xff, 0xff, 0x01]);
    assert_refused(&workspace.plan("--tokenizer broken"), 2, "tokenizer.model is not a usable tokenizer");
}

#[test]
fn remembered_words_give_the_same_prompts_unless_they_are_damaged_or_the_file_has_changed() {
    let workspace = workspace_with_tokenizer();
    let prompts = || workspace.plan("--tokenizer m --seed 1 --num-prompts 2 --input-len 300").planned("/body/prompt");
    let first = prompts();
    let folder = "home/.cache/tokpace/words";
    let kept = format!("{folder}/{}", workspace.files(folder)[0]);
    let sound = workspace.read(&kept);
    let written = || std::fs::metadata(workspace.path(&kept)).unwrap().ino();
    let before = written();
    assert!(prompts() == first);
    assert!(written() == before);
    workspace.write(&kept, sound.replace("word1", "word one"));
    assert!(prompts() == first);
    assert!(workspace.read(&kept) == sound);

    let counted = Mock::generating(|_| {
        plain(200, json!({"choices": [{"text": "word1 word2 word3", "finish_reason": "length"}]}))
    });
    let ran = workspace.serve(&counted.url, "--tokenizer m --output-len 3");
    assert_eq!(
        json!([ran.result["total_output_tokens"], ran.ours("/metrics/output_counted_by/tokenizer")]),
        json!([18, 6])
    );
    workspace.write("m/tokenizer.json", tokenizer_json(Flavour::WordsWithBos).replace("word", "term"));
    assert!(prompts()[0].as_str().unwrap().starts_with("term"));
}
