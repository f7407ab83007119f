//! The flags of vLLM's and SGLang's clients that tokpace does not have. Each is refused by name, never ignored.

/// Why or what to do, and the names. A name that ends in `-` stands for all that start with it.
type Refusals = &'static [(&'static str, &'static [&'static str])];

const VLLMS_FLAGS: Refusals = &[
    ("side probes are not supported", &["probe-request-rate"]),
    ("plots are not supported", &["plot-", "timeline-itl-thresholds"]),
    ("leave it out: prompts are sent as text, with the same exact lengths", &["prompt-token-ids"]),
    ("--profile covers the whole run", &["profile-batch-threshold", "profile-duration"]),
    ("--backend openai-chat has the server apply its template", &["use-chat-template"]),
];

const SGLANGS_FLAGS: Refusals = &[
    ("--profile covers the whole run, with the server's own settings", &["profile-"]),
    ("give the key as --api-key", &["admin-api-key"]),
    ("leave it out", &["rust-", "flush-cache-timeout"]),
    ("--dry-run --show-bodies prints the requests", &["print-requests"]),
    ("give that member in --extra-request-body", &["token-ids-logprob", "logprob-start-len", "return-routed-experts"]),
    ("put the text into the file's prompts", &["prompt-suffix"]),
    ("only sessions carry routing keys; see --session-header", &["gsp-send-routing-key"]),
    ("see --dataset-name sessions", &["dataset-offset", "agentic-max-turns"]),
];

const VLLMS_VALUES: Refusals = &[
    ("only engines with a server are measured", &["hf", "mii"]),
    (
        "use openai-embeddings, or openai-embeddings-chat for images",
        &["openai-embeddings-clip", "openai-embeddings-vlm2vec", "infinity-embeddings", "infinity-embeddings-clip"],
    ),
    ("the APIs for decisions are not supported", &["vllm-systemone", "openai-decisions"]),
];

const SGLANGS_VALUES: Refusals = &[
    (
        "use --backend sglang-oai or sglang-oai-chat, with the server's --port",
        &["lmdeploy", "lmdeploy-chat", "trt", "truss"],
    ),
    ("--dataset-name hf reads a hub's datasets", &["mmmu", "longbench_v2"]),
    ("--dataset-name sessions replays agents", &["agentic-trace"]),
];

fn find(refusals: Refusals, name: &str) -> Option<&'static str> {
    let matches = |known: &&str| name == *known || (known.ends_with('-') && name.starts_with(known));
    refusals.iter().find(|(_, names)| names.iter().any(matches)).map(|(why, _)| *why)
}

fn of_flag(client: &str, refusals: Refusals, flag: &str) -> Option<String> {
    let name = flag.strip_prefix("--")?.split('=').next()?;
    Some(format!("tokpace does not have {client}'s --{name}: {}", find(refusals, name)?))
}

/// The message for a backend or dataset that another client knows and tokpace does not.
pub fn value_refusal(value: &str) -> Option<String> {
    let of = |client, refusals| Some(format!("tokpace does not have {client}'s {value}: {}", find(refusals, value)?));
    of("vLLM", VLLMS_VALUES).or_else(|| of("SGLang", SGLANGS_VALUES))
}

/// The message for a flag that vLLM knows and tokpace does not.
pub fn refusal(flag: &str) -> Option<String> {
    of_flag("vLLM", VLLMS_FLAGS, flag)
}

/// Its server has some of these names too, so with a launch they are the engine's.
pub fn sglang_refusal(flag: &str) -> Option<String> {
    of_flag("SGLang", SGLANGS_FLAGS, flag)
}
