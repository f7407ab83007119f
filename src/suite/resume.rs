//! Sets a folder up for a run: keeps what is finished, if asked, and moves the rest out of the way.

use super::folder::Folder;
use super::slo::Rule;
use super::steps::Step;
use crate::error::{Result, printable};
use crate::experiment::command_line;
use crate::report::{Conditions, Entry, Row, Saved, State};
use std::collections::{HashMap, HashSet};

/// A row for each step that is part of the folder from now on. `earlier` are the entries of its ledger.
pub fn opening_rows(
    folder: &Folder,
    steps: &[Step],
    earlier: &[Entry],
    resumes: bool,
    notes: &mut Vec<String>,
) -> Result<Vec<Option<Row>>> {
    steps.iter().filter(|step| step.is_selected).try_for_each(|step| folder.check_is_free(&step.stem))?;
    let entries: HashMap<&str, &Entry> = earlier.iter().map(|entry| (entry.stem.as_str(), entry)).collect();
    // A kill can come between a result's saving and its move.
    earlier.iter().try_for_each(|entry| folder.settle(&entry.stem, &mut Vec::new()).map(drop))?;
    let (mut rows, mut kept) = (Vec::new(), HashSet::new());
    for step in steps {
        let old = entries.get(step.stem.as_str()).filter(|_| resumes);
        let entry = Entry { part: step.part.clone(), stem: step.stem.clone(), ..Entry::default() };
        let mut row = Row { entry, ..Row::default() };
        let result = resumes.then(|| folder.result(&step.stem, notes)).flatten();
        if let Some(saved) = result.filter(|saved| is_current(step, saved, notes)) {
            row.entry.part = saved.suite_part().unwrap_or(row.entry.part);
            (row.entry.took_s, row.entry.log) = old.map(|old| (old.took_s, old.log.clone())).unwrap_or_default();
            step.judge(&mut row, saved);
            kept.insert(&step.stem);
        } else if let Some(old) = old.filter(|old| !step.is_selected && old.state != State::Done) {
            row.entry = (*old).clone();
            kept.insert(&step.stem);
        } else if !step.is_selected {
            row.entry.reason = Some("it was not selected, and its earlier result is out of date".into());
        } else if let Some(why) = &step.skip {
            (row.entry.state, row.entry.reason) = (State::Skipped, Some(why.clone()));
        }
        rows.push(Some(row).filter(|_| step.is_selected || old.is_some() || kept.contains(&step.stem)));
    }
    let selected = steps.iter().filter(|step| step.is_selected).map(|step| &step.stem);
    let stems = earlier.iter().map(|entry| &entry.stem).chain(selected);
    stems.filter(|stem| !kept.contains(stem)).try_for_each(|stem| folder.set_aside(stem))?;
    if !resumes {
        folder.set_reports_aside()?;
    }
    Ok(rows)
}

/// A skipped step has only the first part of its fingerprint.
fn is_current(step: &Step, saved: &Saved, notes: &mut Vec<String>) -> bool {
    let Some(part) = saved.suite_part() else { return false };
    if part.fingerprint.starts_with(&step.part.fingerprint) {
        let new_rule = step.slo.iter().find(|rule| rule.is_new_to(saved));
        let note = |rule: &Rule| format!("{} is not kept: it lacks the figure of {}", step.part.name, rule.as_written);
        notes.extend(new_rule.map(|rule| printable(&note(rule))));
        return new_rule.is_none();
    }
    let now = step.settings().map(|settings| command_line(&settings));
    let (then, now) = (saved.text("/command").unwrap_or_default(), now.unwrap_or_default());
    let only_in = |line: &str, other: &str| {
        let flags = line.split(" --").filter(|flag| other.split(" --").all(|its| its != *flag));
        flags.map(|flag| format!("--{flag}")).reduce(|all, flag| format!("{all} {flag}"))
    };
    let what = match (only_in(&then, &now), only_in(&now, &then)) {
        (None, None) => "its prompts, its engine's size or a starred value has changed".into(),
        (then, now) => {
            let [then, now] = [then, now].map(|flags| flags.unwrap_or_else(|| "nothing".into()));
            format!("its settings have changed, from {then} to {now}")
        }
    };
    notes.push(printable(&format!("{} is not kept: {what}", step.part.name)));
    false
}

/// What has changed between a result that was kept and a new one, although both were asked of the same server.
pub fn other_server(kept: &Saved, new: &Saved) -> Option<String> {
    let are_same = |names: &str| {
        names.split(' ').all(|name| kept.ours(&format!("/settings/{name}")) == new.ours(&format!("/settings/{name}")))
    };
    let is_launched = !new.ours("/engine").is_null();
    if !are_same("engine engine_path launch") || (!is_launched && kept.ours("/server/urls") != new.ours("/server/urls"))
    {
        return None;
    }
    // An engine's flags may choose its model.
    let asks_for_same_model = are_same("model served_model_name engine_flags engine_env");
    let [then, now] = [kept, new].map(|saved| {
        let mut found = Conditions::default();
        found.set("model", saved.model().filter(|_| asks_for_same_model));
        found.set("engine", saved.text("/server/owned_by"));
        found.set("version", saved.text("/server/version"));
        found
    });
    then.differences(&now).into_iter().reduce(|all, one| format!("{all}; {one}"))
}
