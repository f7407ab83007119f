"""Plants limits on real engines, asks for the diagnosis, and measures the same load once its advice has been taken.

Needs `tests/engines/install.sh` and `cargo build --release`. Exits with 1 if a diagnosis is wrong or its advice is no help.
"""

import argparse
import sys
import tempfile
from dataclasses import dataclass

from real_engines import LLAMA_CPP, PROGRAM, SGLANG, VLLM, Json, result_of, server_flags, started

LEAST_GAIN = 1.1
LOADS = {
    "none": "--input-len 16 --output-len 32 --max-concurrency 1 --num-prompts 3",
    "slots": "--input-len 16 --output-len 24 --max-concurrency 8 --num-prompts 16",
    "kv_cache": "--input-len 60 --output-len 100 --max-concurrency 16 --num-prompts 16",
    "prefill": "--input-len 400 --output-len 3 --max-concurrency 4 --num-prompts 8",
    "decode": "--input-len 8 --output-len 48 --max-concurrency 32 --num-prompts 32",
    "cache_misses": "--random-prefix-len 384 --input-len 12 --output-len 3 --max-concurrency 2 --num-prompts 8",
}


@dataclass(frozen=True)
class Engine:
    # With room to spare, which is where each piece of advice leads.
    roomy: str
    # Commands, each with the limits that are planted in it.
    planted: dict[str, list[str]]


WATCHED_SGLANG = f"{SGLANG} --enable-metrics"
ENGINES = {
    "vllm": Engine(
        f"env SLOTS=32 {VLLM}",
        {
            f"env SLOTS=2 {VLLM} --no-enable-prefix-caching": ["slots", "cache_misses"],
            f"env SLOTS=32 {VLLM} --num-gpu-blocks-override 17": ["kv_cache"],
        },
    ),
    "sglang": Engine(
        WATCHED_SGLANG,
        {
            f"{WATCHED_SGLANG} --max-running-requests 2 --disable-radix-cache": ["slots", "cache_misses"],
            f"env KV_TOKENS=600 {WATCHED_SGLANG} --max-running-requests 32": ["kv_cache"],
        },
    ),
    # It fails requests, and queues none, when its KV cache is full.
    "llama.cpp": Engine(
        f"{LLAMA_CPP} -c 32768 -np 32",
        {f"{LLAMA_CPP} -c 2048 -np 2 --no-cache-prompt": ["slots", "cache_misses"]},
    ),
}
# These are the hardware's own, so no flag of a roomy engine lifts them.
OF_THE_HARDWARE = ["none", "prefill", "decode"]


def measure(program: str, command: str, limits: list[str], folder: str, name: str) -> dict[str, Json]:
    with started(command, folder) as url:
        common = f"serve {server_flags(url)} --random-range-ratio 0.3 --ignore-eos"
        result_of(program, f"{common} {LOADS['none']} --output-len 4", folder)
        return {
            limit: result_of(program, f"{common} {LOADS[limit]}", folder, f"{name}-{limit}.json") for limit in limits
        }


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("engines", nargs="*", default=list(ENGINES), help=", ".join(ENGINES))
    parser.add_argument("--tokpace", default=str(PROGRAM))
    parser.add_argument("--folder", help="where the results stay; default: nowhere")
    args = parser.parse_args()
    all_hold = True
    print("| Engine | Planted | Named | Throughput after the advice |\n| --- | --- | --- | --- |")
    for name in args.engines:
        engine = ENGINES[name]
        with tempfile.TemporaryDirectory() as temporary:
            folder = args.folder or temporary
            before: dict[str, Json] = {}
            for command, limits in engine.planted.items():
                before |= measure(args.tokpace, command, limits, folder, f"{name}-planted")
            after = measure(args.tokpace, engine.roomy, [*before, *OF_THE_HARDWARE], folder, f"{name}-roomy")
        for limit, result in (after | before).items():
            named = result["tokpace"]["diagnosis"]["limit"]
            gain = after[limit]["output_throughput"] / result["output_throughput"]
            all_hold &= named == limit and (limit in OF_THE_HARDWARE or gain >= LEAST_GAIN)
            print(f"| {name} | `{limit}` | `{named}` | {f'×{gain:.2f}' if limit in before else ''} |", flush=True)
    return 0 if all_hold else 1


if __name__ == "__main__":
    sys.exit(main())
