//! Datasets, tokenizers and adapters from hubs, and their caches.

use crate::bad_input::assert_refused;
use crate::hub::*;
use crate::mock::*;
use crate::support::{PROGRAM, Process, Workspace, wait_for};
use crate::tokenizers::{Flavour, tokenizer_json};
use serde_json::json;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};

const SHAREGPT: &str = "--dataset-name sharegpt --skip-tokenizer-init --num-prompts 1";
const PROMPT: &str = "a prompt from the hub";

fn sharegpt() -> String {
    json!([{"padding": "x".repeat(100_000), "conversations": [{"value": PROMPT}, {"value": "an answer to that prompt"}]}]).to_string()
}

fn sharegpt_hub(fault: impl Fn(usize, Vec<u8>) -> Vec<Step> + Send + Sync + 'static) -> Hub {
    Hub::faulty(&[SHAREGPT_ON_HUGGINGFACE, SHAREGPT_ON_MODELSCOPE].map(|repo| (repo, SHAREGPT_NAME, sharegpt())), fault)
}

fn healthy_hub() -> Hub {
    sharegpt_hub(|_, reply| vec![write(reply)])
}

fn half(reply: &[u8]) -> Step {
    write(&reply[..reply.len() / 2])
}

/// The first byte that each download asked for.
fn starts(hub: &Hub) -> Vec<usize> {
    let start =
        |request: &Request| request.header("range").map_or(0, |range| range[6..range.len() - 1].parse().unwrap());
    hub.storage.requests().iter().map(start).collect()
}

#[test]
fn sharegpt_is_fetched_once_from_either_hub_and_the_token_stays_with_the_hub() {
    for (flags, variable, token) in
        [("", "0", "hf_token"), ("--dataset-hub modelscope", "0", "ms_token"), ("", "True", "ms_token")]
    {
        let hub = healthy_hub();
        let server = Mock::healthy();
        let workspace = hub.workspace().with("VLLM_USE_MODELSCOPE", variable);
        let ran = workspace.serve(&server.url, &format!("{SHAREGPT} {flags}"));
        assert_eq!(
            (server.prompts(), ran.ours("/workload/file/sha256")),
            (vec![PROMPT.into()], &json!(sha256(sharegpt().as_bytes())))
        );
        assert!(ran.ours("/workload/file/canonical_sharegpt") == false);
        assert!(ran.stderr.contains("not the canonical ShareGPT"));
        assert!(
            hub.front
                .requests()
                .iter()
                .all(|request| request.header("authorization") == Some(&format!("Bearer {token}")))
        );
        assert!(matches!(&hub.storage.requests()[..], [only] if !only.head.contains("_token")));

        let asked = hub.front.requests().len();
        let elsewhere = workspace.plan(&format!("{SHAREGPT} --hub hf --dataset-path /not/here/{SHAREGPT_NAME}"));
        assert!(elsewhere.planned("/body/prompt") == [PROMPT]);
        assert!(elsewhere.stderr.contains("does not exist, so"));
        assert_eq!(hub.front.requests().len(), asked);
    }
}

#[test]
fn a_download_resumes_after_cuts_and_passing_errors() {
    let hub = sharegpt_hub(|number, reply| match number {
        0 | 2 => vec![half(&reply), Step::Close],
        1 => plain(503, ""),
        _ => vec![write(reply)],
    });
    assert_eq!(hub.workspace().plan(SHAREGPT).planned("/body/prompt"), [PROMPT]);
    assert!(matches!(starts(&hub)[..], [0, 49_000..51_000, 49_000..51_000, 74_000..76_000]), "{:?}", starts(&hub));

    let ignores_ranges =
        sharegpt_hub(
            |number, reply| if number == 0 { vec![half(&reply), Step::Close] } else { plain(200, sharegpt()) },
        );
    assert_eq!(ignores_ranges.workspace().plan(SHAREGPT).planned("/body/prompt"), [PROMPT]);
}

