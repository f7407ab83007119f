//! The lengths of the `random` dataset.

use crate::error::{Result, require};
use crate::settings::{Client, DatasetSettings};
use rand::{Rng, RngExt};
use std::ops::RangeInclusive;

#[derive(Debug, Clone, PartialEq)]
pub struct RandomLengths {
    /// The whole prompt: special tokens, prefix and its own text.
    input: RangeInclusive<u32>,
    output: RangeInclusive<u32>,
    longest_total: u32,
}

/// From `count` less that share of it, to as much more.
pub fn around(count: u32, ratio: f64) -> RangeInclusive<u32> {
    (f64::from(count) * (1.0 - ratio)).floor() as u32..=(f64::from(count) * (1.0 + ratio)).ceil() as u32
}

/// From that share of `count`, to all of it.
pub fn up_to(count: u32, ratio: f64) -> RangeInclusive<u32> {
    ((f64::from(count) * ratio) as u32).max(1).min(count)..=count
}

impl RandomLengths {
    pub fn new(settings: &DatasetSettings, special_tokens: u32) -> Result<Self> {
        let longest_total = settings.max_model_len.unwrap_or(u32::MAX);
        let client = settings.flags_of;
        let settings = &settings.random;
        let around = |length: u32, ratio: f64, extra: u32| {
            let (shortest, longest) = around(length, ratio).into_inner();
            shortest.max(1).min(longest) + extra..=longest + extra
        };
        require!(
            settings.random_input_len > special_tokens || client == Client::Sglang,
            "--random-input-len must be above {special_tokens}, the special tokens that the tokenizer adds"
        );
        let ratio = settings.random_range_ratio;
        let prefix = settings.random_prefix_len;
        let (input, output) = match client {
            Client::Vllm => (
                around(settings.random_input_len - special_tokens, ratio.input, special_tokens + prefix),
                around(settings.random_output_len, ratio.output, 0),
            ),
            Client::Sglang => {
                let (shortest, longest) = up_to(settings.random_input_len, ratio.input).into_inner();
                let whole = |tokens: u32| tokens.max(special_tokens + 1) + prefix;
                (whole(shortest)..=whole(longest), up_to(settings.random_output_len, ratio.output))
            }
        };
        let shortest = input.start() + output.start();
        require!(
            shortest <= longest_total,
            "the shortest request has {shortest} tokens, which is over --max-model-len"
        );
        let input = *input.start()..=*input.end().min(&(longest_total - output.start()));
        let output = *output.start()..=*output.end().min(&(longest_total - input.start()));
        Ok(Self { input, output, longest_total })
    }

    /// Draws again while a pair is too long; with the ranges cut as they are, at least half fit.
    pub fn draw(&self, rng: &mut impl Rng) -> (u32, u32) {
        loop {
            let input = rng.random_range(self.input.clone());
            let output = rng.random_range(self.output.clone());
            if input + output <= self.longest_total {
                return (input, output);
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::settings::RunSpec;
    use crate::workload::streams::{Stream, generator};

    fn lengths(flags: &str, special_tokens: u32) -> Result<RandomLengths> {
        RandomLengths::new(&RunSpec::from_flags(flags).unwrap().dataset, special_tokens)
    }

    #[test]
    fn a_ratio_of_zero_means_fixed_lengths_with_special_tokens_included() {
        let fixed = lengths("--random-prefix-len 10", 1).unwrap();
        assert_eq!((fixed.input, fixed.output), (1034..=1034, 128..=128));
    }

    #[test]
    fn a_ratio_spreads_on_both_sides() {
        let spread = lengths(r#"--input-len 101 --random-range-ratio {"input":0.5,"output":0.25}"#, 1).unwrap();
        assert_eq!((spread.input, spread.output), (51..=151, 96..=160));
    }

    #[test]
    fn sglangs_ratio_is_the_shortest_length() {
        let ranges = |flags: &str| {
            let lengths = lengths(&format!("--dataset-name random-ids {flags}"), 1).unwrap();
            (lengths.input, lengths.output)
        };
        assert_eq!(ranges(""), (2..=1024, 1..=1024));
        assert_eq!(ranges("--random-range-ratio 0.5 --random-output 9"), (512..=1024, 4..=9));
        assert_eq!(ranges("--random-range-ratio 1 --random-input 1"), (2..=2, 1024..=1024));
    }

    #[test]
    fn no_draw_is_over_the_model_length() {
        let cut = lengths("--random-range-ratio 0.9 --max-model-len 120", 0).unwrap();
        let mut rng = generator(0, Stream::Lengths);
        assert_eq!((0..1000).map(|_| cut.draw(&mut rng)).map(|(input, output)| input + output).max(), Some(120));
        assert!(lengths("--max-model-len 1000", 0).is_err());
    }
}
