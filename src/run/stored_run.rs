//! Makes a run of stored records again: a killed run's, and the settings of any.

use super::command_line;
use super::finished::Finished;
use crate::error::{Error, Result, require};
use crate::record::{CutShort, Nanos, PARTIAL_ENDING, Records, Run, RunFacts, read_header, read_unfinished};
use crate::results::{AnalysedRun, Destination, Setup, object, setup_json};
use crate::settings::{Benchmark, MergeSettings, RunSpec};
use crate::words::printable;
use serde::Deserialize;
use serde_json::{Value, json};
use std::path::{Path, PathBuf};

pub fn unreadable(path: &Path, why: impl std::fmt::Display) -> Error {
    Error::input(format!("cannot read {}: {}", path.display(), printable(&why.to_string())))
}

/// The records of the one run that was killed in this folder.
pub fn only_unfinished(folder: &Path) -> Result<PathBuf> {
    let files = folder.read_dir().map_err(|error| unreadable(folder, error))?.flatten().map(|file| file.path());
    match &Vec::from_iter(files.filter(|path| path.extension() == Some(PARTIAL_ENDING.as_ref())))[..] {
        [only] => Ok(only.clone()),
        [] => Err(Error::input(format!(
            "{} has no rank's records; give the --result-dir of `tokpace serve --distributed`, or a killed run's records",
            folder.display()
        ))),
        [one, ..] => Err(Error::input(format!("several runs were killed there; name one, such as {}", one.display()))),
    }
}

/// The figures of the requests that had ended. Several files are the ranks of one job, and there is at least one.
pub fn recover(paths: &[PathBuf], flags: &MergeSettings) -> Result<Finished> {
    let header = read_header(&paths[0]).map_err(|why| unreadable(&paths[0], why))?;
    let (settings, setup) = describe(&paths[0], &header, flags)?;
    if settings.output.saves() {
        Destination::check(&settings.output)?;
    }
    let claim = || Destination::claim(&settings, &setup, &setup_json(&settings, &setup));
    let mut files = settings.output.saves().then(claim).transpose()?;
    let mut records = Records::new(settings.output.save_detailed);
    let mut closed = None;
    for path in paths {
        // The ranks' common start is only in their closing lines, so each one's earliest request stands for it.
        let mut start = None;
        let found = read_unfinished(path, |record| start = start.into_iter().chain([record.dispatch.scheduled]).min());
        let shift = start.filter(|_| paths.len() > 1).map(|start| Nanos::ZERO - start).unwrap_or_default();
        let read = found.and_then(|_| {
            read_unfinished(path, |mut record| {
                record.shift(shift);
                files.iter_mut().for_each(|(_, writer)| writer.append(&record));
                records.push(&record);
            })
        });
        match read {
            Ok(facts) => closed = facts.filter(|_| header["rank"].is_null()),
            Err(why) => {
                files.into_iter().for_each(|(_, writer)| writer.discard());
                return Err(unreadable(path, why));
            }
        }
    }
    records.put_in_plan_order();
    let start = records.iter().map(|record| record.scheduled()).min().unwrap_or_default();
    let servers = setup.server.urls.clone();
    let facts = closed.unwrap_or(RunFacts { start, servers, cut_short: Some(CutShort::Killed), ..RunFacts::default() });
    let outcome = AnalysedRun::of(settings, setup, Run { records, facts });
    let saved = files.map(|(destination, writer)| destination.save(&outcome, writer)).transpose();
    Ok(Finished { outcome, saved })
}

/// The settings come from the header's command, which has all that the figures depend on and no secret.
pub fn describe(path: &Path, header: &Value, flags: &MergeSettings) -> Result<(RunSpec, Setup)> {
    let mut setup = Setup::deserialize(header).map_err(|error| unreadable(path, error))?;
    let words = shlex::split(&setup.command).unwrap_or_default();
    let mut parts = words.get(2..).unwrap_or_default().splitn(2, |word| word == "--");
    let own = parts.next().unwrap_or_default();
    let engines = parts.next().unwrap_or_default();
    let theirs = RunSpec::of(Benchmark::deserialize(&header["benchmark"]).unwrap_or(Benchmark::Serve), own, engines);
    let theirs = theirs.map_err(|error| unreadable(path, format!("in its command, {error}")))?;
    let mut stored = object(header["settings"].clone());
    let judged_by = [json!(theirs.load), json!(theirs.metrics)].into_iter().flat_map(object);
    if let Some((key, _)) = judged_by.into_iter().find(|(key, value)| stored.get(key).is_some_and(|its| its != value)) {
        return Err(unreadable(path, format!("its command and its settings differ in {key}")));
    }
    let mut settings = flags.applied_to(&theirs)?;
    if settings.dataset.dataset_name.has_sessions() && setup.workload.vocabulary.is_some() {
        settings.take_text_as_random();
    }
    require!(
        theirs.output.save_detailed || !settings.output.save_detailed,
        "the records have no texts; --save-detailed must be given to the run"
    );
    stored.extend([json!(settings.metrics), json!(settings.output)].into_iter().flat_map(object));
    let began = header["started"].as_str().unwrap_or_default().parse::<jiff::Timestamp>();
    setup.began = began.map_err(|error| unreadable(path, error))?.to_zoned_datetime(jiff::tz::TimeZone::system());
    setup.starred_settings = stored;
    setup.command = command_line(&settings);
    setup.model_id = theirs.target.model.unwrap_or_else(|| setup.server.served_model.clone());
    if let Some(rank) = setup.rank.take() {
        let distributed = format!("tokpace serve --distributed --ranks {}", rank.share.ranks);
        setup.model_id = rank.model_id;
        setup.command = setup.command.replacen("tokpace serve", &distributed, 1);
    }
    Ok((settings, setup))
}
