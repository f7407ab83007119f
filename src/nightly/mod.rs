//! The loop over commits: check out, set up, run the suite, record, publish.

mod commits;
mod night;
mod order;
mod worktree;

pub use commits::Coverage;
pub use night::NightFindings;

use crate::error::{Error, Result, require};
use crate::history::{
    Addition, Attempt, Commit, CommitComparison, Failure, Gaps, Git, Index, Known, Review, Scope, Snapshot, Store,
    intake, new_series_notes, publish, pull,
};
use crate::hub::short_hash;
use crate::results::{Collection, ResultRow};
use crate::run::{Cancel, Observer};
use crate::server::{EngineCommand, Script, wait_for_clean_devices};
use crate::settings::NightlySettings;
use crate::suite::{SETUP_LOG, Source, Step, Suite, fetch_all, find_sources, run_suite, wait_for_writers};
use crate::words::counted;
use commits::{Commits, Recipe};
use night::Night;
use std::collections::HashSet;
use std::path::{Component, Path, PathBuf};
use std::time::{Duration, Instant};
use worktree::Worktree;

/// Of the time budget, this share is kept for stopping the engine and publishing, up to the time below.
const RESERVED_SHARE: u32 = 10;
const LONGEST_RESERVE: Duration = Duration::from_secs(180);
/// A commit is expected to take as long as the longest of this many before it.
const RECENT_COMMITS: usize = 5;

struct Loop<'a> {
    settings: NightlySettings,
    cancel: &'a Cancel,
    observer: &'a mut dyn Observer,
    git: Git,
    suite: Suite,
    recipe: Recipe,
    /// In this run, each commit's last try.
    tried: Vec<Addition>,
    worktree: PathBuf,
    results: PathBuf,
    index: Option<Index>,
    remarks: Vec<String>,
}

/// While a commit is measured, the process's current folder is the worktree.
pub fn nightly(settings: NightlySettings, cancel: &Cancel, observer: &mut dyn Observer) -> Result<Night> {
    let mut nightly = Loop::new(settings, cancel, observer)?;
    if nightly.settings.current { nightly.measure_current() } else { nightly.cover() }
}

fn absolute(path: &Path) -> Result<PathBuf> {
    let whole = std::path::absolute(path).map_err(|error| Error::input(format!("{}: {error}", path.display())))?;
    require!(whole.to_str().is_some(), "the path {} is not UTF-8; work in another folder", whole.display());
    Ok(whole)
}

/// With no `..` and no link, also where its end does not exist yet. The path is absolute.
fn real_path(path: &Path) -> PathBuf {
    let mut real = PathBuf::new();
    for part in path.components() {
        match part {
            Component::ParentDir => _ = real.pop(),
            _ => real.push(part),
        }
        real = real.canonicalize().unwrap_or(real);
    }
    real
}

impl<'a> Loop<'a> {
    fn new(mut settings: NightlySettings, cancel: &'a Cancel, observer: &'a mut dyn Observer) -> Result<Self> {
        let began = Instant::now();
        require!(
            !settings.suite.resume && !settings.suite.schema,
            "nightly has no --resume or --schema; it always goes on from the history"
        );
        Scope { select: None, branch: None, trends: &settings.trends }.check()?;
        let git = Git::find(&settings.repo)?;
        let given_or_usual = |given: &Option<PathBuf>, name| {
            absolute(&given.clone().map_or_else(|| worktree::usual_folder(&git).map(|f| f.join(name)), Ok)?)
        };
        let worktree = given_or_usual(&settings.worktree, "worktree")?;
        let results = given_or_usual(&settings.suite.result_dir, "results")?;
        settings.publish.database.db = absolute(&settings.publish.database.db)?;
        for path in [&results, &settings.publish.database.db] {
            require!(
                !real_path(path).starts_with(real_path(&worktree)),
                "{} is in the worktree, where a checkout would delete it",
                path.display()
            );
        }
        let budget = settings.time_budget.map(|budget| budget.0);
        settings.suite.deadline = budget.map(|budget| began + budget - (budget / RESERVED_SHARE).min(LONGEST_RESERVE));
        settings.suite.moves = Some((git.0.clone(), worktree.clone()));
        let mut notes = Vec::new();
        let sources = find_sources(&settings.suite.paths, &mut notes)?;
        let texts: Vec<&str> = sources.iter().map(|Source { text, .. }| text.as_str()).collect();
        let setup = settings.setup.as_ref().map(|setup| &setup.0);
        let hash = short_hash(&serde_json::json!([texts, setup, settings.suite.select]).to_string());
        notes.extend(setup.is_none().then(|| {
            "there is no --setup: unless the engine runs from the worktree's files, every commit measures the same code".into()
        }));
        let suite = Suite::of(sources, &settings.suite, notes)?;
        suite.notes.iter().for_each(|note| observer.note(note));
        let runs = suite.steps.iter().filter(|step| step.will_run());
        let tests: HashSet<_> = runs.clone().map(|step| step.part.without_repeat(&step.part.name).into()).collect();
        require!(!tests.is_empty(), "every test would be skipped on this machine; see `tokpace suite --dry-run`");
        let names = |step: &Step| [&step.part.name, step.part.without_repeat(&step.part.name)].map(String::from);
        let selected = suite.steps.iter().filter(|step| step.is_selected).flat_map(names).collect();
        let recipe = Recipe { hash, tests, results: runs.map(|step| step.part.name.clone()).collect(), selected };
        let index = Index::named(&settings.publish.index)?;
        Ok(Self {
            settings,
            cancel,
            observer,
            git,
            suite,
            recipe,
            tried: Vec::new(),
            worktree,
            results,
            index,
            remarks: Vec::new(),
        })
    }

