//! Made-up prompts that share prefixes.

use crate::support::Workspace;
use serde_json::json;
use std::collections::BTreeMap;

#[test]
fn every_prefix_gets_its_share_and_no_request_is_dropped() {
    let flags = "--dataset-name prefix_repetition --prefix-repetition-num-prefixes 3 --prefix-repetition-prefix-len 32 \
                 --prefix-repetition-suffix-len 20 --output-len 2 --num-prompts 11";
    let workspace = Workspace::new();
    let mut by_prefix = BTreeMap::<String, usize>::new();
    for prompt in workspace.plan(flags).planned("/body/prompt") {
        *by_prefix.entry(prompt.as_str().unwrap().split(' ').take(32).collect()).or_default() += 1;
    }
    assert!(by_prefix.len() == 3, "{by_prefix:?}");
    assert!(by_prefix.values().all(|count| (3..=4).contains(count)), "{by_prefix:?}");
    let (_sim, url) = workspace.sim("");
    let ran = workspace.serve(&url, &format!("{flags} --max-concurrency 1 --num-warmups 3"));
    assert_eq!(
        (ran.outcome(), ran.lasting_codes(), &ran.result["total_input_tokens"]),
        ((0, 11, 0), vec![], &json!(11 * 52))
    );
    assert_eq!(ran.ours("/metrics/cached_tokens"), (11 - 3) * 32);
}

#[test]
fn a_set_share_of_the_prompts_has_a_set_share_cached() {
    let workspace = Workspace::new();
    let (_sim, url) = workspace.sim("");
    for (flags, warm) in [("", 10), ("--random-cache-hit-fraction 30%", 3)] {
        let ran = workspace.serve(
            &url,
            &format!("--input-len 200 --random-cache-ratio 0.8 --num-prompts 10 --max-concurrency 1 {flags}"),
        );
        assert_eq!((ran.lasting_codes(), &ran.result["total_input_tokens"]), (vec![], &json!(2000)));
        assert_eq!(ran.ours("/metrics/cached_tokens"), (warm - 1) * 160);
    }
}
