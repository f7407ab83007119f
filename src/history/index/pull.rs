//! Fills a history from the indexes. What the history has already stays as it is.

use super::publish::{FAILURE, digest_of, digest_of_failure, subject_of};
use super::{Hit, Index, documents};
use crate::error::Result;
use crate::history::by_commit::MeasurementsByCommit;
use crate::history::entries::{Acceptance, Attempt, Commit, Failure, Known, Series, Snapshot};
use crate::history::measurement::Measurement;
use crate::history::store::{Sent, Store, Writer};
use crate::settings::{Benchmark, IndexSettings};
use crate::words::counted;
use serde::Deserialize;
use serde_json::json;
use std::collections::{BTreeMap, HashMap, HashSet};

/// What the indexes have of one commit.
#[derive(Default)]
struct Found {
    known: Known,
    /// By the series' id, with the document's.
    results: BTreeMap<String, (String, Series, Measurement)>,
    /// Results that have no tokens.
    empty: Vec<Failure>,
    marker_id: Option<String>,
    /// How many results it had where it was measured.
    expected: usize,
}

#[derive(Default)]
struct Gathered {
    commits: BTreeMap<String, Found>,
    unreadable: usize,
    others: usize,
    doubles: usize,
}

/// Returns what was done, in words. It is one transaction.
pub fn pull(store: &mut Store, index: &Index, settings: &IndexSettings) -> Result<String> {
    let mut gathered = Gathered::default();
    let everything = json!({"match_all": {}});
    let mut acceptances = Vec::new();
    for benchmark in Benchmark::ALL {
        index.search(&[index.of(benchmark)], everything.clone(), |hit| gathered.add(hit, benchmark, settings))?;
    }
    index.search(&[index.of_acceptances()], everything, |hit| {
        acceptances.extend(Acceptance::deserialize(&hit.source).map(|a| (hit.id, a)))
    })?;
    let history = store.snapshot()?;
    let destination = index.destination();
    let known = Existing::of(&history);
    let added = store.write(|writer| {
        let mut added = 0;
        for found in gathered.commits.values() {
            added += found.store(writer, &known, &destination)?;
        }
        for (document_id, acceptance) in &acceptances {
            let stored = known.place_of(&acceptance.commit).map(|place| &history.commits[place].commit.id);
            let Some(commit) = stored.or(gathered.commits.get_key_value(&acceptance.commit).map(|(id, _)| id)) else {
                continue;
            };
            let commit = commit.clone();
            let document_id = document_id.clone();
            let subject = subject_of(acceptance);
            writer.accept(acceptance)?;
            writer.mark_sent(&destination, &Sent { commit, subject, document_id, digest: String::new() })?;
        }
        Ok(added)
    })?;
    let left_out = [
        (gathered.others, "of another device or other extra features"),
        (gathered.doubles, "that repeat a test of their commit; --vllm-branch or --extra-features picks among them"),
        (gathered.unreadable, "that lack escli's fields or are a newer tokpace's"),
    ];
    let known = match gathered.commits.len() {
        0 => "no commit; check --es-url and --index-prefix if they should".into(),
        count => counted(count, "commit"),
    };
    let words = format!("Pulled {}; the indexes at {} know {known}", counted(added, "new result"), index.base);
    let left_out = left_out
        .iter()
        .filter(|(count, _)| *count > 0)
        .map(|(count, why)| format!(". Left out {count} documents {why}"));
    let partial = gathered.commits.values().filter(|found| found.is_partial()).count();
    let partial = (partial > 0).then(|| format!(". They have only some results of {}", counted(partial, "commit")));
    Ok([words].into_iter().chain(left_out).chain(partial).collect())
}

/// The history before the pull.
struct Existing<'a> {
    history: &'a Snapshot,
    places: HashMap<&'a str, usize>,
    /// Commits' places and series' ids.
    measured: HashSet<(usize, String)>,
}

impl<'a> Existing<'a> {
    fn of(history: &'a Snapshot) -> Self {
        let of_series = |(series, by_commit): &(Series, MeasurementsByCommit)| {
            let id = series.id();
            by_commit.places().map(|place| (place, id.clone())).collect::<Vec<_>>()
        };
        let places = history.commits.iter().map(|known| known.commit.id.as_str()).zip(0..).collect();
        Self { history, places, measured: history.series.iter().flat_map(of_series).collect() }
    }

    fn place_of(&self, id: &str) -> Option<usize> {
        self.places.get(id).copied().or_else(|| self.history.place_of(id))
    }
}

