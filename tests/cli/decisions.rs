//! What a report leads with: the trust in its figures and the server's outcome apart, and then the best variant.

use crate::support::Workspace;
use serde_json::json;

#[test]
fn a_valid_run_that_missed_its_slo_is_not_shown_as_good() {
    let workspace = Workspace::new();
    let line =
        "serve --engine sim --input-len 64 --output-len 4 --num-prompts 6 --max-concurrency 1 --goodput ttft:0.001";
    let ran = workspace.run(&format!("{line} --save-result --result-filename run.json"));
    assert!(ran.stdout.contains("SLO: missed: 0% of requests"));
    workspace.run("report run.json");
    let html = workspace.read("benchmark_results.html");
    assert!(html.contains(r#"verdict bad"><span class="note">Did the server meet its limits?"#));
    assert!(!html.contains(r#"verdict bad"><span class="note">Can the figures"#));
    for row in [
        "Preemptions",
        "Prompt tokens from the cache",
        "Prefix cache hits",
        "Start-up time",
        "Finish reasons",
        "Accounts",
    ] {
        assert!(html.contains(&format!("<td>{row}")), "{row}");
    }
    assert!(workspace.read("benchmark_results.md").contains("**The SLO was missed"));
}

#[test]
fn twenty_variants_are_in_one_ranking_and_one_chart_with_their_frontier() {
    let workspace = Workspace::new();
    for number in 1..=20 {
        // Of each pair with one speed, the second serves more.
        let result = json!({
            "label": format!("v{number}"), "request_rate": "inf", "completed": 100, "total_output_tokens": 1000,
            "request_throughput": number, "output_throughput": number * 10, "median_tpot_ms": (number + 1) / 2,
        });
        workspace.write(&format!("all/v{number}.json"), result.to_string());
    }
    let text = workspace.run("report all").stdout;
    let ranking = Vec::from_iter(text.lines().skip_while(|line| *line != "== Ranking ==").skip(3).take(20));
    for (line, number) in ranking.iter().zip((1..=20).rev()) {
        assert!(line.contains(&format!(" v{number} ")), "{text}");
        assert_eq!(line.ends_with("yes"), number % 2 == 0, "{line}");
    }
    assert!(text.contains("No clear best: v20 leads v19 by only 5.3%. It serves 200 output tokens/s"));
    let html = workspace.read("all/benchmark_results.html");
    assert_eq!(html.matches("<figcaption>Throughput against each user").count(), 1);
    assert_eq!(html.matches("<title>on the frontier").count(), 10);
}
