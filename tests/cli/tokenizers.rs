//! Where the tokenizer comes from, and that prompts have their exact length by it.

use crate::mock::*;
use crate::support::Workspace;
use serde_json::{Map, Value, json};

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
            let (bos, text) =
                (json!({"SpecialToken": {"id": "<s>", "type_id": 0}}), json!({"Sequence": {"id": "A", "type_id": 0}}));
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

fn word_counts(mock: &Mock) -> Vec<usize> {
    mock.prompts().iter().map(|prompt| prompt.split(' ').count()).collect()
}

#[test]
fn a_folder_or_a_file_gives_prompts_of_exact_length_with_special_tokens_counted() {
    let workspace = Workspace::new();
    workspace.write("folder/tokenizer.json", tokenizer_json(Flavour::WordsWithBos));
    workspace.write("bytes.json", tokenizer_json(Flavour::Bytes));
    let (by_word, by_byte) = (Mock::healthy(), Mock::healthy());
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
    assert!(blind.stdout.contains("There was no tokenizer") && blind.stdout.contains("as one for each chunk"));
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
        assert!(ran.ours("/tokenizer/source") == "server" && ran.ours("/notes/0").as_str().unwrap().contains(note));
        assert_eq!(word_counts(&mock), [30; 6]);
        assert!(mock.prompts().join(" ").split(' ').all(|word| word.len() <= 6));
    }
}

/// A hub that redirects downloads to another host, and that host.
fn hub(content: String, stated_content: &str) -> (Mock, Mock) {
    let hash = hex::encode(ring::digest::digest(&ring::digest::SHA256, stated_content.as_bytes()));
    let storage = Mock::new(move |_| Some(plain(200, &content)));
    let reply = format!(
        "HTTP/1.1 302 Found\r\nLocation: {}/blob\r\nX-Repo-Commit: {}\r\nX-Linked-Etag: \"{hash}\"\r\nContent-Length: 0\r\n\r\n",
        storage.url,
        "c".repeat(40)
    );
    (
        Mock::new(move |request| {
            (request.path == "/org/model/resolve/main/tokenizer.json").then(|| vec![write(&*reply)])
        }),
        storage,
    )
}

fn online(hub: &Mock) -> Workspace {
    Workspace::new().with("HF_HUB_OFFLINE", "0").with("HF_ENDPOINT", &hub.url).with("HF_TOKEN", "hf_token")
}

#[test]
fn a_hub_tokenizer_is_fetched_once_into_the_standard_cache_and_the_token_stays_with_the_hub() {
    let json = tokenizer_json(Flavour::WordsWithBos);
    let ((hub, storage), server) = (hub(json.clone(), &json), Mock::healthy());
    let workspace = online(&hub);
    assert_eq!(workspace.serve(&server.url, "--tokenizer org/model").ours("/tokenizer/source"), "hub");
    assert!(hub.requests().iter().all(|request| request.header("authorization") == Some("Bearer hf_token")));
    assert_eq!(
        storage.requests().iter().map(|r| (r.method.as_str(), r.header("authorization"))).collect::<Vec<_>>(),
        [("GET", None)]
    );
    let repository = "home/.cache/huggingface/hub/models--org--model";
    let commit = workspace.read(&format!("{repository}/refs/main"));
    assert_eq!(workspace.read(&format!("{repository}/snapshots/{commit}/tokenizer.json")), json);

    let (asked, offline) = (hub.requests().len(), workspace.with("HF_HUB_OFFLINE", "True"));
    assert_eq!(offline.serve(&server.url, "--tokenizer org/model").ours("/tokenizer/source"), "hub");
    assert!(offline.serve(&server.url, "--tokenizer org/other").stderr.contains("offline mode is on"));
    assert_eq!(hub.requests().len(), asked);
}

#[test]
fn a_damaged_download_is_neither_used_nor_kept() {
    let (hub, _storage) = hub(tokenizer_json(Flavour::Bytes), "something else");
    let workspace = online(&hub);
    let ran = workspace.serve(&Mock::healthy().url, "--tokenizer org/model");
    assert!(ran.stderr.contains("does not match the hash") && ran.ours("/tokenizer/source") == "none");
    assert_eq!(workspace.path("home/.cache/huggingface/hub/models--org--model/blobs").read_dir().unwrap().count(), 0);
}
