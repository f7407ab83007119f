//! What a step costs: a sum of terms, each of which is a rate times some amount of the step's work.

use serde::{Deserialize, Serialize};

/// The terms before those of `by_tokens`.
const PLAIN_TERMS: usize = 7;
const MOST_TOKEN_COSTS: usize = 64;
const HIGHEST_RATE_MS: f64 = 1e6;
/// So that simulated time always goes on.
const SHORTEST_STEP_MS: f64 = 1e-3;

#[derive(Debug, Clone, Copy, Default, PartialEq)]
pub struct StepLoad {
    /// The sequences that get one more token.
    pub sequences: f64,
    /// Their lengths together.
    pub context_tokens: f64,
    pub prompt_tokens: f64,
    /// Each of those, times the tokens before it in its prompt.
    pub attention_pairs: f64,
    /// The prompts that it finishes.
    pub prompts: f64,
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct StepCosts {
    pub step_ms: f64,
    pub sequence_ms: f64,
    pub context_token_ms: f64,
    /// For a step that has any prompt tokens.
    pub prefill_step_ms: f64,
    pub prompt_token_ms: f64,
    pub attention_pair_ms: f64,
    pub prompt_ms: f64,
    /// By all the tokens in the step, in order. Hardware is seldom as quick for each token at every size of batch.
    pub by_tokens: Vec<TokenCost>,
}

/// For each token of a step beyond so many, up to the next entry's.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
pub struct TokenCost {
    pub beyond: u32,
    pub token_ms: f64,
}

impl StepLoad {
    pub fn tokens(&self) -> f64 {
        self.sequences + self.prompt_tokens
    }
}

impl StepCosts {
    /// The amount that each of `rates` is for.
    pub fn amounts(&self, load: &StepLoad) -> impl Iterator<Item = f64> {
        let has_prefill = f64::from(load.prompt_tokens > 0.0);
        let plain: [f64; PLAIN_TERMS] = [
            1.0,
            load.sequences,
            load.context_tokens,
            has_prefill,
            load.prompt_tokens,
            load.attention_pairs,
            load.prompts,
        ];
        let tokens = load.tokens();
        let ends = self.by_tokens.iter().skip(1).map(|next| f64::from(next.beyond)).chain([f64::INFINITY]);
        let within = move |(cost, end): (&TokenCost, f64)| (tokens.min(end) - f64::from(cost.beyond)).max(0.0);
        plain.into_iter().chain(self.by_tokens.iter().zip(ends).map(within))
    }

    pub fn rates(&self) -> impl Iterator<Item = f64> {
        let plain: [f64; PLAIN_TERMS] = [
            self.step_ms,
            self.sequence_ms,
            self.context_token_ms,
            self.prefill_step_ms,
            self.prompt_token_ms,
            self.attention_pair_ms,
            self.prompt_ms,
        ];
        plain.into_iter().chain(self.by_tokens.iter().map(|cost| cost.token_ms))
    }

    /// In the order of `rates`.
    pub fn set_rates(&mut self, rates: &[f64]) {
        let plain: [&mut f64; PLAIN_TERMS] = [
            &mut self.step_ms,
            &mut self.sequence_ms,
            &mut self.context_token_ms,
            &mut self.prefill_step_ms,
            &mut self.prompt_token_ms,
            &mut self.attention_pair_ms,
            &mut self.prompt_ms,
        ];
        let all = plain.into_iter().chain(self.by_tokens.iter_mut().map(|cost| &mut cost.token_ms));
        all.zip(rates).for_each(|(own, rate)| *own = *rate);
    }

    pub fn ms(&self, load: &StepLoad) -> f64 {
        self.rates().zip(self.amounts(load)).map(|(rate, amount)| rate * amount).sum::<f64>().max(SHORTEST_STEP_MS)
    }

    /// Of a step that only decodes so many sequences of this length.
    pub fn decoding_ms(&self, sequences: f64, length: f64) -> f64 {
        self.ms(&StepLoad { sequences, context_tokens: sequences * length, ..StepLoad::default() })
    }

    /// Of a step that has just one whole prompt.
    pub fn prefill_ms(&self, prompt_tokens: f64) -> f64 {
        let attention_pairs = prompt_tokens * prompt_tokens / 2.0;
        self.ms(&StepLoad { prompt_tokens, attention_pairs, prompts: 1.0, ..StepLoad::default() })
    }

    pub(super) fn is_sound(&self) -> bool {
        self.by_tokens.len() <= MOST_TOKEN_COSTS
            && self.by_tokens.is_sorted_by_key(|cost| cost.beyond)
            && self.rates().all(|rate| (0.0..=HIGHEST_RATE_MS).contains(&rate))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_token_costs_what_its_place_in_the_step_does() {
        let by_tokens = [(1, 0.0), (4, 1.0), (8, 0.5)].map(|(beyond, token_ms)| TokenCost { beyond, token_ms }).into();
        let costs = StepCosts {
            step_ms: 10.0,
            context_token_ms: 0.01,
            prefill_step_ms: 3.0,
            by_tokens,
            ..StepCosts::default()
        };
        assert_eq!([2.0, 6.0, 20.0].map(|sequences| costs.decoding_ms(sequences, 100.0)), [12.0, 18.0, 40.0]);
        assert_eq!(costs.prefill_ms(20.0), 23.0);
    }
}