    /// The history, with all that the index knows. Unless it is to be kept, it is a copy in memory.
    fn history(&mut self, is_kept: bool) -> Result<Store> {
        let path = &self.settings.publish.database.db;
        let mut store = if is_kept { Store::create(path)? } else { Store::copy_of(path)? };
        let Some(index) = &self.index else { return Ok(store) };
        match pull(&mut store, index, &self.settings.publish.index) {
            Ok(words) => self.observer.step(&words),
            Err(error) => {
                self.observer.note(&format!("going on without the index's history: {error}"));
                self.remarks.push(format!("The index could not be read: {error}"));
            }
        }
        Ok(store)
    }

    /// A fault in the suite or a download is no commit's, so it shows before the first.
    fn get_ready(&mut self) -> Result<Worktree> {
        let worktree = Worktree::open(&self.git, &self.worktree)?;
        fetch_all(&self.suite.steps, self.observer)?;
        Ok(worktree)
    }

    fn measure_current(&mut self) -> Result<Night> {
        require!(
            !self.settings.suite.dry_run,
            "--current measures one commit; for its commands, see `tokpace suite --dry-run`"
        );
        let store = self.history(false)?;
        let history = store.snapshot()?;
        let commit = self.git.describe("HEAD")?;
        self.remarks.extend(
            self.git.has_uncommitted_changes().then(|| "The checkout's uncommitted changes were not measured".into()),
        );
        if history.commits.is_empty() {
            let path = self.settings.publish.database.db.display();
            self.remarks.push(format!("Nothing was compared: there is no history in {path}"));
        }
        let worktree = self.get_ready()?;
        self.observer.step(&format!("== {}", commit.in_words()));
        let (addition, results) = self
            .measure(&worktree, commit, false, &store)?
            .ok_or_else(|| Error::failed("it was stopped before the commit was measured"))?;
        let scope = Scope { select: None, branch: self.settings.branch.as_deref(), trends: &self.settings.trends };
        let comparison = CommitComparison::of(&addition, &history, scope, &|test| self.recipe.selected.contains(test))?;
        let gaps = comparison.gaps().allowing(self.settings.baseline.allow_missing_baseline);
        let has_failures =
            !addition.failures.is_empty() || results.iter().flat_map(|r| &r.rows).any(ResultRow::is_failure);
        let has_failures = has_failures || !gaps.is_empty();
        let has_regressions = comparison.has_regressions();
        let findings = NightFindings::Current { comparison, results };
        Ok(Night { findings, gaps, remarks: std::mem::take(&mut self.remarks), has_regressions, has_failures })
    }

