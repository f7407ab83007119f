//! One run from several processes, which have only a folder in common, and joining what they measured.

mod agreement;
mod clocks;
mod meeting;
mod merge;
mod outlasting;
mod rendezvous;

pub use merge::merge;
pub use outlasting::outlast;

use super::event::Observer;
use super::finished::Finished;
use super::prepare::{Prepared, Reach, prepare};
use super::rehearsal::gather_adapters;
use super::{Session, caches, measure, trials};
use crate::error::{Result, require};
use crate::net::variable;
use crate::record::Share;
use crate::results::{Destination, RankSetup};
use crate::run::Cancel;
use crate::settings::{RankSettings, RunSpec};
use crate::workload::Survey;

pub(super) use meeting::Meeting;

/// Meets the other ranks, and measures this one's share. Only its records are saved.
pub fn run_rank(
    mut settings: RunSpec,
    flags: &RankSettings,
    cancel: &Cancel,
    observer: &mut dyn Observer,
) -> Result<Finished> {
    let share = flags.share(variable)?;
    check(&settings, share)?;
    settings.output.save_result = true;
    Destination::check(&settings.output)?;
    let mut meeting = Meeting::open(&settings.output.folder(), share, flags, cancel)?;
    let finished = meeting.gather(observer).and_then(|job| {
        gather_adapters(&mut settings, &mut Vec::new(), observer)?;
        let mut prepared = prepare(&mut settings, Reach::Needed, observer)?;
        caches::keep_llama_from_caching(&mut settings, &mut prepared, Some(job))?;
        let session = Session::new(cancel);
        trials::try_members(&session, &mut settings, &mut prepared, observer)?;
        let prepared = take_share(prepared, &settings, share, job);
        meeting.offer(&settings, &prepared.setup);
        measure::run(&session, settings, prepared, false, Some(&mut meeting), observer)
    });
    finished.inspect_err(|error| meeting.give_up(error))
}

fn check(RunSpec { launch, load, output, .. }: &RunSpec, Share { ranks, .. }: Share) -> Result<()> {
    require!(
        !launch.launches(),
        "each rank would launch an engine of its own; start one first, and give its --base-url"
    );
    require!(
        load.max_concurrency.is_none_or(|cap| cap >= ranks as usize),
        "--max-concurrency is the total of all ranks, so it must be at least {ranks}"
    );
    require!(
        load.idle_caps.is_none(),
        "--scenario agentx moves all its timers together, which ranks cannot; --join-sessions-at works with them"
    );
    require!(
        output.result_filename.as_ref().is_none_or(|name| name.components().count() == 1 && name.is_relative()),
        "with --distributed, --result-filename is only a name; give the folder as --result-dir"
    );
    Ok(())
}

/// What one process would draw afresh comes from the job, so that all ranks have one plan and share what it shares.
fn take_share(mut prepared: Prepared, settings: &RunSpec, share: Share, job: u64) -> Prepared {
    prepared.name_run(job, settings);
    let whole = &prepared.survey;
    let model_id = prepared.setup.model_id.clone();
    let planned = [whole.requests, whole.input.total, whole.output.total];
    prepared.setup.rank = Some(RankSetup { job: format!("{job:016x}"), share, model_id, planned });
    prepared.plan.share = Some(share);
    if whole.complete || !prepared.plan.load.is_closed_loop() {
        prepared.survey = Survey::of(&prepared.plan);
    }
    prepared
}
