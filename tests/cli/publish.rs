//! What only a scripted index can show. `tests/real` has the rest, on OpenSearch.

use crate::mock::*;
use crate::support::Workspace;
use crate::support::history::*;
use crate::transport::{Kind, tls_server};
use serde_json::json;

fn index(bulk: fn() -> Vec<Step>) -> Mock {
    Mock::new(move |request| match request.path.split('?').next().unwrap() {
        "/under/_bulk" => Some(bulk()),
        _ => Some(plain(200, json!({"hits": {"total": {"value": 0}, "hits": []}}))),
    })
}

#[test]
fn only_a_confirmed_document_counts_as_sent_and_no_secret_is_shown() {
    let workspace = Workspace::new().with("ES_OM_AUTHORIZATION", "ApiKey hunter22");
    workspace.add(1, &[("latency_a", latency(1.0))], "");
    let answers: [(fn() -> _, _); 5] = [
        (|| plain(401, "no such key hunter22"), "HTTP 401 no such key ***; check ES_OM_AUTHORIZATION"),
        (|| plain(200, "<html>Log in</html>"), "check that this is the address"),
        (|| plain(200, json!({"errors": false, "items": []})), "does not confirm each document"),
        (|| plain(200, json!({"items": [{"index": {"status": 429, "error": "busy"}}]})), "refused 1 document;"),
        (|| vec![Step::Close], "goes next time"),
    ];
    for (bulk, words) in answers {
        let mock = index(bulk);
        for _ in 0..2 {
            let ran = workspace.run(&format!("publish --es-url {}/under/", mock.url));
            assert!(ran.exit == Some(1), "{words}");
            assert!(ran.stderr.contains(words), "{words}");
            assert!(!ran.stderr.contains("hunter"), "{words}");
        }
        assert!(mock.requests().iter().all(|request| request.header("authorization") == Some("ApiKey hunter22")));
    }
}

#[test]
fn a_suspect_result_goes_only_when_asked_for() {
    let workspace = Workspace::new();
    let mut suspect = latency(1.0);
    suspect["tokpace"] = json!({"format_version": 1, "verdict": {"status": "suspect"}});
    workspace.add(1, &[("latency_a", suspect)], "");
    let mock = index(|| plain(200, json!({"items": [{"index": {"status": 201}}]})));
    for (flag, words) in
        [("", "Published 0 results and 0 failure markers; held back 1"), ("--include-suspect", "Published 1")]
    {
        assert!(workspace.run(&format!("publish --es-url {}/under {flag}", mock.url)).stdout.starts_with(words));
    }
}

#[test]
fn a_pull_that_misses_documents_stores_none() {
    let source = json!({"commit_id": "c", "created_at": "2026-01-01T00:00:00", "status": "error"});
    for (failed_shards, total) in [(1, 1), (0, 2)] {
        let page = json!({"_shards": {"failed": failed_shards}, "hits": {"total": {"value": total}, "hits": [{"_source": source}]}});
        let workspace = Workspace::new();
        let mock = Mock::new(move |_| Some(plain(200, &page)));
        assert!(workspace.run(&format!("history pull --es-url {}", mock.url)).stderr.contains("try again"));
        assert_eq!(workspace.run("history show --json").json()["commits"], json!([]));
    }
}

#[test]
fn nothing_goes_to_a_server_whose_certificate_is_not_trusted() {
    let workspace = Workspace::new();
    let mock = tls_server(&workspace, Kind::Signed);
    workspace.add(1, &[("latency_a", latency(1.0))], "");
    let ran = workspace.run(&format!("publish --es-url {}", mock.url));
    assert!(ran.exit == Some(1));
    assert!(ran.stderr.contains("--es-ca-cert"));
    assert!(mock.requests().is_empty());
    assert!(workspace.run(&format!("publish --es-url {} --es-ca-cert ca.pem", mock.url)).stderr.contains("HTTP 404"));
}
