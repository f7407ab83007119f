//! From saved results and flags to what the history stores of them.

use super::entries::{Addition, Commit, DEFAULT_BRANCH, Failure, Series, Snapshot};
use super::figures::Figures;
use super::git::Git;
use super::measurement::{Facts, Measurement};
use super::store::Store;
use crate::analysis::{Bounds, Doubts, Range, Total};
use crate::error::{Error, Result, require};
use crate::record::Vendor;
use crate::results::{
    CapacityFacts, Collection, Conditions, Metadata, Method, OPEN_SEARCH, ResultRow, RunResult, State, VARIANT_PREFIX,
    first_method_version, grouped, telling_keys,
};
use crate::settings::{AddSettings, PARALLEL_FLAGS, last_value};
use jiff::Timestamp;
use regex::Regex;
use std::collections::HashMap;

/// The flags win over what is stored, and that over git.
pub fn commit_for(settings: &AddSettings, history: &Snapshot, notes: &mut Vec<String>) -> Result<Commit> {
    let git = Git(settings.repo.clone());
    let name = settings.commit.as_deref().map_or("HEAD", str::trim);
    let described = git.describe(name);
    if settings.commit.is_none() {
        described
            .clone()
            .map_err(|error| Error::input(format!("no commit is known here ({error}); give --commit and --date")))?;
        notes.extend(git.has_uncommitted_changes().then(|| "the checkout has changes that HEAD does not".into()));
    }
    let id = described.as_ref().map_or_else(|_| normal_id(name), |commit| commit.id.clone());
    let is_plain = id.chars().all(|c| c.is_ascii_alphanumeric() || "._-+".contains(c));
    require!(
        is_plain && (1..=64).contains(&id.len()),
        "--commit {name:?} is neither known to git, nor a hash or plain name"
    );
    let stored = history.place_of(&id).map(|place| history.commits[place].commit.clone());
    let date = settings.date.as_deref().map(|text| {
        parse_time(text)
            .ok_or_else(|| Error::input(format!("--date {text:?} is not a time such as 2026-03-01T12:00:00+01:00")))
    });
    let date = date.transpose()?;
    let mut commit = match stored.or(described.ok()) {
        Some(commit) => commit,
        None => {
            require!(date.is_some(), "git does not know the commit {name} here; give its --date, or its --repo");
            Commit { id, branch: DEFAULT_BRANCH.into(), ..Commit::default() }
        }
    };
    // A time that is given also says where the commit comes.
    commit.depth = commit.depth.filter(|_| date.is_none_or(|date| date == commit.time));
    commit.time = date.unwrap_or(commit.time);
    commit.title = settings.title.clone().unwrap_or(commit.title);
    commit.branch = settings.branch.clone().unwrap_or(commit.branch);
    commit.tags = if settings.tag.is_empty() { commit.tags } else { settings.tag.clone() };
    Ok(commit)
}

pub(super) fn normal_id(name: &str) -> String {
    if name.bytes().all(|digit| digit.is_ascii_hexdigit()) { name.to_ascii_lowercase() } else { name.into() }
}

/// ISO 8601, git's forms of it, RFC 2822 or seconds since 1970. With no zone it is UTC.
pub(super) fn parse_time(text: &str) -> Option<Timestamp> {
    let text = text.trim();
    let seconds =
        text.trim_start_matches('@').parse().ok().filter(|seconds| (100_000_000..10_000_000_000).contains(seconds));
    let compact = text.replace(" +", "+").replace(" -", "-");
    let in_utc = || jiff::tz::TimeZone::UTC.to_timestamp(text.parse().ok()?).ok();
    let by_mail = || jiff::fmt::rfc2822::DateTimeParser::new().parse_timestamp(text).ok();
    let by_git = || Timestamp::strptime("%a %b %e %H:%M:%S %Y %z", text).ok();
    seconds
        .and_then(|seconds| Timestamp::from_second(seconds).ok())
        .or(compact.parse().ok())
        .or_else(in_utc)
        .or_else(by_mail)
        .or_else(by_git)
}