impl Gathered {
    fn add(&mut self, Hit { id, source, .. }: Hit, benchmark: Benchmark, settings: &IndexSettings) {
        let status = documents::status(&source);
        let is_other = settings.device.as_ref().is_some_and(|device| source["device"] != **device)
            || settings.extra_features.as_ref().is_some_and(|extra| source["extra_features"] != json!(extra));
        if (status == "normal" && is_other) || (status == "error" && !documents::is_marker_of(&source, settings)) {
            self.others += 1;
            return;
        }
        let result = documents::read_result(&source, benchmark);
        let is_whole = documents::is_readable(&source) && (result.is_some() || ["error", "skip"].contains(&status));
        let Some(commit) = documents::read_commit(&source).filter(|_| is_whole) else {
            self.unreadable += 1;
            return;
        };
        let found = self.commits.entry(commit.id.clone()).or_default();
        // escli's markers do not say the branch, and only our documents have the order.
        if found.known.commit == Commit::default()
            || !source["tokpace"].is_null()
            || (status == "normal" && found.results.is_empty())
        {
            found.known.commit = commit;
        }
        match (status, result) {
            ("normal", Some(Ok((series, measurement)))) => {
                found.expected =
                    found.expected.max(usize::deserialize(&source["tokpace"]["results_of_commit"]).unwrap_or(0));
                let is_asked_for =
                    settings.vllm_branch.as_ref().is_some_and(|branch| source["vllm_branch"] == **branch);
                let is_double = found.results.contains_key(&series.id());
                self.doubles += usize::from(is_double);
                if !is_double || is_asked_for {
                    found.results.insert(series.id(), (id, series, measurement));
                }
            }
            ("normal", Some(Err(failure))) => found.empty.push(failure),
            ("skip", _) => found.known.is_skipped = true,
            _ => {
                (found.known.failures, found.known.attempt) = documents::read_marker(&source);
                found.marker_id = Some(id);
            }
        }
    }
}

impl Found {
    /// Some of its results were refused, or held back as suspect.
    fn is_partial(&self) -> bool {
        self.results.len() + self.empty.len() < self.expected
    }

    /// Returns how many results were new.
    fn store(&self, writer: &Writer, existing: &Existing, destination: &str) -> rusqlite::Result<usize> {
        let place = existing.place_of(&self.known.commit.id);
        let commit = place.map_or(&self.known.commit, |place| &existing.history.commits[place].commit);
        let sent = |subject: &str, document_id: &str, digest| Sent {
            commit: commit.id.clone(),
            subject: subject.into(),
            document_id: document_id.into(),
            digest,
        };
        if place.is_none() {
            writer.put_commit(commit)?;
            // escli leaves a marker behind when a later try succeeds.
            let failures =
                if self.results.is_empty() && self.empty.is_empty() { &self.known.failures } else { &self.empty };
            failures.iter().try_for_each(|failure| writer.put_failure(&commit.id, failure))?;
            if self.is_partial() {
                writer.put_attempt(&commit.id, &Attempt { is_partial: true, ..Attempt::default() })?;
            } else if !failures.is_empty() {
                let digest = digest_of_failure(&Known { failures: failures.clone(), ..self.known.clone() });
                writer.put_attempt(&commit.id, &self.known.attempt)?;
                writer.mark_sent(
                    destination,
                    &sent(FAILURE, self.marker_id.as_deref().unwrap_or(&format!("{}_error", commit.id)), digest),
                )?;
            }
        }
        if self.known.is_skipped {
            writer.mark_skipped(&commit.id)?;
        }
        let is_new = |id: &String| place.is_none_or(|place| !existing.measured.contains(&(place, id.clone())));
        let mut added = 0;
        for (id, (document_id, series, measurement)) in self.results.iter().filter(|(id, _)| is_new(id)) {
            added += writer.put_measurement(&commit.id, series, measurement)?;
            writer.mark_sent(destination, &sent(id, document_id, digest_of(&[measurement])))?;
        }
        // Another machine has since measured what failed here.
        if let Some(place) = place.filter(|_| added > 0 && self.marker_id.is_none() && self.empty.is_empty()) {
            let is_made_good = |failure: &&Failure| {
                let tests = [failure.test.as_str(), failure.test.rsplit_once("_run_").map_or("", |(test, _)| test)];
                failure.test.is_empty() || self.results.values().any(|(_, series, _)| tests.contains(&&*series.test))
            };
            let mut failures = existing.history.commits[place].failures.iter().filter(is_made_good);
            failures.try_for_each(|failure| writer.clear_failure(&commit.id, &failure.test))?;
        }
        Ok(added)
    }
}
