//! Sets a folder up for a run: keeps what is finished, if asked, and moves the rest out of the way.

use super::folder::Folder;
use super::slo::Rule;
use super::steps::Step;
use crate::error::Result;
use crate::results::{Entry, ResultRow, RunResult, State};
use crate::run::command_line;
use crate::settings::TestKind;
use crate::words::printable;
use std::collections::{HashMap, HashSet};

/// A row for each step that is part of the folder from now on. `earlier` are the entries of its state.
pub fn opening_rows(
    folder: &Folder,
    steps: &[Step],
    earlier: &[Entry],
    resumes: bool,
    notes: &mut Vec<String>,
) -> Result<Vec<Option<ResultRow>>> {
    steps.iter().filter(|step| step.is_selected).try_for_each(|step| folder.check_is_free(&step.stem))?;
    let entries: HashMap<&str, &Entry> = earlier.iter().map(|entry| (entry.stem.as_str(), entry)).collect();
    earlier.iter().try_for_each(|entry| folder.settle_after_a_kill(&entry.stem))?;
    let mut rows = Vec::new();
    let mut kept = HashSet::new();
    for step in steps {
        let old = entries.get(step.stem.as_str()).filter(|_| resumes);
        let mut row = ResultRow::new(step.part.clone(), step.stem.clone());
        let result = resumes.then(|| folder.result(&step.stem, notes)).flatten();
        if let Some(result) = result.filter(|result| is_current(step, result, notes)) {
            row.entry.part = result.suite_part().cloned().unwrap_or(row.entry.part);
            (row.entry.took_s, row.entry.log) = old.map(|old| (old.took_s, old.log.clone())).unwrap_or_default();
            step.judge(&mut row, result.into());
            kept.insert(&step.stem);
        } else if let Some(old) = old.filter(|old| !step.is_selected && old.state != State::Done) {
            row.entry = (*old).clone();
            kept.insert(&step.stem);
        } else if !step.is_selected {
            row.entry.reason = Some("it was not selected, and its earlier result is out of date".into());
        } else if let Some(why) = &step.skip {
            row.end_as(State::Skipped, Some(why.clone()));
        }
        rows.push(Some(row).filter(|_| step.is_selected || old.is_some() || kept.contains(&step.stem)));
    }
    let selected = steps.iter().filter(|step| step.is_selected).map(|step| &step.stem);
    for stem in earlier.iter().map(|entry| &entry.stem).chain(selected).filter(|stem| !kept.contains(stem)) {
        if resumes && folder.has_unfinished_study(stem) {
            folder.set_aside_all_but_runs(stem)?
        } else {
            folder.set_aside(stem)?
        }
    }
    if !resumes {
        folder.set_reports_aside()?;
    }
    Ok(rows)
}

/// A skipped step has only the first part of its fingerprint.
fn is_current(step: &Step, result: &RunResult, notes: &mut Vec<String>) -> bool {
    let Some(part) = result.suite_part() else { return false };
    if part.fingerprint.starts_with(&step.part.fingerprint) {
        let new_rule = step.slo.iter().find(|rule| rule.is_new_to(result));
        let note = |rule: &Rule| format!("{} is not kept: it lacks the figure of {}", step.part.name, rule.as_written);
        notes.extend(new_rule.map(|rule| printable(&note(rule))));
        return new_rule.is_none();
    }
    if step.outline.kind != TestKind::Run(result.benchmark) {
        notes.push(printable(&format!("{} is not kept: its settings or its prompts have changed", step.part.name)));
        return false;
    }
    let then = result.command().unwrap_or_default();
    let now = step.settings().map(|settings| command_line(&settings)).unwrap_or_default();
    let only_in = |line: &str, other: &str| {
        let flags = line.split(" --").filter(|flag| other.split(" --").all(|its| its != *flag));
        flags.map(|flag| format!("--{flag}")).reduce(|all, flag| format!("{all} {flag}"))
    };
    let what = match (only_in(then, &now), only_in(&now, then)) {
        (None, None) => "its prompts, its engine's size or a starred value has changed".into(),
        (then, now) => {
            let [then, now] = [then, now].map(|flags| flags.unwrap_or_else(|| "nothing".into()));
            format!("its settings have changed, from {then} to {now}")
        }
    };
    notes.push(printable(&format!("{} is not kept: {what}", step.part.name)));
    false
}
