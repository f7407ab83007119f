//! `sweep`, `capacity`, `compare`, and the flags that make several runs of a benchmark.

use super::progress::Progress;
use super::{FAILED, REGRESSION, benchmark, print, tell};
use crate::error::{Error, Result, printable, require};
use crate::experiment::{Cancel, Ended, Study, is_server};
use crate::report::{self, Collection, Comparison, Conclusion, Reading, StudyFiles, Tone};
use crate::settings::{self, CapacityFlags, CompareFlags, Limits, RepeatSettings, ServeFlags, Settings, SweepFlags};
use std::path::{Path, PathBuf};

/// These mean something for a comparison of files too.
const FOR_FILES: [&str; 5] = ["save-result", "result-dir", "result-filename", "strict", "disable-tqdm"];

pub fn serve(ServeFlags { settings, repeats, sweep, limits, ranks, compare }: ServeFlags) -> Result<u8> {
    require!(
        !ranks.distributed || (compare.is_empty() && sweep.loads().is_none() && !repeats.are_asked()),
        "--distributed makes one run; for several, start a job for each, with a --result-dir of its own"
    );
    if let [a, b] = &compare[..] {
        require!(
            sweep.loads().is_none() && repeats.until_precision.is_none(),
            "--compare measures at one load, for --num-runs rounds"
        );
        let mut words = settings.words(&[]);
        words.splice(1..1, repeats.num_runs.map(|rounds| format!("--rounds={rounds}")));
        let flags = settings::parse([&a.0, &b.0].into_iter().chain(&words[1..]).map(String::as_str))?;
        return self::compare(CompareFlags { limits, ..flags });
    } else if sweep.loads().is_some() {
        let settings = settings.resolved_in_part()?;
        return conduct("sweep", settings, limits, false, |study| study.sweep(&sweep, &repeats, None, false));
    }
    require!(
        sweep.sweep_num_prompts_factor.is_none()
            && sweep.sweep_summary_percentiles.is_empty()
            && sweep.cost_per_hour.is_none(),
        "that flag needs --sweep-request-rate or --sweep-max-concurrency, or `tokpace sweep`"
    );
    if ranks.distributed {
        return check_one_run(&limits).and_then(|()| super::ranks::serve(settings.resolved()?, &ranks));
    }
    repeated(settings.resolved()?, &repeats, limits)
}

pub fn repeated(settings: Settings, repeats: &RepeatSettings, limits: Limits) -> Result<u8> {
    if repeats.are_asked() {
        return conduct(settings.benchmark.name(), settings, limits, false, |study| study.repeat(repeats));
    }
    check_one_run(&limits).and_then(|()| benchmark::run(settings))
}

fn check_one_run(limits: &Limits) -> Result<()> {
    require!(
        limits.time_budget.is_none() && limits.max_load.is_none(),
        "--time-budget and --max-load are for several runs; one is bounded by its own flags, such as --num-prompts"
    );
    Ok(())
}

pub fn sweep(SweepFlags { vary, sweep, repeats, limits, settings }: SweepFlags) -> Result<u8> {
    let settings = saved(settings.resolved_in_part()?);
    conduct("sweep", settings, limits, false, |study| study.sweep(&sweep, &repeats, vary, true))
}

pub fn capacity(flags: CapacityFlags) -> Result<u8> {
    let settings = saved(flags.settings.clone().resolved_in_part()?);
    conduct("capacity", settings, flags.limits.clone(), false, |study| study.capacity(&flags))
}

