//! `compare`: two servers in turn, or saved results.

use super::progress::Progress;
use super::study::{conduct, show};
use super::terminal::{FAILED, print, tell};
use crate::error::{Error, Result, require};
use crate::results::{Collection, Comparison, Conclusion, Findings, Made, ReadMode, SIDES, StudyPaths, make_room};
use crate::settings::{CompareFlags, RoundsSpec, RunSpec, StudySpec};
use crate::study::{StudyFolder, StudyJob, is_server};
use crate::words::printable;
use std::fs;
use std::path::{Path, PathBuf};

/// These mean something for a comparison of files too.
const FOR_FILES: [&str; 6] = ["json", "save-result", "result-dir", "result-filename", "strict", "disable-tqdm"];

pub fn run(flags: CompareFlags) -> Result<u8> {
    let CompareFlags { a, b, judging, rounds, limits, settings } = flags.clone();
    match (is_server(&a.0), is_server(&b.0)) {
        (false, false) => of_files(&flags),
        (true, true) => conduct(StudyJob::always_saved(
            StudySpec::Rounds(RoundsSpec { sides: [a, b], rounds, judging }),
            settings,
            limits,
        )?),
        _ => Err(Error::input(
            "one side is a server and the other is not; a URL starts with http, and a command has {port} in it",
        )),
    }
}

fn of_files(flags: &CompareFlags) -> Result<u8> {
    let names = [flags.a.0.clone(), flags.b.0.clone()];
    let baseline = Path::new(&names[0]);
    let is_empty = baseline.read_dir().is_ok_and(|mut files| files.next().is_none());
    let lacks_baseline = is_empty || (!baseline.exists() && !may_be_a_command(&names[0]));
    let is_gate = flags.judging.fail_over.is_some() || flags.judging.baseline.allow_missing_baseline;
    if lacks_baseline && is_gate {
        return first_run(flags);
    }
    check_are_files(&names, flags)?;

    let mut notes = Vec::new();
    let [a, b] =
        names.each_ref().map(|name| Collection::read(&[PathBuf::from(name)], ReadMode::FiguresOnly, &mut notes));
    notes.iter().for_each(|note| tell(format_args!("note: {}", printable(note))));
    let comparison = Comparison::of_files(names.clone(), &[a?, b?.into_newest_runs()], &flags.judging)?;
    let Some(conclusion) = Conclusion::of(Findings::Comparison(comparison)) else { return Ok(FAILED) };
    let output = &flags.settings.output;
    let saves = output.saves() || output.result_dir.is_some() || output.result_filename.is_some();
    let paths = saves.then(|| save(&conclusion, &names, &flags.settings)).transpose()?;
    show(&conclusion, paths.as_ref(), &flags.settings)
}

fn may_be_a_command(side: &str) -> bool {
    side.contains(' ')
}

fn check_are_files(names: &[String; 2], CompareFlags { settings, limits, .. }: &CompareFlags) -> Result<()> {
    for (side, name) in SIDES.iter().zip(names) {
        let exists = Path::new(name).exists();
        // A command may hold a secret, so it is not shown.
        require!(
            exists || !may_be_a_command(name),
            "{side} is no file, folder or URL; a command to launch has {{port}} in it"
        );
        require!(exists, "{side}, {name}, is no file, folder or URL");
    }
    let given = settings.given_flags();
    let idle = given.iter().map(|given| given.flag.name()).find(|name| !FOR_FILES.contains(name));
    let limit = limits.time_budget.map(|_| "time-budget").or(limits.max_load.map(|_| "max-load"));
    match idle.or(limit).or(limits.resume.then_some("resume")) {
        Some(name) => Err(Error::input(format!("--{name} is for measuring, and A and B are saved results"))),
        None => Ok(()),
    }
}

fn save(conclusion: &Conclusion, inputs: &[String; 2], settings: &RunSpec) -> Result<StudyPaths> {
    let mut folder = StudyFolder::choose(settings, "compare", false)?;
    let paths = folder.paths.clone();
    let is_an_input = inputs.iter().any(|name| fs::canonicalize(name).ok() == paths.json.canonicalize().ok());
    require!(!is_an_input, "the comparison would replace one of its results; choose another --result-filename");
    make_room(&paths.html, Made::Comparison)?.iter().for_each(|note| tell(format_args!("note: {note}")));
    let mut progress = Progress::default();
    folder.finish(conclusion, &mut progress)?;
    progress.pages.check().map(|()| paths)
}

/// With no baseline, B need only be sound.
fn first_run(CompareFlags { a, b, judging, settings, .. }: &CompareFlags) -> Result<u8> {
    let results = Collection::read(&[PathBuf::from(&b.0)], ReadMode::FiguresOnly, &mut Vec::new())?.into_newest_runs();
    if let Some(row) = results.rows.iter().find(|row| row.is_failure()) {
        return Err(Error::failed(printable(&format!("B's {} is {}", row.name(), row.in_one_line()))));
    } else if !judging.baseline.allow_missing_baseline {
        return Err(Error::failed(format!(
            "there is no baseline at {}; for a first run, give --allow-missing-baseline",
            a.0
        )));
    }
    tell(format_args!("note: there is no baseline at {}, so nothing was compared", a.0));
    print(if settings.output.json { "{\"tokpace\":{\"comparison\":null}}\n" } else { "" }).map(|_| 0)
}
