//! `tokpace report`.

use crate::bad_input::assert_refused;
use crate::mock::*;
use crate::support::{PROGRAM, Workspace};
use pulldown_cmark::{Event, Options, Parser, Tag};
use serde_json::json;
use std::process::Stdio;

const NASTY: &str =
    "=1+1;@SUM(A1) <img src=x onerror=alert(1)> | **b** `c` [d](http://e) www.f.g @user #1 $x$ _i_ &lt;";

fn with_vllms_results() -> Workspace {
    let workspace = Workspace::new();
    for (kind, name) in [("serve", "serving_m_qps_inf"), ("latency", "latency_m"), ("throughput", "throughput_m")] {
        let capture = format!("{}/tests/captures/vllm.{kind}.json", env!("CARGO_MANIFEST_DIR"));
        workspace.write(&format!("a/{name}.json"), std::fs::read(capture).unwrap());
    }
    workspace
}

fn csv_rows(text: &str) -> Vec<std::collections::HashMap<String, String>> {
    csv::Reader::from_reader(text.as_bytes()).deserialize().map(Result::unwrap).collect()
}

#[test]
fn vllms_own_files_give_its_tables_and_a_broken_one_gives_no_figures() {
    let workspace = with_vllms_results();
    let serving = workspace.read("a/serving_m_qps_inf.json");
    workspace.write(
        "a/serving_m_qps_16.json",
        serving.replace("\"inf\"", "16.0").replace("\"request_goodput\": null", "\"request_goodput\": NaN"),
    );
    workspace.write(
        "a/serving_m_qps_4.json",
        serving.replace("\"inf\"", "4").replace("\"completed\": 4", "\"completed\": 3"),
    );
    workspace.write("a/old.json", serving.replace("\"inf\"", "Infinity").replace("tokens\": 24", "tokens\": 0"));
    workspace.write("a/config.json", "{}");
    let ran = workspace.run("report a");
    assert!(ran.exit == Some(0));
    assert!(ran.stderr.contains("config.json is no result"));
    insta::assert_snapshot!(workspace.read("a/benchmark_results.md"));
    let rows = csv_rows(&workspace.read("a/benchmark_results.csv"));
    let column = |name: &str| Vec::from_iter(rows.iter().map(|row| row[name].as_str())).join(" ");
    assert_eq!(column("verdict"), "unchecked failed failed unchecked unchecked unchecked");
    assert_eq!(column("median_ttft_ms"), "   2114.370431999987 2114.370431999987 ");
    let page = workspace.read("a/benchmark_results.html");
    assert!(page.contains("Prompt lengths: all 32"));
    assert!(page.contains("Percentiles"));
    assert!(!page.contains("in the order sent"));
}

#[test]
fn folders_overlay_as_changes_from_the_first() {
    let workspace = with_vllms_results();
    workspace.write("b/throughput_m.json", workspace.read("a/throughput_m.json").replace("75.99490655538631", "95"));
    let text = workspace.run("report a b --format md --title T").stdout;
    assert!(text.starts_with("# T\n"), "{text}");
    assert!(text.contains("| throughput_m | b       | 95.00 (+25.0%, better) |"), "{text}");
    workspace.write("a/other.json", workspace.read("b/throughput_m.json").replace("152", "304"));
    let text = workspace.run("report a/throughput_m.json a/other.json --format md").stdout;
    assert!(text.contains("| other        | 95.00 (+25.0%, better) | tokens_each 38 → 76 |"), "{text}");
    assert_eq!(workspace.run("report a b/throughput_m.json -o out/x.html -o all").exit, Some(0));
    assert_eq!(
        (workspace.files("out"), workspace.files("all").len(), workspace.files("b").len()),
        (vec!["x.html".into()], 3, 1)
    );
}

#[test]
fn appended_results_and_their_records_give_one_curve_and_a_timeline_each() {
    let workspace = Workspace::new();
    let (_sim, url) = workspace.sim("");
    for cap in [1, 3] {
        let flags =
            format!("--max-concurrency {cap} --append-result --result-filename all.json --sample-interval 0.01");
        workspace.serve(&url, &flags);
    }
    let page = workspace.run("report all.json --format html").stdout;
    assert_eq!([page.matches("<article>").count(), page.matches("<figcaption>KV cache use").count()], [1, 2]);
    assert!(page.contains("sim, 1 at once: median"));
    assert!(page.contains("sim, 3 at once: median"));
    assert!(page.contains("--max-concurrency 3"));

    std::fs::rename(workspace.path("all.records-2.jsonl"), workspace.path("all.records.jsonl")).unwrap();
    let ran = workspace.run("report all.json --format html");
    assert!(ran.stderr.contains("they are those of another run"));
    assert!(!ran.stdout.contains("<figcaption>KV cache use"));
}

