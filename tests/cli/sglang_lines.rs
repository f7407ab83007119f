//! Command lines and result files of SGLang's client.

use crate::bad_input::assert_refused;
use crate::support::{Ran, Workspace};
use crate::tokenizers::workspace_with_tokenizer;
use serde_json::{Value, json};
use std::collections::HashMap;

const SHAREGPT: &str = "--dataset-path ShareGPT.json";

fn with_sharegpt(workspace: Workspace) -> Workspace {
    let row = |n: usize| {
        let prompt = "the cat and ".repeat(1 + n * 7 % 500) + &"you ".repeat(n);
        json!({"conversations": [{"value": prompt}, {"value": "It is so, and that is that."}]})
    };
    workspace.write("ShareGPT.json", Value::from_iter((0..200).map(row)).to_string());
    workspace
}

fn range(ran: &Ran, pointer: &str) -> [u64; 2] {
    let lengths = Vec::from_iter(ran.planned(pointer).iter().map(|length| length.as_u64().unwrap()));
    [*lengths.iter().min().unwrap(), *lengths.iter().max().unwrap()]
}

#[test]
fn the_same_ratio_means_what_the_lines_own_client_means_and_a_note_says_which() {
    let workspace = with_sharegpt(workspace_with_tokenizer());
    let lengths = "--random-input 16 --random-output 8 --random-range-ratio 0.5 --num-prompt 200";
    for (flags, input, output, note) in [
        (
            "--backend sglang-oai --dataset-name random --dataset-path ShareGPT.json",
            [8, 16],
            [4, 8],
            "--backend sglang-oai is SGLang's",
        ),
        ("--dataset-name random-ids", [8, 16], [4, 8], "prompts of 8 to 16 tokens and replies of 4 to 8"),
        (
            "--dataset-name random --dataset-path ShareGPT.json --flush-cache",
            [8, 16],
            [4, 8],
            "--flush-cache is SGLang's",
        ),
        ("--backend vllm --dataset-name random --flags-of vllm", [8, 24], [4, 12], ""),
        ("--backend sglang --flags-of vllm", [8, 24], [4, 12], ""),
    ] {
        let ran = workspace.plan(&format!("{flags} {lengths}"));
        assert_eq!((range(&ran, "/input_tokens"), range(&ran, "/output_tokens")), (input, output), "{flags}");
        assert_eq!(ran.stderr.contains("--flags-of"), !note.is_empty(), "{flags}");
        assert!(ran.stderr.contains(note), "{flags}");
    }
    let (_sim, url) = workspace.sim("");
    let of_both =
        format!("serve --base-url {url} --backend vllm --dataset-name random --random-input 9 --num-prompt 1");
    assert!(workspace.run(&of_both).stderr.contains("--flags-of sglang sends those"));
    assert!(!workspace.run(&format!("{of_both} --save-result")).stderr.contains("--flags-of"));
    assert_refused(&workspace.plan("--random-range-ratio 1"), 2, "--flags-of sglang");
}

#[test]
fn its_random_is_sharegpts_text_and_its_sharegpt_has_no_longest_prompt() {
    let workspace = with_sharegpt(workspace_with_tokenizer());
    let flags = "--backend sglang --dataset-name random --random-input-len 900 --random-range-ratio 1 --num-prompts 30";
    let random = workspace.plan(&format!("{flags} {SHAREGPT}"));
    assert_eq!((range(&random, "/input_tokens"), range(&random, "/output_tokens")), ([900; 2], [1024; 2]));
    assert!(random.planned("/body/text").iter().all(|text| text.as_str().unwrap().starts_with("the cat and")));
    let longest =
        |flags: &str| range(&workspace.plan(&format!("{flags} {SHAREGPT} --num-prompts 200")), "/input_tokens")[1];
    assert!(longest("--backend sglang") > 1400);
    assert!(longest("--backend sglang --sharegpt-context-len 500") < 500);
    assert!(longest("--dataset-name sharegpt") <= 1024);
    assert_refused(&workspace.plan("--backend sglang --dataset-name random"), 1, "random-ids");
}

#[test]
fn its_own_route_has_the_sampling_settings_in_their_object() {
    let extra = r#"--extra-request-body {"sampling_params":{"max_new_tokens":3},"priority":1}"#;
    let ran = Workspace::new()
        .plan(&format!("--dataset-name random-ids --num-prompts 1 --top-p 0.5 --return-logprob {extra}"));
    let mut body = ran.planned("/body").remove(0);
    assert!(body["text"].take().is_string());
    let sampling = json!({"max_new_tokens": 3, "ignore_eos": true, "temperature": 0.0, "top_p": 0.5});
    let expected = json!({"stream": true, "return_logprob": true, "top_logprobs_num": 0, "priority": 1,
        "sampling_params": sampling, "text": null});
    assert_eq!((body, ran.planned("/output_tokens")), (expected, vec![json!(3)]));
}

