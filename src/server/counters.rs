//! vLLM's counters in `/metrics`, read before and after the run.

use super::call;
use crate::net::Route;
use crate::record::{ServerCounters, Speculation};
use std::collections::BTreeMap;
use std::time::Duration;

const PATIENCE: Duration = Duration::from_secs(3);

/// By name and speculative position, summed over all other labels and over the servers.
#[derive(Debug, Default)]
pub struct CounterReading(BTreeMap<(String, Option<u16>), f64>);

impl CounterReading {
    /// `None` unless every server has counters.
    pub fn take(routes: &[Route]) -> Option<Self> {
        let mut reading = Self::default();
        for route in routes {
            let answer = call::get(route, &route.server_path("/metrics"), PATIENCE).ok().filter(|a| a.status == 200)?;
            reading.add(&String::from_utf8_lossy(&answer.body));
        }
        Some(reading).filter(|reading| !reading.0.is_empty())
    }

    fn add(&mut self, text: &str) {
        for (key, value) in text.lines().filter_map(counter) {
            *self.0.entry(key).or_default() += value;
        }
    }

    pub fn since(&self, before: &Self) -> ServerCounters {
        let rise = |name: &str, position| {
            let key = (name.to_owned(), position);
            let rise = self.0.get(&key)? - before.0.get(&key).unwrap_or(&0.0);
            (rise >= 0.0).then_some(rise as u64)
        };
        let speculation = || {
            Some(Speculation {
                drafts: rise("spec_decode_num_drafts", None).filter(|&drafts| drafts > 0)?,
                draft_tokens: rise("spec_decode_num_draft_tokens", None).filter(|&tokens| tokens > 0)?,
                accepted_tokens: rise("spec_decode_num_accepted_tokens", None)?,
                accepted_by_position: (0..u16::MAX)
                    .map_while(|at| rise("spec_decode_num_accepted_tokens_per_pos", Some(at)))
                    .collect(),
            })
        };
        // A preempted request finds its own blocks again, which some versions count as hits.
        let preempted = rise("num_preemptions", None).is_some_and(|count| count > 0);
        ServerCounters {
            cached_tokens: rise("prefix_cache_hits", None).filter(|_| !preempted),
            speculation: speculation(),
        }
    }
}

fn counter(line: &str) -> Option<((String, Option<u16>), f64)> {
    let line = line.strip_prefix("vllm:")?;
    let (name, rest) = line.split_at(line.find(['{', ' '])?);
    let (labels, sample) = rest.rsplit_once('}').unwrap_or(("", rest));
    let position = labels.split_once("position=\"").and_then(|(_, rest)| rest.split('"').next()?.parse().ok());
    let value = sample.split_whitespace().next()?.parse().ok().filter(|value: &f64| value.is_finite())?;
    Some(((name.strip_suffix("_total")?.to_owned(), position), value))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn reading(scale: u64) -> CounterReading {
        let mut reading = CounterReading::default();
        reading.add(&format!(
            "# TYPE vllm:spec_decode_num_drafts_total counter
vllm:spec_decode_num_drafts_total{{engine=\"0\",model_name=\"a }} b\"}} {scale}0.0
vllm:spec_decode_num_drafts_total{{engine=\"1\"}} {scale}0.0 1700000000
vllm:spec_decode_num_drafts_created{{engine=\"1\"}} 1.7e9
vllm:spec_decode_num_draft_tokens_total {scale}e2
vllm:spec_decode_num_accepted_tokens_total {scale}5
vllm:spec_decode_num_accepted_tokens_per_pos_total{{position=\"0\"}} {scale}0
vllm:spec_decode_num_accepted_tokens_per_pos_total{{position=\"1\"}} {scale}
vllm:prefix_cache_hits_total NaN"
        ));
        reading
    }

    #[test]
    fn counters_are_summed_over_labels_and_taken_as_a_rise() {
        let speculation =
            Speculation { drafts: 40, draft_tokens: 200, accepted_tokens: 20, accepted_by_position: vec![20, 2] };
        assert_eq!(
            reading(3).since(&reading(1)),
            ServerCounters { cached_tokens: None, speculation: Some(speculation) }
        );
    }

    #[test]
    fn a_restarted_server_gives_no_figures() {
        assert_eq!(reading(1).since(&reading(3)), ServerCounters::default());
    }
}
