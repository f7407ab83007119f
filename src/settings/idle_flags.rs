//! Notes on flags that do less than their user may think. vLLM accepts these too, so none is an error.

use super::DatasetName::{
    self, Agents, Burstgpt, Custom, CustomAudio, CustomImage, GeneratedSharedPrefix, Hf, PrefixRepetition, Random,
    RandomAudio, RandomMm, RandomRerank, RandomSharegpt, Sessions, Sharegpt, Sonnet, SpecBench, SpeedBench, TimedTrace,
};
use super::run_spec::RunSpec;
use super::{Api, Benchmark, Engine};

/// The datasets that read the flags whose ids start so. The first match counts.
const OWNERS: [(&str, &[DatasetName]); 24] = [
    ("audio_column", &[Hf, Custom, CustomAudio]),
    ("audio_", &[RandomAudio]),
    ("asr_", &[Hf, Custom, CustomAudio]),
    ("gsp_", &[GeneratedSharedPrefix]),
    ("image_", &[RandomMm]),
    ("random_image_count", &[RandomMm]),
    ("mooncake_", &[TimedTrace]),
    ("apply_chat_template", &[Sharegpt]),
    ("agent_", &[Agents]),
    ("plain_tool_results", &[Sessions, Agents]),
    ("random_mm_", &[RandomMm]),
    ("random_", &[Random, RandomMm, RandomRerank, RandomAudio, RandomSharegpt]),
    ("prefix_repetition_", &[PrefixRepetition]),
    ("sharegpt_", &[Sharegpt]),
    ("custom_output_len", &[Custom, CustomImage, CustomAudio]),
    ("sonnet_", &[Sonnet]),
    ("spec_bench_", &[SpecBench]),
    ("speed_bench_", &[SpeedBench]),
    ("timed_trace_", &[TimedTrace, Burstgpt]),
    ("hf_subset", &[Hf, Sessions]),
    ("hf_split", &[Hf, Sessions]),
    ("hf_name", &[Hf]),
    ("hf_output_len", &[Hf]),
    ("hf_", &[Hf, Custom, CustomImage, CustomAudio]),
];

pub fn notes(settings: &RunSpec) -> Vec<String> {
    let output = &settings.output;
    let dataset = &settings.dataset;
    let takes_input_len = matches!(
        dataset.dataset_name,
        Random | RandomMm | RandomRerank | RandomAudio | RandomSharegpt | Sonnet | Agents
    );
    let names_files = output.result_dir.is_some() || output.result_filename.is_some() || output.save_detailed;
    let notes = [
        (names_files && !output.saves(), "nothing will be saved without --save-result"),
        (
            dataset.files.no_stream && dataset.dataset_name != Hf,
            "--no-stream is about hf datasets and has no effect; --disable-stream asks for whole replies",
        ),
        (
            settings.given.has("burstiness") && settings.load.is_closed_loop(),
            "--burstiness has no effect without --request-rate",
        ),
        (
            settings.given.has("lora_assignment") && settings.request.lora_modules.is_empty(),
            "--lora-assignment has no effect without adapters",
        ),
        (
            !dataset.has_turns()
                && (dataset.sessions.max_think_time.is_some() || !dataset.sessions.session_header.is_empty()),
            "--max-think-time and --session-header have no effect without sessions or --multi-turn",
        ),
        (dataset.input_len.is_some() && !takes_input_len, "--input-len has no effect on this dataset"),
        (
            settings.request.use_beam_search && settings.benchmark == Benchmark::Serve,
            "--use-beam-search has no effect, as in vLLM",
        ),
        (
            settings.offline.as_ref().is_some_and(|offline| offline.async_engine && !offline.in_process),
            "--async-engine changes nothing over HTTP: a server is always asynchronous",
        ),
        (
            settings.offline.as_ref().is_some_and(|offline| offline.enable_lora && offline.lora_path.is_none()),
            "--enable-lora has no --lora-path, so requests use the base model",
        ),
        (
            settings.launch.engine == Some(Engine::LlamaCpp) && settings.load.threads.is_some(),
            "--threads sets tokpace's event loops; give llama.cpp's as -t",
        ),
        (
            settings.sglang.tokenize_prompt,
            "--tokenize-prompt has no effect: prompts go as text, so TTFT includes tokenizing",
        ),
        (settings.request.voice.is_some() && settings.request.api() != Api::Speech, "--voice is only for speech"),
    ];
    let notes = notes.iter().filter(|(applies, _)| *applies).map(|(_, note)| (*note).into());
    settings.note_on_client().into_iter().chain(notes).chain(for_other_datasets(settings)).collect()
}

/// False for a setting of other datasets.
pub fn dataset_reads(dataset: &str, setting: &str) -> bool {
    let owners = OWNERS.iter().find(|(start, _)| setting.starts_with(start));
    owners.is_none_or(|(_, owners)| owners.iter().any(|owner| owner.to_string() == dataset))
}

fn for_other_datasets(settings: &RunSpec) -> Option<String> {
    let name = settings.dataset.dataset_name;
    let is_idle = |id: &&str| !dataset_reads(&name.to_string(), id);
    let flags = settings.given.ids().filter(is_idle).map(|id| format!("--{}", id.replace('_', "-")));
    flags.reduce(|all, flag| format!("{all}, {flag}")).map(|flags| format!("the dataset {name} does not read {flags}"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_flag_of_another_dataset_is_named() {
        let notes = |flags| RunSpec::from_flags(flags).unwrap().notes_on_flags();
        assert_eq!(
            notes("--dataset-name sharegpt --random-output-len 5 --sharegpt-output-len 5 --hf-split x"),
            ["the dataset sharegpt does not read --random-output-len, --hf-split"]
        );
        assert!(notes("--random-output-len 5 --output-len 5").is_empty());
    }
}