#[test]
fn its_own_route_names_an_adapter_by_its_path_and_its_embeddings_need_no_output() {
    let workspace = Workspace::new();
    let adapted = workspace.plan("--dataset-name random-ids --num-prompts 1 --lora-name a");
    assert_eq!(
        (adapted.planned("/body/lora_path"), adapted.planned("/body/model")),
        (vec![json!("a")], vec![Value::Null])
    );
    let embedded =
        workspace.plan("--backend sglang-embedding --dataset-name random-ids --random-output-len 0 --num-prompts 1");
    assert_eq!(embedded.planned("/output_tokens"), [0]);
}

#[test]
fn a_matrix_cannot_mix_the_two_clients_meanings_unasked() {
    let workspace = Workspace::new();
    let test = "[[test]]\nname = 't'\nengine = 'sim'\nmatrix = { backend = ['vllm', 'sglang-oai'] }\n";
    workspace.write("suite.toml", test);
    assert_refused(&workspace.run("suite suite.toml --dry-run"), 2, "set flags-of");
    assert_eq!(workspace.run("suite suite.toml --dry-run --flags-of vllm").exit, Some(0));
}

#[test]
fn shared_prefixes_come_in_groups_whose_sizes_set_the_count() {
    let flags = "--dataset-name generated-shared-prefix --gsp-num-groups 3 --gsp-prompts-per-group 4 --num-prompts 99 \
                 --gsp-system-prompt-len 20 --gsp-question-len 5 --gsp-output-len 6";
    let ran = Workspace::new().plan(flags);
    let mut groups = HashMap::<String, usize>::new();
    for text in ran.planned("/body/text") {
        *groups.entry(text.as_str().unwrap().split(' ').take(20).collect()).or_default() += 1;
    }
    assert_eq!(Vec::from_iter(groups.into_values()), [4, 4, 4]);
    assert_eq!((range(&ran, "/input_tokens"), range(&ran, "/output_tokens")), ([25; 2], [6; 2]));
    let talks = Workspace::new().plan(&format!("{flags} --gsp-num-turns 2"));
    assert_eq!(talks.planned("/body/messages/2/role").iter().filter(|role| *role == "user").count(), 12);
}

#[test]
fn images_and_mooncake_traces_have_its_sizes() {
    let workspace = Workspace::new();
    let flags = "--dataset-name image --image-count 3 --random-image-count --image-resolution 20x30 --image-format png";
    let images = workspace.plan(&format!("{flags} --num-prompts 30"));
    let counts = Vec::from_iter(
        images.planned("/body/messages/0/content").iter().map(|parts| parts.as_array().unwrap().len() - 1),
    );
    assert_eq!((counts.iter().min(), counts.iter().max()), (Some(&1), Some(&3)));
    // The signature, and a header with a width of 30 and a height of 20.
    let start = "data:image/png;base64,iVBORw0KGgoAAAANSUhEUgAAAB4AAAAU";
    assert!(images.planned("/body/messages/0/content/1/image_url/url")[0].as_str().unwrap().starts_with(start));

    let rows = [(0, json!([1, 2])), (500, json!([1, 3, 4]))].map(|(at, ids)| {
        json!({"timestamp": at, "input_length": 1000, "output_length": 7, "hash_ids": ids}).to_string()
    });
    workspace.write("trace.jsonl", rows.join("\n"));
    let trace = workspace.plan("--dataset-name mooncake --dataset-path trace.jsonl --mooncake-slowdown-factor 2");
    assert_eq!(
        (trace.planned("/input_tokens"), trace.planned("/due_s")),
        (vec![json!(300), json!(430)], vec![json!(0.0), json!(1.0)])
    );
}

