//! The figures of which a run or a study has just one.

use super::family::Family;
use super::table::table;
use crate::settings::Benchmark;

pub(super) struct Definition {
    key: &'static str,
    pub label: &'static str,
    pub unit: Unit,
    /// `None` for a figure such as the number of input tokens.
    pub better: Option<Better>,
    /// The doubts that can move it. Its own family comes first.
    pub families: &'static [Family],
    /// The benchmarks whose tests may have an assertion on it.
    pub asserted_of: &'static [Benchmark],
    pub role: Role,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Unit {
    Count,
    /// From 0 to 1.
    Share,
    Millis,
    /// Requests a second or streams, whichever the study varied.
    Load,
    Named(&'static str),
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Better {
    More,
    Less,
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Role {
    /// It is in each comparison, and in the history.
    Throughput,
    /// It is in the history.
    Kept,
    Further,
}

/// A count of the requests within `--goodput` depends on every latency.
pub(super) const WITHIN_LIMITS: &[Family] =
    &[Family::Throughput, Family::Ttft, Family::Tpot, Family::E2el, Family::Wait, Family::Errors];

const PLAIN: Definition = Definition {
    key: "",
    label: "",
    unit: Unit::Count,
    better: None,
    families: &Family::ALL,
    asserted_of: &[],
    role: Role::Further,
};

const PART_OF_TTFT: Definition =
    Definition { unit: Unit::Millis, better: Some(Better::Less), families: &[Family::Ttft], role: Role::Kept, ..PLAIN };

table! {
    /// A document that is pulled from a search index is known by its figures in this order, so new ones go last.
    pub enum Total: Definition {
        RequestThroughput = Definition {
            key: "request_throughput",
            label: "Tput",
            unit: Unit::Named("req/s"),
            better: Some(Better::More),
            families: &[Family::Throughput],
            asserted_of: &[Benchmark::Serve],
            role: Role::Throughput,
        },
        RequestGoodput = Definition {
            key: "request_goodput",
            label: "Goodput",
            unit: Unit::Named("req/s"),
            better: Some(Better::More),
            families: WITHIN_LIMITS,
            asserted_of: &[Benchmark::Serve],
            role: Role::Throughput,
        },
        OutputThroughput = Definition {
            key: "output_throughput",
            label: "Output Tput",
            unit: Unit::Named("tok/s"),
            better: Some(Better::More),
            families: &[Family::TokenCounts, Family::Throughput],
            asserted_of: &[Benchmark::Serve, Benchmark::Throughput],
            role: Role::Throughput,
        },
        TokenThroughput = Definition {
            key: "total_token_throughput",
            label: "Total Tput",
            unit: Unit::Named("tok/s"),
            better: Some(Better::More),
            families: &[Family::TokenCounts, Family::Throughput],
            asserted_of: &[Benchmark::Serve],
            role: Role::Throughput,
        },
        RequestsPerSecond = Definition {
            key: "requests_per_second",
            label: "Tput",
            unit: Unit::Named("req/s"),
            better: Some(Better::More),
            families: &[Family::Throughput],
            asserted_of: &[Benchmark::Throughput],
            role: Role::Throughput,
        },
        TokensPerSecond = Definition {
            key: "tokens_per_second",
            label: "Tput",
            unit: Unit::Named("tok/s"),
            better: Some(Better::More),
            families: &[Family::TokenCounts, Family::Throughput],
            asserted_of: &[Benchmark::Throughput],
            role: Role::Throughput,
        },
        PeakMemory = Definition {
            key: "peak_memory_mib",
            label: "Peak memory",
            unit: Unit::Named("MiB"),
            better: Some(Better::Less),
            families: &[Family::Hardware],
            asserted_of: &Benchmark::ALL,
            role: Role::Kept,
        },
        JoulesPerOutputToken = Definition {
            key: "joules_per_output_token",
            label: "Energy of an output token",
            unit: Unit::Named("J"),
            better: Some(Better::Less),
            families: &[Family::Hardware, Family::TokenCounts, Family::Throughput],
            asserted_of: &Benchmark::ALL,
            role: Role::Kept,
        },
        Startup = Definition {
            key: "startup_s",
            label: "Start-up time",
            unit: Unit::Named("s"),
            better: Some(Better::Less),
            families: &[],
            asserted_of: &Benchmark::ALL,
            role: Role::Kept,
        },
        ErrorRate = Definition {
            key: "error_rate",
            label: "Error rate",
            unit: Unit::Share,
            better: Some(Better::Less),
            families: &[Family::Errors],
            asserted_of: &[Benchmark::Serve],
            role: Role::Kept,
        },
        Failed = Definition {
            key: "failed",
            label: "Failed",
            better: Some(Better::Less),
            families: &[Family::Errors],
            asserted_of: &[Benchmark::Serve],
            role: Role::Kept,
            ..PLAIN
        },
        Capacity = Definition {
            key: "capacity",
            label: "Capacity",
            unit: Unit::Load,
            better: Some(Better::More),
            families: WITHIN_LIMITS,
            role: Role::Kept,
            ..PLAIN
        },
        Knee = Definition { key: "knee", label: "Knee", unit: Unit::Load, better: Some(Better::More), ..PLAIN },
        GoodShare = Definition {
            key: "good_share",
            label: "In SLO",
            unit: Unit::Share,
            better: Some(Better::More),
            families: WITHIN_LIMITS,
            asserted_of: &[Benchmark::Serve],
            ..PLAIN
        },
        Completed = Definition {
            key: "completed",
            label: "Completed",
            better: Some(Better::More),
            families: &[Family::Errors],
            asserted_of: &[Benchmark::Serve],
            ..PLAIN
        },
        Duration = Definition {
            key: "duration",
            label: "Duration",
            unit: Unit::Named("s"),
            better: Some(Better::Less),
            families: &[Family::Throughput],
            asserted_of: &[Benchmark::Serve],
            ..PLAIN
        },
        ElapsedTime = Definition {
            key: "elapsed_time",
            label: "Elapsed time",
            unit: Unit::Named("s"),
            better: Some(Better::Less),
            families: &[Family::Throughput],
            asserted_of: &[Benchmark::Throughput],
            ..PLAIN
        },
        MaxConcurrency = Definition { key: "max_concurrency", label: "Max concurrency", ..PLAIN },
        PeakConcurrency = Definition {
            key: "max_concurrent_requests",
            label: "Peak concurrency",
            families: &[Family::Throughput],
            ..PLAIN
        },
        PeakOutputThroughput = Definition {
            key: "max_output_tokens_per_s",
            label: "Peak Output Tput",
            unit: Unit::Named("tok/s"),
            better: Some(Better::More),
            families: &[Family::TokenCounts, Family::Throughput],
            ..PLAIN
        },
        InputSequenceThroughput = Definition {
            key: "input_sequence_throughput",
            label: "Input Tput",
            unit: Unit::Named("inputs/s"),
            better: Some(Better::More),
            families: &[Family::Throughput],
            ..PLAIN
        },
        InputTokens = Definition {
            key: "total_input_tokens",
            label: "Input tokens",
            families: &[Family::TokenCounts, Family::Throughput],
            ..PLAIN
        },
        OutputTokens = Definition {
            key: "total_output_tokens",
            label: "Output tokens",
            families: &[Family::TokenCounts, Family::Throughput],
            ..PLAIN
        },
        Requests = Definition { key: "num_requests", label: "Num of reqs", families: &[Family::Throughput], ..PLAIN },
        Tokens = Definition {
            key: "total_num_tokens",
            label: "Total num of tokens",
            families: &[Family::TokenCounts, Family::Throughput],
            ..PLAIN
        },
        Batches = Definition { key: "num_iters", label: "Batches", ..PLAIN },
        ConversationsCompleted = Definition {
            key: "conversations_completed",
            label: "Sessions completed",
            better: Some(Better::More),
            ..PLAIN
        },
        ConversationsFailed = Definition {
            key: "conversations_failed",
            label: "Sessions failed",
            better: Some(Better::Less),
            ..PLAIN
        },
        TurnsCompleted = Definition {
            key: "avg_turns_completed",
            label: "Turns completed",
            unit: Unit::Named("turns"),
            better: Some(Better::More),
            ..PLAIN
        },
        ConversationTime = Definition {
            key: "avg_conversation_duration_ms",
            label: "Conversation time",
            unit: Unit::Millis,
            better: Some(Better::Less),
            families: &[Family::Throughput],
            ..PLAIN
        },
        AcceptanceRate = Definition {
            key: "spec_decode_acceptance_rate",
            label: "Acceptance rate",
            unit: Unit::Named("%"),
            better: Some(Better::More),
            ..PLAIN
        },
        AcceptanceLength = Definition {
            key: "spec_decode_acceptance_length",
            label: "Acceptance length",
            unit: Unit::Named("tokens"),
            better: Some(Better::More),
            ..PLAIN
        },
        SessionThroughput = Definition {
            key: "session_throughput",
            label: "Session Tput",
            unit: Unit::Named("1/s"),
            better: Some(Better::More),
            families: &[Family::Throughput],
            asserted_of: &[Benchmark::Serve],
            ..PLAIN
        },
        SessionTime = Definition {
            key: "median_session_time_ms",
            label: "Session time",
            unit: Unit::Millis,
            better: Some(Better::Less),
            families: &[Family::E2el, Family::Wait],
            asserted_of: &[Benchmark::Serve],
            ..PLAIN
        },
        FirstUserToken = Definition {
            key: "median_first_user_token_ms",
            label: "First token for the user",
            unit: Unit::Millis,
            better: Some(Better::Less),
            families: &[Family::Ttft, Family::E2el, Family::Wait],
            asserted_of: &[Benchmark::Serve],
            ..PLAIN
        },
        CacheHitRate = Definition {
            key: "cache_hit_rate",
            label: "Cache hits",
            unit: Unit::Share,
            better: Some(Better::More),
            asserted_of: &[Benchmark::Serve],
            ..PLAIN
        },
        IdealCacheHitRate =
            Definition { key: "ideal_cache_hit_rate", label: "Ideal cache hits", unit: Unit::Share, families: &[], ..PLAIN },
        Waiting = Definition { key: "mean_waiting_ms", label: "Waiting", ..PART_OF_TTFT },
        Prefill = Definition { key: "mean_prefill_ms", label: "Prefill", ..PART_OF_TTFT },
        Outside = Definition { key: "mean_outside_ms", label: "Outside the engine", ..PART_OF_TTFT },
        AudioThroughput = Definition {
            key: "audio_throughput",
            label: "Audio Tput",
            unit: Unit::Named("audio s/s"),
            better: Some(Better::More),
            families: &[Family::Throughput],
            asserted_of: &[Benchmark::Serve],
            role: Role::Throughput,
        },
        RequestRtfx = Definition {
            key: "median_request_rtfx",
            label: "Request RTFx",
            unit: Unit::Named("times real time"),
            better: Some(Better::More),
            families: &[Family::E2el],
            asserted_of: &[Benchmark::Serve],
            role: Role::Kept,
        },
        GaplessShare = Definition {
            key: "gapless_share",
            label: "Played without a gap",
            unit: Unit::Share,
            better: Some(Better::More),
            families: &[Family::Itl],
            asserted_of: &[Benchmark::Serve],
            role: Role::Kept,
        },
    }
}
