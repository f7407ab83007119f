//! The figures of whole sessions. A conversation is one, and a result has them all under that name.

use super::distribution::Distribution;
use crate::record::{FailureKind, Nanos, Records, Row, Rows};
use serde::{Deserialize, Serialize};

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Conversations {
    pub started: u64,
    pub completed: u64,
    /// Those in which a request failed.
    pub failed: u64,
    /// Ended early by `--duration` or an interrupt.
    pub cut_short: u64,
    /// They have no time of their own, since their beginning was not played.
    pub joined_midway: u64,
    pub turns_not_sent: u64,
    pub mean_turns_completed: f64,
    pub sub_agent_requests: u64,
    /// Completed ones.
    pub per_second: Option<f64>,
    /// Of the completed ones, from the first send to the last token, with think time.
    pub duration: Option<Distribution>,
    /// From the first send to the first token that is meant for the user.
    pub first_user_token: Option<Distribution>,
    /// Of the prompts' tokens, those that a cache which forgets nothing would have held.
    pub ideal_cache_hit_rate: Option<f64>,
    /// And those that the server's did.
    pub cache_hit_rate: Option<f64>,
}

impl Conversations {
    pub fn of(records: &Records, run_time: Nanos, cached_tokens: Option<u64>, percents: &[f64]) -> Option<Self> {
        let mut all = Self::default();
        let mut durations = Vec::new();
        let mut first_user_tokens = Vec::new();
        for turns in records.arrivals() {
            let not_sent = turns.first().turns_in_session()?.saturating_sub(turns.iter().count() as u32);
            let has_failed = turns.iter().any(Row::failed);
            let was_interrupted = turns.iter().any(|turn| turn.failure_kind() == Some(FailureKind::Cancelled));
            let is_complete = not_sent == 0 && !has_failed && !was_interrupted;
            all.started += 1;
            all.completed += u64::from(is_complete);
            all.failed += u64::from(has_failed);
            all.turns_not_sent += u64::from(not_sent);
            if turns.first().is_of_joined_session() {
                all.joined_midway += 1;
            } else if let Some(began) = turns.iter().filter_map(Row::sent).min() {
                durations.extend(is_complete.then(|| last_moment(&turns) - began));
                first_user_tokens.extend(first_user_token(&turns).map(|at| at - began));
            }
        }
        let prompt = |record: Row| u64::from(record.input_tokens().unwrap_or(record.asked_input()));
        let input = Some(records.successes().map(prompt).sum::<u64>() as f64).filter(|&tokens| tokens > 0.0);
        let reusable = |record: Row| Some(u64::from(record.reusable_tokens()?).min(prompt(record)));
        let share = |tokens: Option<u64>| Some(tokens? as f64 / input?);
        (all.started > 0).then(|| Self {
            cut_short: all.started - all.completed - all.failed,
            mean_turns_completed: records.successes().count() as f64 / all.started as f64,
            sub_agent_requests: records.iter().filter(|record| record.is_of_sub_agent()).count() as u64,
            per_second: (run_time > Nanos::ZERO).then(|| all.completed as f64 / run_time.as_secs()),
            duration: Distribution::of(durations.iter().copied(), percents),
            first_user_token: Distribution::of(first_user_tokens.iter().copied(), percents),
            ideal_cache_hit_rate: share(records.successes().map(reusable).sum()),
            cache_hit_rate: share(cached_tokens),
            ..all
        })
    }
}

fn last_moment(turns: &Rows) -> Nanos {
    let of_turn = |turn: Row| turn.last_token().filter(|_| turn.succeeded()).unwrap_or(turn.ended());
    turns.iter().map(of_turn).max().unwrap_or_default()
}

/// Reasoning is not for the user.
fn first_user_token(turns: &Rows) -> Option<Nanos> {
    let answers = turns.iter().filter(|turn| turn.succeeded() && turn.answers_user());
    answers.filter_map(|turn| if turn.reasoned() { turn.first_answer() } else { turn.first_token() }).min()
}