#[test]
fn a_run_adds_a_line_with_its_keys_to_its_file_which_a_report_reads() {
    let workspace = Workspace::new();
    let (_sim, url) = workspace.sim("--lora-modules a b");
    let line = format!(
        "serve --base-url {url} --backend sglang --dataset-name random-ids --random-input-len 20 --random-output-len 5 \
         --random-range-ratio 1 --num-prompts 4 --flush-cache --lora-name a b --lora-request-distribution distinct"
    );
    for tag in ["one", "two"] {
        assert_eq!(
            workspace.run(&format!("{line} --output-file out.jsonl --output-details --tag {tag}")).exit,
            Some(0)
        );
    }
    let text = workspace.read("out.jsonl");
    assert!(text.ends_with('\n'));
    let second: Value = serde_json::from_str(text.lines().nth(1).unwrap()).unwrap();
    let expected = json!({"tag": "two", "backend": "sglang", "dataset_name": "random-ids", "random_input_len": 20,
        "completed": 4, "total_input_text_tokens": 80, "total_output_tokens": 20, "output_lens": [5, 5, 5, 5]});
    expected.as_object().unwrap().iter().for_each(|(key, value)| assert_eq!(&second[key], value, "{key}"));
    assert_eq!(
        (&second["p95_e2e_latency_ms"], &second["total_throughput"]),
        (&second["p95_e2el_ms"], &second["total_token_throughput"])
    );
    assert!(second["p95_e2e_latency_ms"].as_f64() > Some(0.0));
    assert_eq!(second["tokpace"]["metrics"]["by_adapter"]["b"]["completed"], 2);
    assert_eq!(second["tokpace"]["workload"]["cache_reset"], true);
    assert!(workspace.run("report . --format markdown").stdout.contains("out (2)"));

    workspace.run(&line);
    assert!(workspace.files("").iter().any(|name| name.starts_with("sglang_") && name.ends_with("_4_20_5.jsonl")));
}

#[test]
fn its_result_files_are_read_old_and_new_and_without_the_servers_keys() {
    let workspace = Workspace::new();
    workspace.write(
        "results/first.jsonl",
        r#"{"backend": "sglang", "dataset_name": "random", "request_rate": Infinity, "total_input": 900, "total_output": 500, "total_output_retokenized": 499, "median_e2e_latency": 2000.0, "median_ttft": 123.0, "output_token_throughput": 50.0, "benchmark_duration": 10.0}"#,
    );
    let line = |ttft: f64| {
        json!({"tag": null, "backend": "sglang", "dataset_name": "sharegpt", "request_rate": 2.0, "duration": 10.0,
            "server_info": {"model_path": "smol", "api_key": "hunter2"}, "completed": 20, "total_input_tokens": 900,
            "total_output_tokens": 500, "total_output_tokens_retokenized": 499, "output_throughput": 50.0,
            "median_ttft_ms": ttft, "median_e2e_latency_ms": 777.0})
    };
    workspace.write("results/new.jsonl", format!("{}\n", line(200.0)));
    workspace.write("slower.jsonl", format!("{}\n", line(300.0)));
    workspace.write("results/prompts.jsonl", r#"{"prompt": "no result"}"#);

    let csv = workspace.run("report results --format csv").stdout;
    assert_eq!(csv.lines().count(), 3);
    ["123", "777", "smol"].iter().for_each(|figure| assert!(csv.contains(figure), "{figure}"));
    assert!(workspace.run("compare results/new.jsonl slower.jsonl").stdout.contains("+50.0%"));
    assert_eq!(workspace.run("history add results --db h.db --commit abc1234 --date 2026-04-01").exit, Some(0));
    let stored = std::fs::read(workspace.path("h.db")).unwrap();
    assert_eq!(["smol", "hunter2"].map(|word| String::from_utf8_lossy(&stored).contains(word)), [true, false]);
}

#[test]
fn what_it_lacks_is_refused_by_name_and_no_tip_names_an_opposite() {
    let workspace = Workspace::new();
    for (flags, words) in [
        ("--backend sglang --profile-by-stage", "SGLang's --profile-by-stage"),
        ("--backend sglang --dataset-name mmmu", "SGLang's mmmu"),
        ("--backend sglang --dataset-name image", "use --backend sglang-oai-chat"),
        ("--dataset-name mooncake", "FAST25-release"),
        ("--dataset-name mooncake --dataset-path t.jsonl --request-rate 9", "a trace has its own times"),
        ("--use-chat-template", "--backend openai-chat"),
        ("--disable-shufle", "--disable-shuffle"),
    ] {
        assert_refused(&workspace.plan(flags), 2, words);
    }
    for (typed, opposite) in
        [("--enable-shuffle", "--disable-shuffle"), ("--sharegpt-input-len", "--sharegpt-output-len")]
    {
        let ran = workspace.plan(typed);
        assert_eq!((ran.exit, ran.stderr.contains(opposite)), (Some(2), false), "{typed}");
    }
}
