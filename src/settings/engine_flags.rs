//! The engine's flags: telling them from tokpace's on one command line, and reading them.

use crate::error::{Error, Result};
use std::ffi::OsString;

/// Shorter names are too often a letter apart by chance.
const SHORTEST_MISSPELLING: usize = 7;

/// vLLM's and SGLang's names for each kind of parallelism.
pub const PARALLEL_FLAGS: [&[&str]; 3] = [
    &["tensor-parallel-size", "tp", "tp-size"],
    &["pipeline-parallel-size", "pp", "pp-size"],
    &["data-parallel-size", "dp", "dp-size"],
];

/// Returns tokpace's arguments and the engine's.
pub fn separate(command: &clap::Command, mut arguments: Vec<OsString>) -> Result<(Vec<OsString>, Vec<OsString>)> {
    // A suite has hours to lose to a misspelt flag of its own.
    let needs_divider = command.get_arguments().any(|flag| flag.get_id() == "fail_fast");
    let launches_unasked = command.get_arguments().any(|flag| flag.get_id() == "in_process");
    let divide = arguments.iter().position(|argument| argument == "--").unwrap_or(arguments.len());
    let explicit = arguments.split_off(divide).into_iter().skip(1);
    let asks = |argument: &OsString| matches!(long_name(argument).as_deref(), Some("engine" | "launch"));
    if needs_divider || (!launches_unasked && !arguments.iter().any(asks)) {
        return Ok((arguments, explicit.collect()));
    }
    let spellings = command
        .get_arguments()
        .flat_map(|flag| flag.get_long().into_iter().chain(flag.get_all_aliases().unwrap_or_default()));
    let names: Vec<&str> = spellings.chain(["help"]).collect();
    let mut ours = Vec::new();
    let mut theirs = Vec::new();
    let mut is_ours = true;
    for argument in arguments {
        if let Some(name) = long_name(&argument) {
            is_ours = is_known(&name, &names)?;
        } else if let [b'-', letter, rest @ ..] = argument.as_encoded_bytes() {
            let is_help = *letter == b'h' && rest.is_empty();
            is_ours = if letter.is_ascii_alphabetic() { is_help } else { is_ours };
        }
        if is_ours { ours.push(argument) } else { theirs.push(argument) }
    }
    theirs.extend(explicit);
    Ok((ours, theirs))
}

/// Of the flag that has one of these names, in either spelling.
pub fn last_value(words: &[String], names: &[&str]) -> Option<String> {
    words.iter().enumerate().rev().find_map(|(place, word)| {
        let (flag, value) = word.split_once('=').unwrap_or((word, words.get(place + 1).map_or("", String::as_str)));
        let name = flag.strip_prefix('-')?.trim_start_matches('-').replace('_', "-");
        names.iter().any(|known| known.replace('_', "-") == name).then(|| value.into())
    })
}

/// By the sizes of its parallelism.
pub fn devices_taken(words: &[String]) -> usize {
    let [tensor, pipeline, data] =
        PARALLEL_FLAGS.map(|names| last_value(words, names).and_then(|size| size.parse().ok()).unwrap_or(1usize));
    // SGLang then divides its tensor-parallel devices, and adds none.
    let data = if last_value(words, &["enable-dp-attention"]).is_some() { 1 } else { data };
    tensor.saturating_mul(pipeline).saturating_mul(data)
}

fn long_name(argument: &OsString) -> Option<String> {
    Some(argument.to_str()?.strip_prefix("--")?.split(['=', '.']).next()?.replace('_', "-"))
}

/// A name cut inside a word is short for ours. One cut between words, as llama.cpp's `--lora` is, is the engine's.
fn is_known(name: &str, names: &[&str]) -> Result<bool> {
    let rests = || names.iter().filter_map(|known| known.strip_prefix(name));
    if rests().any(str::is_empty) || (rests().count() == 1 && rests().all(|rest| !rest.starts_with('-'))) {
        return Ok(true);
    } else if let Some(refusal) = super::refusal(&format!("--{name}")) {
        return Err(Error::Input(refusal));
    }
    // An engine that ignored a misspelt flag of ours would be measured under another load than was meant.
    misspelling(name, names.iter().copied()).map_or(Ok(false), |known| {
        Err(Error::input(format!("--{name}: did you mean --{known}? If it is the engine's flag, put it after --")))
    })
}

/// The known name that is a letter away.
pub fn misspelling<'a>(name: &str, mut known: impl Iterator<Item = &'a str>) -> Option<&'a str> {
    known.find(|known| name.len() >= SHORTEST_MISSPELLING && strsim::osa_distance(name, known) == 1)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::settings::RunSpec;
    use clap::Args;

    fn separated(line: &str) -> Result<String> {
        let command = RunSpec::augment_args(clap::Command::new(""));
        let (ours, theirs) = separate(&command, line.split(' ').map(OsString::from).collect())?;
        Ok([ours, theirs].map(|words| words.join(" ".as_ref()).into_string().unwrap()).join(" | "))
    }

    #[test]
    fn unknown_flags_go_to_the_engine_with_their_values_and_spelling() {
        assert_eq!(
            separated(
                "--load_format dummy --engine=vllm -tp 2 --top-k -1 -ngl -1 --lora a b --num-prompt 3 -- --threads 4"
            ),
            Ok("--engine=vllm --top-k -1 --num-prompt 3 | --load_format dummy -tp 2 -ngl -1 --lora a b --threads 4"
                .into())
        );
        assert_eq!(
            separated("--launch x --extra_body.a 1 --compilation_config.mode=3 --metrics -hf r -h"),
            Ok("--launch x --extra_body.a 1 -h | --compilation_config.mode=3 --metrics -hf r".into())
        );
        assert_eq!(separated("--dtype half"), Ok("--dtype half | ".into()));
    }

    #[test]
    fn a_misspelt_or_unsupported_flag_never_reaches_the_engine() {
        for (flag, words) in [("--request-rtae", "did you mean --request-rate"), ("--plot-timeline", "does not have")] {
            assert!(separated(&format!("--engine vllm {flag} 1")).unwrap_err().to_string().contains(words));
        }
    }
}
