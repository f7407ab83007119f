//! What a run's figures were checked against, and how they stand beside the server's own.

use super::audio::may_be_cut_into_parts;
use super::metric::Latency;
use super::summary::Summary;
use super::witness::{Audit, Pair, Witness};
use crate::record::{CountSource, Observed, Row, Run, ServerLog};
use crate::settings::RunSpec;

impl Audit {
    pub fn of(run: &Run, summary: &Summary, settings: &RunSpec) -> Self {
        let successes = || run.records.successes();
        let total = |each: fn(Row) -> u64| successes().map(each).sum::<u64>();
        let mut audit = Self {
            corrected_replies: total(|record| record.corrected().into()),
            open_replies: total(|record| record.leeway().is_some().into()),
            unseen_tokens_before: total(|record| record.unseen_before().into()),
            unseen_tokens_after: total(|record| record.unseen_after().into()),
            ..Self::default()
        };
        let generates = settings.request.api().generates();
        let is_counted_alike = !settings.request.fans_out() && !may_be_cut_into_parts(&run.records);
        if is_counted_alike && run.facts.missing_ranks.is_empty() && summary.completed > 0 {
            audit.set_beside(&run.facts.server, summary, generates);
        }
        let has_usage = successes().any(|record| record.usage_output().or(record.usage_input()).is_some());
        let is_counted = summary.output_sources.keys().any(|&source| source != CountSource::Chunks);
        let has_text = is_counted && !settings.request.fans_out();
        let has_tokenizer = successes().any(Row::recounted);
        let has_finishes = successes().any(|record| record.finish_reason().is_some());
        let witnesses = [
            (Witness::Usage, has_usage),
            (Witness::Tokenizer, has_text && has_tokenizer),
            (Witness::TextLength, has_text && !has_tokenizer),
            (Witness::FinishTimes, is_counted && has_finishes && !settings.request.disable_stream),
            (
                Witness::ModelNames,
                !run.facts.model_names.is_empty() && successes().any(|record| record.model().is_some()),
            ),
            (Witness::ServerCounters, audit.output_tokens.is_some()),
            (Witness::ServerLatencies, audit.mean_e2el_ms.is_some()),
        ];
        audit.checked_against = witnesses.into_iter().filter(|(_, has)| *has).map(|(witness, _)| witness).collect();
        audit
    }

    fn set_beside(&mut self, server: &ServerLog, summary: &Summary, generates: bool) {
        let counts = |ours: u64, its: Option<u64>| Some(Pair { tokpace: ours as f64, server: its? as f64 });
        self.requests = counts(summary.completed, server.e2el.map(|observed| observed.count));
        self.output_tokens = counts(summary.output.total, server.generated_tokens).filter(|_| generates);
        // Two means say something only if they are of the same requests.
        let means = |latency: Latency, its: Option<Observed>| {
            let ours = summary.latencies.get(&latency).filter(|_| summary.failed + summary.cancelled == 0)?;
            let its = its.filter(|its| its.count == ours.samples as u64)?;
            Some(Pair { tokpace: ours.mean_ms, server: its.mean_ms() })
        };
        self.mean_ttft_ms = means(Latency::Ttft, server.ttft);
        self.mean_tpot_ms = means(Latency::Tpot, server.tpot);
        self.mean_e2el_ms = means(Latency::E2el, server.e2el);
    }

    /// From the first token to the last. What the way to the engine adds is in both ends, and so not in this.
    pub fn mean_decoding_ms(&self) -> Option<Pair> {
        let (first, last) = self.mean_ttft_ms.zip(self.mean_e2el_ms)?;
        Some(Pair { tokpace: last.tokpace - first.tokpace, server: last.server - first.server })
    }
}
