//! Probes a server, fits a model to what it sees, and checks that on other loads.

use super::fit_probes::{Probe, ROOM_FOR_REPLY, Room, Stage};
use crate::analysis::{Checked, Depth, Fitted, Sighting, fit};
use crate::error::{Error, Result, require};
use crate::record::ModelError;
use crate::results::{Findings, FitProbe, FittedEngine, FoundFit, Measured, ProbedServer};
use crate::settings::{Override, Vary};
use crate::study::moment::Moment;
use crate::study::order::Order;
use crate::study::planner::{Planner, check_replies};
use crate::study::strategy::{Action, Outline, Strategy, Study};
use crate::words::time_words;
use std::time::{Duration, Instant};

const USUAL_BUDGET: Duration = Duration::from_secs(120);
const LONGEST_PROMPT: u32 = 131_072;
const SHORTEST_CONTEXT: u32 = ROOM_FOR_REPLY + 64;
/// Short probes need more samples of the KV cache than a usual run gets.
const SAMPLE_EVERY: Duration = Duration::from_millis(250);
/// With no count of hits, a prefix was reused if the first token then took less than this share of the time.
const QUICKER: f64 = 0.6;
const USUAL_BLOCK_TOKENS: u32 = 16;

pub struct Fit {
    planner: Planner,
    budget: Duration,
    /// Whether the user gave it.
    is_budget_strict: bool,
    /// When the first probe was sent.
    began: Option<Instant>,
    /// A place in `Stage::ALL`.
    stage: usize,
    in_hand: Probe,
    made: Vec<(Probe, Measured)>,
    /// `None` until a probe has succeeded.
    fitted: Option<Fitted>,
    longest_prompt: u32,
    most_streams: u32,
}

impl Fit {
    pub fn new(mut planner: Planner) -> Result<Self> {
        let base = &planner.base;
        if let Some(given) = base.given_flags().iter().find(|given| !given.flag.is_for_fit()) {
            return Err(Error::input(format!(
                "fit chooses its own loads; give --{} to `tokpace predict`",
                given.flag.name()
            )));
        }
        require!(base.target.fitted.is_none(), "fit needs a server, and not --fitted");
        require!(base.target.base_url.len() <= 1, "a model is of one engine; give one --base-url");
        require!(!planner.limits.resume, "a fit cannot be resumed; run it again");
        require!(
            base.is_plain_generation() && !base.request.disable_stream,
            "fit needs plain streamed replies: no embeddings, --n, adapters or --disable-stream"
        );
        let context = base.dataset.max_model_len.unwrap_or(LONGEST_PROMPT);
        require!(context >= SHORTEST_CONTEXT, "fit needs a --max-model-len of at least {SHORTEST_CONTEXT}");
        if !base.was_given("sample-interval") {
            planner.always.push(Override::SampleInterval(SAMPLE_EVERY));
        }
        // An engine may take longer to start than all the probes do, so the fit keeps the time itself.
        let given = planner.limits.time_budget.take().map(|time| time.0);
        Ok(Self {
            budget: given.unwrap_or(USUAL_BUDGET),
            is_budget_strict: given.is_some(),
            began: None,
            stage: 0,
            in_hand: Probe::FIRST,
            made: Vec::new(),
            fitted: None,
            longest_prompt: context.min(LONGEST_PROMPT) - ROOM_FOR_REPLY,
            most_streams: planner.ceiling(Vary::Concurrency) as u32,
            planner,
        })
    }

    fn order(planner: &mut Planner, probe: Probe, number: usize) -> Result<Order> {
        let mut order = planner.order(probe.overrides(), None, Some(number as u32))?;
        order.words = probe.words();
        order.context.is_sighted = true;
        Ok(order)
    }

    fn next_probe(&mut self, spent: Duration) -> Option<Probe> {
        let Some(fitted) = &self.fitted else { return Some(Probe::FIRST) };
        while let Some(&(stage, share)) = Stage::ALL.get(self.stage) {
            let seconds = self.budget.as_secs_f64() * share - spent.as_secs_f64();
            let room = Room {
                model: &fitted.model,
                seconds,
                longest_prompt: self.longest_prompt,
                most_streams: self.most_streams,
            };
            let last = self.made.last().filter(|(probe, _)| probe.stage == stage);
            // A probe that failed ends its stage.
            let took_s = |run: &Measured| run.sighting.as_ref().map_or(f64::INFINITY, |seen| seen.duration().as_secs());
            if let Some(probe) = room.next(stage, last.map(|(probe, run)| (*probe, took_s(run)))) {
                return Some(probe);
            }
            self.stage += 1;
        }
        None
    }

    fn refit(&mut self) {
        let stage = self.in_hand.stage;
        let counts = |probe: &Probe| match probe.stage {
            Stage::Waking => stage == Stage::Waking,
            other => other != Stage::Prefix && !other.is_check(),
        };
        let sightings =
            self.made.iter().filter(|(probe, _)| counts(probe)).filter_map(|(_, run)| run.sighting.as_deref());
        let depth = if stage >= Stage::Deep { Depth::Whole } else { Depth::Costs };
        let earlier = self.fitted.take().unwrap_or_default();
        self.fitted = Some(fit(&earlier.model, &Vec::from_iter(sightings), depth));
    }

