//! All that comes before the first server: downloads, the remaining checks, and each result's fingerprint.

use super::errors::Errors;
use super::steps::Step;
use crate::error::Result;
use crate::hub::short_hash;
use crate::run::{Observer, engine_command, rehearse};
use crate::server::{Demand, EngineCommand};
use crate::settings::RunSpec;
use std::collections::{HashMap, HashSet};

/// Returns each step's demand on its server.
///
/// A server is sized for all its steps, selected or not, so that a result does not depend on which others were run.
/// `is_finished` picks further steps whose prompts are to be looked at.
pub fn get_ready(
    steps: &mut [Step],
    is_finished: &dyn Fn(&Step) -> bool,
    observer: &mut dyn Observer,
) -> Result<Vec<Demand>> {
    let mut errors = Errors::default();
    let mut known = HashMap::new();
    let mut demands = Vec::new();
    for group in steps.chunk_by_mut(|one, next| one.server == next.server) {
        let mut rehearsals = Vec::new();
        let is_needed = group.iter().any(|step| step.will_run() || is_finished(step));
        for step in group.iter().filter(|_| is_needed) {
            let settings = step.widest_run()?;
            let rehearsal = known.entry(what_is_sent(&settings)).or_insert_with(|| {
                EngineCommand::check_installed(&settings).and_then(|()| rehearse(settings, observer))
            });
            rehearsals.push(errors.keep(rehearsal.clone().map_err(|error| step.locate(error))).unwrap_or_default());
        }
        let demand = rehearsals.iter().map(|rehearsal| rehearsal.demand).fold(Demand::default(), Demand::or);
        for (place, step) in group.iter_mut().enumerate() {
            let settings = step.settings()?;
            let words = [settings.fingerprint(&[]), step.study_words()].concat();
            step.part.fingerprint = short_hash(&serde_json::json!(words).to_string());
            if let Some(rehearsal) = rehearsals.get(place) {
                let engine = engine_command(&settings, demand)?.map(|engine| engine.arguments().to_vec());
                step.part.fingerprint +=
                    &short_hash(&serde_json::json!([rehearsal.dataset_sha256, engine]).to_string());
            }
            demands.push(demand);
        }
    }
    errors.finish().map(|()| demands)
}

/// The same checks and downloads, while the engine is not yet built.
pub fn fetch_all(steps: &[Step], observer: &mut dyn Observer) -> Result<()> {
    let mut errors = Errors::default();
    let mut known = HashSet::new();
    for step in steps.iter().filter(|step| step.will_run()) {
        let settings = step.widest_run()?;
        if known.insert(what_is_sent(&settings)) {
            errors.keep(rehearse(settings, observer).map_err(|error| step.locate(error)));
        }
    }
    errors.finish()
}

/// As a hash. Steps that differ only in a finite rate need one rehearsal.
fn what_is_sent(settings: &RunSpec) -> String {
    let mut words = settings.words(&[]);
    let load = &settings.load;
    words.retain(|word| !word.starts_with("--request-rate=") || load.duration.is_some() || load.is_closed_loop());
    short_hash(&format!("{words:?}"))
}
