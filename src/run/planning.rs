//! From the settings and what is known of the server, to a plan.

use super::overheads::{self, TemplateSources};
use super::tokenizers::Chosen;
use crate::error::{Error, Result, require};
use crate::hub::Hub;
use crate::record::Nanos;
use crate::server::ServerTokenizer;
use crate::settings::{DatasetSettings, LoadSettings, MOST_TOKENS, RunSpec};
use crate::tokenizer::Words;
use crate::words::time_words;
use crate::workload::{
    self, AdapterChoice, Context, FileFacts, Joining, Loaded, Pacing, Phase, Plan, SessionNeeds, SessionRules, Source,
    Survey, Synthetic, Templating,
};
use rand::TryRng;
use rand::rngs::SysRng;
use std::sync::Arc;

/// A longer schedule takes all that a dataset has.
const MOST_COUNTED_ARRIVALS: u64 = 10_000_000;
/// AgentX primes each lane with so many further requests.
const FURTHER_PRIMING_TURNS: usize = 10;
/// A longer spread of the users' starts gets a note, since the run seems idle meanwhile.
const NOTABLE_SPREAD: Nanos = Nanos::millis(5_000);

pub struct PlanInputs<'a> {
    pub settings: &'a RunSpec,
    pub targets: usize,
    pub tokenizer: &'a Chosen,
    pub server_tokenizer: Option<&'a ServerTokenizer>,
    /// The least of the servers'.
    pub context_tokens: Option<u64>,
    pub templating: &'a dyn Fn() -> Result<Templating>,
    pub hub: &'a Hub,
}

impl PlanInputs<'_> {
    /// Its text's seed is left for `Prepared::name_run`.
    pub fn plan(&self, words: Words, notes: &mut Vec<String>) -> Result<(Plan, Option<FileFacts>)> {
        let settings = self.settings;
        let dataset = &self.settings.dataset;
        let name = dataset.dataset_name;
        let mut load = settings.load.clone();
        let seed = dataset.seed();
        let mut runs_out_after = None;
        let (source, facts) = if name.is_synthetic() && !name.has_sessions() {
            let synthetic = Synthetic::new(dataset, words.special_tokens, load.num_prompts)?;
            load.num_prompts = settings.arrivals();
            (Source::Synthetic(Box::new(synthetic)), None)
        } else {
            let wanted = workload::arrivals_within(&load, seed, MOST_COUNTED_ARRIVALS);
            let loaded = self.load_dataset(wanted, &words)?;
            notes.extend(loaded.notes);
            // A count would change such a schedule: a ramp would follow it, and not the time.
            if load.is_paced_for_a_time() {
                runs_out_after = loaded.most_arrivals.filter(|&most| wanted.is_none_or(|wanted| most < wanted));
            } else {
                load.num_prompts = loaded.most_arrivals.or(load.num_prompts);
            }
            (loaded.source, Some(loaded.facts).filter(|_| !name.is_synthetic()))
        };
        let plan = Plan {
            sessions: dataset.has_turns().then(|| self.session_rules(&source, &load)).transpose()?,
            source: Arc::new(source),
            load,
            runs_out_after,
            api: settings.request.api(),
            targets: self.targets,
            adapters: AdapterChoice::new(&settings.request),
            words: Arc::new(words),
            counted: self.tokenizer.tokenizer.is_some(),
            forced_output_tokens: settings.request.forced_output_tokens(),
            template_tokens: 0,
            seed,
            text_seed: 0,
            phase: Phase::Measured,
            share: None,
        };
        if let Some(spread) = plan.spread().filter(|&spread| spread > NOTABLE_SPREAD) {
            notes.push(format!(
                "users start at random within {}, their mean think time, and think as long between sessions; \
                 --max-think-time shortens it",
                time_words(spread.as_secs())
            ));
        }
        Ok((plan, facts))
    }

    fn load_dataset(&self, wanted: Option<u64>, words: &Words) -> Result<Loaded> {
        let RunSpec { dataset, load, request, .. } = self.settings;
        let context = Context {
            settings: dataset,
            api: request.api(),
            wanted,
            all_rows: load.takes_all_rows(),
            self_timed: load.self_timed,
            tokenizer: self.tokenizer.tokenizer.as_deref(),
            templating: self.templating,
            hub: self.hub,
        };
        if !dataset.dataset_name.has_sessions() {
            return workload::load(&context);
        }
        let sources =
            TemplateSources { tokenizer: self.tokenizer, server: self.server_tokenizer, templating: self.templating };
        let (overheads, note) = overheads::find(self.settings, words, sources);
        let needs = SessionNeeds {
            overheads,
            context_tokens: self.context_tokens.and_then(|tokens| tokens.try_into().ok()),
            pacing: self.pacing(),
            may_repeat: load.has_given_count() || load.duration.is_some() || dataset.dataset_name.is_synthetic(),
        };
        let mut loaded = workload::load_sessions(&context, &needs)?;
        loaded.notes.extend(note.filter(|_| has_only_made_up_sessions(&loaded.source)).map(String::from));
        Ok(loaded)
    }

    fn pacing(&self) -> Pacing {
        let cap = self.settings.dataset.sessions.max_think_time;
        Pacing { speed: self.settings.load.trace_speed, longest_wait: cap.map_or(Nanos::NEVER, |cap| cap.0.into()) }
    }

    fn session_rules(&self, source: &Source, load: &LoadSettings) -> Result<SessionRules> {
        let DatasetSettings { conversation, sessions, .. } = &self.settings.dataset;
        let is_agentx = sessions.scenario.is_some();
        require!(
            sessions.join_sessions_at.is_none() || !source.corpus().is_some_and(|corpus| corpus.holds_replies()),
            "these sessions hold the server's real replies, so they cannot be joined midway; leave out {}",
            if is_agentx { "--scenario" } else { "--join-sessions-at" }
        );
        let joining = sessions.join_sessions_at.map(|stretch| Joining {
            users: load.most_streams() as u64,
            stretch,
            further_turns: if is_agentx { FURTHER_PRIMING_TURNS } else { 0 },
        });
        let given = || self.pacing().wait(conversation.think_time().into());
        let think_time = source.corpus().map_or_else(given, |corpus| corpus.mean_think_time());
        Ok(SessionRules { think_time, keeps_history: conversation.keeps_history(), joining, is_agentx })
    }
}

pub fn has_only_made_up_sessions(source: &Source) -> bool {
    source.corpus().is_some_and(|corpus| !corpus.has_real_text())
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
