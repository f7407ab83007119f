//! Joins the ranks' records into one run, which is then analysed like any other.

use super::agreement::Agreement;
use super::outlasting::SAMPLES_FILE;
use crate::error::{Error, Result, require};
use crate::record::{
    Nanos, PARTIAL_ENDING, RecordWriter, Records, Row, Run, RunFacts, Samples, rank_names, read_facts, read_header,
    read_records,
};
use crate::results::{AnalysedRun, Destination, RankSetup, is_rank_file, read_text, setup_json};
use crate::run::finished::Finished;
use crate::run::stored_run::{describe, only_unfinished, recover, unreadable};
use crate::settings::{MOST_RANKS, MergeSettings};
use crate::words::printable;
use serde::Deserialize;
use serde_json::Value;
use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

const LARGEST_SAMPLES: u64 = 1 << 30;

/// One rank's file.
struct Part {
    path: PathBuf,
    header: Value,
    rank: RankSetup,
}

pub fn merge(flags: &MergeSettings) -> Result<Finished> {
    if flags.folder.is_file() {
        return recover(std::slice::from_ref(&flags.folder), flags);
    }
    let parts = find_parts(&flags.folder)?;
    let Some(first) = parts.first() else { return recover(&[only_unfinished(&flags.folder)?], flags) };
    check_one_job(first, &parts)?;
    if finished(&parts).next().is_none() {
        return recover(&Vec::from_iter(parts.iter().map(|part| part.path.clone())), flags);
    }
    let (settings, mut setup) = describe(&first.path, &first.header, flags)?;
    if settings.output.saves() {
        Destination::check(&settings.output)?;
        let name = settings.output.result_path("result.json");
        let names = [name.with_extension("records.jsonl"), name.with_added_extension("records.jsonl"), name];
        require!(
            !names.iter().filter_map(|path| path.file_name()).any(is_rank_file),
            "that name is kept for a rank's records; choose another --result-filename"
        );
    }
    let mut facts = join_facts(&parts, first.rank.share.ranks)?;
    setup.notes = notes(&parts);
    if facts.ranks.first().is_some_and(|lead| lead.sampled) {
        match read_samples(&flags.folder, &first.rank.job) {
            Some(samples) => (facts.server, facts.machine) = (samples.server, samples.machine),
            None => setup.notes.push(format!(
                "{SAMPLES_FILE} is missing, so the server's own figures are too, and other traffic would not show; \
                 rank 0 saves it when all have ended within --rank-timeout"
            )),
        }
    }
    let claim = || Destination::claim(&settings, &setup, &setup_json(&settings, &setup));
    let mut files = settings.output.saves().then(claim).transpose();
    let writer = files.iter_mut().flatten().map(|(_, writer)| writer).next();
    let records = match join_records(&parts, &facts, settings.output.save_detailed, writer) {
        Ok(records) => records,
        Err(error) => {
            files.into_iter().flatten().for_each(|(_, writer)| writer.discard());
            return Err(error);
        }
    };
    let outcome = AnalysedRun::of(settings, setup, Run { records, facts });
    let save = |(destination, writer): (Destination, _)| destination.save(&outcome, writer);
    let saved = files.and_then(|files| files.map(save).transpose());
    Ok(Finished { outcome, saved })
}

/// One that only some ranks made has their names.
fn notes(parts: &[Part]) -> Vec<String> {
    let mut ranks_by_note = BTreeMap::<&str, Vec<u32>>::new();
    for Part { header, rank, .. } in parts {
        let notes = header["notes"].as_array().into_iter().flatten().filter_map(Value::as_str);
        notes.for_each(|note| ranks_by_note.entry(note).or_default().push(rank.share.rank));
    }
    let named = |(note, ranks): (&str, Vec<u32>)| match ranks.len() < parts.len() {
        true => format!("{}: {note}", rank_names(&ranks)),
        false => note.into(),
    };
    ranks_by_note.into_iter().map(named).collect()
}

fn read_samples(folder: &Path, job: &str) -> Option<Samples> {
    let text = read_text(&folder.join(SAMPLES_FILE), LARGEST_SAMPLES).ok()?;
    serde_json::from_str(&text).ok().filter(|samples: &Samples| samples.job == job)
}

