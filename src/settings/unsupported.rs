//! The flags of vLLM's clients that tokpace does not have. Each is refused by name, never ignored.

pub const NO_AUDIO_OR_VIDEO: &str = "audio and video are not supported";

/// What the flags are for, and their names. A name that ends in `-` stands for all that start with it.
const UNSUPPORTED: &[(&str, &[&str])] = &[
    ("side probes are not supported", &["probe-request-rate"]),
    ("plots are not supported", &["plot-", "timeline-itl-thresholds"]),
    ("leave it out: prompts are sent as text, with the same exact lengths", &["prompt-token-ids"]),
    ("--profile covers the whole run", &["profile-batch-threshold", "profile-duration"]),
    (NO_AUDIO_OR_VIDEO, &["asr-"]),
];

const UNSUPPORTED_VALUES: &[(&str, &[&str])] = &[
    ("only engines with a server are measured", &["hf", "mii"]),
    (NO_AUDIO_OR_VIDEO, &["openai-audio", "custom_audio"]),
    (
        "use openai-embeddings, or openai-embeddings-chat for images",
        &["openai-embeddings-clip", "openai-embeddings-vlm2vec", "infinity-embeddings", "infinity-embeddings-clip"],
    ),
];

/// The message for a backend or dataset that vLLM knows and tokpace does not.
pub fn value_refusal(value: &str) -> Option<String> {
    let (why, _) = UNSUPPORTED_VALUES.iter().find(|(_, values)| values.contains(&value))?;
    Some(format!("tokpace does not have vLLM's {value}: {why}"))
}

/// The message for a flag that vLLM knows and tokpace does not.
pub fn refusal(flag: &str) -> Option<String> {
    let name = flag.strip_prefix("--")?.split('=').next()?;
    let matches = |known: &&str| name == *known || (known.ends_with('-') && name.starts_with(known));
    let (why, _) = UNSUPPORTED.iter().find(|(_, names)| names.iter().any(matches))?;
    Some(format!("tokpace does not have vLLM's --{name}: {why}"))
}
