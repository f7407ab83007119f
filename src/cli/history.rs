//! `history`, and `publish`.

use super::terminal::{FAILED, gate_status, print, print_json, tell};
use crate::error::{Error, Result, require};
use crate::history::{
    self, Addition, Commit, CommitComparison, Failure, Git, Index, Review, Scope, Snapshot, Store, commit_for, intake,
    new_series_notes, pattern, pull,
};
use crate::render::page_of_commit;
use crate::results::{Collection, Made, ReadMode, make_room, stream_atomically};
use crate::settings::{
    AcceptSettings, AddSettings, CheckSettings, CompareSettings, HistoryCommand, PublishSettings, Selection,
    ShowSettings,
};
use crate::words::{counted, printable};
use std::path::PathBuf;

pub fn run(command: HistoryCommand) -> Result<u8> {
    match command {
        HistoryCommand::Add(settings) => add(&settings),
        HistoryCommand::Show(settings) => show(&settings),
        HistoryCommand::Accept(settings) => accept(&settings),
        HistoryCommand::Check(settings) => check(&settings),
        HistoryCommand::Compare(settings) => compare(&settings),
        HistoryCommand::Pull(settings) => {
            let index = Index::required(&settings.index)?;
            let words = pull(&mut Store::create(&settings.database.db)?, &index, &settings.index)?;
            print(&format!("{words}.\n")).map(|_| 0)
        }
    }
}

fn check(CheckSettings { json, baseline, selection }: &CheckSettings) -> Result<u8> {
    let history = baseline_store(selection, baseline.allow_missing_baseline)?.snapshot()?;
    let review = review(&history, selection)?;
    let select = pattern(selection.select.as_deref())?;
    let gaps = review.gaps(&|test| select.is_match(test)).allowing(baseline.allow_missing_baseline);
    let page = review.check_page(&gaps);
    let mut facts = review.json(false);
    facts["not_judged"] = gaps.in_words().into();
    _ = print(&if *json { format!("{facts}\n") } else { page.text() })?;
    page.add_to_step_summary().map(|()| gate_status(review.regressions().next().is_some(), gaps.is_empty()))
}

fn compare(CompareSettings { json, paths, device, baseline, selection }: &CompareSettings) -> Result<u8> {
    let store = baseline_store(selection, baseline.allow_missing_baseline)?;
    let history = store.snapshot()?;
    let addition = read(paths, Commit::default(), device.as_deref(), false, &store)?;
    let comparison = CommitComparison::of(&addition, &history, scope(selection), &|_| true)?;
    let has_branch = selection.branch.as_deref().is_none_or(|name| history.branches().contains(&name));
    check_matched(has_branch && !comparison.is_empty(), &history, selection)?;
    let gaps = comparison.gaps().allowing(baseline.allow_missing_baseline);
    let page = page_of_commit(&comparison, &gaps);
    _ = if *json { print_json(&page.json())? } else { print(&page.text())? };
    let is_judged = gaps.is_empty() && addition.failures.is_empty();
    page.add_to_step_summary().map(|()| gate_status(comparison.has_regressions(), is_judged))
}

fn baseline_store(selection: &Selection, may_be_missing: bool) -> Result<Store> {
    let path = &selection.database.db;
    if !path.exists() && !may_be_missing {
        return Err(Error::failed(format!(
            "there is no history at {}; name it with --db, or for a first run give --allow-missing-baseline",
            path.display()
        )));
    }
    Store::open_or_empty(path)
}

pub fn publish(settings: &PublishSettings) -> Result<u8> {
    let index = Index::required(&settings.index)?;
    let words = history::publish(&mut Store::open(&settings.database.db)?, &index, settings)?;
    print(&format!("{words}.\n")).map(|_| 0)
}

fn say(notes: &[String]) {
    notes.iter().for_each(|note| tell(format_args!("note: {}", printable(note))));
}

fn scope(selection: &Selection) -> Scope<'_> {
    Scope { select: selection.select.as_deref(), branch: selection.branch.as_deref(), trends: &selection.trends }
}

fn review<'a>(history: &'a Snapshot, selection: &'a Selection) -> Result<Review<'a>> {
    let review = Review::of(history, scope(selection))?;
    check_matched(!review.trends.is_empty(), history, selection).map(|()| review)
}

/// A filter that lets nothing through must not pass for a clean bill.
fn check_matched(has_matches: bool, history: &Snapshot, selection: &Selection) -> Result<()> {
    let is_filtered = selection.select.is_some() || selection.branch.is_some() || !selection.trends.metric.is_empty();
    require!(
        !is_filtered || has_matches || history.commits.is_empty(),
        "nothing matches --select, --branch and --metric; the history's branches are: {}",
        printable(&history.branches().join(", "))
    );
    Ok(())
}

fn read(paths: &[PathBuf], commit: Commit, device: Option<&str>, replaces: bool, store: &Store) -> Result<Addition> {
    let mut notes = Vec::new();
    let collection = Collection::read(paths, ReadMode::ForHistory, &mut notes)?.into_newest_runs();
    say(&[notes, collection.troubles.clone()].concat());
    intake(&collection, commit, device, replaces, store)
}

