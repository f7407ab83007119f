use crate::servers::{Server, WHEN_READY, installed, llama_cpp, take_turn};
use crate::support::{Ran, Workspace, serve_line};
use serde_json::json;

/// The prompt tokens that the server has computed, and the tokens that it has generated.
fn counters(server: &Server) -> [u64; 2] {
    let metrics = server.get("/metrics");
    ["llamacpp:prompt_tokens_total ", "llamacpp:tokens_predicted_total "]
        .map(|name| metrics.lines().find_map(|line| line.strip_prefix(name)).unwrap().parse().unwrap())
}

fn totals(ran: &Ran) -> [u64; 2] {
    let [input, output] = ["total_input_tokens", "total_output_tokens"].map(|key| ran.result[key].as_u64().unwrap());
    [input - ran.ours("/metrics/cached_tokens").as_u64().unwrap(), output]
}

#[test]
fn totals_agree_with_the_servers_counters_and_nothing_fails() {
    let _turn = take_turn();
    let workspace = Workspace::new();
    let server = llama_cpp(&workspace);
    let row = |prompt| json!({"conversations": [{"value": prompt}, {"value": "A short answer of ten tokens, or about that."}]});
    let prompts = [
        "Name a red fruit.",
        "你好, who are you?",
        "What is 2 + 2?",
        "Draw a 🦀 in words.",
        "Say hello in French.",
        "Why is ice cold?",
    ];
    workspace.write("data.json", json!(prompts.map(row)).to_string());
    let local = format!("--tokenizer {}", installed("model"));
    let mut before = [0, 0];
    for (flags, exact_input) in [
        (String::new(), Some(6 * 32)),
        (format!("{local} --random-prefix-len 16 --request-rate 4"), Some(6 * 48)),
        (format!("{local} --disable-stream"), Some(6 * 32)),
        (format!("{local} --backend openai-chat"), None),
        (format!("{local} --backend openai-responses"), None),
        (format!("{local} --backend anthropic-messages"), None),
        (format!("{local} --backend openai-chat --dataset-name sharegpt --dataset-path data.json"), None),
    ] {
        let ran = workspace.serve(&server.url, &format!("{WHEN_READY} {flags}"));
        assert_eq!((ran.outcome(), ran.lasting_codes(), ran.ours("/simulated")), ((0, 6, 0), vec![], &json!(false)));
        assert!(exact_input.is_none_or(|tokens| ran.result["total_input_tokens"] == tokens));
        let after = counters(&server);
        assert_eq!(totals(&ran), [after[0] - before[0], after[1] - before[1]], "{flags}");
        before = after;
    }
}

#[test]
fn a_repeated_seed_hits_its_cache_only_when_that_is_asked_for() {
    let _turn = take_turn();
    let workspace = Workspace::new();
    let server = llama_cpp(&workspace);
    let run = |flags| {
        workspace
            .serve(&server.url, &format!("{WHEN_READY} --seed 1 --num-prompts 2 {flags}"))
            .lasting_codes()
            .join(" ")
    };
    assert_eq!([run(""), run(""), run("--extra-body {\"cache_prompt\":true}")], ["", "", "cache_hits"]);
}

#[test]
fn killing_it_mid_run_gives_an_invalid_result() {
    let _turn = take_turn();
    let workspace = Workspace::new();
    let server = llama_cpp(&workspace);
    let line = serve_line(&server.url, &format!("{WHEN_READY} --num-prompts 200"));
    let client = workspace.start(&line, &[]);
    workspace.wait_for_reply();
    server.kill();
    let ran = workspace.finish(client);
    let (exit, completed, failed) = ran.outcome();
    assert_eq!((exit, completed + failed, ran.lasting_codes()), (1, 200, vec!["error_rate"]));
}
