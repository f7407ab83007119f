//! Results in vLLM's form with chosen figures, and scratch git repositories.

use super::{Ran, Workspace};
use serde_json::{Value, json};

/// Up to 1% either way, and the same for the same number.
pub fn noise(number: usize) -> f64 {
    1.0 + ((number * 7919 % 21) as f64 - 10.0) / 1000.0
}

pub fn commit_id(number: usize) -> String {
    format!("{number:07x}{}", "c".repeat(33))
}

pub fn throughput(tokens_per_second: f64) -> Value {
    json!({
        "elapsed_time": 2.0, "num_requests": 4, "total_num_tokens": 152, "requests_per_second": 2.0,
        "tokens_per_second": tokens_per_second, "model_name": "org/m",
    })
}

pub fn latency(seconds: f64) -> Value {
    json!({"avg_latency": seconds, "percentiles": {"50": seconds, "99": 2.0 * seconds}, "model_name": "org/m"})
}

impl Workspace {
    /// Adds them as the commit of this number, which is a minute after the one before.
    pub fn add(&self, number: usize, results: &[(&str, Value)], flags: &str) -> Ran {
        let _ = std::fs::remove_dir_all(self.path("added"));
        results.iter().for_each(|(name, result)| self.write(&format!("added/{name}.json"), result.to_string()));
        let id = commit_id(number);
        let time = 1_772_323_200 + 60 * number;
        self.run(&format!("history add added --commit {id} --date {time} --title change-{number} {flags}"))
    }

    pub fn git(&self, line: &str) -> String {
        let mut git = self.command("git");
        git.env("PATH", std::env::var("PATH").unwrap()).args([
            "-C",
            "repo",
            "-c",
            "user.name=t",
            "-c",
            "user.email=t@invalid",
        ]);
        // Every commit has the same time, as after a rebase.
        git.env("GIT_COMMITTER_DATE", "2026-03-01T12:00:00+01:00");
        let output = git.args(line.split(' ')).output().unwrap();
        assert!(output.status.success(), "git {line}: {}", String::from_utf8_lossy(&output.stderr));
        String::from_utf8(output.stdout).unwrap().trim().into()
    }

    /// In the repository `repo`. Returns its id.
    pub fn commit(&self, title: &str, files: &[(&str, &str)]) -> String {
        files.iter().for_each(|(name, content)| self.write(&format!("repo/{name}"), content));
        if !self.path("repo/.git").exists() {
            self.git("init -q -b main");
        }
        self.git("add -A");
        self.git(&format!("commit -q --allow-empty -m {title}"));
        self.git("rev-parse HEAD")
    }
}

impl Ran {
    pub fn json(&self) -> Value {
        serde_json::from_str(&self.stdout).unwrap()
    }
}

/// As tokpace would have saved it. The first method's results state no version.
pub fn by_method(mut result: Value, version: u32) -> Value {
    result["tokpace"] = json!({"format_version": 1, "verdict": {"status": "valid"}, "method": "http"});
    if version > 1 {
        result["tokpace"]["method_version"] = version.into();
    }
    result
}

/// Of `vllm bench serve`, with 1,000 requests. The members replace its own.
pub fn serving(tokens_per_second: f64, members: Value) -> Value {
    let mut result = json!({
        "model_id": "org/m", "num_prompts": 1000, "request_rate": 10, "duration": 100.0, "completed": 1000, "failed": 0,
        "total_input_tokens": 100_000, "total_output_tokens": 100_000, "request_throughput": 10.0,
        "output_throughput": tokens_per_second, "median_ttft_ms": 50.0,
    });
    members.as_object().unwrap().iter().for_each(|(key, value)| result[key] = value.clone());
    result
}

/// As tokpace would have saved it, with narrow intervals. It is suspect if there are reasons.
pub fn judged(mut result: Value, reasons: Value) -> Value {
    let status = if reasons == json!([]) { "valid" } else { "suspect" };
    let ends = |key: &str| [0.999, 1.001].map(|factor| result[key].as_f64().unwrap() * factor);
    let intervals = Value::from_iter(
        ["request_throughput", "output_throughput", "median_ttft_ms"].map(|key| (key, json!(ends(key)))),
    );
    result["tokpace"] =
        json!({"format_version": 1, "verdict": {"status": status, "reasons": reasons}, "intervals": intervals});
    result
}
