//! Loads that change with the time, and requests that the client hangs up on.

use crate::bad_input::assert_refused;
use crate::conversations::{records, talks};
use crate::mock::*;
use crate::sessions::moment;
use crate::support::{Ran, Workspace};
use serde_json::{Value, json};
use std::ops::Range;

fn serve(workspace: &Workspace, mock: &Mock, flags: &str) -> Ran {
    let small = "--input-len 16 --output-len 2 --save-result --result-filename result.json";
    workspace.run(&format!("serve --base-url {} {small} {flags}", mock.url))
}

fn completed_by_stage(ran: &Ran) -> Value {
    let stages = ran.ours("/metrics/by_stage").as_object().unwrap().iter();
    stages.map(|(name, stage)| (name.clone(), stage["completed"].clone())).collect()
}

#[test]
fn each_stage_of_a_rate_has_its_arrivals_and_its_figures() {
    let workspace = Workspace::new();
    let ran = serve(&workspace, &Mock::healthy(), "--request-rate-stages 21:0.5,0:0.3,0..80:0.5 --burstiness inf");
    assert_eq!(completed_by_stage(&ran), json!({"1: 21 a second": 11, "2: 0 a second": 0, "3: 0..80 a second": 20}));
    assert_eq!(ran.lasting_codes(), [] as [&str; 0]);
    assert!(ran.stdout.contains("By Stage"));
}

#[test]
fn a_curve_has_as_many_arrivals_as_the_area_under_it() {
    let workspace = Workspace::new();
    workspace.write("curve.json", r#"{"points": [{"time_s": 0, "qps": 10}, {"time_s": 100, "qps": 90}]}"#);
    let due = workspace.plan("--request-rate-series curve.json --input-len 2").planned("/due_s");
    let before = |end_s: f64| due.iter().filter(|due| due.as_f64().unwrap() < end_s).count() as f64;
    for (end_s, expected) in [(50.0, 1_500.0f64), (100.0, 5_000.0), (1e9, 5_000.0)] {
        assert!((before(end_s) - expected).abs() < 4.0 * expected.sqrt(), "{end_s} {}", before(end_s));
    }
}

#[test]
fn each_stage_of_a_concurrency_has_just_its_streams() {
    let workspace = Workspace::new();
    let mock = Mock::generating(|request| [vec![Step::Sleep(200)], good(request)].concat());
    for threads in [1, 2] {
        let ran = serve(&workspace, &mock, &format!("--concurrency-stages 2:1,6:1,1:1 --threads {threads}"));
        assert_eq!(ran.exit, Some(0));
        let spans = Vec::from_iter(
            records(&workspace).iter().map(|it| moment(it, "/dispatch/due")..moment(it, "/reply/ended")),
        );
        let start = spans.iter().map(|span| span.start).min().unwrap();
        let stage_of = |span: &Range<i64>| ((span.start - start) / 1_000_000_000) as usize;
        let mut most = [0; 3];
        for span in &spans {
            let beside = spans.iter().filter(|other| other.contains(&span.start) && stage_of(other) == stage_of(span));
            most[stage_of(span)] = beside.count().max(most[stage_of(span)]);
        }
        assert_eq!(most, [2, 6, 1], "{threads}");
        assert_eq!(completed_by_stage(&ran).as_object().unwrap().len(), 3);
    }
}

#[test]
fn cancelled_requests_are_counted_apart_from_failures() {
    let workspace = Workspace::new();
    let endless = Mock::generating(|_| vec![write(STREAM_HEAD), Step::Forever(token(), 20)]);
    let flags = "--num-prompts 5 --output-len 100000 --request-cancellation-rate 100 --request-cancellation-delay 0.1";
    let all = serve(&workspace, &endless, flags);
    assert_eq!([&all.result["failed"], all.ours("/metrics/abandoned")], [0, 5]);
    for record in records(&workspace) {
        assert!(moment(&record, "/reply/ended") - moment(&record, "/dispatch/sent") >= 100_000_000);
    }

    let slow = Mock::generating(|request| [vec![Step::Sleep(400)], good(request)].concat());
    let some = serve(&workspace, &slow, "--num-prompts 100 --request-cancellation-rate 30%");
    let abandoned = some.ours("/metrics/abandoned").as_u64().unwrap();
    assert!((15..=45).contains(&abandoned));
    assert_eq!((some.outcome(), some.lasting_codes()), ((0, 100 - abandoned, 0), vec![]));
    assert!(some.stdout.contains("Cancelled"));

    let talking = serve(&workspace, &slow, "--multi-turn --num-prompts 4 --request-cancellation-rate 50");
    assert_eq!(talks(&talking), [4, 0, 0, 0]);
}

#[test]
fn stages_beside_another_load_are_refused() {
    for (flags, words) in [
        ("--request-rate-stages 5:1 --request-rate 3", "stages set the load"),
        ("--concurrency-stages 5:1 --max-concurrency 3", "--concurrency-stages sets the load"),
        ("--concurrency-stages 5", "LOAD:TIME"),
        ("--request-rate-series gone.json", "cannot read it"),
        ("--request-cancellation-rate 101", "--request-cancellation-rate"),
    ] {
        assert_refused(&Workspace::new().plan(flags), 2, words);
    }
}
