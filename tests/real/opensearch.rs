//! Publishing to a real OpenSearch, pulling from it, and a whole nightly with it and the simulator.

use crate::servers::{Server, free_port, installed, take_turn};
use crate::support::history::*;
use crate::support::{Workspace, wait_for};
use serde_json::{Value, json};

const SERVING: &str = "vllm_benchmark_serving_v1";

struct Search(Server);

impl Search {
    fn start(home: &Workspace) -> Self {
        let port = free_port();
        let mut command = home.command(concat!(env!("CARGO_MANIFEST_DIR"), "/tests/real/opensearch.sh"));
        command.env("PATH", std::env::var("PATH").unwrap()).arg(installed("opensearch")).arg(home.path(""));
        let search = Self(Server::start(home, command.args([port, free_port()].map(|port| port.to_string())), port));
        wait_for("OpenSearch", || search.call("GET", "_cluster/health", "")["status"] == "green");
        search
    }

    fn call(&self, method: &str, path: &str, body: impl ToString) -> Value {
        let agent = ureq::Agent::config_builder()
            .proxy(None)
            .http_status_as_error(false)
            .allow_non_standard_methods(true)
            .build()
            .new_agent();
        let request = ureq::http::Request::builder().method(method).uri(format!("{}/{path}", self.0.url));
        let answer = agent.run(request.header("Content-Type", "application/json").body(body.to_string()).unwrap());
        serde_json::from_str(&answer.unwrap().body_mut().read_to_string().unwrap()).unwrap()
    }

    fn sources(&self, indexes: &str, query: &str) -> Vec<Value> {
        let found = self.call("GET", &format!("{indexes}/_search?size=5000&q={query}"), "");
        found["hits"]["hits"].as_array().unwrap().iter().map(|hit| hit["_source"].clone()).collect()
    }

    fn workspace(&self) -> Workspace {
        self.call("DELETE", "vllm_benchmark_*", "");
        Workspace::new()
            .with_scripts()
            .with("ES_OM_DOMAIN", &self.0.url)
            .with("ES_OM_AUTHORIZATION", "Basic dG9rcGFjZQ==")
    }
}

fn serving(rate: Value) -> Value {
    let mut result: Value = serde_json::from_str(include_str!("../captures/vllm.serve.json")).unwrap();
    result["request_rate"] = rate;
    result
}

/// One test, since the server takes half a minute to start.
#[test]
fn documents_come_back_as_they_were_meant() {
    let _turn = take_turn();
    let home = Workspace::new();
    let search = Search::start(&home);
    has_esclis_fields_once_and_only_a_marker_for_a_failed_commit(&search);
    what_is_refused_goes_next_time(&search);
    each_device_has_either_its_data_or_its_marker(&search);
    knows_esclis_documents_past_a_thousand(&search);
    a_nightly_on_the_simulator_outlives_its_database(&search);
}

