//! Replicas and costs for a demand, on fitted models, whose capacities do not depend on this machine.

use crate::predicting::{SAVED, fitted, with_model};

const SEARCH: &str = "capacity --fitted fitted.json --input-len 16 --output-len 32 --goodput ttft:100";

#[test]
fn a_demand_gives_replicas_headroom_and_costs() {
    let ran = with_model().run(&format!("{SEARCH} --vary concurrency --demand 10 --cost-per-hour 2 {SAVED}"));
    assert_eq!((ran.exit, ran.ours("/capacity/load").as_f64()), (Some(0), Some(4.0)));
    let figure = |name: &str| ran.ours(&format!("/capacity/sizing/{name}")).as_f64().unwrap();
    assert_eq!([figure("replicas"), figure("cost_per_month")], [3.0, 3.0 * 2.0 * 730.0]);
    assert!((figure("headroom") - 0.2).abs() < 1e-9);

    let tokens_in_an_hour = ran.result["output_throughput"].as_f64().unwrap() * 3600.0 * 10.0 / 4.0;
    assert!((figure("cost_per_million_output_tokens") - 6e6 / tokens_in_an_hour).abs() < 1e-6);
    assert!(ran.stdout.contains("needs 3 replicas"));
    assert!(ran.stdout.contains("The router is taken to"));
    assert_eq!(ran.ours("/capacity/limit"), "slots");
}

#[test]
fn a_search_on_a_model_is_labelled_as_a_prediction() {
    let ran = with_model().run(&format!("{SEARCH} --seed 1 {SAVED}"));
    let [low, high] = [0, 1].map(|end| ran.ours("/capacity/bracket")[end].as_f64().unwrap());
    assert!((low..=high).contains(&ran.ours("/capacity/load").as_f64().unwrap()));
    assert_eq!(ran.codes(), ["predicted"]);
    assert!(ran.stdout.contains("Predicted"));
}

#[test]
fn a_suite_ranks_its_candidates_by_cost() {
    let workspace = with_model();
    let mut suite = String::new();
    for (name, slots, cost) in [("small", 2, 1.0), ("large", 16, 5.0), ("medium", 8, 2.0)] {
        workspace.write(&format!("{name}.json"), fitted(10.0, slots).to_string());
        suite += &format!(
            "[[test]]\nname = '{name}'\nbenchmark = 'capacity'\nfitted = '{name}.json'\ncost_per_hour = {cost}\n\
             demand = 16\nvary = 'concurrency'\ngoodput = ['ttft:100']\ninput_len = 16\noutput_len = 32\n"
        );
    }
    workspace.write("suite.toml", suite);
    let ran = workspace.run("suite suite.toml --result-dir out");
    assert_eq!(ran.exit, Some(0));
    let report = workspace.read("out/benchmark_results.md");
    let ranking = report.split("Cost within").nth(1).unwrap();
    let places = ["medium", "large", "small"].map(|name| ranking.find(name).unwrap());
    assert!(places.is_sorted(), "{ranking}");
}

#[test]
fn a_ceiling_does_not_count_against_the_requests_that_are_sent_one_at_a_time() {
    let ran = with_model().run(&format!("{SEARCH} --request-rate 800 --max-load 1000 --burstiness inf {SAVED}"));
    assert!(ran.stderr.contains("Scouting with 1 stream"));
    assert_eq!(ran.exit, Some(0));
    assert!(ran.ours("/capacity/load").as_f64() > Some(5.0));
}
