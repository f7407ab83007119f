//! `sweep`, `capacity`, and the flags that make several runs of a benchmark.

use super::benchmark;
use super::progress::Progress;
use super::terminal::{FAILED, fail, gate_status, print, tell};
use crate::error::{Result, require};
use crate::render::{page_of_study, planned_study};
use crate::results::{Conclusion, Gate, StudyPaths, Trust};
use crate::run::Cancel;
use crate::settings::{Limits, RepeatSettings, RunSpec, StudySpec};
use crate::study::{FinishedStudy, StudyJob};
use std::collections::HashMap;

pub fn repeated(settings: RunSpec, repeats: &RepeatSettings, limits: Limits) -> Result<u8> {
    if repeats.are_asked() {
        return conduct(StudyJob { spec: StudySpec::Repeats(repeats.clone()), base: settings, limits });
    }
    check_one_run(&limits).and_then(|()| benchmark::run(settings))
}

pub fn check_one_run(limits: &Limits) -> Result<()> {
    require!(
        limits.time_budget.is_none() && limits.max_load.is_none(),
        "--time-budget and --max-load are for several runs; one is bounded by its own flags, such as --num-prompts"
    );
    require!(!limits.resume, "--resume is for several runs; `tokpace merge` gives the figures of one that was killed");
    Ok(())
}

pub fn conduct(job: StudyJob) -> Result<u8> {
    if job.base.output.dry_run {
        return dry_run(&job);
    }
    let cancel = Cancel::on_signals()?;
    let mut progress = Progress::for_several(job.base.output.disable_tqdm);
    progress.summaries = (matches!(job.spec, StudySpec::Repeats(_)) && !job.base.output.json).then(HashMap::new);
    let FinishedStudy { conclusion, paths, mut errors } = job.run(&cancel, &mut progress)?;
    errors.extend(progress.pages.check().err());

    let shown = conclusion.map_or(Ok(0), |conclusion| {
        // Scripts that read one run's lines from the console still find them after repeats.
        let summary =
            conclusion.representative().and_then(|run| progress.summaries.as_ref()?.get(&run.named.part.name));
        summary.into_iter().try_for_each(|summary| print(summary).map(drop))?;
        show(&conclusion, paths.as_ref(), &job.base)
    });
    let failure = errors.into_iter().chain(shown.clone().err()).map(fail).max();
    Ok(cancel.exit_status().or(failure).unwrap_or(shown.unwrap_or(FAILED)))
}

fn dry_run(job: &StudyJob) -> Result<u8> {
    let study = job.study()?;
    let outline = study.outline()?;
    tell(study.planner().announcement(&outline.forecast));
    print(&planned_study(&study.foreseen()?, &outline)).map(|_| 0)
}

pub fn show(conclusion: &Conclusion, paths: Option<&StudyPaths>, settings: &RunSpec) -> Result<u8> {
    let page = page_of_study(conclusion);
    _ = print(&if settings.output.json {
        format!("{}\n", conclusion.json(None)?)
    } else {
        format!("\n{}", page.text())
    })?;
    paths.iter().for_each(|paths| tell(format_args!("Saved {} and {}", paths.json.display(), paths.html.display())));
    page.add_to_step_summary()?;
    let worst_to_pass = if settings.metrics.strict { Trust::Valid } else { Trust::Suspect };
    let is_judged = conclusion.gate() != Some(Gate::Open) && conclusion.statement.trust <= worst_to_pass;
    Ok(gate_status(conclusion.gate() == Some(Gate::Shown), is_judged))
}
