//! Whether a run's numbers can be trusted. `docs/verdicts.md` states each threshold.

mod accounts;
mod caches;
mod client;
mod doubts;
mod evidence;
mod interference;
mod outcome;
mod prediction;
mod ranks;
mod reason;
mod scope;
mod server;

pub use reason::{Code, Range, Status};
pub use scope::{Bounds, Doubts, readable_ranges};

use super::offline::Offline;
use super::summary::Summary;
use crate::record::Run;
use crate::settings::RunSpec;
use evidence::Evidence;
use reason::Reason;

#[derive(Debug, Clone, PartialEq)]
pub struct Verdict {
    pub status: Status,
    pub reasons: Vec<Reason>,
}

impl Verdict {
    pub fn of(run: &Run, summary: &Summary, settings: &RunSpec) -> Self {
        let evidence = Evidence { run, summary, settings };
        if let Some(prediction) = &run.facts.prediction {
            let of_load = [outcome::interrupted, outcome::failures, client::rate_missed].map(|check| check(&evidence));
            return Self::from_reasons(prediction::reasons(prediction).chain(of_load.into_iter().flatten()).collect());
        }
        let checks: [fn(&Evidence) -> Option<Reason>; _] = [
            ranks::missing,
            outcome::interrupted,
            outcome::engine_died,
            outcome::failures,
            outcome::client_resources,
            ranks::apart,
            ranks::uneven,
            client::lag,
            client::connect_wait,
            client::merged_stamps,
            client::rate_missed,
            server::input_length,
            server::output_length,
            caches::cache_hits,
            server::buffered_replies,
            accounts::unbalanced_replies,
            accounts::server_disagrees,
            accounts::other_model,
            accounts::no_finish_reason,
            interference::other_traffic,
            |evidence| interference::shared_device(evidence.summary.hardware.as_ref()),
        ];
        Self::from_reasons(checks.iter().filter_map(|check| check(&evidence)).collect())
    }

    /// For figures that an engine measured itself. `planned_tokens` is our own count, where it should be the engine's.
    pub fn of_engines_own(
        figures: &Offline,
        planned_tokens: Option<u64>,
        summary: &Summary,
        settings: &RunSpec,
    ) -> Self {
        let reasons = [
            outcome::engines_own(figures, planned_tokens, settings),
            interference::shared_device(summary.hardware.as_ref()),
        ];
        Self::from_reasons(reasons.into_iter().flatten().collect())
    }

    fn from_reasons(reasons: Vec<Reason>) -> Self {
        Self { status: reasons.iter().map(|reason| reason.code.status()).max().unwrap_or(Status::Valid), reasons }
    }
}
