//! A run with its records and all that follows from them.

use super::setup::Setup;
use crate::analysis::{Agentx, Confidence, Diagnosis, Offline, Summary, Verdict};
use crate::record::Run;
use crate::settings::{Engine, RunSpec};

pub struct AnalysedRun {
    pub settings: RunSpec,
    pub setup: Setup,
    pub run: Run,
    pub summary: Summary,
    /// `None` for `serve`.
    pub offline: Option<Offline>,
    /// `None` but under that scenario.
    pub agentx: Option<Agentx>,
    pub confidence: Confidence,
    pub verdict: Verdict,
    /// `None` where the engine measured itself.
    pub diagnosis: Option<Diagnosis>,
}

impl AnalysedRun {
    pub fn of(settings: RunSpec, setup: Setup, run: Run) -> Self {
        let summary = Summary::of(&run, &settings);
        let verdict = Verdict::of(&run, &summary, &settings);
        let offline = Offline::of(&run, &summary, &settings);
        let confidence = Confidence::of(&run, &summary, offline.as_ref(), &settings);
        let agentx = Agentx::of(&run, &summary, &settings);
        let engine = settings.launch.engine.or(setup.server.owned_by.as_deref().and_then(Engine::of_owner));
        let diagnosis = Some(Diagnosis::of(&run, &summary, &settings, engine));
        Self { settings, setup, run, summary, offline, agentx, confidence, verdict, diagnosis }
    }
}
