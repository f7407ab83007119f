//! The unmeasured requests before a run: its warm-up, and those that prime the sessions that it joins midway.

use super::event::{Event, Observer};
use super::execution::{Executed, Execution, REJECTIONS_TO_GIVE_UP};
use super::prepare::Prepared;
use super::refusals;
use super::session::Session;
use crate::error::{Error, Result};
use crate::record::{CutShort, Records, Row, Run};
use crate::settings::RunSpec;
use crate::workload::Plan;

pub fn warm_up(
    session: &Session,
    settings: &mut RunSpec,
    prepared: &mut Prepared,
    observer: &mut dyn Observer,
) -> Result<()> {
    let mut plan = prepared.plan.warm_up();
    if session.context.as_ref().is_some_and(|context| context.paces_warm_up) {
        plan.load.request_rate = settings.load.request_rate;
        plan.load.burstiness.0 = f64::INFINITY;
    }
    let records = send("warm-up", &plan, plan.own_load().num_prompts, session, settings, prepared, observer)?;
    // A rank's few are not all of the warm-up.
    let are_enough = records.len() as u64 >= settings.load.num_warmups.min(REJECTIONS_TO_GIVE_UP as u64);
    let have_all_failed = are_enough && records.successes().next().is_none();
    tell_of_failures("warm-up", &records, have_all_failed, prepared, observer)
}

/// It comes after any reset of the caches, since it is there to fill them.
pub fn prime(
    session: &Session,
    settings: &mut RunSpec,
    prepared: &mut Prepared,
    observer: &mut dyn Observer,
) -> Result<()> {
    let Some(plan) = prepared.plan.priming() else { return Ok(()) };
    let count = plan.entries().map(|entry| entry.steps.len() as u64).sum();
    let records = send("priming", &plan, Some(count), session, settings, prepared, observer)?;
    // The run would measure the prefill of a context that is meant to be in the cache.
    let has_cold_session = records.iter().any(|record| record.failed() && !record.is_of_sub_agent());
    prepared.setup.workload.priming_requests = Some(records.len() as u64);
    tell_of_failures("priming", &records, has_cold_session, prepared, observer)
}

fn send(
    name: &str,
    plan: &Plan,
    requests: Option<u64>,
    session: &Session,
    settings: &mut RunSpec,
    prepared: &mut Prepared,
    observer: &mut dyn Observer,
) -> Result<Records> {
    // An engine is slow to stop while it has streams open.
    let _close_streams_before_exiting = session.cancel.defer();
    loop {
        observer.see(Event::StageBegan { name, requests, schedule: None });
        let executed = Execution { session, settings, prepared, of_server: None }.run(plan, None, observer, None);
        observer.see(Event::StageEnded);
        let Executed { run: Run { records, facts }, refused } = executed?;
        if refusals::tries_again(session, &refused, settings, prepared, observer) {
            continue;
        }
        if session.cancel.exit_status().is_some() || facts.cut_short.is_some_and(|why| why != CutShort::AllRejected) {
            return Err(Error::failed(format!("the {name} was cut short, so nothing was measured")));
        }
        return Ok(records);
    }
}

fn tell_of_failures(
    name: &str,
    records: &Records,
    is_fatal: bool,
    prepared: &mut Prepared,
    observer: &mut dyn Observer,
) -> Result<()> {
    let first = records.iter().find_map(Row::failure_kind).and_then(|kind| records.first_failure(kind));
    let Some(first) = first else { return Ok(()) };
    let failures = records.len() - records.successes().count();
    let note = format!("{failures} of {} {name} requests failed, the first as {first}", records.len());
    if is_fatal {
        return Err(Error::failed(format!("{}: {note}", prepared.setup.server.urls.join(", "))));
    }
    observer.note(&note);
    prepared.setup.notes.push(note);
    Ok(())
}
