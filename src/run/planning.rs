//! From the settings and what is known of the server, to a plan.

use super::tokenizers::Chosen;
use crate::error::{Error, Result, require};
use crate::hub::Hub;
use crate::settings::{MOST_TOKENS, RunSpec};
use crate::tokenizer::Words;
use crate::workload::{self, AdapterChoice, Context, FileFacts, Plan, Source, Survey, Synthetic, Templating};
use rand::TryRng;
use rand::rngs::SysRng;
use std::sync::Arc;

/// A longer schedule takes all that a dataset has.
const MOST_COUNTED_ARRIVALS: u64 = 10_000_000;

pub struct PlanInputs<'a> {
    pub settings: &'a RunSpec,
    pub targets: usize,
    pub tokenizer: &'a Chosen,
    pub templating: &'a dyn Fn() -> Result<Templating>,
    pub hub: &'a Hub,
}

impl PlanInputs<'_> {
    /// Its text's seed is left for `Prepared::name_run`.
    pub fn plan(&self, words: Words, notes: &mut Vec<String>) -> Result<(Plan, Option<FileFacts>)> {
        let settings = self.settings;
        let dataset = &self.settings.dataset;
        let mut load = settings.load.clone();
        let seed = dataset.seed.unwrap_or_default();
        let talk = &dataset.conversation;
        let mut runs_out_after = None;
        let (source, facts) = if dataset.dataset_name.is_synthetic() {
            let synthetic = Synthetic::new(dataset, words.special_tokens, load.num_prompts)?;
            load.num_prompts = settings.arrivals();
            (Source::Synthetic(Box::new(synthetic)), None)
        } else {
            let wanted = workload::arrivals_within(&load, seed, MOST_COUNTED_ARRIVALS);
            let loaded = workload::load(&Context {
                settings: dataset,
                api: settings.request.api(),
                wanted,
                all_rows: load.takes_all_rows(),
                self_timed: load.self_timed,
                tokenizer: self.tokenizer.tokenizer.as_deref(),
                templating: self.templating,
                hub: self.hub,
            })?;
            notes.extend(loaded.notes);
            // A count would change such a schedule: a ramp would follow it, and not the time.
            if load.is_paced_for_a_time() {
                runs_out_after = loaded.most_arrivals.filter(|&most| wanted.is_none_or(|wanted| most < wanted));
            } else {
                load.num_prompts = loaded.most_arrivals.or(load.num_prompts);
            }
            (loaded.source, Some(loaded.facts))
        };
        let plan = Plan {
            source: Arc::new(source),
            load,
            runs_out_after,
            api: settings.request.api(),
            targets: self.targets,
            adapters: AdapterChoice::new(&settings.request),
            words: Arc::new(words),
            counted: self.tokenizer.tokenizer.is_some(),
            forced_output_tokens: settings.request.forced_output_tokens(),
            think_time: talk.multi_turn.then(|| talk.think_time().into()),
            keeps_history: talk.keeps_history(),
            seed,
            text_seed: 0,
            is_warm_up: false,
            share: None,
        };
        Ok((plan, facts))
    }
}

pub fn text_seed(RunSpec { dataset, .. }: &RunSpec, fresh_number: u64, ignores_seed: bool) -> u64 {
    // 53 bits, so that it survives a JSON reader that has only floats.
    dataset.text_seed.or(dataset.seed.filter(|_| !ignores_seed)).unwrap_or(fresh_number >> 11)
}

pub fn check_context(survey: &Survey, limit: Option<u64>) -> Result<()> {
    require!(
        survey.input.max <= Some(MOST_TOKENS),
        "a request would have {} tokens of input, and the limit is {MOST_TOKENS}",
        survey.input.max.unwrap_or_default()
    );
    let Some(limit) = limit else { return Ok(()) };
    require!(
        u64::from(survey.longest_total) <= limit,
        "the longest request has {} tokens of prompt and reply, and the server takes {limit}; \
         ask for shorter ones, or leave the long ones out with --max-model-len {limit}",
        survey.longest_total
    );
    Ok(())
}

pub fn fresh_number() -> Result<u64> {
    SysRng.try_next_u64().map_err(|error| Error::failed(format!("the system gives no random numbers: {error}")))
}
