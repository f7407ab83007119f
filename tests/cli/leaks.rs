//! No secret reaches a file or a message, and no server's control character a terminal or a file's name.

use crate::mock::*;
use crate::support::{Ran, Workspace, serve_line};
use serde_json::json;
use std::path::Path;

/// All that was shown or saved.
fn everything(workspace: &Workspace, ran: &Ran) -> String {
    fn texts(path: &Path) -> String {
        match path.read_dir() {
            Ok(entries) => entries.map(|entry| texts(&entry.unwrap().path())).collect(),
            Err(_) => String::from_utf8_lossy(&std::fs::read(path).unwrap()).into(),
        }
    }
    format!("{}{}{}", ran.stdout, ran.stderr, texts(&workspace.path("out")))
}

#[test]
fn secrets_under_any_usual_name_or_none_stay_out_even_when_the_engine_repeats_them() {
    let workspace = Workspace::new().with_scripts().with("PIP_INDEX_URL", "https://ci:hush%400001@127.0.0.1/simple");
    let workspace = workspace
        .with("ANYTHING", "hf_hushhushhushhushhush")
        .with("GIT_REMOTE", "https://hushhushhushhush02@127.0.0.1/r");
    let workspace = workspace.with("CONN", "Server=a;Password=hush0011;").with("CFG", r#"{"password":"hush0012"}"#);
    workspace.script("engine", r#"env; echo hush@0001 hush0007 hush0009; exec "$TOKPACE" sim --port "$1""#);
    let flags = "--engine-env WHISPER_TOKEN=hush0003 DB_PASSWD=hush0004 CLOUD_CREDENTIALS=hush0005 PLAIN=hushQ7zR2lM0aK9wB3nY5uH \
                 --extra-body {\"developer_token\":\"hush0006\",\"api_keys\":[\"hush0007\"]} --metadata api_key=hush0008 url=http://h/?token=hush0010 tp=2 \
                 --header X-Api-Key=hush0009 --num-prompts 2 --input-len 8 --output-len 2 --save-result --result-dir out";
    let ran = workspace.finish(workspace.start(&format!("serve {flags}"), &["--launch", "engine {port}"]));
    let all = everything(&workspace, &ran);
    assert_eq!((ran.exit, all.find("hush").map(|at| &all[at - 30..at + 30])), (Some(0), None));
    assert!(all.contains("PIP_INDEX_URL=https://ci:***@127.0.0.1/simple"));
    assert!(all.contains(r#""tp":"2""#));
}

#[test]
fn a_password_that_a_set_up_repeats_stays_out_of_the_history() {
    let workspace = Workspace::new().with_scripts().with("PIP_INDEX_URL", "https://ci:hush0001@127.0.0.1/simple");
    let workspace = workspace.with("GITHUB_STEP_SUMMARY", "out/summary.md");
    workspace.commit("one", &[("file", "")]);
    workspace.write("suite.toml", format!("{}[[test]]\nname = 't'", crate::suites::SMALL));
    let line = "nightly suite.toml --repo repo --worktree tree --result-dir out --db out/h.db";
    let ran = workspace.finish(workspace.start(line, &["--setup", "set -x; false install $PIP_INDEX_URL"]));
    let all = everything(&workspace, &ran);
    assert!(all.contains("false install https://ci:***@"));
    assert!(!all.contains("hush"));
}

#[test]
fn an_error_that_is_cut_in_the_middle_of_a_key_shows_none_of_it() {
    let key = "hush-0123456789-0123456789";
    for (status, length) in [(500, 2_000), (200, 200)] {
        for shown in [5, 13, 25] {
            let workspace = Workspace::new();
            let opening = if status == 500 { "HTTP 500 ".len() } else { 0 };
            let mock = Mock::generating(move |_| plain(status, "x".repeat(length - opening - shown) + key));
            let ran = workspace.serve(&mock.url, &format!("--api-key {key} --result-dir out"));
            let all = everything(&workspace, &ran);
            assert!(all.contains("xx***"), "{status}, {shown}");
            assert!(!all.contains("hush"), "{status}, {shown}");
        }
    }
}

#[test]
fn a_models_name_reaches_no_terminal_or_file_name_as_control_characters() {
    let workspace = Workspace::new();
    let models = json!({"data": [{"id": "m\u{1b}[31m\r\nVerdict: fine\u{9b}", "owned_by": "\u{1b}]0;x\u{7}"}]});
    let mock = Mock::new(move |request| request.path.contains("models").then(|| plain(200, &models)));
    let line = serve_line(&mock.url, "").replace("--result-filename result.json", "--result-dir out");
    let lines = [
        &format!("{line} --dry-run"),
        &format!("{line} --model other"),
        &line,
        "report out",
        "history add out --commit c --date 2026-01-01",
        "history show",
    ];
    for line in lines {
        let ran = workspace.run(line);
        let shown = ran.stdout + &ran.stderr;
        assert!(!shown.contains(|c: char| c.is_control() && c != '\n'), "{line}");
        assert!(!shown.contains("\nVerdict: fine"), "{line}");
    }
    assert!(workspace.files("out").len() > 1);
    assert!(!workspace.files("out").concat().contains(char::is_control));
}
