//! `serve`, whose flags may also make it a sweep, a comparison, repeats, or one rank of a job.

use super::{compare, ranks, study};
use crate::error::{Result, require};
use crate::settings::{CompareFlags, ServeFlags, StudySpec, SweepSpec, parse};
use crate::study::StudyJob;

pub fn run(flags: ServeFlags) -> Result<u8> {
    let ServeFlags { settings, repeats, sweep, limits, ranks, compare } = flags;
    let has_loads = sweep.loads().is_some();
    require!(
        !ranks.distributed || (compare.is_empty() && !has_loads && !repeats.are_asked()),
        "--distributed makes one run; for several, start a job for each, with a --result-dir of its own"
    );
    require!(
        !ranks.distributed || settings.target.fitted.is_none(),
        "a prediction needs no ranks; leave out --distributed"
    );
    if let [a, b] = &compare[..] {
        require!(
            !has_loads && repeats.until_precision.is_none(),
            "--compare measures at one load, for --num-runs rounds"
        );
        let rounds = repeats.num_runs.map(|rounds| format!("--rounds={rounds}"));
        let its_own: CompareFlags = parse([&a.0, &b.0].into_iter().chain(&rounds).map(String::as_str))?;
        return compare::run(CompareFlags { limits, settings, ..its_own });
    }
    if has_loads {
        let spec = StudySpec::Sweep(SweepSpec { vary: None, points: sweep, repeats, sizes_points: false });
        return study::conduct(StudyJob { spec, base: settings.resolved_in_part()?, limits });
    }
    require!(
        sweep.sweep_num_prompts_factor.is_none()
            && sweep.sweep_summary_percentiles.is_empty()
            && sweep.cost_per_hour.is_none(),
        "that flag needs --sweep-request-rate or --sweep-max-concurrency, or `tokpace sweep`"
    );
    if ranks.distributed {
        return study::check_one_run(&limits).and_then(|()| ranks::serve(settings.resolved()?, &ranks));
    }
    let settings = settings.resolved()?;
    study::repeated(if repeats.are_asked() { settings } else { settings.saving_as_sglang_does() }, &repeats, limits)
}
