//! The commits that a nightly covers, and how far the history has them.

use super::order::Track;
use crate::analysis::Latency;
use crate::error::{Error, Result, require};
use crate::history::{Commit, Git, Known, REWRITTEN, Review, Snapshot, Store, TRUNKS};
use crate::settings::NightlySettings;
use std::collections::{HashMap, HashSet};

const USUAL_COUNT: usize = 50;

pub struct Commits {
    /// Oldest first.
    pub ids: Vec<String>,
    /// The one before them that the filters let through.
    before: Option<String>,
    tip: Commit,
    /// Where the tip is on another branch: the main one's name and commits.
    trunk: Option<(&'static str, HashSet<String>)>,
    /// The tip's.
    pub branch: String,
}

/// What a nightly runs at each commit.
pub struct Recipe {
    /// Of the suite, its selection and the set-up.
    pub hash: String,
    /// The names of its series, and of its results.
    pub tests: HashSet<String>,
    pub results: HashSet<String>,
    /// Both, with those that are skipped on this machine.
    pub selected: HashSet<String>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Coverage {
    New,
    Measured,
    /// After this many tries with the present suite and set-up.
    Failed(u32),
    /// It outlasted a whole time budget, and must not keep the others from their turn.
    Cut,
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
        let is_matched = paths.is_empty() || !ids.is_empty() || !list(tip, Some(1))?.is_empty();
        require!(is_matched, "no commit has ever changed a --path that is no --exclude-path");
        let named = git.branch_named(tip);
        let tip = git.describe(tip).map_err(wrong)?;
        let (trunk, usual) = match git.trunk() {
            Some((name, ids)) if ids.contains(&tip.id) => (None, name.into()),
            trunk => (trunk, named.unwrap_or_else(|| tip.branch.clone())),
        };
        Ok(Self { ids, before, tip, trunk, branch: settings.branch.clone().unwrap_or(usual) })
    }

    fn branch_of(&self, id: &str) -> &str {
        self.trunk.as_ref().filter(|(_, ids)| ids.contains(id)).map_or(&self.branch, |(name, _)| name)
    }

    /// Its parent is the commit before it that counts, so that those which the filters leave out are never blamed.
    pub fn describe(&self, git: &Git, place: usize) -> Result<Commit> {
        let parent = place.checked_sub(1).map(|before| self.ids[before].clone()).or(self.before.clone());
        Ok(Commit { parent, branch: self.branch_of(&self.ids[place]).into(), ..git.describe(&self.ids[place])? })
    }

    /// Brings what the history knows of the commits up to date with git.
    pub fn complete_in(&self, store: &mut Store, git: &Git) -> Result<()> {
        let history = store.snapshot()?;
        let mut commits = self.rewritten(&history, git)?;
        for (place, id) in self.ids.iter().enumerate() {
            let Some(known) = history.place_of(id).map(|at| &history.commits[at].commit) else { continue };
            let branch = self.branch_of(id);
            let has_moved = known.branch != branch && (TRUNKS.contains(&branch) || known.branch.ends_with(REWRITTEN));
            // A commit from the index may lack its order, and have its time in no zone.
            if has_moved || (known.depth.is_none() && known.parent.is_none()) {
                let branch = if has_moved { branch } else { &known.branch }.into();
                commits.push(Commit { id: known.id.clone(), branch, ..self.describe(git, place)? });
            }
        }
        store.write(|writer| commits.iter().try_for_each(|commit| writer.put_commit(commit)))
    }

    /// Those that a force-push has taken from the branch. Deeper ones than the tip may only be newer.
    fn rewritten(&self, history: &Snapshot, git: &Git) -> Result<Vec<Commit>> {
        let ancestors = git.run(["rev-list", &self.tip.id, "--"])?;
        let ancestors: HashSet<&str> = ancestors.lines().collect();
        let is_gone = |commit: &&Commit| {
            commit.branch == self.branch
                && commit.id.len() == self.tip.id.len()
                && commit.depth.zip(self.tip.depth).is_some_and(|(depth, tips)| depth <= tips)
                && !ancestors.contains(commit.id.as_str())
        };
        let gone = history.commits.iter().map(|known| &known.commit).filter(is_gone);
        Ok(gone.map(|commit| Commit { branch: commit.branch.clone() + REWRITTEN, ..commit.clone() }).collect())
    }

    /// A commit counts as measured by escli or by any of the tests, so that a new test is not tried on old code.
    pub fn coverages(&self, history: &Snapshot, recipe: &Recipe) -> Vec<Coverage> {
        let mut measured = HashMap::<usize, HashSet<&str>>::new();
        for (series, by_commit) in
            history.series.iter().filter(|(s, _)| recipe.tests.contains(&s.test) || s.is_esclis())
        {
            by_commit.places().for_each(|place| _ = measured.entry(place).or_default().insert(&series.test));
        }
        let coverage = |id: &String| {
            let Some(place) = history.place_of(id) else { return Coverage::New };
            let Known { failures, attempt, is_skipped, .. } = &history.commits[place];
            let is_same = attempt.recipe == recipe.hash;
            match measured.get(&place) {
                _ if *is_skipped => Coverage::Measured,
                _ if failures
                    .iter()
                    .any(|failure| failure.test.is_empty() || recipe.results.contains(&failure.test)) =>
                {
                    Coverage::Failed(if is_same { attempt.count } else { 0 })
                }
                Some(tests) if tests.len() >= recipe.tests.len() || !attempt.is_partial || is_same => {
                    Coverage::Measured
                }
                _ if attempt.is_cut => Coverage::Cut,
                _ => Coverage::New,
            }
        };
        self.ids.iter().map(coverage).collect()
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
                tail if tail.percent() >= Some(90.0) => 0.2,
                start if start.latency() == Some(Latency::Ttft) => 0.1,
                other => other.resolution().max(0.01),
            };
            Track { points: trend.points.iter().filter_map(placed).collect(), usual_noise }
        });
        tracks.collect()
    }
}