/// By rank. They are known by their first line, so that a copy under another name is not overlooked.
fn find_parts(folder: &Path) -> Result<Vec<Part>> {
    let mut parts = Vec::new();
    for entry in std::fs::read_dir(folder).map_err(|error| unreadable(folder, error))? {
        let path = entry.map_err(|error| unreadable(folder, error))?.path();
        let name = path.file_name().unwrap_or_default();
        if !name.to_string_lossy().contains(".jsonl") || name.to_string_lossy().starts_with('.') || !path.is_file() {
            continue;
        }
        let part = read_header(&path).and_then(|header| {
            let rank = RankSetup::deserialize(&header["rank"]).map_err(|_| "it is not a rank's records")?;
            let is_sound = rank.share.rank < rank.share.ranks && rank.share.ranks <= MOST_RANKS;
            is_sound.then(|| Part { path: path.clone(), header, rank }).ok_or("its rank is impossible".into())
        });
        match part {
            Ok(part) => parts.push(part),
            Err(why) if is_rank_file(name) && !is_partial(&path) => return Err(unreadable(&path, why)),
            Err(_) => {}
        }
    }
    parts.sort_by(|one, other| (one.rank.share.rank, &one.path).cmp(&(other.rank.share.rank, &other.path)));
    Ok(parts)
}

fn is_partial(path: &Path) -> bool {
    path.extension().is_some_and(|ending| ending == PARTIAL_ENDING)
}

fn check_one_job(first: &Part, parts: &[Part]) -> Result<()> {
    let agreement = Agreement::of(&first.header);
    let began = |part: &Part| printable(&part.header["started"].to_string());
    for part in parts {
        require!(
            (&part.rank.job, part.rank.share.ranks) == (&first.rank.job, first.rank.share.ranks),
            "{} and {} are of different jobs, begun at {} and {}; move one job's files away",
            first.path.display(),
            part.path.display(),
            began(first),
            began(part)
        );
        let difference = agreement.against(first.rank.share.rank, &Agreement::of(&part.header), part.rank.share.rank);
        difference.map_or(Ok(()), |words| Err(Error::Input(words)))?;
    }
    let Some([one, other]) = parts.windows(2).find(|pair| pair[0].rank.share == pair[1].rank.share) else {
        return Ok(());
    };
    let rank = one.rank.share.rank;
    let one = one.path.display();
    let other = other.path.display();
    Err(Error::input(format!("rank {rank} is there twice, as {one} and {other}; move one away")))
}

fn finished(parts: &[Part]) -> impl Iterator<Item = &Part> {
    parts.iter().filter(|part| !is_partial(&part.path))
}

/// Its `ranks` has one entry for each finished part.
fn join_facts(parts: &[Part], ranks: u32) -> Result<RunFacts> {
    let mut joined: Option<RunFacts> = None;
    for Part { path, rank, .. } in finished(parts) {
        let facts = read_facts(path).map_err(|why| unreadable(path, why))?;
        if !matches!(&facts.ranks[..], [own] if own.rank == rank.share.rank) {
            return Err(unreadable(path, "its closing line is not that of its rank"));
        }
        match &mut joined {
            Some(all) => all.add_rank(facts),
            None => joined = Some(facts),
        }
    }
    let mut facts = joined.ok_or_else(|| Error::failed("no rank has finished"))?;
    let has_finished = |rank: &u32| facts.ranks.binary_search_by_key(rank, |own| own.rank).is_ok();
    facts.missing_ranks = (0..ranks).filter(|rank| !has_finished(rank)).collect();
    Ok(facts)
}

/// Every moment is put on the clock of the first rank, by the start that they agreed on.
fn join_records(
    parts: &[Part],
    facts: &RunFacts,
    keeps_texts: bool,
    mut writer: Option<&mut RecordWriter>,
) -> Result<Records> {
    let mut records = Records::new(keeps_texts);
    let start = facts.ranks.first().map_or(Nanos::ZERO, |lead| lead.agreed_start);
    for (Part { path, .. }, own) in finished(parts).zip(&facts.ranks) {
        let earlier = records.len();
        let read = read_records(path, |mut record| {
            record.shift(start - own.agreed_start);
            writer.iter_mut().for_each(|writer| writer.append(&record));
            records.push(&record);
        });
        read.map_err(|why| unreadable(path, why))?;
        let count = (records.len() - earlier) as u64;
        if count != own.requests {
            return Err(unreadable(path, format!("it has {count} requests, of {} written", own.requests)));
        }
    }
    records.put_in_plan_order();
    let indexes = records.iter().map(Row::index);
    let repeated = indexes.clone().zip(indexes.skip(1)).find(|(one, next)| one == next);
    repeated.map_or(Ok(records), |(index, _)| Err(Error::input(format!("request {index} is in the records twice"))))
}
