//! Why a setting is of no use.

use crate::analysis::{Finding, Total};
use crate::results::{Failure, FailureCause, Measured, Trust};
use crate::study::order::{Cause, Setback};
use crate::words::{printable, rounded, without_log};

/// As PyTorch, vLLM, SGLang, llama.cpp and the system say it.
const OUT_OF_MEMORY: [&str; 10] = [
    "out of memory",
    "outofmemory",
    "memoryerror",
    "no available memory",
    "not enough memory",
    "insufficient memory",
    "available kv cache memory",
    "less than desired",
    "failed to allocate",
    "cannot allocate memory",
];
const LONGEST_CAUSE: usize = 240;
/// Output is degenerate if this share more of the replies repeat themselves than the baseline's did.
const MORE_REPETITIVE: f64 = 0.3;
/// Or if they are this much shorter. The second holds where they were told to reach their lengths.
const MUCH_SHORTER: f64 = 0.6;
const SHORTER: f64 = 0.95;
/// With fewer, the lengths of two runs are compared only if they had the same requests.
const ENOUGH_REPLIES: f64 = 100.0;

/// `text` is an error, which may end in lines of the engine's log.
fn failure(otherwise: FailureCause, text: &str) -> Failure {
    let lines = || text.split(['\n', '|']).map(str::trim);
    let is_an_error = |line: &&str| !line.contains("INFO") && !line.contains("WARN");
    let says = |line: &str, signs: &[&str]| signs.iter().any(|sign| line.to_lowercase().contains(sign));
    let of_memory = lines().filter(is_an_error).find(|line| says(line, &OUT_OF_MEMORY) || line.contains("OOM"));
    let of_log = || lines().skip(1).filter(is_an_error).find(|line| says(line, &["error: ", "error while"]));
    let words = match of_memory.or_else(of_log).or(lines().skip(1).filter(|line| !line.is_empty()).last()) {
        Some(line) if !text.starts_with(line) => format!("{}: {line:.LONGEST_CAUSE$}", without_log(text)),
        _ => format!("{:.LONGEST_CAUSE$}", without_log(text)),
    };
    Failure { kind: if of_memory.is_some() { FailureCause::OutOfMemory } else { otherwise }, words: printable(&words) }
}

pub fn of_setback(setback: &Setback) -> Failure {
    let text = setback.error.to_string();
    match setback.cause {
        Cause::NoStart => failure(FailureCause::NoStart, &text),
        Cause::OutOfTime | Cause::Interrupted => {
            Failure { kind: FailureCause::OutOfTime, words: "the time for trials was up".into() }
        }
        Cause::Error if text.starts_with("the engine") => failure(FailureCause::Crashed, &text),
        Cause::Error => failure(FailureCause::FailedRequests, &text),
    }
}

/// A probe beyond the capacity may fail its requests, and the setting still be good.
pub fn of_run(run: &Measured, is_probe: bool) -> Option<Failure> {
    let result = run.result();
    let errors = result.errors().into_iter().map(|(_, words)| words);
    let text = Vec::from_iter(result.reason_messages().map(String::from).chain(errors)).join("\n");
    match run.response.finding {
        Finding::EngineDied => Some(failure(
            FailureCause::Crashed,
            result.engine().and_then(|engine| engine.death.as_ref()).unwrap_or(&text),
        )),
        _ => (result.trust == Trust::Invalid && !is_probe).then(|| failure(FailureCause::FailedRequests, &text)),
    }
}

/// A setting that breaks the model is often quick. `sound` is a run of the baseline.
pub fn of_output(run: &Measured, sound: &Measured) -> Option<Failure> {
    if run.response.was_stopped || sound.response.was_stopped {
        return None;
    }
    let for_each_reply = |of: fn(&Measured) -> Option<f64>| {
        let mean = |run: &Measured| Some(of(run)? / run.figure_from_due(Total::Completed).filter(|&all| all > 0.0)?);
        mean(run).zip(mean(sound))
    };
    let repetitive = for_each_reply(|run| Some(run.result().of_requests()?.repetitive_replies as f64));
    let of_repeating = repetitive.filter(|(own, usual)| own - usual >= MORE_REPETITIVE).map(|(own, usual)| {
        format!("{:.0}% of its replies repeat themselves, against the baseline's {:.0}%", own * 100.0, usual * 100.0)
    });
    let is_off = |run: &Measured| run.result().has_reason("output_length");
    let least = if is_off(run) && !is_off(sound) { SHORTER } else { MUCH_SHORTER };
    let [own_count, usual_count] = [run, sound].map(|run| run.figure_from_due(Total::Completed).unwrap_or(0.0));
    let are_alike = own_count == usual_count || own_count.min(usual_count) >= ENOUGH_REPLIES;
    let lengths = for_each_reply(|run| run.figure_from_due(Total::OutputTokens)).filter(|_| are_alike);
    let of_length = lengths.filter(|(own, usual)| *own < usual * least).map(|(own, usual)| {
        format!("its replies have {} tokens on average, against the baseline's {}", rounded(own), rounded(usual))
    });
    of_repeating.or(of_length).map(|words| Failure { kind: FailureCause::DegenerateOutput, words })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_cause_is_the_logs_own_line_and_a_mere_mention_of_memory_is_none() {
        let of = |lines: &[&str]| {
            let text = format!("the engine exited with 1. Its log, e.log, ends:\n  | {}", lines.join("\n  | "));
            let Failure { kind, words } = failure(FailureCause::NoStart, &text);
            (kind, words.replace("the engine exited with 1: ", ""))
        };
        let full = "torch.OutOfMemoryError: CUDA out of memory.";
        assert_eq!(of(&["RuntimeError: failed", full, "bye"]), (FailureCause::OutOfMemory, full.into()));
        let notice = "INFO Available KV cache memory: 9 GiB";
        assert_eq!(of(&[notice, "ValueError: no", "bye"]), (FailureCause::NoStart, "ValueError: no".into()));
        assert_eq!(of(&["bye"]), (FailureCause::NoStart, "bye".into()));
    }
}
