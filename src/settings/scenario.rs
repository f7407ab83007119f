//! The rules of InferenceX's AgentX, as defaults and as what a run has waived of them.

use super::backend::Api;
use super::dataset::DatasetName;
use super::load::IdleCaps;
use super::run_spec::RunSpec;
use super::sessions::Stretch;
use super::values::Seconds;
use crate::error::{Result, require};
use std::time::Duration;

/// Each release of the corpus has a date after this.
const CORPORA: &str = "semianalysisai/cc-traces-weka";
const CORPUS: &str = "semianalysisai/cc-traces-weka-062126";
const USUAL_DURATION: Duration = Duration::from_secs(3_600);
const SHORTEST_DURATION: Duration = Duration::from_secs(900);
const JOINED_AT: Stretch = Stretch { from: 0.25, to: 0.75 };
const SEED: u64 = 42;
const IDLE_CAPS: IdleCaps = IdleCaps { of_run: Duration::from_secs(10), of_session: Duration::from_secs(300) };
pub const AGENTX_MOST_FAILED: f64 = 0.10;

impl RunSpec {
    pub(super) fn take_scenarios_defaults(&mut self) {
        let dataset = &mut self.dataset;
        if !self.given.has("dataset_name") {
            dataset.dataset_name = DatasetName::Sessions;
        }
        if dataset.dataset_name == DatasetName::Sessions {
            dataset.dataset_path.get_or_insert_with(|| CORPUS.into());
        }
        dataset.sessions.join_sessions_at.get_or_insert(JOINED_AT);
        dataset.sessions.plain_tool_results = true;
        // Not `--seed`, which would make the text the same in every run.
        self.load.arrival_seed = self.load.arrival_seed.or(dataset.seed).or(Some(SEED));
        self.load.idle_caps = Some(IDLE_CAPS);
        if !self.given.has("given_prompts") {
            self.load.duration.get_or_insert(Seconds(USUAL_DURATION));
        }
        if !self.given.has("max_error_rate") {
            self.metrics.max_error_rate = AGENTX_MOST_FAILED;
        }
    }

    pub(super) fn check_scenario(&self) -> Result<()> {
        require!(
            self.dataset.dataset_name.has_sessions(),
            "--scenario agentx replays sessions; leave out --dataset-name"
        );
        require!(!self.request.disable_stream, "--scenario agentx needs streams; leave out --disable-stream");
        require!(
            self.load.threads.is_none_or(|threads| threads == 1),
            "--scenario agentx moves all its timers together, so it has one event loop; leave out --threads"
        );
        Ok(())
    }

    /// Those of the scenario's rules that these settings do not keep, in words.
    pub fn waived_rules(&self) -> Vec<&'static str> {
        let Self { dataset, load, request, .. } = self;
        let is_corpus = |path: &std::path::Path| path.to_string_lossy().starts_with(CORPORA) && !path.exists();
        let has_other_waits = dataset.sessions.max_think_time.is_some() || load.trace_speed != 1.0;
        let rules = [
            (!dataset.dataset_path.as_deref().is_some_and(is_corpus), "the traces are not the published corpus"),
            (load.duration.is_none_or(|time| time.0 < SHORTEST_DURATION), "the run is shorter than 900 s"),
            (load.num_prompts.is_some() || load.takes_all_rows(), "--num-prompts may end the run"),
            (has_other_waits, "the recorded waits are changed"),
            (dataset.sessions.join_sessions_at != Some(JOINED_AT), "sessions are not joined at 25% to 75%"),
            (dataset.output_len.is_some() || request.forced_output_tokens().is_some(), "replies have other lengths"),
            (!request.ignores_eos(), "replies may end early"),
            (request.api() != Api::Chat, "the backend is not openai-chat"),
            (load.request_cancellation_rate.is_some_and(|percent| percent > 0.0), "requests are cancelled"),
        ];
        rules.into_iter().filter(|(is_waived, _)| *is_waived).map(|(_, words)| words).collect()
    }
}
