//! The flags of vLLM's clients that tokpace does not have. Each is refused by name, never ignored.

/// What the flags are for, and their names. A name that ends in `-` stands for all that start with it.
const UNSUPPORTED: &[(&str, &[&str])] = &[
    ("LoRA adapters are not supported; --served-model-name can name one", &["lora-modules", "lora-assignment"]),
    ("side probes are not supported", &["probe-request-rate"]),
    ("plots are not supported", &["plot-", "timeline-itl-thresholds"]),
    ("sweeps, repeats and comparisons are not supported", &["sweep-", "num-runs", "compare"]),
    ("conversations are not supported", &["multi-turn", "multi-turn-", "per-turn-input-len"]),
    ("prompts are always sent as text", &["prompt-token-ids"]),
    ("use --random-prefix-len for a shared prefix", &["random-cache-"]),
    ("--profile covers the whole run", &["profile-batch-threshold", "profile-duration"]),
    ("the server applies the chat template; pass its variables in --extra-body", &["chat-template-kwargs"]),
    (
        "it belongs to a dataset other than random and sharegpt",
        &[
            "asr-",
            "bfcl-",
            "blazedit-",
            "custom-",
            "hf-",
            "no-reranker",
            "prefix-repetition-",
            "random-batch-size",
            "random-mm-",
            "self-timed",
            "sonnet-",
            "spec-bench-",
            "speed-bench-",
            "timed-trace-",
        ],
    ),
];

/// The message for a flag that vLLM knows and tokpace does not.
pub fn refusal(flag: &str) -> Option<String> {
    let name = flag.strip_prefix("--")?.split('=').next()?;
    let matches = |known: &&str| name == *known || (known.ends_with('-') && name.starts_with(known));
    let (why, _) = UNSUPPORTED.iter().find(|(_, names)| names.iter().any(matches))?;
    Some(format!("tokpace does not have vLLM's --{name}: {why}"))
}
