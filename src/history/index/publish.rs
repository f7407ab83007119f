//! Sends what an index does not have yet. Only what it has confirmed is marked as sent.

use super::{Hit, Index, documents, error_words};
use crate::error::{Error, Result};
use crate::history::entries::{Acceptance, Known, Snapshot, is_same_commit};
use crate::history::measurement::Measurement;
use crate::history::store::{Sent, Store};
use crate::hub::short_hash;
use crate::settings::{Benchmark, PublishSettings};
use crate::words::counted;
use serde_json::{Value, json};
use std::collections::{BTreeMap, BTreeSet, HashMap};

pub const FAILURE: &str = "failure";
/// In place of a digest, so that the document is sent anew if it is wanted again.
const DELETED: &str = "deleted";
const COMMITS_AT_ONCE: usize = 50;
/// With documents of a few kilobytes, a request stays under the 10 MB that small hosted clusters take.
const ACTIONS_AT_ONCE: usize = 1_000;

/// A document for one or more indexes.
struct Parcel {
    sent: Sent,
    indexes: Vec<String>,
    /// Made only when it is sent.
    content: Content,
}

struct Outgoing<'a> {
    parcel: &'a Parcel,
    document: Value,
    /// What it takes the place of, each with its subject.
    outdated: Vec<(&'a Hit, String)>,
}

enum Content {
    Marker,
    /// The series' place.
    Result(usize),
    Acceptance(usize),
}

#[derive(Default)]
struct Tally {
    results: usize,
    markers: usize,
    /// Commits.
    of_escli: usize,
    suspect: usize,
    refusals: Vec<String>,
}

struct Publisher<'a> {
    index: &'a Index,
    history: &'a Snapshot,
    settings: &'a PublishSettings,
    tally: Tally,
}

pub fn digest_of(repeats: &[&Measurement]) -> String {
    short_hash(&json!(BTreeSet::from_iter(repeats.iter().map(|repeat| &repeat.digest))).to_string())
}

pub fn digest_of_failure(known: &Known) -> String {
    short_hash(&json!([known.failures, known.attempt.count]).to_string())
}

pub fn subject_of(acceptance: &Acceptance) -> String {
    short_hash(&json!(acceptance).to_string())
}

/// Of a document's id. Jobs that measure one commit under different labels must not overwrite each other.
fn ending(subject: &str, PublishSettings { index, vllm_ascend_branch, .. }: &PublishSettings) -> String {
    let labels = json!([index.device, index.extra_features, index.vllm_branch, vllm_ascend_branch]);
    short_hash(&format!("{subject} {labels}"))
}

/// With no labels it is escli's.
fn marker_ending(settings: &PublishSettings) -> String {
    match settings.index.device.is_some() || settings.index.extra_features.is_some() {
        true => format!("error_{}", ending(FAILURE, settings)),
        false => "error".into(),
    }
}

/// Returns what was done, in words.
pub fn publish(store: &mut Store, index: &Index, settings: &PublishSettings) -> Result<String> {
    let history = store.snapshot()?;
    let mut publisher = Publisher { index, history: &history, settings, tally: Tally::default() };
    let waiting: Vec<(usize, Vec<Parcel>)> =
        publisher.waiting(store.sent_to(&index.destination())?).into_iter().collect();
    let stay =
        |error: Error| Error::failed(format!("{error}. What was not sent stays in the history, and goes next time"));
    if !waiting.is_empty() {
        Benchmark::ALL
            .iter()
            .try_for_each(|&kind| index.create(&index.of(kind), documents::mappings(kind)))
            .map_err(stay)?;
    }
    if waiting.iter().flat_map(|(_, parcels)| parcels).any(|parcel| matches!(parcel.content, Content::Acceptance(_))) {
        index
            .create(&index.of_acceptances(), json!({"dynamic": false, "properties": {"commit": {"type": "keyword"}}}))
            .map_err(stay)?;
    }
    for commits in waiting.chunks(COMMITS_AT_ONCE) {
        let confirmed = publisher.send(commits).map_err(stay)?;
        store.write(|writer| confirmed.iter().try_for_each(|sent| writer.mark_sent(&index.destination(), sent)))?;
    }
    let Tally { results, markers, of_escli, suspect, refusals } = publisher.tally;
    let mut words = format!("Published {} and {}", counted(results, "result"), counted(markers, "failure marker"));
    words.extend(
        (waiting.is_empty() && suspect == 0)
            .then_some("; nothing is new (--resend sends all again, with today's labels)"),
    );
    words.extend((of_escli > 0).then(|| format!("; left out {} that escli uploaded", counted(of_escli, "commit"))));
    words.extend(
        (suspect > 0).then(|| format!("; held back {} (see --include-suspect)", counted(suspect, "suspect result"))),
    );
    match refusals.first() {
        Some(first) => {
            let is_mapping = first.contains("parsing_exception");
            let advice =
                if is_mapping { "; reindex it into one that tokpace has made, with --index-prefix" } else { "" };
            let refused = counted(refusals.len(), "document");
            Err(stay(index.failure(format_args!("{words}, but it refused {refused}; the first: {first}{advice}"))))
        }
        None => Ok(words),
    }
}

