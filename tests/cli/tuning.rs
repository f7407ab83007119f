//! `tune` on launched simulators, whose slots differ so much that no noise can change their order.

use crate::suites::suite;
use crate::support::{PROGRAM, Ran, Workspace, signal, wait_for};
use serde_json::{Value, json};

const LOAD: &str = "--input-len 16 --output-len 3 --max-concurrency 8 --num-prompts 8";
const SAVED: &str = "--result-filename result.json";

/// `engine PORT SLOTS` logs each start. With 64 slots it has no memory, and with 32 it dies of that under load.
fn with_engine() -> Workspace {
    let workspace = Workspace::new();
    let body = format!(
        r#"echo "$2" >> starts
[ "$2" = 64 ] && echo 'torch.OutOfMemoryError: CUDA out of memory' && exit 1
if [ "$2" = 32 ]; then
  {PROGRAM} sim --port "$1" --step-ms 100000 &
  until ls result.runs/*.partial; do sleep 0.05; done
  echo 'RuntimeError: CUDA error: out of memory'; kill -9 $!; exit 1
fi
exec {PROGRAM} sim --port "$1" --step-ms 20 --max-num-seqs "$2""#
    );
    workspace.script("engine", &body);
    workspace.with_scripts()
}

fn start(workspace: &Workspace, flags: &str) -> crate::support::Process {
    workspace.start(&format!("tune {flags} {SAVED}"), &["--launch", "engine {port} {slots}"])
}

fn outcomes(ran: &Ran) -> Value {
    let trials = ran.ours("/tune/trials").as_array().unwrap().iter();
    trials.map(|trial| (trial["settings"]["slots"].to_string(), trial["outcome"].clone())).collect()
}

#[test]
fn it_finds_the_best_setting_past_failures_and_proves_it() {
    let workspace = with_engine();
    let ran = workspace.finish(start(&workspace, &format!("{LOAD} --try slots=1,8,32,64")));
    assert_eq!((ran.exit, ran.ours("/tune/best/settings")), (Some(0), &json!({"slots": 8})));
    assert_eq!(outcomes(&ran), json!({"1": "measured", "8": "measured", "32": "out_of_memory", "64": "out_of_memory"}));
    assert!(ran.ours("/tune/proof/interval/0").as_f64() > Some(0.0));
    assert!(ran.stdout.contains("Start it with: engine 8000 8"));
    assert!(ran.stdout.contains("slots matters: at 1"));
    let rounds = ran.ours("/tune/proof/rounds").as_array().unwrap().len();
    assert_eq!(workspace.read("starts").lines().count(), 4 + 2 * rounds);
    assert!(workspace.read("result.html").contains("Trials, the best first"));
    assert_eq!(workspace.processes(), []);
}

#[test]
fn after_a_kill_no_setting_is_launched_again_not_even_one_that_failed() {
    let workspace = with_engine();
    let flags = format!("{LOAD} --try slots=1,64,8");
    let process = start(&workspace, &flags);
    wait_for("the proof", || workspace.path("result.runs/proof_1_winner_screening.json.scout").exists());
    signal(process.0.id(), "KILL");
    workspace.finish(process);
    wait_for("the engine's end", || workspace.processes().is_empty());
    workspace.write("starts", "");

    let resumed = workspace.finish(start(&workspace, &format!("{flags} --resume")));
    assert_eq!((resumed.exit, &outcomes(&resumed)["64"]), (Some(0), &json!("out_of_memory")));
    assert_eq!(resumed.ours("/tune/best/settings/slots"), 8);
    assert!(resumed.stderr.contains("trial_3 is finished already"));
    assert!(!workspace.read("starts").contains("64"));
}

#[test]
fn with_limits_and_no_load_it_goes_by_the_capacity() {
    let workspace = with_engine();
    let flags = "--try slots=1,8 --vary concurrency --max-load 4 --goodput ttft:400 --input-len 16 --output-len 24 \
                 --num-prompts 2 --rounds 2";
    let ran = workspace.finish(start(&workspace, flags));
    assert_eq!(ran.ours("/tune/metric"), "capacity");
    assert_eq!([0, 1].map(|place| ran.ours("/tune/trials")[place]["figure"].as_f64()), [Some(1.0), Some(4.0)]);
    assert_eq!(ran.ours("/tune/gain"), 3.0);
}

#[test]
fn a_suite_can_hold_one_with_the_engines_usual_flags() {
    let workspace = Workspace::new();
    let toml = "[[test]]\nname = 't'\nbenchmark = 'tune'\nengine = 'sim'\nengine-flags = { max-num-seqs = 1, step-ms = 20 }\n\
                try = ['max-num-seqs=1,8']\ninput-len = 16\noutput-len = 3\nmax-concurrency = 8\nnum-prompts = 8";
    assert_eq!(suite(&workspace, toml, "").exit, Some(0));
    let best = &workspace.json("results/t.json")["tokpace"]["tune"]["best"];
    assert!(best["command"].as_str().unwrap().ends_with("--step-ms 20 --max-num-seqs 8"), "{best}");
    assert!(workspace.read("results/benchmark_results.html").contains("Best: max-num-seqs=8"));
    assert_eq!(workspace.processes(), []);
}

#[test]
fn what_cannot_be_tuned_is_refused_before_any_launch() {
    let workspace = with_engine();
    for (flags, why) in [
        ("", "name what to try"),
        ("--try slot=1,2", "did you mean {slot}?"),
        ("--try slots=1", "only one setting"),
        ("--try slots=1,2 --try slots=3", "twice"),
        ("--try slots=1,2 --metric p99_tft_ms", "p99_ttft_ms"),
        ("--try slots=1,2 --metric request_goodput", "needs the SLO"),
    ] {
        let ran = workspace.finish(start(&workspace, flags));
        assert_eq!(ran.exit, Some(2), "{flags}");
        assert!(ran.stderr.contains(why), "{}", ran.stderr);
    }
    assert!(workspace.run("tune --try a=1,2").stderr.contains("give --engine or --launch"));
    assert!(workspace.run("tune --engine sim --dry-run").stderr.contains("max-num-seqs (32, 64, 128, 256)"));
    assert!(!workspace.path("starts").exists());
}