fn has_esclis_fields_once_and_only_a_marker_for_a_failed_commit(search: &Search) {
    let workspace = search.workspace();
    let results = [
        ("serving_a_tp2_qps_1", serving(json!(1))),
        ("serving_a_tp2_qps_0.5", serving(json!(0.5))),
        ("serving_a_tp2_qps_inf", serving(json!("inf"))),
        ("serving_b_tp2_qps_1", serving(json!(1))),
        ("latency_a_tp1", latency(1.23456)),
        ("throughput_a_tp1", throughput(76.0)),
    ];
    workspace.add(1, &results, "");
    workspace.add(2, &[("latency_a_tp1", latency(2.0)), ("throughput_a_tp1", throughput(0.0))], "");
    let labels =
        r#"--device Ascend910B3 --vllm-branch v0.9.0 --vllm-ascend-branch dev --extra-feat {"VLLM_USE_V1":"1"}"#;
    for (flags, words) in
        [("", "6 results and 1 failure"), ("", "0 results and 0 failure"), ("--resend", "6 results and 1 failure")]
    {
        assert!(workspace.run(&format!("publish {labels} {flags}")).stdout.contains(words));
    }
    let mut documents = search.sources("vllm_benchmark_*", "test_name:*_a_tp1+OR+request_rate.keyword:inf");
    documents.sort_by_key(|document| document["test_name"].to_string());
    documents.iter_mut().for_each(|document| document["tokpace"]["figures"] = Value::Null);
    insta::assert_snapshot!(format!("{:#}", json!(documents)));
    assert_eq!(
        [search.sources(SERVING, "status:normal").len(), search.sources(SERVING, "request_rate:0.5").len()],
        [4, 1]
    );
    let of_second = || {
        Vec::from_iter(
            search
                .sources("vllm_benchmark_*", &format!("commit_id:{}", commit_id(2)))
                .iter()
                .map(|d| d["status"].clone()),
        )
    };
    assert_eq!(of_second(), ["error"; 3]);

    assert!(workspace.run("history pull --db new.db").stdout.contains("Pulled 6 new results"));
    assert!(
        workspace
            .run("history pull --db other.db --device H100")
            .stdout
            .contains("Left out 9 documents of another device")
    );
    assert!(workspace.run("history show --db new.db").stdout.contains("throughput_a_tp1: no_tokens"));
    assert!(workspace.run("publish --db new.db").stdout.contains("0 results and 0 failure"));
    workspace.add(2, &[("throughput_a_tp1", throughput(5.0))], "");
    workspace.run(&format!("publish {labels}"));
    assert_eq!(of_second(), ["normal"; 2]);
    assert!(workspace.run("history pull").stdout.contains("Pulled 0 new"));
    assert!(workspace.run("history pull --db new.db").exit == Some(0));
    let trends = |db: &str| {
        let mut trends = workspace.run(&format!("history show --json --db {db}")).json();
        trends["trends"].as_array_mut().unwrap().sort_by_key(Value::to_string);
        trends
    };
    assert_eq!(trends("new.db"), trends("tokpace.db"));
}

fn what_is_refused_goes_next_time(search: &Search) {
    let workspace = search.workspace();
    search.call("PUT", SERVING, json!({"mappings": {"properties": {"request_rate": {"type": "float"}}}}));
    workspace.add(1, &[("serving_a_qps_1", serving(json!(1))), ("serving_a_qps_inf", serving(json!("inf")))], "");
    let ran = workspace.run("publish");
    assert!(ran.exit == Some(1));
    assert!(ran.stderr.contains("Published 1 result "));
    assert!(ran.stderr.contains("mapper_parsing_exception"));
    search.call("DELETE", SERVING, "");
    assert!(workspace.run("publish").stdout.contains("Published 1 result "));
    assert_eq!(search.sources(SERVING, "*")[0]["request_rate"], "inf");
}

fn each_device_has_either_its_data_or_its_marker(search: &Search) {
    let workspace = search.workspace();
    let publish = |device: &str, tokens_per_second: f64| {
        workspace.add(1, &[("throughput_a", throughput(tokens_per_second))], &format!("--db {device}.db --again"));
        assert_eq!(workspace.run(&format!("publish --db {device}.db --device {device}")).exit, Some(0));
        let words = |d: &Value| {
            format!("{} {}", d["status"], d.get("device").unwrap_or(&d["tokpace"]["device"])).replace('"', "")
        };
        let mut all = Vec::from_iter(search.sources("vllm_benchmark_throughput_v1", "*").iter().map(words));
        all.sort();
        all.join(", ")
    };
    assert_eq!(publish("A", 0.0), "error A");
    assert_eq!(publish("B", 5.0), "error A, normal B");
    assert_eq!(publish("B", 0.0), "error A, error B");
    assert_eq!(publish("B", 5.0), "error A, normal B");
    for (device, failed) in [("A", 1), ("B", 0)] {
        workspace.run(&format!("history pull --db new-{device}.db --device {device}"));
        let history = workspace.run(&format!("history show --json --db new-{device}.db")).json();
        assert_eq!(history["failed"].as_array().unwrap().len(), failed);
    }
}