impl<'a> Publisher<'a> {
    /// Suspect repeats count only where there are no others.
    fn repeats(&self, series: usize, commit: usize) -> Vec<&'a Measurement> {
        let all = self.history.series[series].1.at(commit);
        let takes_suspects = self.settings.include_suspect && all.clone().all(Measurement::is_suspect);
        all.filter(|repeat| takes_suspects || !repeat.is_suspect()).collect()
    }

    /// By the commit's place.
    fn waiting(&mut self, earlier: Vec<Sent>) -> BTreeMap<usize, Vec<Parcel>> {
        let history = self.history;
        let index = self.index;
        let earlier: HashMap<_, _> = earlier.iter().map(|sent| ((&sent.commit, &sent.subject), sent)).collect();
        let mut waiting = BTreeMap::<usize, Vec<Parcel>>::new();
        let resends = self.settings.resend;
        let mut add = |place: usize, subject: String, ending: String, digest: String, indexes: Vec<String>, content| {
            let commit = history.commits[place].commit.id.clone();
            let before = earlier.get(&(&commit, &subject));
            if resends || before.is_none_or(|before| before.digest != digest) {
                let document_id =
                    before.map_or_else(|| format!("{commit}_{ending}"), |before| before.document_id.clone());
                waiting.entry(place).or_default().push(Parcel {
                    sent: Sent { commit, subject, document_id, digest },
                    indexes,
                    content,
                });
            }
        };
        for (place, known) in history.commits.iter().enumerate().filter(|(_, known)| !known.failures.is_empty()) {
            let everywhere = Benchmark::ALL.map(|kind| index.of(kind)).into();
            add(
                place,
                FAILURE.into(),
                marker_ending(self.settings),
                digest_of_failure(known),
                everywhere,
                Content::Marker,
            );
        }
        for (number, (series, measurements)) in history.series.iter().enumerate() {
            let id = series.id();
            let own_index = index.of(series.benchmark);
            let ending = ending(&id, self.settings);
            for place in measurements.places().filter(|&place| history.commits[place].failures.is_empty()) {
                match &self.repeats(number, place)[..] {
                    [] => self.tally.suspect += 1,
                    repeats => add(
                        place,
                        id.clone(),
                        ending.clone(),
                        digest_of(repeats),
                        vec![own_index.clone()],
                        Content::Result(number),
                    ),
                }
            }
        }
        for (number, acceptance) in history.acceptances.iter().enumerate() {
            if let Some(place) = history.place_of(&acceptance.commit) {
                let subject = subject_of(acceptance);
                add(
                    place,
                    subject.clone(),
                    subject,
                    String::new(),
                    vec![index.of_acceptances()],
                    Content::Acceptance(number),
                );
            }
        }
        waiting
    }

    /// What the indexes have of these commits.
    fn present(&self, commits: &[(usize, Vec<Parcel>)]) -> Result<Vec<Hit>> {
        let ids = commits.iter().map(|(place, _)| &self.history.commits[*place].commit.id);
        // escli keeps an id as it was given, which may be short, and its index may have mapped the field as text.
        let starts = ids.clone().flat_map(|id| (7..=12).filter_map(|length| id.get(..length)).chain([id.as_str()]));
        let mut ways = vec![json!({"terms": {"commit_id": starts.collect::<Vec<_>>()}})];
        ways.extend(ids.filter(|id| id.len() < 40).map(|id| json!({"prefix": {"commit_id": id}})));
        let indexes = Benchmark::ALL.map(|kind| self.index.of(kind));
        let mut hits = Vec::new();
        // A search misses what came in the last second. Not every account may ask for this, so it is only tried.
        let _ =
            self.index.call("POST", &format!("{}/_refresh?ignore_unavailable=true", indexes.join(",")), String::new());
        self.index.search(&indexes, json!({"bool": {"should": ways}}), |hit| hits.push(hit))?;
        Ok(hits)
    }

    /// Returns what the history is to note of them.
    fn send(&mut self, commits: &[(usize, Vec<Parcel>)]) -> Result<Vec<Sent>> {
        let present = self.present(commits)?;
        let mut noted = Vec::new();
        let mut outgoing: Vec<Outgoing> = Vec::new();
        for (place, parcels) in commits {
            let known = &self.history.commits[*place];
            let labels = &self.settings.index;
            let own = present
                .iter()
                .filter(|hit| hit.source["commit_id"].as_str().is_some_and(|id| is_same_commit(id, &known.commit.id)));
            let (mut markers, data): (Vec<&Hit>, Vec<_>) =
                own.partition(|hit| documents::status(&hit.source) == "error");
            markers.retain(|hit| documents::is_marker_of(&hit.source, labels));
            let is_of_device =
                |hit: &Hit| labels.device.as_ref().zip(hit.source["device"].as_str()).is_none_or(|(a, b)| a == b);
            let escli_has_it = data.iter().any(|hit| hit.source["tokpace"].is_null() && is_of_device(hit));
            let escli_marked_it = markers.iter().any(|hit| hit.source["tokpace"].is_null());
            self.tally.of_escli += usize::from(escli_has_it);
            let among = self.history.series.iter().filter(|(_, all)| all.at(*place).next().is_some()).count();
            for parcel in parcels {
                let (document, outdated) = match parcel.content {
                    Content::Acceptance(number) => (json!(self.history.acceptances[number]), Vec::new()),
                    Content::Marker if !escli_has_it && !escli_marked_it => {
                        let subject = |hit: &Hit| {
                            let series = hit.source["tokpace"]["series"].as_str()?;
                            hit.id.ends_with(&ending(series, self.settings)).then(|| series.to_owned())
                        };
                        (
                            documents::failure_marker(known, labels),
                            data.iter().filter_map(|&hit| Some((hit, subject(hit)?))).collect(),
                        )
                    }
                    Content::Result(series) if !escli_has_it => {
                        let repeats = self.repeats(series, *place);
                        let (series, _) = &self.history.series[series];
                        let outdated = markers.drain(..).map(|hit| (hit, FAILURE.into())).collect();
                        (documents::result(&known.commit, series, &repeats, among, self.settings), outdated)
                    }
                    _ => {
                        noted.push(parcel.sent.clone());
                        continue;
                    }
                };
                outgoing.push(Outgoing { parcel, document, outdated });
            }
        }
        let put = |Outgoing { parcel, document, .. }: &Outgoing| {
            let action = |index| json!({"index": {"_index": index, "_id": parcel.sent.document_id}});
            parcel.indexes.iter().map(|index| format!("{}\n{document}\n", action(index))).collect()
        };
        let refused = self.keep_done(&mut outgoing, put)?;
        // A marker stays until all that takes its place is there.
        outgoing.retain(|one| one.outdated.is_empty() || !refused.contains(&one.parcel.sent.commit));
        let delete = |(hit, _): &(&Hit, _)| format!("{}\n", json!({"delete": {"_index": hit.index, "_id": hit.id}}));
        self.keep_done(&mut outgoing, |one| one.outdated.iter().map(delete).collect())?;
        for Outgoing { parcel, outdated, .. } in outgoing {
            self.tally.results += usize::from(matches!(parcel.content, Content::Result(_)));
            self.tally.markers += usize::from(matches!(parcel.content, Content::Marker));
            noted.extend(outdated.into_iter().map(|(hit, subject)| Sent {
                commit: parcel.sent.commit.clone(),
                subject,
                document_id: hit.id.clone(),
                digest: DELETED.into(),
            }));
            noted.push(parcel.sent.clone());
        }
        Ok(noted)
    }

    /// Keeps those whose actions all succeed, and returns the commits of the others.
    fn keep_done(
        &mut self,
        outgoing: &mut Vec<Outgoing>,
        actions: impl Fn(&Outgoing) -> Vec<String>,
    ) -> Result<Vec<String>> {
        let actions: Vec<Vec<String>> = outgoing.iter().map(actions).collect();
        let all = Vec::from_iter(actions.iter().flatten().map(String::as_str));
        let outcomes = all.chunks(ACTIONS_AT_ONCE).map(|some| self.bulk(some)).collect::<Result<Vec<_>>>()?;
        let mut outcomes = outcomes.into_iter().flatten();
        let mut counts = actions.iter().map(Vec::len);
        let refused = outgoing.extract_if(.., |_| {
            let before = self.tally.refusals.len();
            self.tally.refusals.extend(outcomes.by_ref().take(counts.next().unwrap_or(0)).flatten());
            self.tally.refusals.len() > before
        });
        Ok(refused.map(|one| one.parcel.sent.commit.clone()).collect())
    }

    /// For each action, why it was refused. The answer is 200 even so.
    fn bulk(&self, actions: &[&str]) -> Result<Vec<Option<String>>> {
        let body = actions.concat();
        let answer = self.index.expect("send documents", self.index.call("POST", "_bulk?refresh=wait_for", body)?)?;
        let items = answer["items"].as_array().filter(|items| items.len() == actions.len());
        let refusal = |item: &Value| {
            let outcome = item.get("index").unwrap_or(&item["delete"]);
            let is_done = matches!(outcome["status"].as_u64(), Some(200 | 201)) || outcome["result"] == "not_found";
            (!is_done).then(|| format!("{} in {}: {:.300}", outcome["_id"], outcome["_index"], error_words(outcome)))
        };
        items
            .map(|items| items.iter().map(refusal).collect())
            .ok_or_else(|| self.index.failure("its answer does not confirm each document"))
    }
}
