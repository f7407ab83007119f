use crate::error::Error;
use crate::results::{FailureCause, Findings, FoundTuning, Measured, RunResult, Statement, Trust};
use crate::run::Notes;
use crate::settings::{last_value, parse};
use crate::study::order::Attempt;
use crate::study::pretend::{Pretend, RUN_TIME, STOP};
use crate::study::{Cause, Driver, Order, Setback, StudyJob};
use serde_json::{Value, json};

struct Tuned {
    found: FoundTuning,
    statement: Statement,
    log: Vec<String>,
}

/// Of the flag `x`, or 0 for the baseline.
fn x_of(order: &Order) -> f64 {
    last_value(&order.spec.launch.engine_words(), &["x", "tp"]).map_or(0.0, |x| x.parse().unwrap())
}

fn giving(mut run: Measured, throughput: f64, metrics: Value) -> Measured {
    let ours = json!({"format_version": 1, "verdict": {"status": "valid"}, "metrics": metrics});
    let json = json!({"completed": 10, "failed": 0, "request_throughput": 1, "output_throughput": throughput, "mean_ttft_ms": throughput, "tokpace": ours});
    run.named.result = RunResult::from_json(json).unwrap().unwrap().into();
    run
}

fn tune(flags: &str, script: impl Fn(&Order, usize, Measured) -> Attempt + 'static) -> Tuned {
    let flags = format!("--engine sim --max-concurrency 4 {flags}");
    let job = StudyJob::tune(parse(flags.split_whitespace()).unwrap()).unwrap();
    let mut executor = Pretend::new(1e3);
    executor.script = Box::new(script);
    let mut driver = Driver { executor: &mut executor, observer: &mut Notes::default() };
    let conclusion = driver.run_lone_study(&mut *job.study().unwrap(), None).conclusion.unwrap();
    let Findings::Tuning(found) = conclusion.findings else { unreachable!() };
    Tuned { found: *found, statement: conclusion.statement, log: executor.log }
}

fn by_x(throughput: fn(f64) -> f64) -> impl Fn(&Order, usize, Measured) -> Attempt {
    move |order, _, run| Ok(giving(run, throughput(x_of(order)), json!({})))
}

impl Tuned {
    fn best(&self) -> String {
        self.found.trials[self.found.best().unwrap()].setting.words()
    }

    fn failures(&self) -> Vec<(String, FailureCause)> {
        let trials = self.found.trials.iter();
        trials.filter_map(|trial| Some((trial.setting.words(), trial.outcome.as_ref().err()?.kind))).collect()
    }
}

#[test]
fn the_gain_is_that_of_the_proof_and_not_of_a_lucky_trial() {
    let tuned = tune("--try x=1,2", |order, _, run| {
        let luck = if order.part.name.starts_with("trial") { 50.0 } else { 10.0 };
        Ok(giving(run, 100.0 + luck * x_of(order), json!({})))
    });
    assert_eq!(tuned.best(), "x=2");
    assert!((tuned.found.proof.unwrap().change() - 0.2).abs() < 1e-9);
    let launches = Vec::from_iter(tuned.log.split(|name| name == STOP).filter_map(|runs| runs.first()));
    assert_eq!(launches[3..7], ["proof_1_baseline", "proof_1_winner", "proof_2_winner", "proof_2_baseline"]);
    assert_eq!(launches.len(), 3 + 6);
}

#[test]
fn a_lead_that_was_only_luck_keeps_the_defaults() {
    let tuned = tune("--try x=1,2", |order, count, run| {
        let luck = if order.part.name.starts_with("trial") { 10.0 * x_of(order) } else { (count % 3) as f64 };
        Ok(giving(run, 100.0 + luck, json!({})))
    });
    assert!(tuned.statement.answer.starts_with("Keep the defaults: no gain was proven"), "{}", tuned.statement.answer);
    assert_eq!((tuned.best().as_str(), tuned.statement.trust), ("the defaults", Trust::Valid));
}

#[test]
fn a_latency_is_lowered_and_parallel_sizes_are_judged_for_each_device() {
    assert_eq!(tune("--try x=1,2,3 --metric mean_ttft_ms", by_x(|x| 10.0 + (x - 2.0).abs())).best(), "x=2");
    let by_devices = tune("--try tp=2,4", by_x(|size| if size == 0.0 { 100.0 } else { 150.0 + 50.0 * size }));
    assert_eq!(by_devices.best(), "tp=2");
}

#[test]
fn a_setting_that_is_far_behind_gets_only_its_screening() {
    let tuned = tune("--try x=1", by_x(|x| 100.0 - 80.0 * x));
    assert_eq!(tuned.log, [STOP, "trial_1", "trial_1", STOP, "trial_2", STOP]);
    assert_eq!(tuned.found.trials[1].score().map(|score| (score.figure, score.was_dropped)), Some((20.0, true)));
}

#[test]
fn a_quick_setting_whose_replies_repeat_themselves_does_not_win() {
    let tuned = tune("--try x=1,2", |order, _, run| {
        let repetitive = if x_of(order) == 2.0 { 9 } else { 1 };
        Ok(giving(run, 100.0 + 50.0 * x_of(order), json!({"repetitive_replies": repetitive})))
    });
    assert_eq!(tuned.best(), "x=1");
    assert_eq!(tuned.failures(), [("x=2".into(), FailureCause::DegenerateOutput)]);
}

#[test]
fn a_winner_that_fails_in_its_proof_gives_way_to_the_next() {
    let tuned = tune("--try x=1,2", |order, count, run| match (x_of(order), order.part.name.as_str()) {
        (2.0, "proof_2_winner") => Err(Setback::new(Cause::NoStart, Error::failed("CUDA out of memory"))),
        _ => by_x(|x| 100.0 + 20.0 * x)(order, count, run),
    });
    assert_eq!(tuned.best(), "x=1");
    assert_eq!(tuned.failures(), [("x=2".into(), FailureCause::OutOfMemory)]);
}

#[test]
fn a_command_that_never_starts_is_given_up_on() {
    let tuned = tune("--try x=1..50:1", |_, _, _| Err(Setback::new(Cause::NoStart, Error::failed("no such model"))));
    assert_eq!((tuned.found.trials.len(), tuned.statement.trust), (6, Trust::Invalid));
    assert!(tuned.statement.answer.contains("no such model"));
}

#[test]
fn a_short_budget_ends_the_search_in_time_for_the_proof() {
    let tuned = tune("--try x=1..50:1 --time-budget 260", by_x(|x| 100.0 + x));
    assert!(tuned.found.proof.unwrap().has_proven_gain());
    assert!(tuned.statement.remarks.iter().any(|remark| remark.starts_with("The time allowed")));
    assert!(RUN_TIME.as_secs() * tuned.log.iter().filter(|name| *name != STOP).count() as u64 <= 260);
}

#[test]
fn no_time_is_held_back_while_there_is_nothing_to_prove() {
    let tuned = tune("--try x=1..50:1 --time-budget 160", by_x(|_| 100.0));
    assert_eq!((tuned.found.trials.len(), tuned.best().as_str()), (7, "the defaults"));
}

#[test]
fn a_lead_that_there_was_no_time_to_prove_is_not_called_no_gain() {
    let tuned = tune("--try x=1 --time-budget 140", |order, count, run| {
        Ok(giving(run, 100.0 + x_of(order) * 30.0 * count as f64, json!({})))
    });
    assert!(tuned.statement.answer.contains("x=1 leads, with"), "{}", tuned.statement.answer);
    assert_eq!((tuned.best().as_str(), tuned.statement.trust), ("the defaults", Trust::Suspect));
}