    fn cover(&mut self) -> Result<Night> {
        let mut notes = Vec::new();
        let commits = Commits::list(&self.git, &self.settings, &mut notes)?;
        notes.iter().for_each(|note| self.observer.note(note));
        let mut store = self.history(!self.settings.suite.dry_run)?;
        commits.complete_in(&mut store, &self.git)?;
        if self.settings.suite.dry_run {
            return self.plan(&commits, &store);
        }
        let mut worktree = None;
        let mut published = None;
        let mut troubles = Vec::new();
        while let Some((place, tries)) = self.next(&commits, &store)? {
            let commit = commits.describe(&self.git, place)?;
            let began = Instant::now();
            let again = tries.map(|tries| format!(", try {}", tries + 1)).unwrap_or_default();
            let worktree = match &mut worktree {
                Some(worktree) => worktree,
                none => none.insert(self.get_ready()?),
            };
            self.observer.step(&format!("== {}{again}", commit.in_words()));
            let mut addition =
                match self.measure(worktree, commit.clone(), tries.is_some_and(|tries| tries > 0), &store) {
                    Ok(Some((addition, _))) => addition,
                    Ok(None) => {
                        troubles.extend(self.note_cut(&mut store, commit)?);
                        break;
                    }
                    Err(error) => {
                        self.observer.step(&format!("error: {error}"));
                        troubles.push(format!("The loop stopped, through no commit's fault: {error}"));
                        break;
                    }
                };
            addition.attempt = Some(Attempt {
                count: tries.unwrap_or(0) + 1,
                recipe: self.recipe.hash.clone(),
                took_s: Some(began.elapsed().as_secs_f64()),
                is_partial: self.settings.suite.select.is_some(),
                is_cut: false,
            });
            addition.replaces = self.settings.again && tries.is_none();
            self.record(&mut store, addition)?;
            // After one failure, the index is left alone until the end.
            if published.as_ref().is_none_or(Result::is_ok) {
                published = self.publish(&mut store);
            }
        }
        if !matches!(published, Some(Ok(()))) && self.cancel.exit_status().is_none() {
            published = self.publish(&mut store);
        }
        troubles.extend(published.and_then(Result::err).map(|error| format!("Publishing failed: {error}")));
        self.conclude(&commits, &store, troubles)
    }

    fn plan(&self, commits: &Commits, store: &Store) -> Result<Night> {
        let coverages = self.coverages(commits, &store.snapshot()?);
        let places = (0..coverages.len()).rev().filter(|&place| self.is_open(coverages[place]));
        let open =
            places.map(|place| Ok((commits.describe(&self.git, place)?, coverages[place]))).collect::<Result<_>>()?;
        let findings = NightFindings::Plan { open, commits: coverages.len(), worktree: self.worktree.clone() };
        Ok(Night { findings, gaps: Gaps::default(), remarks: Vec::new(), has_regressions: false, has_failures: false })
    }

    fn conclude(&self, commits: &Commits, store: &Store, troubles: Vec<String>) -> Result<Night> {
        let history = store.snapshot()?;
        let review = Review::of(&history, self.scope(commits))?;
        let gaps = review.gaps(&|test| self.recipe.selected.contains(test));
        let gaps = gaps.allowing(self.settings.baseline.allow_missing_baseline);
        let has_regressions = review.regressions().next().is_some();

        let coverages = self.coverages(commits, &history);
        let failed = self.tried.iter().filter(|addition| !addition.failures.is_empty()).count();
        let left = coverages.iter().filter(|coverage| self.is_open(**coverage)).count();
        let given_up = coverages.iter().filter(|&&coverage| coverage != Coverage::Measured).count() - left;
        let mut remarks = [&self.remarks[..], &troubles].concat();
        remarks.push(format!(
            "Of {} on {}: {} measured now, {failed} failed now, {left} left for next time.",
            counted(coverages.len(), "commit"),
            commits.branch,
            self.tried.len() - failed
        ));
        let some_wait = coverages.iter().any(|coverage| matches!(coverage, Coverage::New | Coverage::Cut));
        if some_wait && troubles.is_empty() && self.cancel.exit_status().is_none() {
            remarks.push("It stopped because of --time-budget.".into());
        }
        if failed > 0 {
            remarks.push(format!("The failed commits' logs are in {}.", self.results.display()));
        }
        if given_up > 0 {
            remarks.push(format!(
                "Given up: {}. A higher --retries, or --again, tries anew.",
                counted(given_up, "failed commit")
            ));
        }
        let has_failures = failed > 0 || !troubles.is_empty() || !gaps.is_empty();
        let findings = NightFindings::Covered { history, branch: commits.branch.clone() };
        Ok(Night { findings, gaps, remarks, has_regressions, has_failures })
    }

