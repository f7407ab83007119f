//! What a fit has found.

use super::measured::Measured;
use crate::analysis::Checked;
use crate::results::fitted_engine::FittedEngine;
use crate::results::object::object;
use crate::results::statement::Statement;
use crate::results::verdict::Trust;
use crate::words::SIMULATED;
use serde_json::{Value, json};

/// These doubts about a probe may have bent the model. The others are small beside its own error.
const TELLING_DOUBTS: [&str; 4] = ["other_traffic", "shared_device", "buffered_replies", "other_model"];

#[derive(Clone)]
pub struct FoundFit {
    pub engine: FittedEngine,
    pub probes: Vec<FitProbe>,
}

#[derive(Clone)]
pub struct FitProbe {
    /// What it sent.
    pub words: String,
    pub run: Measured,
    /// Only for one that the model was not fitted to.
    pub check: Option<Checked>,
}

impl FoundFit {
    pub(super) fn statement(&self) -> Statement {
        let (answer, mut trust) = match self.engine.error {
            None => ("The model was not checked, so its error is not known.".into(), Trust::Suspect),
            Some(error) if error.is_small() => {
                (format!("On loads that it was not fitted to, the model is off by up to {error}."), Trust::Valid)
            }
            Some(error) => {
                (format!("The server does not behave like the model, which is off by up to {error}."), Trust::Suspect)
            }
        };
        let reasons = self.probes.iter().flat_map(|probe| &probe.run.result().reasons);
        let doubt = reasons.into_iter().find(|reason| TELLING_DOUBTS.iter().any(|code| reason.starts_with(code)));
        trust = trust.max(if doubt.is_some() { Trust::Suspect } else { Trust::Valid });
        let mut remarks = Vec::from_iter(doubt.map(|reason| format!("A probe was suspect: {reason}")));
        remarks.extend(self.engine.of.simulated.then(|| SIMULATED.into()));
        Statement { answer, remarks, trust }
    }

    pub(super) fn facts(&self) -> Value {
        let of_probe = |probe: &FitProbe| {
            let mut facts = probe.run.facts();
            facts.extend(object(json!({"load": probe.words, "check": probe.check})));
            facts
        };
        let mut facts = json!(self.engine);
        facts["follows_model"] = json!(self.engine.error.map(|error| error.is_small()));
        facts["probes"] = self.probes.iter().map(of_probe).collect();
        facts
    }
}
