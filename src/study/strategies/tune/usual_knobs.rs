//! What is tried with no `--try`. None of it can change the model's answers.

use crate::settings::{Engine, Knob, KnobRole, PARALLEL_FLAGS, RunSpec, last_value};
use std::iter::successors;

/// So many sizes of a batch are tried, each twice the one before.
const SLOT_VALUES: usize = 4;
const MOST_LLAMA_SLOTS: usize = 64;
/// Beyond one machine's usual number, the split needs more than a flag.
const MOST_DEVICES: usize = 8;

/// `devices` is how many accelerators the engine would see.
pub fn usual_knobs(engine: Engine, base: &RunSpec, devices: usize) -> Vec<Knob> {
    let has_devices = devices > 0;
    let slots = |name: &str, most: usize| {
        // More slots than streams would stay empty.
        let most = base.load.max_concurrency.map_or(most, |streams| streams.min(most)).max(2);
        let halved = successors(Some(most), |&slots| (slots > 1).then_some(slots / 2)).take(SLOT_VALUES);
        Knob::new(name, Vec::from_iter(halved).into_iter().rev())
    };
    let most_slots = if has_devices { 1024 } else { 128 };
    let step_tokens = if has_devices { [2048, 4096, 8192, 16384] } else { [256, 512, 1024, 2048] };
    let split = (0..).map(|power| 1 << power).take_while(|&size| size <= devices.min(MOST_DEVICES));
    let (always, on_devices) = match engine {
        Engine::Vllm => (
            vec![slots("max-num-seqs", most_slots), Knob::new("max-num-batched-tokens", step_tokens)],
            vec![Knob::new("gpu-memory-utilization", [0.85, 0.9, 0.95]), Knob::new("tensor-parallel-size", split)],
        ),
        Engine::Sglang => (
            vec![
                slots("max-running-requests", most_slots),
                Knob::new("chunked-prefill-size", step_tokens),
                Knob::switch("enable-mixed-chunk"),
            ],
            vec![Knob::new("mem-fraction-static", [0.8, 0.85, 0.9]), Knob::new("tp-size", split)],
        ),
        Engine::LlamaCpp => (
            vec![
                slots("parallel", MOST_LLAMA_SLOTS),
                Knob::new("ubatch-size", [128, 512, 2048]),
                Knob::new("flash-attn", ["on", "off"]),
            ],
            Vec::new(),
        ),
        Engine::Sim => {
            (vec![slots("max-num-seqs", 256), Knob::new("max-num-batched-tokens", [256, 1024, 4096])], Vec::new())
        }
    };
    // The share of the machine that the user gave the engine is not ours to exceed.
    let given = base.launch.engine_words();
    let is_given = |knob: &Knob| match knob.role() {
        Some(KnobRole::Devices) => PARALLEL_FLAGS.iter().any(|names| last_value(&given, names).is_some()),
        _ => last_value(&given, &[&knob.name]).is_some(),
    };
    let on_devices = on_devices.into_iter().filter(|knob| has_devices && knob.values.len() > 1 && !is_given(knob));
    always.into_iter().chain(on_devices).collect()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::words::listed;

    fn space(flags: &str, devices: usize) -> Vec<String> {
        let base = RunSpec::from_flags(&format!("--engine vllm --model m {flags}")).unwrap();
        let knobs = usual_knobs(Engine::Vllm, &base, devices);
        assert!(!knobs.iter().any(Knob::may_change_answers));
        knobs.iter().map(|knob| format!("{} {}", knob.name, listed(&knob.values))).collect()
    }

    #[test]
    fn the_space_fits_the_devices_the_load_and_the_users_share() {
        assert_eq!(space("--max-concurrency 48", 0)[0], "max-num-seqs 6, 12, 24, 48");
        assert_eq!([0, 1, 2].map(|devices| space("", devices).len()), [2, 3, 4]);
        assert_eq!(space("", 6)[3], "tensor-parallel-size 1, 2, 4");
        assert_eq!(space("-- -dp 2 --gpu-memory-utilization 0.4", 8).len(), 2);
    }
}
