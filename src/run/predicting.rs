//! A run in simulated time: on a fitted model, or on any other simulated server.

use super::event::Observer;
use super::finished::Finished;
use super::hope::Hope;
use super::prepare::{Prepared, Reach, prepare};
use super::session::Session;
use crate::error::{Result, require};
use crate::load::play_out;
use crate::record::{CutShort, Prediction, RecordWriter, Records, Run};
use crate::results::{AnalysedRun, Destination, FittedEngine, ProbedServer, ServerSetup, TokenizerSource, setup_json};
use crate::settings::{DatasetName, RunSpec};
use crate::sim::{ModelEngine, Serving};
use std::ops::ControlFlow;
use std::path::Path;

pub fn run(session: &Session, mut settings: RunSpec, path: &Path, observer: &mut dyn Observer) -> Result<Finished> {
    let fitted = FittedEngine::read(path)?;
    let mut prepared = prepare_for(&fitted.of, &mut settings, observer)?;
    prepared.setup.notes.iter().for_each(|note| observer.note(note));
    session.describe(&mut prepared.setup);

    let mut engine = ModelEngine::new(&fitted.model);
    if let Some(priming) = prepared.plan.priming() {
        play_out(&priming, &mut engine, |_| ControlFlow::Continue(()));
        engine.begin_anew();
    }
    let _save_before_exiting = session.cancel.defer();
    let claim = || Destination::claim(&settings, &prepared.setup, &setup_json(&settings, &prepared.setup));
    let mut files = settings.output.saves().then(claim).transpose()?;
    let mut run = play(session, &settings, &prepared, &mut engine, files.as_mut().map(|(_, writer)| writer));
    let beyond_probes = fitted.beyond_probes(engine.sizes());
    run.facts.prediction = Some(Prediction { fitted: path.display().to_string(), error: fitted.error, beyond_probes });
    let outcome = AnalysedRun::of(settings, prepared.setup, run);
    let saved = files.map(|(destination, records)| destination.save(&outcome, records));
    Ok(Finished { outcome, saved: saved.transpose() })
}

/// The plan as the fitted server would have got it.
pub fn prepare_for(probed: &ProbedServer, settings: &mut RunSpec, observer: &mut dyn Observer) -> Result<Prepared> {
    let dataset = &settings.dataset;
    // Made-up prompts have just the lengths that are asked for.
    let has_text = !dataset.has_random_text() || dataset.dataset_name == DatasetName::Agents;
    let has_own = matches!(probed.tokenizer.source, TokenizerSource::File | TokenizerSource::Hub);
    let mut aimed = settings.clone();
    aimed.tokenizer.tokenizer =
        aimed.tokenizer.tokenizer.or(probed.tokenizer.name.clone().filter(|_| has_text && has_own));
    aimed.target.model.get_or_insert(probed.model_id.clone());
    let mut prepared = prepare(&mut aimed, Reach::Modelled { context_tokens: probed.server.context_tokens }, observer)?;
    if aimed.dataset.has_random_text() != settings.dataset.has_random_text() {
        settings.take_text_as_random();
    }
    require!(
        !prepared.survey.has_media,
        "the model knows nothing of images, audio or video, so they cannot be predicted"
    );
    if settings.request.api().takes_messages() {
        prepared.plan.template_tokens = probed.template_tokens;
    }
    let setup = &mut prepared.setup;
    setup.simulated = probed.simulated;
    setup.server = ServerSetup { urls: Vec::new(), proxy: None, ..probed.server.clone() };
    if !settings.request.ignores_eos() {
        setup.notes.push("each reply is taken to reach its length limit, as with --ignore-eos".into());
    }
    Ok(prepared)
}

fn play(
    session: &Session,
    settings: &RunSpec,
    prepared: &Prepared,
    server: &mut dyn Serving,
    mut writer: Option<&mut RecordWriter>,
) -> Run {
    let mut records = Records::new(settings.output.save_detailed);
    let mut hope = Hope::new(&prepared.plan, &prepared.survey, session.attainment());
    let mut cut_short = None;
    let mut facts = play_out(&prepared.plan, server, |record| {
        writer.iter_mut().for_each(|writer| writer.append(&record));
        hope.count(records.push(&record), settings);
        cut_short = cut_short.or(match () {
            () if session.cancel.exit_status().is_some() => Some(CutShort::Interrupted),
            () if session.is_out_of_time() => Some(CutShort::TimeLimit),
            () => hope.is_lost().then_some(CutShort::Hopeless),
        });
        if cut_short.is_some() { ControlFlow::Break(()) } else { ControlFlow::Continue(()) }
    });
    facts.cut_short = cut_short;
    facts.offered_for.take_if(|_| cut_short.is_some());
    records.put_in_plan_order();
    let mut run = Run { records, facts };
    prepared.note_what_was_offered(&mut run);
    run
}

/// As if that server had been measured.
#[cfg(feature = "internals")]
pub fn simulate(mut settings: RunSpec, attainment: Option<f64>, server: &mut dyn Serving) -> Result<AnalysedRun> {
    let mut session = Session::new(&super::Cancel::default());
    session.context = Some(super::RunContext { attainment, ..Default::default() });
    let prepared = prepare_for(&ProbedServer::default(), &mut settings, &mut super::Notes::default())?;
    let run = play(&session, &settings, &prepared, server, None);
    Ok(AnalysedRun::of(settings, prepared.setup, run))
}
