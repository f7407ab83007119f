//! The measured run, what comes just before it, and saving what it gave.

use super::event::{Event, Observer};
use super::execution::{Executed, Execution};
use super::finished::Finished;
use super::forecast::forecast;
use super::planning::fresh_number;
use super::prepare::Prepared;
use super::ranks::{Meeting, outlast};
use super::session::Session;
use super::watching::Watching;
use super::{caches, refusals, trials, warming};
use crate::analysis::are_all_called_cached;
use crate::error::{Error, Result, require};
use crate::load::{self, Gate};
use crate::net::Route;
use crate::record::{CutShort, Nanos, Row};
use crate::results::{AnalysedRun, Destination, setup_json};
use crate::server::{self, Launched, MetricsSources};
use crate::settings::RunSpec;
use std::sync::Arc;
use std::time::{Duration, Instant};

const LONGEST_BACKLOG: Duration = Duration::from_secs(60);

/// `seen_before` says that the server may have these prompts in its cache. Of several ranks, only the first resets,
/// profiles and samples the server.
pub fn run(
    session: &Session,
    mut settings: RunSpec,
    mut prepared: Prepared,
    seen_before: bool,
    mut meeting: Option<&mut Meeting>,
    observer: &mut dyn Observer,
) -> Result<Finished> {
    prepared.setup.notes.splice(..0, session.notes.iter().cloned());
    prepared.setup.notes.iter().for_each(|note| observer.note(note));
    session.describe(&mut prepared.setup);
    load::check_capacity(&prepared.plan.own_load())?;
    if settings.load.num_warmups > 0 {
        warming::warm_up(session, &mut settings, &mut prepared, observer)?;
    }
    if meeting.is_some() {
        // Ranks have no turn between the first one's reset of the caches and their start.
        require!(
            !settings.target.reset_prefix_cache || prepared.plan.priming().is_none(),
            "with ranks, --reset-prefix-cache would undo what --join-sessions-at brings into the cache"
        );
        warming::prime(session, &mut settings, &mut prepared, observer)?;
    }
    let routes = prepared.routes.clone();
    match &mut meeting {
        Some(meeting) if meeting.leads() => meeting.await_ready()?,
        Some(_) => return measure(session, settings, prepared, seen_before, meeting, observer),
        None => {}
    }
    let is_primed = prepared.setup.workload.priming_requests.is_some();
    prepared.setup.workload.cache_reset = !is_primed && caches::reset(&settings, &prepared, session.context.is_some())?;
    if meeting.is_none() {
        warming::prime(session, &mut settings, &mut prepared, observer)?;
    }
    let mut profiled: Vec<&Route> = Vec::new();
    let profiling = routes
        .iter()
        .filter(|_| settings.target.profile)
        .try_for_each(|route| server::set_profiler(route, true).map(|()| profiled.push(route)));
    let finished = profiling.and_then(|()| measure(session, settings, prepared, seen_before, meeting, observer));
    for error in profiled.into_iter().filter_map(|route| server::set_profiler(route, false).err()) {
        observer.note(&error.to_string());
    }
    if let Ok(Finished { outcome, .. }) = &finished
        && outcome.run.facts.cut_short == Some(CutShort::Hopeless)
    {
        wait_for_backlog(session, outcome, &routes, observer)?;
    }
    finished
}

/// A server may go on with requests that were cancelled, which would spoil the next run.
fn wait_for_backlog(
    session: &Session,
    outcome: &AnalysedRun,
    routes: &Arc<[Route]>,
    observer: &mut dyn Observer,
) -> Result<()> {
    let sources = MetricsSources::new(&outcome.settings, routes)?;
    let summary = &outcome.summary;
    let began = Instant::now();
    let limit = session.within_time(LONGEST_BACKLOG);
    let guess_s =
        summary.cancelled as f64 * summary.duration.as_secs() / (summary.completed + summary.failed).max(1) as f64;
    while sources.is_busy().unwrap_or(began.elapsed().as_secs_f64() < guess_s) && session.cancel.exit_status().is_none()
    {
        if began.elapsed() >= limit {
            observer.note("the server may still be busy with the requests of a probe that was stopped");
            break;
        }
        std::thread::sleep(Duration::from_millis(100));
    }
    Ok(())
}

