//! The strategies under the driver, with no server and no waiting.

use super::driver::EndedStudy;
use super::pretend::{Pretend, STOP};
use super::{Driver, Setback, StudyJob};
use crate::analysis::{Disturbance, Finding, Total};
use crate::error::Error;
use crate::results::{Conclusion, Findings, Trust};
use crate::run::Notes;
use crate::settings::{CompareFlags, RoundsSpec, ServeFlags, StudySpec, parse};

fn sweep(flags: &str) -> StudyJob {
    StudyJob::sweep(parse(flags.split_whitespace()).unwrap()).unwrap()
}

fn capacity(flags: &str) -> StudyJob {
    StudyJob::capacity(parse(format!("--goodput ttft:500 {flags}").split_whitespace()).unwrap()).unwrap()
}

fn repeats(flags: &str) -> StudyJob {
    let ServeFlags { settings, repeats, limits, .. } = parse(flags.split_whitespace()).unwrap();
    StudyJob { spec: StudySpec::Repeats(repeats), base: settings.resolved().unwrap(), limits }
}

fn run(job: &StudyJob, server: &mut Pretend) -> EndedStudy {
    Driver { executor: server, observer: &mut Notes::default() }.run_lone_study(&mut *job.study().unwrap(), None)
}

fn conclude(job: &StudyJob, server: &mut Pretend) -> Conclusion {
    run(job, server).conclusion.unwrap()
}

fn figure(conclusion: &Conclusion, total: Total) -> Option<f64> {
    conclusion.as_result(conclusion.json(None).unwrap()).unwrap().figure(total)
}

#[test]
fn repeats_get_text_and_arrivals_of_their_own() {
    let mut server = Pretend::new(10.0);
    conclude(&repeats("--num-runs 3 --seed 7 --request-rate 5"), &mut server);
    assert_eq!(server.log, ["serve_run_1", "serve_run_2", "serve_run_3"]);
    let seeds = server.orders.iter().map(|order| (order.spec.dataset.text_seed, order.spec.load.arrival_seed));
    assert_eq!(Vec::from_iter(seeds), [(Some(7), None), (Some(8), Some(8)), (Some(9), Some(9))]);
}

#[test]
fn repeats_stop_as_soon_as_they_are_precise() {
    let mut server = Pretend::new(10.0);
    let conclusion = conclude(&repeats("--until-precision 1% --request-rate 5"), &mut server);
    assert_eq!(server.log.len(), crate::stats::intervals::FEWEST_RUNS_TO_STOP);
    assert_eq!(conclusion.statement.trust, Trust::Valid);
}

#[test]
fn a_run_that_would_outlast_the_budget_is_not_begun() {
    let mut server = Pretend::new(10.0);
    let ended = run(&repeats("--num-runs 9 --request-rate 1 --num-prompts 8 --time-budget 38"), &mut server);
    assert_eq!(ended.error(), None);
    assert_eq!(server.log.len(), 3);
    let conclusion = ended.conclusion.unwrap();
    assert!(!conclusion.is_complete);
    assert_eq!(conclusion.statement.trust, Trust::Suspect);
}

#[test]
fn an_error_keeps_the_runs_before_it_and_a_signal_is_no_error() {
    let mut failing = Pretend::new(10.0);
    failing.script =
        Box::new(|_, place, run| if place == 2 { Err(Setback::from(Error::failed("gone"))) } else { Ok(run) });
    let ended = run(&repeats("--num-runs 5"), &mut failing);
    assert_eq!(ended.error(), Some(Error::failed("gone")));
    assert!(ended.conclusion.unwrap().statement.answer.ends_with("It ended early: gone"));

    let mut signalled = Pretend::new(10.0);
    signalled.interrupts_after = Some(2);
    let ended = run(&repeats("--num-runs 5"), &mut signalled);
    assert_eq!(ended.error(), None);
    assert!(ended.conclusion.unwrap().statement.answer.ends_with("It was interrupted."));
}

#[test]
fn a_sweep_doubles_until_two_steps_have_added_nothing() {
    let mut server = Pretend::new(16.0);
    let conclusion = conclude(&sweep(""), &mut server);
    assert_eq!(server.log, [1, 2, 4, 8, 16, 32].map(|streams| format!("sweep_concurrency_{streams}")));
    assert_eq!(figure(&conclusion, Total::Knee), Some(8.0));
}

