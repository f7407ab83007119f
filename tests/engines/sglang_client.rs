//! The same lines through SGLang's own client and through tokpace.

use crate::engine::assert_audited;
use crate::servers::{Server, installed};
use crate::support::Workspace;
use serde_json::Value;

/// Both pick the same rows, so each request has the same lengths.
pub fn check_same_line(workspace: &Workspace, server: &Server) {
    let line = format!(
        "--backend sglang --base-url {} --tokenizer {} --dataset-path ShareGPT.json --num-prompts 4 --request-rate 50 --max-concurrency 2 \
         --flush-cache --output-details --output-file result.json",
        server.url,
        installed("model")
    );
    let mut client = workspace.command(installed("sglang/bin/python"));
    let its = workspace
        .finish(workspace.spawn(client.args(["-m", "sglang.benchmark.serving"]).args(line.split_whitespace())));
    workspace.write("its.jsonl", workspace.read("result.json"));
    let ours = workspace.run(&format!("serve {line}"));
    assert_audited(&ours);
    for key in ["input_lens", "output_lens", "total_input_tokens", "total_output_tokens", "dataset_name"] {
        assert_eq!(ours.result[key], its.result[key], "{key}");
    }
    let kind = |value: &Value| (value.is_number(), value.is_array(), value.is_string());
    for (key, value) in its.result.as_object().unwrap().iter().filter(|(key, _)| *key != "server_info") {
        assert_eq!(ours.result.get(key).map(kind), Some(kind(value)), "{key}");
    }
    assert_eq!(workspace.run("report its.jsonl --format markdown").exit, Some(0));
}
