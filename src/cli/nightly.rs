//! `nightly`.

use super::progress::Progress;
use super::terminal::{fail, gate_status, print, print_json};
use crate::error::Result;
use crate::history::{Commit, Review, Scope};
use crate::nightly::{Coverage, NightFindings, nightly};
use crate::render::{Page, Table, add_to_step_summary, json_of, page_of_commit, text};
use crate::run::Cancel;
use crate::settings::NightlySettings;
use std::path::Path;

pub fn run(settings: NightlySettings) -> Result<u8> {
    let cancel = Cancel::on_signals()?;
    let mut progress = Progress::for_several(settings.suite.disable_tqdm);
    let as_json = settings.suite.json;
    let trends = settings.trends.clone();
    let night = match nightly(settings, &cancel, &mut progress) {
        Ok(night) => night,
        Err(error) => {
            let status = fail(error);
            return Ok(cancel.exit_status().unwrap_or(status));
        }
    };
    let (mut page, results) = match &night.findings {
        NightFindings::Plan { open, commits, worktree } => {
            return print(&plan(open, *commits, worktree).text()).map(|_| 0);
        }
        NightFindings::Current { comparison, results } => (page_of_commit(comparison, &night.gaps), results.as_ref()),
        NightFindings::Covered { history, branch } => {
            let scope = Scope { select: None, branch: Some(branch), trends: &trends };
            (Review::of(history, scope)?.check_page(&night.gaps), None)
        }
    };
    page.remarks.extend(night.remarks.iter().cloned());
    if as_json {
        let mut json = page.json();
        json["suite"] = results.map(json_of).into();
        _ = print_json(&json)?;
    } else {
        let report = results.map(|results| text(results) + "\n").unwrap_or_default();
        _ = print(&(report + &page.text()))?;
    }
    page.add_to_step_summary()?;
    results.into_iter().try_for_each(add_to_step_summary)?;
    let is_written = progress.pages.check().map_err(fail).is_ok();
    Ok(cancel.exit_status().unwrap_or(gate_status(night.has_regressions, is_written && !night.has_failures)))
}

fn plan(open: &[(Commit, Coverage)], commits: usize, worktree: &Path) -> Page {
    let state = |coverage: Coverage| if coverage == Coverage::New { "new" } else { "tried before" };
    let mut table = Table::new("To be measured", "");
    table.add("Commit", false, open.iter().map(|(commit, _)| Some(commit.in_words())));
    table.add("State", false, open.iter().map(|(_, coverage)| Some(state(*coverage).into())));
    let verdict = format!("{} of {commits} commits are to be measured, in {}.", open.len(), worktree.display());
    Page::new("", verdict, vec![table], Vec::new())
}
