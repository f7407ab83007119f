//! Lets regressions stand, and takes that back.

use super::entries::Acceptance;
use super::trends::{FoundChange, Kind, Review, pattern};
use crate::error::{Error, Result, require};
use std::collections::BTreeMap;

impl Review<'_> {
    /// For the regressions that the commit may have caused, or with none for all that stand.
    pub fn acceptances(&self, commit: Option<&str>, select: Option<&str>, reason: &str) -> Result<Vec<Acceptance>> {
        let is_meant = |kind| kind < Kind::Accepted || (kind == Kind::Accepted && commit.is_some());
        let mut all = self.covering(commit, select, is_meant)?;
        let hint = self.regressions().next().map(|finding| format!("; one stands {}", self.culprit(finding)));
        require!(
            !all.is_empty() || commit.is_none(),
            "no regression stands at that commit{}",
            hint.unwrap_or_default()
        );
        let withdrawals = self.history.acceptances.iter().filter(|earlier| earlier.is_withdrawal);
        let turn = withdrawals.filter_map(|earlier| earlier.turn).max().map(|turn| turn.saturating_add(1));
        all.iter_mut().for_each(|acceptance| (acceptance.reason, acceptance.turn) = (reason.into(), turn));
        Ok(all)
    }

    /// The same, for those that were accepted.
    pub fn withdrawals(&self, commit: Option<&str>, select: Option<&str>) -> Result<Vec<Acceptance>> {
        let mut all = self.covering(commit, select, |kind| kind == Kind::Accepted)?;
        require!(!all.is_empty(), "no accepted regression stands there; `history show` lists them");
        let turn =
            self.history.acceptances.iter().filter_map(|earlier| earlier.turn).max().unwrap_or(0).saturating_add(1);
        all.iter_mut().for_each(|acceptance| (acceptance.is_withdrawal, acceptance.turn) = (true, Some(turn)));
        Ok(all)
    }

    /// One for each commit that has such findings.
    fn covering(
        &self,
        commit: Option<&str>,
        select: Option<&str>,
        is_meant: impl Fn(Kind) -> bool,
    ) -> Result<Vec<Acceptance>> {
        let named = commit.map(|id| self.place_named(id)).transpose()?;
        let tests = pattern(select)?;
        let may_be_its =
            |finding: &&FoundChange| named.is_none_or(|place| finding.after < place && place <= finding.last);
        let mut by_commit = BTreeMap::<[usize; 2], Vec<String>>::new();
        for finding in self.findings.iter().filter(|finding| is_meant(finding.kind)).filter(may_be_its) {
            let trend = &self.trends[finding.trend];
            let place = named.unwrap_or(finding.likeliest);
            if let Some(before) = self.before(trend, place).filter(|_| tests.is_match(&trend.series.test)) {
                by_commit.entry([before, place]).or_default().push(trend.key());
            }
        }
        let acceptance = |([before, place], covered): ([usize; 2], _)| Acceptance {
            after: self.commit(before).id.clone(),
            commit: self.commit(place).id.clone(),
            select: select.map(String::from),
            covered,
            ..Acceptance::default()
        };
        Ok(by_commit.into_iter().map(acceptance).collect())
    }

    /// By its id, or a start of four or more characters that only one has.
    fn place_named(&self, id: &str) -> Result<usize> {
        let commits = self.history.commits.iter().enumerate();
        let starts = commits.filter(|(_, known)| id.len() >= 4 && known.commit.id.starts_with(id));
        let only = <[_; 1]>::try_from(Vec::from_iter(starts)).ok().map(|[(place, _)]| place);
        self.history.place_of(id).or(only).ok_or_else(|| Error::input(format!("the history has no one commit {id}")))
    }
}