pub fn compare(flags: CompareFlags) -> Result<u8> {
    let (names, settings) = ([flags.a.0.clone(), flags.b.0.clone()], &flags.settings);
    if names.iter().any(|side| is_server(side)) {
        require!(
            names.iter().all(|side| is_server(side)),
            "one side is a server and the other is not; a URL starts with http, and a command has {{port}} in it"
        );
        let settings = saved(settings.clone().resolved_in_part()?);
        return conduct("compare", settings, flags.limits.clone(), flags.json, |study| study.compare(&flags));
    }
    let hint = |name: &String| if name.contains(' ') { "; a command to launch has {port} in it" } else { "" };
    let is_empty = |name: &String| Path::new(name).read_dir().is_ok_and(|mut files| files.next().is_none());
    let lacks_baseline = is_empty(&names[0]) || (!Path::new(&names[0]).exists() && hint(&names[0]).is_empty());
    let is_gate = flags.judging.fail_over.is_some() || flags.judging.baseline.allow_missing_baseline;
    if lacks_baseline && is_gate {
        return first_run(&flags);
    }
    let missing = ["A", "B"].iter().zip(&names).find(|(_, name)| !Path::new(name).exists());
    if let Some((side, name)) = missing {
        let shown = if hint(name).is_empty() { format!(", {name},") } else { String::new() };
        return Err(Error::input(format!("{side}{shown} is no file, folder or URL{}", hint(name))));
    }
    let idle = settings.given_flags().into_iter().find(|given| !FOR_FILES.contains(&given.flag.name()));
    let limit = flags.limits.time_budget.map(|_| "time-budget").or(flags.limits.max_load.map(|_| "max-load"));
    if let Some(name) = idle.map(|given| given.flag.name()).or(limit) {
        return Err(Error::input(format!("--{name} is for measuring, and A and B are saved results")));
    }
    let mut notes = Vec::new();
    let [a, b] =
        names.each_ref().map(|name| Collection::read(&[PathBuf::from(name)], Reading::FiguresOnly, &mut notes));
    notes.iter().for_each(|note| tell(format_args!("note: {}", printable(note))));
    let (sides, output) = ([a?, b?.into_newest_runs()], &settings.output);
    let Some(conclusion) = Comparison::of_files(names.clone(), &sides, &flags.judging)?.conclusion()? else {
        return Ok(FAILED);
    };
    let saves = output.saves() || output.result_dir.is_some() || output.result_filename.is_some();
    let files = saves.then(|| StudyFiles::choose(output, "compare")).transpose()?;
    let is_an_input = |files: &StudyFiles| {
        names.iter().any(|name| std::fs::canonicalize(name).ok() == files.json.canonicalize().ok())
    };
    require!(
        !files.as_ref().is_some_and(is_an_input),
        "the comparison would replace one of its results; choose another --result-filename"
    );
    if let Some(files) = &files {
        files.make_room_for_page()?.iter().for_each(|note| tell(format_args!("note: {note}")));
        files.save(&conclusion)?;
    }
    show(&conclusion, files.as_ref(), flags.json, settings.metrics.strict)
}

/// With no baseline, B need only be sound.
fn first_run(CompareFlags { a, b, judging, json, .. }: &CompareFlags) -> Result<u8> {
    let results = Collection::read(&[PathBuf::from(&b.0)], Reading::FiguresOnly, &mut Vec::new())?.into_newest_runs();
    if let Some(row) = results.rows.iter().find(|row| row.is_failure()) {
        return Err(Error::failed(printable(&format!("B's {} is {}", row.name(), report::one_line(row)))));
    } else if !judging.baseline.allow_missing_baseline {
        return Err(Error::failed(format!(
            "there is no baseline at {}; for a first run, give --allow-missing-baseline",
            a.0
        )));
    }
    tell(format_args!("note: there is no baseline at {}, so nothing was compared", a.0));
    print(if *json { "{\"tokpace\":{\"comparison\":null}}\n" } else { "" }).map(|_| 0)
}

fn saved(mut settings: Settings) -> Settings {
    settings.output.save_result = true;
    settings
}

fn conduct(
    kind: &str,
    settings: Settings,
    limits: Limits,
    as_json: bool,
    work: impl FnOnce(&mut Study) -> Result<()>,
) -> Result<u8> {
    let (cancel, is_strict) = (Cancel::on_signals()?, settings.metrics.strict);
    let mut progress = Progress::for_several(settings.output.disable_tqdm);
    let mut study = Study::new(kind, settings, limits, &cancel, &mut progress)?;
    let outcome = work(&mut study);
    let Ended { conclusion, files, errors } = study.end(outcome);
    let shown = conclusion.map_or(Ok(0), |conclusion| show(&conclusion, files.as_ref(), as_json, is_strict));
    let failure = errors.into_iter().chain(shown.clone().err()).map(super::fail).max();
    Ok(cancel.exit_status().or(failure).unwrap_or(shown.unwrap_or(FAILED)))
}

fn show(conclusion: &Conclusion, files: Option<&StudyFiles>, as_json: bool, is_strict: bool) -> Result<u8> {
    // Scripts that read one run's lines from the console still find them after repeats.
    let run = conclusion.result.as_ref().filter(|_| conclusion.key == "repeats").map(|run| run.console.as_str());
    _ = print(&match as_json {
        true => format!("{}\n", conclusion.json()?),
        false => format!("{}\n{}", run.unwrap_or_default(), conclusion.page.text()),
    })?;
    files.iter().for_each(|files| tell(format_args!("Saved {} and {}", files.json.display(), files.html.display())));
    conclusion.page.add_to_step_summary()?;
    Ok(match conclusion.tone {
        _ if conclusion.is_regression => REGRESSION,
        _ if conclusion.is_open => FAILED,
        Tone::Bad => FAILED,
        Tone::Doubtful if is_strict => FAILED,
        _ => 0,
    })
}