    /// A commit that had the whole budget to itself and did not end would do the same every night.
    fn note_cut(&self, store: &mut Store, commit: Commit) -> Result<Option<String>> {
        if !self.tried.is_empty() || self.cancel.exit_status().is_some() {
            return Ok(None);
        }
        let history = store.snapshot()?;
        let known = history.place_of(&commit.id).map(|place| history.commits[place].clone());
        let Known { commit, attempt, .. } = known.unwrap_or(Known { commit, ..Known::default() });
        store.write(|writer| {
            writer.put_commit(&commit)?;
            writer.put_attempt(&commit.id, &Attempt { is_cut: true, ..attempt })
        })?;
        Ok(Some(format!(
            "{} did not end within the whole --time-budget, and comes last next time. \
             Raise the budget or, if it hangs, give --time-limit",
            commit.in_words()
        )))
    }

    fn coverages(&self, commits: &Commits, history: &Snapshot) -> Vec<Coverage> {
        let mut coverages = commits.coverages(history, &self.recipe);
        for (coverage, id) in coverages.iter_mut().zip(&commits.ids) {
            if self.settings.again && self.try_at(id).is_none() {
                *coverage = Coverage::New;
            }
        }
        coverages
    }

    fn try_at(&self, id: &str) -> Option<&Addition> {
        self.tried.iter().find(|tried| id.starts_with(&tried.commit.id))
    }

    fn is_open(&self, coverage: Coverage) -> bool {
        match coverage {
            Coverage::New | Coverage::Cut => true,
            Coverage::Measured => false,
            Coverage::Failed(tries) => tries <= self.settings.retries,
        }
    }

    fn scope<'b>(&'b self, commits: &'b Commits) -> Scope<'b> {
        Scope { select: None, branch: Some(&commits.branch), trends: &self.settings.trends }
    }

    /// A commit's place, and for one that has failed, how often. Those come after all the new ones.
    fn next(&self, commits: &Commits, store: &Store) -> Result<Option<(usize, Option<u32>)>> {
        let history = store.snapshot()?;
        let coverages = self.coverages(commits, &history);
        let has_begun = !self.tried.is_empty();
        let good = history.commits.iter().rev().filter(|known| known.failures.is_empty());
        let longest_s = good.filter_map(|known| known.attempt.took_s).take(RECENT_COMMITS).fold(0.0, f64::max);
        // The first is always begun, or one slow night would end all later ones.
        let expected = Duration::try_from_secs_f64(longest_s.min(1e9)).ok().filter(|_| has_begun).unwrap_or_default();
        if self.cancel.exit_status().is_some()
            || self.settings.suite.deadline.is_some_and(|end| Instant::now() + expected >= end)
        {
            return Ok(None);
        }
        let is_new = |&place: &usize| coverages[place] == Coverage::New && self.try_at(&commits.ids[place]).is_none();
        let new: Vec<usize> = (0..coverages.len()).filter(is_new).collect();
        let tracks = commits.tracks(&Review::of(&history, self.scope(commits))?, &self.recipe.tests);
        // While everything fails, the fault may be an outage, which must not use up the tries.
        let works = self.tried.iter().any(|tried| tried.failures.is_empty());
        let failed = coverages.iter().enumerate().rev().filter_map(|(place, &coverage)| match coverage {
            Coverage::Failed(tries)
                if self.is_open(coverage) && (works || self.try_at(&commits.ids[place]).is_none()) =>
            {
                Some((place, Some(tries)))
            }
            _ => None,
        });
        let cut = coverages.iter().rposition(|&coverage| coverage == Coverage::Cut);
        let next = order::next(&new, coverages.len(), &tracks, self.settings.trends.min_change);
        Ok(next
            .map(|place| (place, None))
            .or(failed.min_by_key(|(_, tries)| *tries))
            .or(cut.map(|place| (place, None))))
    }