    fn learn_from_failure(&mut self, run: &Measured) {
        let probe = self.in_hand;
        match probe.stage {
            Stage::Alone => self.longest_prompt = (probe.input / 4).max(SHORTEST_CONTEXT - ROOM_FOR_REPLY),
            Stage::Wide => self.most_streams = (probe.count / 4).max(1),
            _ => {}
        }
        let why = run.result().errors().first().map(|(_, words)| words.clone()).unwrap_or_default();
        self.planner.remarks.push(format!("A probe of {} failed, and is left out: {why}", probe.words()));
    }

    fn checks(&self) -> impl Iterator<Item = Option<Checked>> {
        self.made.iter().map(|(probe, run)| {
            Some(Checked::of(run.sighting.as_ref().filter(|_| probe.stage.is_check())?, &self.fitted.as_ref()?.model))
        })
    }
}

/// By a probe whose later prompts begin as its first one does. `None` if nothing was reused.
fn cache_block_tokens(probe: Probe, seen: &Sighting) -> Option<u32> {
    let (first, later) = seen.requests.split_first()?;
    let hits = seen.cached_tokens.map(|hits| hits / later.len().max(1) as u64);
    match hits.filter(|&hits| hits >= u64::from(probe.prefix / 2)) {
        Some(hits) => Some((u64::from(probe.prefix).saturating_sub(hits) as u32 + 1).next_power_of_two()),
        None => {
            let is_quicker =
                later.iter().all(|seen| seen.first_token() - seen.sent < first.first_token().times(QUICKER));
            is_quicker.then_some(USUAL_BLOCK_TOKENS)
        }
    }
}

impl Strategy for Fit {
    fn next(&mut self, moment: &mut Moment) -> Result<Option<Action>> {
        let spent = self.began.map(|began| moment.now - began).unwrap_or_default();
        let Some(probe) = self.next_probe(spent) else { return Ok(None) };
        self.in_hand = probe;
        let mut order = Self::order(&mut self.planner, probe, self.made.len() + 1)?;
        let waits_for_engine = order.spec.launch.launches() || !order.spec.target.ready_check_timeout_sec.0.is_zero();
        let began = self.began.or((!waits_for_engine).then_some(moment.now));
        order.context.deadline = began.filter(|_| self.is_budget_strict).map(|began| began + self.budget);
        self.planner.is_out_of_time = order.context.deadline.is_some_and(|end| moment.now >= end);
        Ok(Some(order.into()).filter(|_| !self.planner.is_out_of_time))
    }

    fn learn(&mut self, run: Measured, moment: &mut Moment) -> Result<()> {
        let probe = self.in_hand;
        let sighting = run.sighting.clone();
        self.began.get_or_insert(moment.now - sighting.as_ref().map_or(Duration::ZERO, |seen| seen.duration().into()));
        if sighting.is_none() {
            if self.fitted.is_none() {
                check_replies(&run)?;
                return Err(Error::failed(format!(
                    "a request of the first probe failed: {}",
                    run.result().reasons.join("; ")
                )));
            }
            self.learn_from_failure(&run);
        }
        if let Some(context) = run.result().server().and_then(|server| server.context_tokens) {
            require!(
                context >= SHORTEST_CONTEXT.into(),
                "fit needs a context of {SHORTEST_CONTEXT} tokens, and the server has {context}"
            );
            self.longest_prompt = self.longest_prompt.min(context.min(LONGEST_PROMPT.into()) as u32 - ROOM_FOR_REPLY);
        }
        self.made.push((probe, run.clone()));
        match (probe.stage, sighting, &mut self.fitted) {
            (Stage::Prefix, Some(seen), Some(fitted)) => {
                fitted.model.cache_block_tokens = cache_block_tokens(probe, &seen)
            }
            (stage, Some(_), _) if !stage.is_check() => self.refit(),
            _ => {}
        }
        Ok(())
    }
}

impl Study for Fit {
    fn outline(&self) -> Result<Outline> {
        Ok(Outline {
            forecast: format!("About 20 probes, in up to {}.", time_words(self.budget.as_secs_f64())),
            widest: vec![self.planner.base.with(&self.planner.always)?],
            open_end: Some("Each further probe follows from those before it."),
        })
    }

    fn foreseen(&self) -> Result<Vec<Order>> {
        Ok(vec![Self::order(&mut self.planner.clone(), Probe::FIRST, 1)?])
    }

    fn findings(&self) -> Result<Option<Findings>> {
        let (Some(Fitted { model, probed }), Some((probe, first))) = (self.fitted.clone(), self.made.first()) else {
            return Ok(None);
        };
        let counted =
            first.sighting.as_ref().and_then(|seen| seen.requests.first()).map_or(0, |seen| seen.input_tokens);
        let has_template = self.planner.base.request.api().takes_messages();
        let of = ProbedServer::of(first.result(), if has_template { counted.saturating_sub(probe.input) } else { 0 });
        let of_probe =
            |((probe, run), check): (&(Probe, Measured), _)| FitProbe { words: probe.words(), run: run.clone(), check };
        let probes = Vec::from_iter(self.made.iter().zip(self.checks()).map(of_probe));
        let errors = probes.iter().filter_map(|probe| Some(probe.check?.error().max(ModelError::default())));
        let engine = FittedEngine { model, probed, error: errors.reduce(ModelError::max), of };
        Ok(Some(Findings::Fit(FoundFit { engine, probes }.into())))
    }

    fn planner(&self) -> &Planner {
        &self.planner
    }
}