fn add(settings: &AddSettings) -> Result<u8> {
    let path = &settings.database.db;
    let mut notes = Vec::new();
    // Wrong input must not leave an empty history behind.
    let earlier = Store::open_or_empty(path)?;
    let history = earlier.outline()?;
    let commit = commit_for(settings, &history, &mut notes)?;
    let failed = settings.failed.as_deref().filter(|reason| !reason.trim().is_empty());
    // What a failed job did not get to write must not cost it the results that it has.
    let mut is_readable = |path: &PathBuf| {
        let outcome = Collection::read(std::slice::from_ref(path), ReadMode::ForHistory, &mut Vec::new());
        outcome.map_err(|error| notes.push(error.to_string())).is_ok()
    };
    let paths = Vec::from_iter(settings.paths.iter().filter(|path| failed.is_none() || is_readable(path)).cloned());
    let mut addition = read(&paths, commit, settings.device.as_deref(), settings.again, &earlier)
        .map_err(|error| Error::input(format!("{error}. If the commit could not be measured, give --failed REASON")))?;
    addition.failures.extend(failed.map(Failure::whole));
    require!(
        !addition.measurements.is_empty() || !addition.failures.is_empty(),
        "there is nothing to add; name the results"
    );
    let mut store = Store::create(path)?;
    let (new, twin) = store.write(|writer| writer.add(&addition))?;
    let now = store.outline()?;
    let earlier = now.place_of(&addition.commit.id).and_then(|place| now.commits[place].failures.first());
    notes.extend(earlier.filter(|_| addition.failures.is_empty()).map(|failure| {
        format!("the commit stays failed ({}); --again takes these results for its whole truth", failure.in_words())
    }));
    notes.extend(new_series_notes(&addition, &history));
    notes.extend(twin.map(|twin| format!("the very same results are recorded for {twin}; are they this commit's?")));
    say(&notes);
    let all = addition.measurements.len();
    let suspect = addition.measurements.iter().filter(|(.., m)| m.is_suspect()).count();
    let mut words = format!("{}: {} added", addition.commit.in_words(), counted(new, "result"));
    words.extend((new < all).then(|| format!(", {} there already", all - new)));
    words.extend((suspect > 0).then(|| format!(", {suspect} marked as suspect")));
    words.extend(addition.failures.first().map(|_| ". The commit is recorded as failed:"));
    words.extend(addition.failures.iter().map(|failure| format!("\n  {}", failure.in_words())));
    print(&(words + "\n")).map(|_| if addition.failures.is_empty() { 0 } else { FAILED })
}

fn show(ShowSettings { output, json, selection }: &ShowSettings) -> Result<u8> {
    let history = Store::open(&selection.database.db)?.snapshot()?;
    let review = review(&history, selection)?;
    let path = output.clone().or((!json).then(|| selection.database.db.with_extension("html")));
    let is_history = |path: &PathBuf| path.canonicalize().ok() == selection.database.db.canonicalize().ok();
    require!(!path.as_ref().is_some_and(is_history), "the HTML would replace the history; choose another --output");
    _ = print(&if *json { format!("{}\n", review.json(true)) } else { review.show_page().text() })?;
    if let Some(path) = path {
        let _ = path.parent().map(std::fs::create_dir_all);
        if output.is_none() {
            say(&Vec::from_iter(make_room(&path, Made::HistoryPage)?));
        }
        stream_atomically(&path, |out| review.html(out))?;
        tell(format_args!("Wrote {}", path.display()));
    }
    Ok(0)
}

fn accept(AcceptSettings { commit, reason, undo, selection, .. }: &AcceptSettings) -> Result<u8> {
    let mut store = Store::open(&selection.database.db)?;
    let history = store.snapshot()?;
    // A filter would change how much evidence a regression needs, and so which there are.
    let whole = Review::of(&history, Scope { select: None, ..scope(selection) })?;
    let described =
        commit.iter().filter(|id| history.place_of(id).is_none()).find_map(|id| Git(".".into()).describe(id).ok());
    let commit = described.map(|commit| commit.id).or(commit.clone());
    let select = selection.select.as_deref();
    let acceptances = match undo {
        true => whole.withdrawals(commit.as_deref(), select)?,
        false => whole.acceptances(commit.as_deref(), select, reason)?,
    };
    store.write(|writer| acceptances.iter().try_for_each(|acceptance| writer.accept(acceptance)))?;
    let count = acceptances.iter().map(|acceptance| acceptance.covered.len()).sum::<usize>();
    let history = store.snapshot()?;
    let left = Review::of(&history, Scope { select: None, ..scope(selection) })?.regressions().count();
    let now = if *undo { "no longer accepted" } else { "accepted" };
    print(&format!("Figures whose regression is {now}: {count}. Still standing: {left}.\n")).map(|_| 0)
}