#[test]
fn names_and_errors_stay_text_in_every_format() {
    let workspace = Workspace::new();
    let error = json!({"error": {"message": format!("{NASTY}\n```\n# h")}});
    let mock = Mock::generating(move |request| if request.number == 0 { plain(500, &error) } else { good(request) });
    let test = |name: &str| {
        format!(
            "[[test]]\nname = '{NASTY}{name}'\nlabel = '```'\nnum-prompts = 2\noutput-len = 1\nmax-concurrency = 1\n"
        )
    };
    workspace.write("s.toml", format!("title = '{NASTY}'\n{}{}", test("a"), test("b")));
    assert_eq!(workspace.run(&format!("suite s.toml --base-url {}", mock.url)).exit, Some(1));

    let markdown = workspace.read("results/benchmark_results.md");
    let mut text = String::new();
    let mut marked = Vec::new();
    for event in Parser::new_ext(&markdown, Options::all() - Options::ENABLE_SMART_PUNCTUATION) {
        match event {
            Event::Text(words) => text += &words.replace('\u{2060}', ""),
            Event::Html(tag) | Event::InlineHtml(tag) => {
                assert!(["<br>", "<details><summary>Commands</summary>", "</details>"].contains(&tag.trim()))
            }
            Event::Start(Tag::Link { .. } | Tag::Image { .. } | Tag::Emphasis)
            | Event::Code(_)
            | Event::InlineMath(_) => marked.push(event),
            _ => {}
        }
    }
    // The title, the failure's name and words, a table's row, and two commands. A busy machine adds a doubt about b.
    let doubts = text.matches(&format!("suspect: {NASTY}")).count();
    assert_eq!((text.matches(NASTY).count() - doubts, marked), (6, vec![]));
    let prose = markdown.split("<details>").next().unwrap();
    assert!(["http://", "www.", "@user", "#1"].iter().all(|link| !prose.contains(link)));

    let page = workspace.read("results/benchmark_results.html");
    assert!(!page.contains("<img"));
    assert!(page.contains("&lt;img src=x"));
    assert!(page.contains("&amp;lt;"));
    let table = workspace.read("results/benchmark_results.csv");
    assert!(csv_rows(&table)[0]["name"].starts_with("'=1+1;'@SUM"));
    assert!(!table.contains(";@"));
    assert!(table.lines().count() == 3);
}

#[test]
fn what_is_no_result_is_refused_by_name() {
    let workspace = with_vllms_results();
    workspace.write("cut/a.json", &workspace.read("a/latency_m.json")[..50]);
    workspace.write("other.json", "[1]");
    workspace.write("newer.json", json!({"avg_latency": 1, "tokpace": {"format_version": 2}}).to_string());
    let entry = json!({"name": "", "test": "", "matrix": [], "repeat": 1, "fingerprint": "", "stem": "../a/latency_m", "state": "done", "checks": []});
    workspace
        .write("steered/suite.state", json!({"format_version": 1, "entries": [entry], "troubles": []}).to_string());
    for (arguments, words) in [
        ("cut", "cut/a.json is not whole JSON"),
        ("other.json", "other.json is not a benchmark's result"),
        ("newer.json", "use a newer one"),
        ("steered", "names a file outside its folder"),
        ("tmp", "tmp holds no results"),
        ("absent", "cannot read absent"),
        ("a -o a/latency_m.json", "must end in .md"),
    ] {
        assert_refused(&workspace.run(&format!("report {arguments}")), 2, words);
    }
}

#[test]
fn a_reader_that_leaves_is_no_failure_and_a_full_disk_is_one() {
    let workspace = with_vllms_results();
    let result = workspace.read("a/serving_m_qps_inf.json");
    workspace.write("long.json", result.repeat(40));
    for format in ["md", "html", "csv"] {
        let to = |out: Stdio| {
            let ended =
                workspace.command(PROGRAM).args(["report", "long.json", "--format", format]).stdout(out).output();
            ended.map(|ended| (ended.status.code(), String::from_utf8(ended.stderr).unwrap())).unwrap()
        };
        let (_, closed_pipe) = std::io::pipe().unwrap();
        assert_eq!(to(closed_pipe.into()), (Some(0), String::new()), "{format}");
        let (exit, words) = to(std::fs::File::create("/dev/full").unwrap().into());
        assert!(exit == Some(1), "{format}: {words}");
        assert!(words.contains("cannot write to stdout: No space left"), "{format}: {words}");
    }
}
