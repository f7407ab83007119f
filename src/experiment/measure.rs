//! Warm-up, the measured run, and saving what it gave.

use super::prepare::{Prepared, prepare};
use super::{Observer, requests};
use crate::analysis::{Summary, Verdict, count_tokens};
use crate::error::{Error, Result};
use crate::load::{self, Cancel};
use crate::net::Route;
use crate::record::{CutShort, Record, RecordWriter, Run};
use crate::report::{Destination, Outcome, setup_json};
use crate::server::{self, CounterReading};
use crate::settings::Settings;
use crate::workload::Plan;
use std::ops::ControlFlow;
use std::path::PathBuf;

/// After this many rejections and nothing else, the rest of a run would only waste time.
const REJECTIONS_TO_GIVE_UP: usize = 20;

pub struct Finished {
    pub outcome: Outcome,
    /// Where the result is, if it was to be saved. A failure here loses none of the figures above.
    pub saved: Result<Option<PathBuf>>,
}

pub fn run(settings: Settings, cancel: &Cancel, observer: &mut dyn Observer) -> Result<Finished> {
    if settings.output.saves() {
        Destination::check(&settings.output)?;
    }
    let mut prepared = prepare(&settings, observer)?;
    load::check_capacity(&prepared.plan.load)?;
    if settings.load.num_warmups > 0 {
        warm_up(&settings, &mut prepared, cancel, observer)?;
    }
    let routes = prepared.routes.clone();
    if settings.target.reset_prefix_cache {
        routes.iter().try_for_each(server::reset_prefix_cache)?;
    }
    let counters_before = CounterReading::take(&routes);
    let mut profiled: Vec<&Route> = Vec::new();
    let profiling = routes
        .iter()
        .filter(|_| settings.target.profile)
        .try_for_each(|route| server::set_profiler(route, true).map(|()| profiled.push(route)));
    let finished = profiling.and_then(|()| measure(settings, prepared, counters_before, cancel, observer));
    for error in profiled.into_iter().filter_map(|route| server::set_profiler(route, false).err()) {
        observer.note(&error.to_string());
    }
    finished
}

fn warm_up(settings: &Settings, prepared: &mut Prepared, cancel: &Cancel, observer: &mut dyn Observer) -> Result<()> {
    let plan = prepared.plan.warm_up();
    observer.begin("warm-up", plan.load.num_prompts);
    let run = execute(settings, prepared, &plan, cancel, observer, None);
    observer.end();
    let records = run?.records;
    let failures: Vec<_> = records.iter().filter_map(|record| record.reply.failure.as_ref()).collect();
    let Some(first) = failures.first() else { return Ok(()) };
    let note = format!("{} of {} warm-up requests failed, the first as {first}", failures.len(), records.len());
    if failures.len() == records.len() {
        return Err(Error::failed(format!("{}: {note}", prepared.setup.server.urls.join(", "))));
    }
    observer.note(&note);
    prepared.setup.notes.push(note);
    Ok(())
}

fn measure(
    settings: Settings,
    prepared: Prepared,
    counters_before: Option<CounterReading>,
    cancel: &Cancel,
    observer: &mut dyn Observer,
) -> Result<Finished> {
    let _save_before_exiting = cancel.defer();
    let claim = || Destination::claim(&settings, &prepared.setup, &setup_json(&settings, &prepared.setup));
    let mut files = settings.output.saves().then(claim).transpose()?;
    let (plan, survey) = (&prepared.plan, &prepared.survey);
    let planned =
        survey.complete.then_some(survey.requests).or(plan.load.num_prompts.filter(|_| plan.think_time.is_none()));
    observer.begin("run", planned);
    let run = execute(&settings, &prepared, plan, cancel, observer, files.as_mut().map(|(_, writer)| writer));
    observer.end();
    let mut run = run?;

    if run.facts.cut_short.is_none() {
        let rise = counters_before.and_then(|before| Some(CounterReading::take(&prepared.routes)?.since(&before)));
        run.facts.server = rise.unwrap_or_default();
        if survey.complete && !plan.load.is_closed_loop() {
            run.facts.unsent =
                survey.arrivals - run.records.iter().filter(|record| !record.asked.is_follow_up()).count() as u64;
        }
    }
    let summary = Summary::of(&run, &settings);
    let verdict = Verdict::of(&run, &summary, &settings);
    let outcome = Outcome { settings, setup: prepared.setup, run, summary, verdict };
    let saved = files.map(|(destination, records)| destination.save(&outcome, records).map(|()| destination.result));
    Ok(Finished { outcome, saved: saved.transpose() })
}

/// Runs a plan through the load loop. Each record is completed, shown and written as it arrives.
fn execute(
    settings: &Settings,
    prepared: &Prepared,
    plan: &Plan,
    cancel: &Cancel,
    observer: &mut dyn Observer,
    mut writer: Option<&mut RecordWriter>,
) -> Result<Run> {
    let (mut records, mut cut_short, mut all_rejected) = (Vec::new(), None, true);
    let requests = requests::encoded(settings, prepared, plan);
    let mut facts = load::execute(&plan.load, &prepared.routes, requests, |mut ended, activity| {
        ended.iter_mut().for_each(|record| complete(record, settings, prepared));
        observer.advance(&ended, activity);
        if let Some(writer) = &mut writer {
            writer.append(&ended);
        }
        all_rejected &= ended.iter().all(|record| matches!(record.reply.status, Some(401 | 403..=405)));
        records.append(&mut ended);
        let has_more = plan.load.num_prompts.is_none_or(|count| activity.sent < count);
        if cancel.exit_status().is_some() {
            cut_short = Some(CutShort::Interrupted);
        } else if all_rejected && has_more && records.len() >= REJECTIONS_TO_GIVE_UP {
            cut_short = Some(CutShort::AllRejected);
        }
        if cut_short.is_some() { ControlFlow::Break(()) } else { ControlFlow::Continue(()) }
    })?;
    facts.cut_short = cut_short;
    records.sort_unstable_by_key(|record| record.asked.index);
    Ok(Run { records, facts })
}

/// Counts the tokens, and takes out what must not be kept.
fn complete(record: &mut Record, settings: &Settings, prepared: &Prepared) {
    record.tokens = count_tokens(record, prepared.tokenizer.local());
    let reply = &mut record.reply;
    reply.token_times.shrink_to_fit();
    reply.reasoning = Vec::new();
    if !settings.output.save_detailed {
        reply.text = String::new();
    }
    prepared.secrets.blank(&mut reply.text);
    if let Some(failure) = &mut reply.failure {
        prepared.secrets.blank(&mut failure.message);
    }
}