/// `device` names the hardware of results that do not. `replaces` is for a commit that is measured anew.
pub fn intake(
    collection: &Collection,
    commit: Commit,
    device: Option<&str>,
    replaces: bool,
    store: &Store,
) -> Result<Addition> {
    // What a default name has of the time, and an appended result of its place.
    let passing = Regex::new(r"(-\d{8}-\d{6}(-\d+)?)?( \(\d+\))?$").map_err(Error::failed)?;
    let mut addition = Addition { commit, replaces, ..Addition::default() };
    for row in collection.rows.iter().filter(|row| row.entry.state != State::Skipped) {
        require!(
            row.result.as_ref().is_none_or(|result| result.first_run().prediction().is_none()),
            "{} is a prediction, and a history keeps only what was measured",
            row.name()
        );
        let part = &row.entry.part;
        let name = if part.test.is_empty() { passing.replace(&part.name, "").into_owned() } else { part.name.clone() };
        match row.measured() {
            Some(result) => addition.measurements.push((
                name.clone(),
                series(row, result, &name, device),
                measurement(result, &name, device),
            )),
            None => {
                let reason = row.entry.reason.clone().unwrap_or_else(|| "it was not run".into());
                addition.failures.push(Failure { test: name, reason });
            }
        }
    }
    if addition.measurements.is_empty() && addition.failures.is_empty() && !collection.rows.is_empty() {
        addition.failures.push(Failure::whole("every test was skipped"));
    }
    tell_variants_apart(&mut addition, store)?;
    Ok(addition)
}

/// Metadata often names the commit or the day. So it is a condition only where it tells a commit's results apart, or
/// where the test has a series with those very values.
fn tell_variants_apart(addition: &mut Addition, store: &Store) -> Result<()> {
    let history = store.outline()?;
    let stored = if addition.replaces { HashMap::new() } else { store.facts_at(&addition.commit.id)? };
    let mut variants_by_test = HashMap::<&str, Vec<Metadata>>::new();
    for (series, _) in &history.series {
        let variant =
            |(name, value): (&String, &String)| Some((name.strip_prefix(VARIANT_PREFIX)?.into(), value.clone()));
        variants_by_test
            .entry(&series.test)
            .or_default()
            .push(series.conditions.0.iter().filter_map(variant).collect());
    }
    for alike in grouped(&mut addition.measurements, |(_, series, _)| series.id()) {
        let earlier = stored.get(&alike[0].1.id()).into_iter().flatten().map(|facts| &facts.metadata);
        let all = alike.iter().map(|(.., measurement)| &measurement.facts.metadata);
        let telling = telling_keys(all.chain(earlier.filter(|metadata| !metadata.is_empty())));
        for (_, series, measurement) in alike {
            let metadata = &measurement.facts.metadata;
            let is_its = |variant: &&Metadata| variant.iter().all(|(key, value)| metadata.get(key) == Some(value));
            let known = variants_by_test.get(&*series.test).into_iter().flatten().filter(is_its);
            let keys = known.flat_map(Metadata::keys).chain(&telling).cloned().collect();
            series.conditions.add_variant(metadata, &keys);
        }
    }
    Ok(())
}

fn series(row: &ResultRow, result: &RunResult, name: &str, device: Option<&str>) -> Series {
    let mut conditions = Conditions::of(result);
    if conditions.get("hardware").is_none() {
        conditions.set("hardware", device);
    }
    Series { test: row.entry.part.without_repeat(name).into(), benchmark: result.benchmark, conditions }
}

