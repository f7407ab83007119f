//! What a fit's file holds for `predict`, under `tokpace.fit`.

use super::details::FORMAT_VERSION;
use super::run_result::RunResult;
use super::setup::{ServerSetup, TokenizerSetup};
use super::text_file::read_text;
use crate::error::{Error, Result, require};
use crate::record::ModelError;
use crate::sim::{EngineModel, Sizes};
use crate::words::printable;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use std::path::Path;

const LARGEST_FILE: u64 = 64 << 20;
/// A prediction is beyond the probes if one of its sizes is over so many times theirs.
const SAFE_REACH: f64 = 1.25;

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct FittedEngine {
    pub model: EngineModel,
    pub probed: Sizes,
    /// The largest on the probes that it was not fitted to. `None` if there were none.
    pub error: Option<ModelError>,
    #[serde(flatten)]
    pub of: ProbedServer,
}

#[derive(Debug, Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct ProbedServer {
    pub model_id: String,
    pub server: ServerSetup,
    pub tokenizer: TokenizerSetup,
    pub simulated: bool,
    /// What its chat template added to each prompt, if the probes had messages.
    pub template_tokens: u32,
}

impl ProbedServer {
    pub fn of(result: &RunResult, template_tokens: u32) -> Self {
        Self {
            model_id: result.model().unwrap_or_default(),
            server: result.server().cloned().unwrap_or_default(),
            tokenizer: result.ours().and_then(|ours| ours.tokenizer.clone()).unwrap_or_default(),
            simulated: result.is_simulated(),
            template_tokens,
        }
    }
}

impl FittedEngine {
    pub fn read(path: &Path) -> Result<Self> {
        let name = path.display();
        let json: Value = serde_json::from_str(&read_text(path, LARGEST_FILE)?)
            .map_err(|why| Error::input(format!("{name} is not the result of `tokpace fit`: {why}")))?;
        let ours = &json["tokpace"];
        require!(
            ours["fit"].is_object(),
            "{name} is not the result of `tokpace fit`; that command makes one of a server"
        );
        require!(ours["format_version"] == FORMAT_VERSION, "{name} is in a newer format; use a newer tokpace");
        let fitted = Self::deserialize(&ours["fit"])
            .map_err(|why| Error::input(format!("the model in {name} is damaged: {}", printable(&why.to_string()))))?;
        require!(
            fitted.model.is_sound(),
            "the model in {name} is damaged: a cost is negative or huge, or a limit is 0"
        );
        Ok(fitted)
    }

    /// In words, each way in which a run of these sizes goes beyond the probes.
    pub fn beyond_probes(&self, sizes: Sizes) -> Vec<String> {
        let probed = self.probed;
        let is_cache_known = self.model.kv_cache_tokens.is_some();
        let pairs = [
            ("sequences in a step", sizes.sequences, probed.sequences),
            ("tokens in a step", sizes.step_tokens, probed.step_tokens),
            ("tokens in one request", sizes.context_tokens, probed.context_tokens),
            ("tokens in all running requests", sizes.held_tokens, probed.held_tokens),
            (
                "tokens in a cache of unknown size",
                if is_cache_known { 0 } else { sizes.stored_tokens },
                probed.held_tokens,
            ),
        ];
        let beyond = pairs.into_iter().filter(|&(_, own, most)| own as f64 > most as f64 * SAFE_REACH);
        beyond.map(|(what, own, most)| format!("{own} {what}, against {most}")).collect()
    }
}
