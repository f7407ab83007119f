//! The commits that a nightly covers, and how far the history has them.

use super::order::Track;
use crate::error::{Error, Result};
use crate::history::{Commit, Git, Review, Snapshot, Store};
use crate::settings::NightlySettings;
use std::collections::{HashMap, HashSet};

const USUAL_COUNT: usize = 50;

pub struct Commits {
    /// Oldest first.
    pub ids: Vec<String>,
    /// The one before them that the filters let through.
    before: Option<String>,
    pub branch: String,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Standing {
    New,
    Measured,
    /// After this many tries with the present suite and set-up.
    Failed(u32),
}

impl Commits {
    pub fn list(git: &Git, settings: &NightlySettings, notes: &mut Vec<String>) -> Result<Self> {
        let wrong = |error| Error::input(format!("--range {}: {error}", settings.range));
        let most = settings.max_commits.or((!settings.range.contains("..")).then_some(USUAL_COUNT));
        let excluded = settings.exclude_path.iter().map(|path| format!(":(exclude){path}"));
        let paths: Vec<String> = settings.path.iter().cloned().chain(excluded).collect();
        let list = |revisions: &str, most: Option<usize>| {
            let options = ["rev-list".into(), "--first-parent".into()]
                .into_iter()
                .chain(most.map(|n| format!("--max-count={n}")));
            let words = options.chain(["--end-of-options", revisions, "--"].map(String::from)).chain(paths.clone());
            git.run(words).map(|ids| ids.lines().rev().map(String::from).collect::<Vec<_>>()).map_err(wrong)
        };
        let ids = list(&settings.range, most)?;
        let before = ids.first().and_then(|oldest| list(&format!("{oldest}^"), Some(1)).ok()?.pop());
        if git.is_shallow() {
            notes.push("the clone is shallow, so older commits cannot be seen; fetch its whole history".into());
        } else if settings.max_commits.is_none() && most.is_some() && before.is_some() {
            notes.push(format!(
                "only the newest {USUAL_COUNT} commits are covered; --max-commits or --range says otherwise"
            ));
        }
        let tip = settings.range.rsplit("..").next().filter(|tip| !tip.is_empty()).unwrap_or("HEAD");
        let branch =
            settings.branch.clone().map_or_else(|| git.describe(tip).map(|tip| tip.branch).map_err(wrong), Ok)?;
        Ok(Self { ids, before, branch })
    }

    /// Its parent is the commit before it that counts, so that those which the filters leave out are never blamed.
    pub fn describe(&self, git: &Git, place: usize) -> Result<Commit> {
        let parent = place.checked_sub(1).map(|before| self.ids[before].clone()).or(self.before.clone());
        Ok(Commit { parent, branch: self.branch.clone(), ..git.describe(&self.ids[place])? })
    }

    /// A commit from the index may lack its order, and have its time in no zone.
    pub fn complete_in(&self, store: &mut Store, git: &Git) -> Result<()> {
        let (history, mut commits) = (store.snapshot()?, Vec::new());
        for (place, id) in self.ids.iter().enumerate() {
            let known = history.place_of(id).map(|at| &history.commits[at].commit);
            if let Some(known) = known.filter(|known| known.depth.is_none() && known.parent.is_none()) {
                commits.push(Commit {
                    id: known.id.clone(),
                    branch: known.branch.clone(),
                    ..self.describe(git, place)?
                });
            }
        }
        store.write(|writer| commits.iter().try_for_each(|commit| writer.put_commit(commit)))
    }

    /// A commit counts as measured by any of these tests, or by escli.
    pub fn standings(&self, history: &Snapshot, tests: &HashSet<String>, recipe: &str) -> Vec<Standing> {
        let counted = history.series.iter().filter(|(series, _)| tests.contains(&series.test) || series.is_esclis());
        let measured: HashSet<usize> = counted.flat_map(|(_, by_commit)| by_commit.keys().copied()).collect();
        let standing = |id: &String| match history.place_of(id).map(|place| (place, &history.commits[place])) {
            Some((_, known)) if known.is_skipped => Standing::Measured,
            Some((_, known)) if !known.failures.is_empty() => {
                Standing::Failed(if known.attempt.recipe == recipe { known.attempt.count } else { 0 })
            }
            Some((place, _)) if measured.contains(&place) => Standing::Measured,
            _ => Standing::New,
        };
        self.ids.iter().map(standing).collect()
    }

    pub fn tracks(&self, review: &Review, tests: &HashSet<String>) -> Vec<Track> {
        let places: HashMap<usize, isize> =
            self.ids.iter().zip(0..).filter_map(|(id, at)| Some((review.history.place_of(id)?, at))).collect();
        let first = places.keys().min().copied().unwrap_or(usize::MAX);
        let trends = review.trends.iter().filter(|trend| tests.contains(&trend.series.test));
        let tracks = trends.map(|trend| {
            let placed = |&(place, figure): &(usize, f64)| {
                Some((places.get(&place).copied().or((place < first).then_some(-1))?, figure))
            };
            let usual_noise = match trend.figure {
                tail if tail.starts_with("p9") => 0.2,
                start if start.contains("ttft") => 0.1,
                _ => 0.01,
            };
            Track { points: trend.points.iter().filter_map(placed).collect(), usual_noise }
        });
        tracks.collect()
    }
}