fn knows_esclis_documents_past_a_thousand(search: &Search) {
    let workspace = search.workspace();
    let index = "vllm_benchmark_throughput_v1";
    let line = |number: usize| {
        let time = jiff::Timestamp::from_second(1_772_323_200 + 60 * number as i64)
            .unwrap()
            .strftime("%Y-%m-%dT%H:%M:%S")
            .to_string();
        let mut document = json!({"commit_id": commit_id(number), "commit_title": "t", "created_at": time});
        let fields = json!({
            "test_name": "throughput_a_tp1", "vllm_branch": if number < 2000 { "v0.9.0" } else { "v0.9.1" }, "vllm_ascend_branch": "main",
            "device": "Ascend910B3", "tp": 1, "extra_features": {}, "model_name": "m", "requests_per_second": 1.0,
            "tokens_per_second": if number == 9 { 0.0 } else if number < 2000 { 100.0 } else { 90.0 } * noise(number),
        });
        document["status"] = json!(["skip", "error"].get(number).unwrap_or(&"normal"));
        document
            .as_object_mut()
            .unwrap()
            .extend(fields.as_object().unwrap().clone().into_iter().filter(|_| number > 1));
        format!("{}\n{document}\n", json!({"index": {"_id": format!("{:.8}_m", commit_id(number))}}))
    };
    assert_eq!(
        search.call("POST", &format!("{index}/_bulk?refresh=true"), (0..2300).map(line).collect::<String>())["errors"],
        false
    );
    workspace.add(5, &[("throughput_a_tp1", throughput(1.0))], "");
    workspace.add(1, &[("throughput_a_tp1", throughput(2.0))], "");
    assert!(workspace.run("publish").stdout.contains("Published 1 result and 0 failure markers; left out 1 commit"));
    assert_eq!([search.sources(index, "*").len(), search.sources(index, "status:error").len()], [2300, 0]);

    assert!(workspace.run("history pull --db new.db").stdout.contains("Pulled 2298 new results; the indexes at"));
    let ran = workspace.run("history check --db new.db");
    assert!(ran.exit == Some(3));
    assert!(ran.stdout.contains("stands at 00007d0c"));
    assert!(ran.stdout.contains("engine v0.9.0 → v0.9.1"));
    assert!(ran.stdout.contains("0000009c \"t\"  throughput_a_tp1: no_tokens"));
}

fn a_nightly_on_the_simulator_outlives_its_database(search: &Search) {
    let workspace = search.workspace();
    let suite = "[[test]]\nname = 'serving_sim'\nlaunch = 'exec \"$TOKPACE\" sim --port {port} $(cat flags)'\n\
                 num-prompts = 3\nmax-concurrency = 1\ninput-len = 8\noutput-len = 10";
    let flags = |number| match number {
        6 => "--fault error-event",
        ..12 => "--step-ms 20",
        _ => "--step-ms 30",
    };
    let ids: Vec<_> =
        (0..20).map(|n| workspace.commit(&format!("change-{n}"), &[("flags", flags(n)), ("s.toml", suite)])).collect();
    // Only the times between tokens are steady enough on a busy machine.
    let line = "nightly repo/s.toml --repo repo --metric median_tpot_ms --min-change 20% --include-suspect";
    let ran = workspace.run(line);
    assert!(ran.exit == Some(3));
    assert!(ran.stdout.contains("19 measured now, 1 failed now"));
    let verdict = ran.stdout.lines().last().unwrap();
    let has_suspects = ran.stderr.contains("] suspect");
    assert!(has_suspects || verdict == format!("A regression stands at {:.8} \"change-12\".", ids[12]));
    let data = search.sources(SERVING, "status:normal");
    assert!(data.len() == 19);
    assert!(data.iter().all(|document| document["commit_id"] != ids[6] && document["tokpace"]["caches"] == "reset"));
    assert_eq!(search.sources(SERVING, "status:error")[0]["commit_id"], ids[6]);

    std::fs::remove_file(workspace.path("tokpace.db")).unwrap();
    let again = workspace.run(line);
    assert!(again.stdout.contains("0 measured now, 0 failed now, 0 left"));
    assert!(again.stdout.lines().last() == Some(verdict));
    assert_eq!(workspace.run("history accept --all --metric median_tpot_ms").exit, Some(0));
    assert_eq!(workspace.run(line).exit, Some(0));
    assert_eq!(
        (workspace.run(&format!("{line} --db third.db")).exit, search.sources(SERVING, "*").len()),
        (Some(0), 20)
    );
}