fn measure(
    session: &Session,
    mut settings: RunSpec,
    mut prepared: Prepared,
    seen_before: bool,
    mut meeting: Option<&mut Meeting>,
    observer: &mut dyn Observer,
) -> Result<Finished> {
    let mut notes = Vec::new();
    let watching = match &meeting {
        Some(meeting) if !meeting.leads() => Watching::default(),
        _ => Watching::start(&settings, &prepared, session.engine(), &mut notes)?,
    };
    notes.retain(|note| !prepared.setup.notes.contains(note));
    notes.iter().for_each(|note| observer.note(note));
    prepared.setup.notes.extend(notes);

    let _save_before_exiting = session.cancel.defer();
    let claim = || Destination::claim(&settings, &prepared.setup, &setup_json(&settings, &prepared.setup));
    let mut files = settings.output.saves().then(claim).transpose()?;
    let plan = &prepared.plan;
    let survey = &prepared.survey;
    let load = prepared.plan.own_load();
    let planned = survey.complete.then_some(survey.requests).or(load.num_prompts.filter(|_| plan.sessions.is_none()));
    let by_arrivals = Some(survey.last_due).filter(|_| survey.complete && !load.is_closed_loop());
    let schedule = by_arrivals.or(settings.schedule_s().map(Nanos::from_secs));
    if session.context.is_none() && !settings.output.disable_tqdm {
        observer.step(&forecast(&settings, planned, schedule));
    }
    observer.see(Event::StageBegan { name: "run", requests: planned, schedule });
    let mut agree = meeting.as_mut().map(|meeting| || meeting.agree_on_start());
    let gate = agree.as_mut().map(|agree| agree as Gate);
    let writer = files.as_mut().map(|(_, writer)| writer);
    let executed = Execution { session, settings: &settings, prepared: &prepared, of_server: Some(&watching.newest) }
        .run(plan, gate, observer, writer);
    observer.see(Event::StageEnded);
    // With nothing measured, the folder stays free for another try.
    if let Some((_, records)) = files.take_if(|_| meeting.as_ref().is_some_and(|meeting| !meeting.has_started())) {
        records.discard();
    }
    let Executed { mut run, refused } = executed?;
    // Ranks have one start, so only their warm-up can begin again.
    if meeting.is_none() && refusals::tries_again(session, &refused, &mut settings, &mut prepared, observer) {
        files.into_iter().for_each(|(_, records)| records.discard());
        drop(watching);
        // Another server may have taken some of the prompts.
        prepared.name_run(fresh_number()?, &settings);
        prepared.setup.workload.cache_reset = caches::reset(&settings, &prepared, session.context.is_some())?;
        warming::prime(session, &mut settings, &mut prepared, observer)?;
        return measure(session, settings, prepared, seen_before, None, observer);
    }
    run.facts.prompts_seen_before = seen_before;
    // Of several ranks, only the first knows whether the cache was emptied.
    let can_tell = meeting.as_ref().is_none_or(|meeting| meeting.leads());
    let may_recur = !session.has_fresh_text(&settings) && caches::may_be_warm(&settings, &prepared);
    run.facts.prompts_may_recur = can_tell && may_recur;
    if let Some(engine) = session.engine() {
        let has_failures = run.records.iter().any(Row::failed);
        run.facts.engine_death = if has_failures { engine.await_death() } else { engine.death() };
        let death = run.facts.engine_death.as_ref().map(|death| died(engine, death).to_string());
        death.iter().for_each(|death| observer.step(&format!("error: {death}")));
        prepared.setup.engine.iter_mut().for_each(|setup| setup.death = death.clone());
    }
    prepared.note_what_was_offered(&mut run);
    let unfinished = match meeting {
        Some(meeting) => {
            meeting.finish(&mut run, !watching.is_idle());
            Some((meeting, watching))
        }
        None => {
            watching.finish(&mut run, 0);
            let is_whole = run.facts.cut_short.is_none();
            if is_whole && !settings.dataset.has_fresh_text() && are_all_called_cached(&run.records) {
                run.facts.calls_new_prompts_cached =
                    trials::calls_a_new_prompt_cached(session, &settings, &mut prepared, observer);
            }
            None
        }
    };
    let mut outcome = AnalysedRun::of(settings, prepared.setup, run);
    let saved = files.map(|(destination, records)| destination.save(&outcome, records));
    if let Some(Err(why)) = unfinished.map(|(meeting, watching)| outlast(meeting, watching, &mut outcome)) {
        observer.note(&format!("the server was not sampled or profiled to the end: {why}"));
    }
    Ok(Finished { outcome, saved: saved.transpose() })
}

fn died(engine: &Launched, death: &str) -> Error {
    engine.failure(&format!("the engine {death} during the run"))
}
