//! What to try against each limit, by the engine's own flags.

use super::limit::Limit;
use crate::settings::Engine;

impl Limit {
    /// `engine` is `None` where the server does not say what it is.
    pub(super) fn advice(self, engine: Option<Engine>, has_metrics: bool) -> Option<&'static str> {
        use Engine::{LlamaCpp, Sglang, Sim, Vllm};
        Some(match (self, engine) {
            (Self::None, _) => return None,
            (Self::Slots, Some(Vllm | Sim)) => "raise --max-num-seqs",
            (Self::Slots, Some(Sglang)) => "raise --max-running-requests",
            (Self::Slots, Some(LlamaCpp)) => "raise --parallel, and --ctx-size with it",
            (Self::Slots, None) => {
                "raise the engine's limit on running requests (vLLM: --max-num-seqs), or a gateway's"
            }
            (Self::KvCache, Some(Vllm)) => {
                "raise --gpu-memory-utilization or --kv-cache-memory-bytes, or halve the cache's entries with --kv-cache-dtype fp8"
            }
            (Self::KvCache, Some(Sglang)) => {
                "raise --mem-fraction-static or --max-total-tokens, or halve the cache's entries with --kv-cache-dtype fp8_e5m2"
            }
            (Self::KvCache, Some(LlamaCpp)) => {
                "raise --ctx-size, or shrink the cache's entries with --cache-type-k q8_0"
            }
            (Self::KvCache, Some(Sim)) => "raise --kv-cache-tokens",
            (Self::KvCache, None) => "give the KV cache more memory (vLLM: --gpu-memory-utilization), or quantise it",
            (Self::Prefill, Some(Vllm | Sim)) => {
                "raise --max-num-batched-tokens if it is below a few prompts; otherwise only shorter prompts or more devices help"
            }
            (Self::Prefill, Some(Sglang)) => {
                "raise --chunked-prefill-size if it is below a few prompts; otherwise only shorter prompts or more devices help"
            }
            (Self::Prefill, Some(LlamaCpp)) => {
                "raise --batch-size and --ubatch-size if they are below a prompt, or --threads-batch; otherwise shorten the prompts"
            }
            (Self::Prefill, None) => {
                "let a step take more prompt tokens (vLLM: --max-num-batched-tokens), shorten the prompts, or add devices"
            }
            (Self::Decode, Some(Vllm)) => {
                "add devices (--tensor-parallel-size, --data-parallel-size) or quantise; a lower --max-num-seqs trades TTFT for TPOT"
            }
            (Self::Decode, Some(Sglang)) => {
                "add devices (--tp-size, --dp-size) or quantise; a lower --max-running-requests trades TTFT for TPOT"
            }
            (Self::Decode, Some(LlamaCpp)) => {
                "raise --n-gpu-layers or --threads, or quantise further; a lower --parallel trades TTFT for TPOT"
            }
            (Self::Decode, Some(Sim) | None) => {
                "add replicas or faster devices; a smaller batch (vLLM: --max-num-seqs) trades TTFT for TPOT"
            }
            (Self::CacheMisses, Some(Vllm | Sim)) => {
                "leave out --no-enable-prefix-caching, give the KV cache more room, or route each session to one replica"
            }
            (Self::CacheMisses, Some(Sglang)) => {
                "leave out --disable-radix-cache, add --enable-hierarchical-cache, or route each session to one replica"
            }
            (Self::CacheMisses, Some(LlamaCpp)) => "leave out --no-cache-prompt, or raise --cache-ram or --parallel",
            (Self::CacheMisses, None) => {
                "switch on prefix caching (vLLM: --enable-prefix-caching), give it more room, or route each session to one replica"
            }
            (Self::UnevenReplicas, _) => {
                "measure each replica alone, and let the router go by load rather than in turn"
            }
            (Self::OutsideEngine, _) => {
                "measure the engine directly, and check the gateway, its limits and the network"
            }
            (Self::Client, _) => {
                "raise --max-concurrency if it holds a rate back, or give the client idle cores or more files"
            }
            (Self::Unknown, _) if has_metrics => {
                "stream more requests for longer, with varied lengths (--random-range-ratio 0.5)"
            }
            (Self::Unknown, Some(Sglang)) => "start the engine with --enable-metrics",
            (Self::Unknown, Some(LlamaCpp)) => "start the engine with --metrics",
            (Self::Unknown, _) => {
                "name the engines' metrics with --metrics-url, or vary the lengths (--random-range-ratio 0.5)"
            }
        })
    }
}
