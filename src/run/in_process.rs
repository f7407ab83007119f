//! `--in-process`: vLLM's own benchmark under our supervision, and the reading of its result.

use super::event::Observer;
use super::finished::Finished;
use super::prepare::{Prepared, Reach, prepare};
use super::session::Session;
use super::vllm_bench::{self, Handover};
use super::watching::Watching;
use crate::analysis::{Confidence, HardwareUse, Offline, Summary, Throughput, Verdict};
use crate::error::{Result, require};
use crate::hub::read_small;
use crate::record::{Nanos, Run};
use crate::results::{AnalysedRun, Destination};
use crate::server::Launched;
use crate::settings::{Benchmark, DatasetName, RunSpec};
use serde_json::Value;
use std::path::Path;
use std::thread;
use std::time::{Duration, Instant};

const POLL: Duration = Duration::from_millis(50);
/// What Python's parser says of a flag that this version lacks.
const UNKNOWN_FLAGS: &str = "unrecognized arguments:";
const UNKNOWN_CHOICE: &str = "invalid choice";

pub fn run(session: &mut Session, mut settings: RunSpec, observer: &mut dyn Observer) -> Result<Finished> {
    vllm_bench::check(&settings)?;
    settings.dataset.files.no_stream = true;
    let prepared = prepare(&mut settings, Reach::None, observer)?;
    let handover = handover(session, &settings, &prepared)?;
    let mut lacking = Vec::new();
    let mut said = 0;
    let (figures, run) = loop {
        let engine = session.start(&handover.command(&settings, &lacking), &settings, observer)?;
        let watching = Watching::start(&settings, &prepared, Some(&engine), &mut session.notes)?;
        session.notes[said..].iter().for_each(|note| observer.note(note));
        said = session.notes.len();
        let waited = wait(session, &engine, &settings, &handover.result_file(), observer);
        let mut run = Run::default();
        watching.finish(&mut run, 0);
        let lines = engine.last_lines();
        let lacks_dataset = lines.iter().any(|line| line.contains("--dataset-name") && line.contains(UNKNOWN_CHOICE));
        require!(
            waited.is_ok() || !lacks_dataset,
            "this vLLM's own benchmark has no --dataset-name {} (sonnet went in 0.33); leave out --in-process",
            settings.dataset.dataset_name
        );
        let unknown =
            lines.iter().filter_map(|line| line.split_once(UNKNOWN_FLAGS)).flat_map(|(_, rest)| rest.split(' '));
        let unknown = vllm_bench::dispensable(unknown);
        if waited.is_ok() || unknown.is_empty() || !lacking.is_empty() {
            let figures = waited.and_then(|()| read_result(&handover.result_file(), settings.benchmark, &lines));
            break (
                figures.map_err(|why| engine.failure(&format!("`vllm bench {}` {why}", settings.benchmark.name())))?,
                run,
            );
        }
        observer.step(&format!("This vLLM has no {}; starting it again with its older flags", unknown.join(", ")));
        lacking = unknown;
    };
    let _save_before_exiting = session.cancel.defer();
    let outcome = outcome(session, settings, prepared, figures, run);
    let saved = outcome.settings.output.saves().then(|| Destination::save_alone(&outcome)).transpose();
    Ok(Finished { outcome, saved })
}

fn handover(session: &mut Session, settings: &RunSpec, prepared: &Prepared) -> Result<Handover> {
    let folder = session.temporary_folder()?;
    Handover::new(settings, prepared, &session.adapters, folder)
}

pub fn shown_command(session: &mut Session, settings: &RunSpec, prepared: &Prepared) -> Result<String> {
    vllm_bench::check(settings)?;
    Ok(handover(session, settings, prepared)?.command(settings, &[]).shown)
}

/// vLLM can hang on its way out, with its result written.
fn wait(
    session: &Session,
    engine: &Launched,
    settings: &RunSpec,
    result: &Path,
    observer: &mut dyn Observer,
) -> Result<(), String> {
    let mut said = Instant::now();
    let mut written = None;
    loop {
        match (engine.death(), engine.exit_status()) {
            (_, Some(status)) if status.success() => return Ok(()),
            (Some(death), _) => return Err(death),
            _ if result.exists()
                && written.get_or_insert_with(Instant::now).elapsed() > settings.launch.stop_timeout.0 + POLL =>
            {
                return Ok(());
            }
            _ if written.is_none() && session.is_out_of_time() => return Err("met its time limit".into()),
            _ => engine.say_progress(&mut said, &mut |words| observer.step(words)),
        }
        thread::sleep(POLL);
    }
}

fn read_result(file: &Path, benchmark: Benchmark, log: &[String]) -> Result<Offline, String> {
    let content = read_small(file).map_err(|_| "wrote no result")?;
    let result: Value =
        serde_json::from_slice(&content).map_err(|why| format!("wrote a result that is not JSON: {why}"))?;
    let time = |seconds: &Value| seconds.as_f64().filter(|seconds| (1e-9..1e9).contains(seconds)).map(Nanos::from_secs);
    // Its file has only the sum of prompt and output tokens.
    let printed = |label: &str| log.iter().rev().find_map(|line| line.split_once(label)?.1.trim().parse().ok());
    let figures = || match benchmark {
        Benchmark::Latency => {
            result["latencies"].as_array()?.iter().map(time).collect::<Option<_>>().map(Offline::Latency)
        }
        _ => Some(Offline::Throughput(Throughput {
            elapsed: time(&result["elapsed_time"])?,
            requests: result["num_requests"].as_u64()?,
            all_tokens: Some(result["total_num_tokens"].as_u64()?),
            input_tokens: printed("Total num prompt tokens:"),
            output_tokens: printed("Total num output tokens:"),
        })),
    };
    figures().ok_or_else(|| format!("wrote a result without the usual figures: {:.200}", result.to_string()))
}

fn outcome(session: &Session, settings: RunSpec, prepared: Prepared, figures: Offline, run: Run) -> AnalysedRun {
    let Prepared { mut setup, survey, plan, .. } = prepared;
    let dataset = &settings.dataset;
    // Only these give vLLM the lengths that they give us.
    let ratio = dataset.random.random_range_ratio;
    let same_lengths = match dataset.dataset_name {
        DatasetName::Random => ratio.input == 0.0 && ratio.output == 0.0,
        name => name == DatasetName::Sharegpt && plan.counted,
    };
    let planned_tokens = same_lengths && !settings.request.fans_out() && !plan.api.takes_messages();
    let planned_tokens = planned_tokens.then_some(survey.input.total + survey.output.total);
    let whole = run.facts.machine.as_ref().map(HardwareUse::of_whole);
    let summary = Summary { hardware: whole, ..Summary::of(&run, &settings) };
    let verdict = Verdict::of_engines_own(&figures, planned_tokens, &summary, &settings);
    // The plan's notes are of requests that vLLM did not send.
    setup.notes = session.notes.clone();
    session.describe(&mut setup);
    let confidence = Confidence::of(&run, &summary, Some(&figures), &settings);
    AnalysedRun {
        settings,
        setup,
        run,
        summary,
        offline: Some(figures),
        confidence,
        agentx: None,
        verdict,
        diagnosis: None,
    }
}
