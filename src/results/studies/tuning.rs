//! What a search for the best engine settings has found.

use super::measured::{Measured, cost_of_a_million};
use super::proof::Proof;
use super::trial::{Score, SettingTrial};
use crate::analysis::{Finding, Limit, Metric, Total};
use crate::results::families::ATTAINMENT;
use crate::results::statement::Statement;
use crate::results::verdict::Trust;
use crate::settings::{Knob, KnobValue, LoadUnit, PORT_MARK};
use crate::words::{counted, decimal, listed, percent, rounded, share_words};
use serde::Serialize;
use serde_json::{Value, json};

/// For a command that is shown to be typed.
const USUAL_PORT: u16 = 8000;

#[derive(Debug, Clone, Copy)]
pub struct Aim {
    pub metric: Metric,
    /// Of a capacity.
    pub unit: Option<LoadUnit>,
    /// The figure is divided by the devices that a setting takes.
    pub is_by_device: bool,
}

/// How much one knob matters, with the others as in the leading setting. It is estimated from all the trials.
#[derive(Debug, Clone, Serialize)]
pub struct Effect {
    pub name: String,
    pub worst_value: KnobValue,
    /// As a share of the leader's figure.
    pub loss: f64,
    /// What limited the trials with that value, if not what limited the leader.
    pub limit: Option<Limit>,
}

#[derive(Clone)]
pub struct FoundTuning {
    pub aim: Aim,
    pub knobs: Vec<Knob>,
    pub cost_per_hour: Option<f64>,
    pub port: Option<u16>,
    /// In the order of their launches. The first is of the engine as the user gave it.
    pub trials: Vec<SettingTrial>,
    pub has_searched: bool,
    /// `None` unless a setting seemed better than the baseline.
    pub proof: Option<Proof>,
    /// The largest first.
    pub effects: Vec<Effect>,
}

impl Aim {
    pub fn heading(self) -> String {
        let heading = self.unit.map_or_else(|| self.metric.heading(), |unit| format!("Capacity ({})", unit.label()));
        if self.is_by_device { format!("{heading} a device") } else { heading }
    }

    pub fn judged(self, figure: f64, devices: usize) -> f64 {
        if self.is_by_device { figure / devices as f64 } else { figure }
    }
}

impl FoundTuning {
    /// The first setting that works.
    pub fn baseline(&self) -> Option<usize> {
        self.trials.iter().position(|trial| trial.outcome.is_ok())
    }

    fn working_trials(&self) -> usize {
        self.trials.iter().filter_map(SettingTrial::score).count()
    }

    fn proven(&self) -> Option<&Proof> {
        self.proof.as_ref().filter(|proof| proof.has_proven_gain())
    }

    /// The baseline, unless another has been proven better.
    pub fn best(&self) -> Option<usize> {
        self.proven().map(|proof| proof.challenger).or(self.baseline())
    }

    /// A run of the best setting: the proof's last, where there is one.
    pub fn representative(&self) -> Option<&Measured> {
        let last_round = self.proof.as_ref().and_then(|proof| proof.rounds.last());
        let of_proof = last_round.map(|round| &round[usize::from(self.proven().is_some())].run);
        of_proof.or(self.trials[self.best()?].score().map(|score| &score.run))
    }

    /// The places of the trials, the best first and the failures last.
    pub fn ranked(&self) -> Vec<usize> {
        let merit = |place: &usize| self.trials[*place].score().map_or(-1.0, |score| score.merit);
        let mut places = Vec::from_iter(0..self.trials.len());
        places.sort_by(|one, other| merit(other).total_cmp(&merit(one)));
        places
    }

    pub fn judged(&self, trial: &SettingTrial) -> Option<f64> {
        Some(self.aim.judged(trial.score()?.figure, trial.devices))
    }

    /// Of a million output tokens.
    pub fn cost(&self, trial: &SettingTrial) -> Option<f64> {
        let score = trial.score().filter(|score| !score.was_dropped && score.figure > 0.0)?;
        let cost_per_hour = self.cost_per_hour.map(|cost| cost * trial.devices as f64);
        cost_of_a_million(cost_per_hour, score.run.figure_from_due(Total::OutputThroughput))
    }