#[test]
fn retries_are_bounded_and_an_unreachable_hub_suggests_the_others() {
    let hub = sharegpt_hub(|_, _| plain(500, ""));
    assert_refused(
        &hub.workspace().run("fetch --dataset-hub modelscope"),
        1,
        "HTTP 500 (tried 5 times); try --dataset-hub huggingface",
    );
    assert_eq!(starts(&hub).len(), 5);
    let (_held, nowhere) = closed_port();
    let workspace = hub.workspace().with("HF_ENDPOINT", &nowhere);
    assert_refused(&workspace.plan(SHAREGPT), 1, "try --dataset-hub modelscope, or --dataset-hub with the URL of");
    assert_refused(&Workspace::new().plan(SHAREGPT), 1, "offline mode is on");
}

#[test]
fn wrong_bytes_are_neither_used_nor_kept_and_a_stale_part_is_fetched_again() {
    let hub = sharegpt_hub(
        |number, reply| if number == 0 { plain(200, sharegpt().replace('x', "y")) } else { vec![write(reply)] },
    );
    let workspace = hub.workspace();
    let file = format!("here/{SHAREGPT_NAME}");
    assert_refused(&workspace.run("fetch --download-path here"), 1, "does not match the hash that the hub states");
    assert!(!workspace.path(&file).exists());
    assert!(!workspace.path(&format!("{file}.incomplete")).exists());
    workspace.write(&format!("{file}.incomplete"), "the start of an older version");
    assert_eq!(workspace.run("fetch --download-path here").stdout.trim(), file);
    assert_eq!((workspace.read(&file), starts(&hub)), (sharegpt(), vec![0, 29, 0]));
}

#[test]
fn a_second_process_waits_for_the_first_and_goes_on_where_it_was_killed() {
    let released = Arc::new(AtomicBool::new(false));
    let gate = released.clone();
    let hold = Step::Call(Arc::new(move || wait_for("the test to end", || gate.load(SeqCst))));
    let hub = sharegpt_hub(
        move |number, reply| if number == 0 { vec![half(&reply), hold.clone()] } else { vec![write(reply)] },
    );
    let workspace = hub.workspace();
    let file = format!("here/{SHAREGPT_NAME}");
    let fetch = ["fetch", "--download-path", "here", "--download-timeout", "1h"];
    let first = Process(workspace.command(PROGRAM).args(fetch).stderr(std::process::Stdio::null()).spawn().unwrap());
    wait_for("some bytes", || {
        workspace.path(&format!("{file}.incomplete")).metadata().is_ok_and(|part| part.len() > 0)
    });
    let second = workspace.spawn(workspace.command(PROGRAM).args(fetch));
    wait_for("the second to wait", || workspace.read("stderr").contains("waiting for another process"));
    assert!(!workspace.path(&file).exists());
    assert!(starts(&hub) == [0]);
    drop(first);
    assert_eq!((workspace.finish(second).exit, workspace.read(&file)), (Some(0), sharegpt()));
    assert!(matches!(starts(&hub)[..], [0, 1..51_000]));
    released.store(true, SeqCst);
}

#[test]
fn files_in_the_hubs_own_caches_are_used() {
    let (owner, name) = SHAREGPT_ON_MODELSCOPE["datasets/".len()..].split_once('/').unwrap();
    for folder in [
        "huggingface/hub/datasets--anon8231489123--ShareGPT_Vicuna_unfiltered/snapshots/192ab218".into(),
        format!("modelscope/datasets/{owner}--{name}/snapshots/master"),
        format!("modelscope/hub/datasets/{owner}/{name}"),
    ] {
        let workspace = Workspace::new();
        workspace.write(&format!("home/.cache/{folder}/{SHAREGPT_NAME}"), sharegpt());
        assert_eq!(workspace.plan(SHAREGPT).planned("/body/prompt"), [PROMPT]);
    }
    let workspace = Workspace::new().with("MODELSCOPE_CACHE", "ms");
    workspace.write("ms/org/Model2___5/tokenizer.json", tokenizer_json(Flavour::Bytes));
    assert_eq!(workspace.serve(&Mock::healthy().url, "--tokenizer org/Model2.5").ours("/tokenizer/source"), "hub");
}