    /// `None` if a signal or the time budget cut it short, which is not the commit's failure.
    fn measure(
        &mut self,
        worktree: &Worktree,
        commit: Commit,
        resumes: bool,
        store: &Store,
    ) -> Result<Option<(Addition, Option<Collection>)>> {
        let ending = if self.settings.current { "-current" } else { "" };
        let folder = self.results.join(format!("{:.12}{ending}", commit.id));
        // A run that was killed may still be stopping what it had started.
        for earlier in self.results.read_dir().into_iter().flatten().flatten() {
            wait_for_writers(&earlier.path(), &mut |words| self.observer.step(words))?;
        }
        // A device that stayed in use would fail every commit from here on.
        if let Some(step) = self.suite.steps.iter().find(|step| step.will_run() && step.outline.launches) {
            wait_for_clean_devices(&step.settings()?, &mut Vec::new(), &mut |words| self.observer.step(words))?;
        }
        worktree.check_out(&commit.id)?;
        let _inside = worktree.enter()?;
        self.settings.suite.result_dir = Some(folder.clone());
        self.settings.suite.resume = resumes;
        let unbuilt = |steps: &[Step]| {
            let mut runs = steps.iter().filter(|step| step.will_run());
            runs.find_map(|step| step.settings().and_then(|settings| EngineCommand::check_installed(&settings)).err())
                .map(|error| error.to_string())
        };
        let ran = match self
            .set_up(&commit, &folder)?
            .map(|why| format!("--setup {why}"))
            .or_else(|| unbuilt(&self.suite.steps))
        {
            Some(why) => Err(Failure::whole(why)),
            None => {
                let ended = run_suite(&mut self.suite, &self.settings.suite, self.cancel, self.observer)?;
                self.remarks.extend(ended.collection.troubles.iter().cloned());
                Ok(ended.written.map(|()| ended.collection)?)
            }
        };
        let (addition, results) = match ran {
            Ok(results) => {
                let device = self.settings.publish.index.device.as_deref();
                (intake(&results, commit, device, self.settings.again, store)?, Some(results))
            }
            Err(failure) => (Addition { commit, failures: vec![failure], ..Addition::default() }, None),
        };
        let is_stopped = self.cancel.exit_status().is_some()
            || self.settings.suite.deadline.is_some_and(|end| Instant::now() >= end);
        Ok(Some((addition, results)).filter(|(addition, _)| addition.failures.is_empty() || !is_stopped))
    }

    /// Returns how it failed.
    fn set_up(&mut self, commit: &Commit, folder: &Path) -> Result<Option<String>> {
        let Some(line) = &self.settings.setup else { return Ok(None) };
        let log = folder.join(SETUP_LOG);
        self.observer.step(&format!("Setting up; its log is {}", log.display()));
        let start = || Script::start(&line.0, vec![("TOKPACE_COMMIT".into(), commit.id.clone())], &log);
        let (_cleanup, script) =
            self.cancel.with_cleanup(start, |script, cancel| drop(script.stop(&|| cancel.is_urgent())))?;
        let own_limit = Instant::now() + self.settings.setup_timeout.0;
        let failure = script.wait(self.settings.suite.deadline.map_or(own_limit, |end| end.min(own_limit)));
        script.stop(&|| self.cancel.is_urgent()).map(|()| failure)
    }

    fn record(&mut self, store: &mut Store, mut addition: Addition) -> Result<()> {
        let history = store.outline()?;
        // The history may know it by a shorter id.
        history
            .place_of(&addition.commit.id)
            .into_iter()
            .for_each(|at| addition.commit.id = history.commits[at].commit.id.clone());
        for note in new_series_notes(&addition, &history) {
            self.observer.note(&note);
            self.remarks.push(note);
        }
        store.write(|writer| writer.add(&addition))?;
        for Failure { test, reason } in &addition.failures {
            self.observer.step(&format!(
                "{} failed: {test}{}{reason}",
                addition.commit.short_id(),
                if test.is_empty() { "" } else { ": " }
            ));
        }
        self.tried.retain(|earlier| earlier.commit.id != addition.commit.id);
        self.tried.push(addition);
        Ok(())
    }

    fn publish(&mut self, store: &mut Store) -> Option<Result<()>> {
        let index = self.index.as_ref().filter(|_| !self.settings.no_publish)?;
        let outcome = publish(store, index, &self.settings.publish);
        self.observer.step(&outcome.clone().unwrap_or_else(|error| format!("error: {error}")));
        self.settings.publish.resend &= outcome.is_err();
        Some(outcome.map(drop))
    }
}