    /// The names of those that it sets otherwise than the baseline does, and that can change the model's answers.
    pub fn lossy_knobs(&self, trial: &SettingTrial) -> Vec<&str> {
        let baseline = self.baseline().map(|place| &self.trials[place].setting);
        let differs = |knob: &&Knob| {
            let own = trial.setting.value_of(&knob.name).filter(|value| **value != KnobValue::LeftOut);
            own.is_some() && own != baseline.and_then(|setting| setting.value_of(&knob.name))
        };
        self.knobs.iter().filter(|knob| knob.may_change_answers()).filter(differs).map(|knob| &*knob.name).collect()
    }

    fn proof_in_words(&self, proof: &Proof) -> String {
        let [baseline, challenger] = proof.levels().map(rounded);
        let interval = proof.interval().filter(|interval| interval.high.is_finite());
        let interval = interval.map(|ends| format!("{} to {}, ", percent(ends.low), percent(ends.high)));
        format!(
            "{} of {challenger} against {baseline}, {} ({}in {})",
            self.aim.heading(),
            percent(proof.change()),
            interval.unwrap_or_default(),
            counted(proof.rounds.len(), "fresh round")
        )
    }

    fn answer(&self) -> (String, Trust) {
        let Some(best) = self.best() else {
            let first = self.trials[0].outcome.as_ref().err().map(|failure| failure.words.as_str());
            return (format!("No setting has worked. The first: {}", first.unwrap_or_default()), Trust::Invalid);
        };
        let trial = &self.trials[best];
        let port = self.port.unwrap_or(USUAL_PORT).to_string();
        let start = trial.command().map(|command| format!(" Start it with: {}", command.replace(PORT_MARK, &port)));
        let good_share = self.representative().and_then(|run| run.figure_from_due(Total::GoodShare));
        let missed = good_share.filter(|&share| share < ATTAINMENT && self.aim.unit.is_none());
        let missed = missed.map(|share| format!(" Only {} of its requests are within the SLO.", share_words(share)));
        let start = missed.unwrap_or_default() + &start.unwrap_or_default();
        let keep = match (best, &trial.setting.0[..]) {
            (0, []) => "Keep the defaults".into(),
            (0, _) => format!("Keep the defaults ({})", trial.setting.words()),
            _ => format!("Use {}, the first setting that works", trial.setting.words()),
        };
        let challenger = |proof: &Proof| self.trials[proof.challenger].setting.words();
        let has_served = trial.score().is_some_and(|score| score.figure > 0.0);
        match &self.proof {
            Some(proof) if proof.has_proven_gain() => {
                (format!("Best: {}, with {}.{start}", challenger(proof), self.proof_in_words(proof)), Trust::Valid)
            }
            Some(proof) if proof.is_too_short() => {
                let so_far = proof.rounds.first().map(|_| format!(", with {}", self.proof_in_words(proof)));
                let lead = format!("{} leads{}", challenger(proof), so_far.unwrap_or_default());
                (format!("{keep} for now: {lead}, but the proof needs more time; --resume goes on."), Trust::Suspect)
            }
            Some(proof) if proof.has_ended => {
                let why = format!("no gain was proven. The best trial, {}, had", challenger(proof));
                (format!("{keep}: {why} {}.{start}", self.proof_in_words(proof)), Trust::Valid)
            }
            Some(proof) => {
                (format!("{} leads the trials, but its gain is not proven.", challenger(proof)), Trust::Suspect)
            }
            None if !self.has_searched || self.trials.len() < 2 => {
                (format!("Nothing is proven after {}.", counted(self.trials.len(), "trial")), Trust::Suspect)
            }
            None if self.working_trials() < 2 => {
                (format!("{keep}: no other setting worked, so nothing was compared.{start}"), Trust::Suspect)
            }
            None if !has_served => ("No setting met the limits of --goodput.".into(), Trust::Invalid),
            None => (
                format!("{keep}: no other of {} was better.{start}", counted(self.trials.len(), "trial")),
                Trust::Valid,
            ),
        }
    }

