//! What the loop says at its end, or in place of running.

use super::commits::{Commits, Standing};
use super::{Loop, Night};
use crate::error::{Result, counted};
use crate::history::{Review, Store};
use crate::report::{Page, Table};

impl Loop<'_> {
    pub(super) fn plan(&self, commits: &Commits, store: &Store) -> Result<Night> {
        let standings = self.standings(commits, &store.snapshot()?);
        let open: Vec<usize> = (0..standings.len()).rev().filter(|&place| self.is_open(standings[place])).collect();
        let described = open.iter().map(|&place| commits.describe(&self.git, place)).collect::<Result<Vec<_>>>()?;
        let mut table = Table::new("To be measured", "");
        table.add("Commit", false, described.iter().map(|commit| Some(commit.in_words())));
        table.add(
            "State",
            false,
            open.iter().map(|&at| Some(if standings[at] == Standing::New { "new" } else { "tried before" }.into())),
        );
        let verdict = format!(
            "{} of {} commits are to be measured, in {}.",
            open.len(),
            standings.len(),
            self.worktree.display()
        );
        Ok(Night {
            page: Page::new("", verdict, vec![table], Vec::new()),
            results: None,
            has_regressions: false,
            has_failures: false,
        })
    }

    pub(super) fn conclude(&self, commits: &Commits, store: &Store, troubles: Vec<String>) -> Result<Night> {
        let history = store.snapshot()?;
        let (review, standings) = (Review::of(&history, self.scope(commits))?, self.standings(commits, &history));
        let failed = self.tried.iter().filter(|addition| !addition.failures.is_empty()).count();
        let left = standings.iter().filter(|standing| self.is_open(**standing)).count();
        let gaps = review.gaps(&|test| self.recipe.selected.contains(test));
        let gaps = gaps.allowing(self.settings.baseline.allow_missing_baseline);
        let mut page = review.check_page(&gaps);
        page.remarks.extend(self.remarks.iter().chain(&troubles).cloned());
        let counts =
            format!("{} measured now, {failed} failed now, {left} left for next time", self.tried.len() - failed);
        page.remarks.push(format!("Of {} on {}: {counts}.", counted(standings.len(), "commit"), commits.branch));
        let given_up = standings.iter().filter(|&&standing| standing != Standing::Measured && !self.is_open(standing));
        let waits = |standing: &Standing| matches!(standing, Standing::New | Standing::Cut);
        let is_out_of_time = standings.iter().any(waits) && troubles.is_empty() && self.cancel.exit_status().is_none();
        page.remarks.extend(is_out_of_time.then(|| "It stopped because of --time-budget.".into()));
        page.remarks
            .extend((failed > 0).then(|| format!("The failed commits' logs are in {}.", self.results.display())));
        page.remarks.extend(Some(given_up.count()).filter(|&count| count > 0).map(|count| {
            format!("Given up: {}. A higher --retries, or --again, tries anew.", counted(count, "failed commit"))
        }));
        let has_regressions = review.regressions().next().is_some();
        let has_failures = failed > 0 || !troubles.is_empty() || !gaps.is_empty();
        Ok(Night { page, results: None, has_regressions, has_failures })
    }
}