fn model_hub() -> Hub {
    Hub::new(&[
        ("models/org/model", "tokenizer.json", tokenizer_json(Flavour::WordsWithBos).into_bytes()),
        ("models/org/model", "chat_template.jinja", "user: {{ messages[0].content }}".into()),
        ("models/org/older", "tokenizer.model", include_bytes!("../fixtures/sentencepiece.model").into()),
        ("models/org/lora", "adapter_config.json", "{}".into()),
        ("models/org/lora", "adapter_model.bin", "weights".into()),
        (SHAREGPT_ON_HUGGINGFACE, SHAREGPT_NAME, sharegpt().into()),
    ])
}

#[test]
fn a_tokenizer_goes_into_the_standard_cache_and_a_mirror_gets_no_token() {
    let hub = model_hub();
    let server = Mock::healthy();
    let (_held, nowhere) = closed_port();
    let workspace = hub.workspace().with("HF_ENDPOINT", &nowhere);
    for model in ["model", "older"] {
        let flags = format!("--tokenizer org/{model} --hub {}", hub.front.url);
        assert_eq!(workspace.serve(&server.url, &flags).ours("/tokenizer/source"), "hub");
    }
    assert!(hub.front.requests().iter().all(|request| request.header("authorization").is_none()));
    let repository = "home/.cache/huggingface/hub/models--org--model";
    let commit = workspace.read(&format!("{repository}/refs/main"));
    assert_eq!(
        workspace.read(&format!("{repository}/snapshots/{commit}/tokenizer.json")),
        tokenizer_json(Flavour::WordsWithBos)
    );
    assert!(workspace.serve(&server.url, "--tokenizer org/other").stderr.contains("try --hub modelscope"));

    let no_cache = hub.workspace().with("XDG_CACHE_HOME", "/dev/null/cache");
    assert_eq!(no_cache.serve(&server.url, "--tokenizer org/model").ours("/tokenizer/source"), "hub");
}

#[test]
fn fetch_gathers_what_an_offline_machine_needs() {
    for models_from in ["huggingface", "modelscope"] {
        let hub = model_hub();
        let offline = Workspace::new();
        let workspace = hub.workspace();
        let flags = format!("--download-path {}", offline.path("carried").display());
        let fetch = format!(
            "fetch --model org/model --adapter org/lora --dataset-name sharegpt --hub {models_from} --dataset-hub hf"
        );
        assert_eq!(workspace.run(&fetch).exit, Some(0));
        let ran = workspace.run(&format!("{fetch} {flags}"));
        let adapter = ran.stdout.lines().nth(1).unwrap();
        assert_eq!(
            (offline.read(&format!("{adapter}/adapter_model.bin")).as_str(), starts(&hub).len()),
            ("weights", 5)
        );

        offline.write("prompts.txt", "hello");
        let custom =
            offline.plan(&format!("{flags} --tokenizer org/model --dataset-name custom --dataset-path prompts.txt"));
        assert_eq!(custom.planned("/body/prompt")[0], "user: hello");
        assert_eq!(offline.plan(&format!("{flags} {SHAREGPT}")).planned("/body/prompt"), [PROMPT]);
    }
    assert_refused(&model_hub().workspace().run("fetch --adapter org/model"), 2, "adapter_config.json: HTTP 404");
}

#[test]
fn a_login_page_from_a_hub_that_states_no_hash_is_not_cached() {
    let portal = Mock::new(|request| {
        let page = plain(200, "<!DOCTYPE html>\n<p>Please log in");
        Some(if request.head.starts_with("HEAD") { vec![write("HTTP/1.1 200 OK\r\n\r\n"), Step::Close] } else { page })
    });
    let workspace = Workspace::new().with("HF_HUB_OFFLINE", "0").with("HF_ENDPOINT", &portal.url);
    for _ in 0..2 {
        let ran = workspace.run("fetch");
        assert!(ran.exit == Some(1));
        assert!(ran.stderr.contains("is a web page"));
    }
}
