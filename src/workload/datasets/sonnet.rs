//! `sonnet`: an instruction, the first lines of a text file, and then lines at random.

use super::PythonRandom;
use super::context::{Context, Loaded};
use super::sampler::{ReplyLength, Rules, Sample, Sampler};
use crate::error::{Error, Result, require};
use crate::protocol::{Content, Prompt};
use crate::workload::files::{DataFile, Expect, GO_ON};
use std::path::Path;

const INSTRUCTION: &str = "Write out as many of the following lines as you can:\n";
/// For a run that time, not a count, ends.
const PROMPTS_FOR_ANY_RUN: u64 = 10_000;
const MOST_DRAWS: usize = 1_000;
/// More change the mean length of a line too little to be worth counting.
const MOST_LINES_COUNTED: usize = 2_000;

pub fn load(context: &Context, path: &Path) -> Result<Loaded> {
    let mut file = DataFile::open(path, Expect::Lines)?;
    let mut lines = Vec::new();
    file.scan(|_, row| {
        lines.extend(row.text("prompt").map(|line| format!("{line}\n")));
        GO_ON
    })?;
    let mut sampler = Sampler::new(context, path, Rules { templated: true, limits: None });
    sampler.facts.rows = lines.len() as u64;
    sampler.facts.sha256 = file.sha256();
    if lines.is_empty() {
        return sampler.finish("");
    }
    let counted: Vec<&String> = lines.iter().step_by(lines.len().div_ceil(MOST_LINES_COUNTED)).collect();
    let tokens = counted.iter().map(|line| context.count(line, false).map(f64::from)).sum::<Result<f64>>()?;
    let line_tokens = (tokens / counted.len() as f64).max(1.0);

    let files = &context.settings.files;
    let longest = files.sonnet_input_len;
    let opening = length(&mut sampler, INSTRUCTION)?;
    require!(longest > opening, "--sonnet-input-len must be above {opening}, the length of the instruction");
    require!(files.sonnet_prefix_len < longest, "--sonnet-prefix-len must be below --sonnet-input-len");
    let lines_for = |tokens: u32| (f64::from(tokens.saturating_sub(opening)) / line_tokens).round() as usize;
    let shared = lines_for(files.sonnet_prefix_len).min(lines.len());
    let prefix = INSTRUCTION.to_owned() + &lines[..shared].concat();
    let own = lines_for(longest) - shared;

    let mut random = PythonRandom::new(context.seed());
    for _ in 0..context.wanted.unwrap_or(PROMPTS_FOR_ANY_RUN) {
        let draws =
            (0..MOST_DRAWS).map(|_| (0..own).fold(prefix.clone(), |text, _| text + &lines[random.below(lines.len())]));
        let text = first_that_fits(&mut sampler, draws, longest)?;
        let outcome = sampler.offer(vec![Sample::of_text(text, ReplyLength::Tokens(files.sonnet_output_len))]);
        sampler.settle(outcome, &file.content.name, || "a prompt made of it".into())?;
    }
    sampler.finish("")
}

fn first_that_fits(sampler: &mut Sampler, draws: impl Iterator<Item = String>, longest: u32) -> Result<String> {
    for text in draws {
        if length(sampler, &text)? <= longest {
            return Ok(text);
        }
    }
    let name = &sampler.facts.name;
    let advice = "use shorter lines, or another --sonnet-input-len";
    Err(Error::input(format!("the lines of {name} make no prompt of at most {longest} tokens; {advice}")))
}

/// As it would be sent.
fn length(sampler: &mut Sampler, text: &str) -> Result<u32> {
    let outcome = sampler.measure(&mut Prompt::from(Content::Text(text.into())));
    let name = sampler.facts.name.clone();
    Ok(sampler.settle(outcome, &name, || "a prompt made of it".into())?.map_or(0, |(asked, _)| asked.input_tokens))
}