#[test]
fn a_sweep_of_rates_scouts_for_the_peak_and_ends_beyond_it() {
    let mut server = Pretend::new(20.0);
    conclude(&sweep("--vary rate"), &mut server);
    assert_eq!(server.log[..3], ["scout_1", "scout_2", "scout_3"]);
    assert_eq!(server.log[3..], [4, 8, 12, 15, 18, 20, 24].map(|rate| format!("sweep_qps_{rate}")));
}

#[test]
fn a_point_that_met_other_trouble_is_made_again_once() {
    let mut server = Pretend::new(20.0);
    server.script = Box::new(|order, _, mut run| {
        if order.spec.load.request_rate.0 == 2.0 {
            run.response.finding = Finding::Failures;
            run.response.disturbance = Some(Disturbance::Restarted);
        }
        Ok(run)
    });
    let conclusion = conclude(&sweep("--sweep-request-rate 1,2,3"), &mut server);
    assert_eq!(server.log, [1, 2, 2, 3].map(|rate| format!("sweep_qps_{rate}")));
    let Findings::Curve(curve) = conclusion.findings else { panic!("it is no curve") };
    assert_eq!(Vec::from_iter(curve.points.iter().map(|point| point.repeats.runs.len())), [1, 1, 1]);
}

#[test]
fn a_search_finds_the_limit_of_rates_and_of_streams() {
    for (flags, most_rate, least, most) in
        [("--burstiness inf", 23.0, 22.0, 23.0), ("--vary concurrency", 74.0, 36.0, 37.0)]
    {
        let conclusion = conclude(&capacity(flags), &mut Pretend::new(most_rate));
        let found = figure(&conclusion, Total::Capacity).unwrap();
        assert!((least..=most).contains(&found), "{flags}: {found}");
        assert_eq!(conclusion.statement.trust, Trust::Valid, "{flags}");
    }
}

#[test]
fn a_search_gives_up_when_one_request_at_a_time_misses_the_slo() {
    let mut server = Pretend::new(20.0);
    server.script = Box::new(|_, _, mut run| {
        run.response.finding = Finding::MissedSlo;
        run.response.attained = 0.0;
        run.response.attained_once_sent = 0.0;
        Ok(run)
    });
    let conclusion = conclude(&capacity("--request-rate 16"), &mut server);
    assert_eq!(server.log, ["capacity_qps_16_run_1", "capacity_qps_4_run_2", "scout_3"]);
    assert_eq!(conclusion.statement.trust, Trust::Invalid);
}

#[test]
fn the_sides_take_turns_to_go_first_and_share_their_text() {
    let CompareFlags { a, b, judging, rounds, limits, settings, .. } =
        parse(["a {port}", "b {port}", "--rounds", "2"]).unwrap();
    let job =
        StudyJob::always_saved(StudySpec::Rounds(RoundsSpec { sides: [a, b], rounds, judging }), settings, limits);
    let mut server = Pretend::new(20.0);
    conclude(&job.unwrap(), &mut server);
    assert_eq!(server.log, ["A_run_1", STOP, "B_run_1", STOP, "B_run_2", STOP, "A_run_2", STOP]);
    let seeds = Vec::from_iter(server.orders.iter().map(|order| order.spec.dataset.text_seed));
    assert_eq!(seeds[0], seeds[1]);
    assert_ne!(seeds[1], seeds[2]);
}

#[test]
fn the_foreseen_runs_are_the_first_that_are_made() {
    for job in [
        sweep("--sweep-max-concurrency 1,4 --num-runs 2"),
        capacity("--request-rate 3"),
        capacity(""),
        repeats("--num-runs 2"),
    ] {
        let mut server = Pretend::new(20.0);
        conclude(&job, &mut server);
        let foreseen = job.study().unwrap().foreseen().unwrap();
        assert!(!foreseen.is_empty());
        for (told, made) in foreseen.iter().zip(&server.orders) {
            assert_eq!(told.file_name, made.file_name);
            assert_eq!(told.spec.words(&[]), made.spec.words(&[]));
        }
    }
}

#[test]
fn the_forecast_of_a_sweep_allows_for_points_that_grow_with_the_replies() {
    let outline = sweep("--sweep-request-rate 4,8").study().unwrap().outline().unwrap();
    assert!(outline.forecast.starts_with("2 points: about 2 min if a reply takes 1 s"), "{}", outline.forecast);
}