fn measurement(result: &RunResult, name: &str, device: Option<&str>) -> Measurement {
    let used = result.hardware().and_then(|hardware| hardware.used_devices().next()).map(|facts| &facts.device);
    // escli's dashboards know an Ascend card by this form.
    let named = used.map(|used| match used.vendor == Vendor::Ascend && !used.name.starts_with("Ascend") {
        true => format!("Ascend{}", used.name),
        false => used.name.clone(),
    });
    let processor = result.hardware().and_then(|hardware| hardware.host.cpu.clone());
    let mut facts = Facts {
        engine_version: result.engine_version().map(String::from),
        tokpace_version: result.ours().and_then(|ours| ours.version.clone()),
        method_version: result.method_version().filter(|&version| version > first_method_version()),
        driver: used.and_then(|used| used.driver.clone()),
        request_rate: result.request_rate(),
        device: named.or(device.map(String::from)).or(processor),
        tp: tensor_parallel_size(result.engine().map_or("", |engine| &engine.command), name),
        caches: state_of_caches(result).map(String::from),
        doubts: result.reasons.clone(),
        doubt_ranges: Doubts(result.doubts().0.into_iter().filter(|(_, ranges)| !ranges.is_empty()).collect()),
        goodput_limits: result.goodput_limits(),
        metadata: result.metadata(),
    };
    if let Some(Bounds { least, most }) = result.capacity().and_then(CapacityFacts::open_bounds) {
        facts.doubt_ranges.0.insert(OPEN_SEARCH.into(), vec![Range { figure: Total::Capacity.into(), least, most }]);
    }
    Measurement {
        digest: result.digest_as(name).into(),
        verdict: result.trust,
        figures: Figures::of(|metric| result.figure(metric)),
        facts: facts.into(),
    }
}

/// How earlier prompts were kept out of them. `None` unless tokpace's own client measured it.
fn state_of_caches(result: &RunResult) -> Option<&'static str> {
    let workload = &result.ours().filter(|ours| ours.method == Some(Method::Http))?.workload;
    Some(match () {
        () if workload.cache_reset => "reset",
        () if workload.cache_salted => "salted",
        () if result.settings().extra_body.cache_prompt == false => "off",
        () => "not reset",
    })
}

/// From the engine's flags, or else from the name, as escli has it.
fn tensor_parallel_size(command: &str, name: &str) -> Option<u32> {
    let stated = last_value(&Vec::from_iter(command.split([' ', '\'']).map(String::from)), PARALLEL_FLAGS[0]);
    let mut words = name.split(|c: char| !c.is_ascii_alphanumeric());
    stated.and_then(|size| size.parse().ok()).or_else(|| words.find_map(|word| word.strip_prefix("tp")?.parse().ok()))
}

/// Says why a test that the history has is not continued.
pub fn new_series_notes(addition: &Addition, history: &Snapshot) -> Vec<String> {
    let mut by_test = HashMap::<&str, Vec<&Series>>::new();
    history.series.iter().for_each(|(known, _)| by_test.entry(&known.test).or_default().push(known));
    let note = |(_, series, _): &(_, Series, _)| {
        let differences =
            by_test.get(&*series.test)?.iter().map(|known| known.conditions.differences(&series.conditions));
        let nearest = differences.rev().min_by_key(Vec::len).filter(|differences| !differences.is_empty())?;
        Some(format!("{} starts a new series, since its conditions differ: {}", series.test, nearest.join("; ")))
    };
    let mut notes: Vec<String> = addition.measurements.iter().filter_map(note).collect();
    notes.dedup();
    notes
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_time_is_read_in_each_form_that_git_prints_with_its_zone() {
        let forms = "2026-03-01T12:00:00+01:00|2026-03-01 12:00:00 +0100|2026-03-01 06:00:00 -0500|2026-03-01T11:00:00|\
                     2026-03-01T11:00Z|Sun, 1 Mar 2026 12:00:00 +0100|Sun Mar 1 12:00:00 2026 +0100|@1772362800";
        for text in forms.split('|') {
            assert_eq!(
                parse_time(text).map(|time| time.to_string()).as_deref(),
                Some("2026-03-01T11:00:00Z"),
                "{text}"
            );
        }
        assert_eq!(["01/03/2026", "yesterday", "2026-03-01 12:00 CET"].map(parse_time), [None; 3]);
    }

    #[test]
    fn the_tensor_parallel_size_is_the_commands_or_else_a_whole_word_of_the_name() {
        assert_eq!(tensor_parallel_size("vllm serve m '--tensor_parallel_size=4'", "serving_tp1"), Some(4));
        assert_eq!(tensor_parallel_size("vllm serve m", "mtp1_http2_tp8_qps_4"), Some(8));
        assert_eq!(tensor_parallel_size("", "mtp1"), None);
    }
}