    fn remarks(&self) -> Vec<String> {
        let failure = |(trial, number): (&SettingTrial, u32)| {
            let failure = trial.outcome.as_ref().err()?;
            Some(format!("Trial {number} {}: {}", failure.kind.words(), failure.words))
        };
        let mut remarks = Vec::from_iter(self.trials.iter().zip(1..).filter_map(failure));
        let Some(best) = self.best().map(|best| &self.trials[best]) else { return remarks };
        remarks.extend(self.effects.iter().map(|Effect { name, worst_value, loss, limit }| {
            let why = limit.map(|limit| format!(", since the limit is then {limit}")).unwrap_or_default();
            format!("{name} matters: at {worst_value}, the best trial would be about {:.0}% worse{why}.", loss * 100.0)
        }));
        let was_varied = |knob: &Knob| {
            let working = self.trials.iter().filter(|trial| trial.outcome.is_ok());
            let values = Vec::from_iter(working.filter_map(|trial| trial.setting.value_of(&knob.name)));
            values.iter().any(|value| *value != values[0])
        };
        let is_idle = |knob: &&Knob| was_varied(knob) && self.effects.iter().all(|effect| effect.name != knob.name);
        let idle = listed(self.knobs.iter().filter(is_idle).map(|knob| &knob.name));
        if self.has_searched && !idle.is_empty() {
            remarks.push(format!("The trials show no clear effect of {idle}."));
        }
        let lossy = listed(self.lossy_knobs(best));
        remarks.extend(
            (!lossy.is_empty()).then(|| format!("{lossy} can change the model's answers; check their quality.")),
        );
        remarks.extend(
            self.cost(best)
                .map(|cost| format!("With {}, a million output tokens cost {}.", best.setting.words(), decimal(cost))),
        );
        let has_kept_up =
            |score: &Score| score.run.result().is_paced() && score.run.response.finding <= Finding::TooShort;
        if Metric::throughputs().any(|metric| metric == self.aim.metric && !metric.is_of_limits())
            && best.score().is_some_and(has_kept_up)
        {
            remarks.push("It keeps up with this rate, so none can serve more; give --goodput or --metric.".into());
        }
        remarks
    }

    pub(super) fn statement(&self) -> Option<Statement> {
        self.trials.first()?;
        let (answer, trust) = self.answer();
        let mut statement = Statement { answer, remarks: self.remarks(), trust };
        let of_proof =
            Vec::from_iter(self.proof.iter().flat_map(|proof| proof.rounds.as_flattened()).map(|one| &one.run));
        let runs = if of_proof.is_empty() { Vec::from_iter(self.representative()) } else { of_proof };
        statement.add_doubts(runs.into_iter().map(|run| &run.named));
        Some(statement)
    }

    fn trial_facts(&self, place: usize) -> Value {
        let trial = &self.trials[place];
        let score = trial.score();
        json!({
            "trial": place + 1,
            "settings": trial.setting.json(),
            "command": trial.command(),
            "outcome": match &trial.outcome {
                Ok(score) => json!(if score.was_dropped { "dropped" } else { "measured" }),
                Err(failure) => json!(failure.kind),
            },
            "cause": trial.outcome.as_ref().err().map(|failure| &failure.words),
            "figure": self.judged(trial),
            "devices": trial.devices,
            "cost_per_million_output_tokens": self.cost(trial),
            "limit": score.and_then(|score| score.limit),
            "may_change_answers": !self.lossy_knobs(trial).is_empty(),
            "result": score.and_then(|score| score.run.file()),
        })
    }

    pub(super) fn facts(&self) -> Value {
        let proof = self.proof.as_ref().map(|proof| {
            let rounds = proof.rounds.iter().map(|[baseline, challenger]| {
                json!({"figures": [baseline.figure, challenger.figure], "results": [baseline.run.file(), challenger.run.file()]})
            });
            json!({
                "trial": proof.challenger + 1,
                "change": proof.change(),
                "interval": proof.interval().map(|ends| [ends.low, ends.high]),
                "rounds": Value::from_iter(rounds),
            })
        });
        json!({
            "metric": self.aim.metric,
            "by_device": self.aim.is_by_device,
            "space": Value::from_iter(self.knobs.iter().map(|knob| (knob.name.clone(), json!(knob.values)))),
            "baseline": self.baseline().map(|place| self.trial_facts(place)),
            "best": self.best().map(|place| self.trial_facts(place)),
            "proven": self.proven().is_some(),
            "gain": self.proven().map(|proof| proof.change().abs()),
            "proof": proof,
            "effects": self.effects,
            "trials": Value::from_iter((0..self.trials.len()).map(|place| self.trial_facts(place))),
        })
    }
}
