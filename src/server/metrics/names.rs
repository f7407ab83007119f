//! What each engine calls the series that tokpace reads.

pub type Names = &'static [&'static str];

pub const PROMPT_TOKENS: Names = &[
    "vllm:prompt_tokens_total",
    "sglang:prompt_tokens_total",
    "llamacpp:prompt_tokens_total",
    "dynamo_frontend_input_sequence_tokens_sum",
];
pub const GENERATED_TOKENS: Names = &[
    "vllm:generation_tokens_total",
    "sglang:generation_tokens_total",
    "llamacpp:tokens_predicted_total",
    "dynamo_frontend_output_tokens_total",
];
pub const PREEMPTIONS: Names = &["vllm:num_preemptions_total", "sglang:num_retracted_requests_total"];
pub const CACHE_QUERIES: Names = &[
    "vllm:prefix_cache_queries_total",
    "vllm:gpu_prefix_cache_queries_total",
    "sglang:prompt_tokens_total",
    "dynamo_frontend_input_sequence_tokens_sum",
];
/// SGLang's has all its tiers in it.
pub const CACHE_HITS: Names = &[
    "vllm:prefix_cache_hits_total",
    "vllm:gpu_prefix_cache_hits_total",
    "sglang:cached_tokens_total",
    "dynamo_frontend_cached_tokens_sum",
];
pub const EXTERNAL_HITS: Names = &["vllm:external_prefix_cache_hits_total"];

pub const RUNNING: Names = &["vllm:num_requests_running", "sglang:num_running_reqs", "llamacpp:requests_processing"];
pub const WAITING: Names = &["vllm:num_requests_waiting", "sglang:num_queue_reqs", "llamacpp:requests_deferred"];
/// Dynamo's front end counts all its requests, and those that have no token yet.
pub const IN_FRONT_END: Names = &["dynamo_frontend_inflight_requests"];
pub const UNANSWERED: Names = &["dynamo_frontend_queued_requests"];
pub const KV_CACHE_SHARE: Names =
    &["vllm:kv_cache_usage_perc", "vllm:gpu_cache_usage_perc", "sglang:token_usage", "llamacpp:kv_cache_usage_ratio"];
pub const ACCEPTANCE_LENGTH: Names = &["sglang:spec_accept_length"];

/// Histograms, without `_sum` and `_count`.
pub const TTFT: Names = &[
    "vllm:time_to_first_token_seconds",
    "sglang:time_to_first_token_seconds",
    "dynamo_frontend_time_to_first_token_seconds",
];
pub const TPOT: Names = &["vllm:request_time_per_output_token_seconds", "sglang:request_time_per_output_token_seconds"];
pub const E2EL: Names = &[
    "vllm:e2e_request_latency_seconds",
    "sglang:e2e_request_latency_seconds",
    "dynamo_frontend_request_duration_seconds",
];
pub const QUEUE: Names = &["vllm:request_queue_time_seconds", "sglang:queue_time_seconds"];
pub const PREFILL: Names = &["vllm:request_prefill_time_seconds"];
