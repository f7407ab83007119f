"""Fits each real engine, and sets its predictions beside runs under loads that the fit never sent.

Needs `tests/engines/install.sh` and `cargo build --release`. Each engine is started on loopback, one at a time.
"""

import argparse
import tempfile

from real_engines import LLAMA_CPP, PROGRAM, SGLANG, VLLM, Json, result_of, server_flags, started

ENGINES = {
    "vllm": VLLM,
    "sglang": f"{SGLANG} --enable-metrics --max-running-requests 8",
    "llama.cpp": f"{LLAMA_CPP} -c 16384 -np 8",
}
LOADS = [
    "--input-len 80 --output-len 40 --max-concurrency 1 --num-prompts 5",
    "--input-len 60 --output-len 36 --max-concurrency 5 --num-prompts 20",
    "--input-len 40 --output-len 28 --max-concurrency 14 --num-prompts 32",
    "--input-len 350 --output-len 16 --max-concurrency 3 --num-prompts 9",
    "--input-len 70 --output-len 20 --request-rate 0.8 --num-prompts 16",
]
FIGURES = ["output_throughput", "mean_tpot_ms", "mean_ttft_ms"]


def errors(found: Json, measured: Json) -> list[str]:
    return [f"{found[figure] / measured[figure] - 1:+.1%}" for figure in FIGURES]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("engines", nargs="*", default=list(ENGINES), help=", ".join(ENGINES))
    parser.add_argument("--tokpace", default=str(PROGRAM))
    parser.add_argument("--folder", help="where the results stay; default: nowhere")
    parser.add_argument("--seed", type=int, default=1)
    args = parser.parse_args()
    print("| Engine | Load | Throughput | Mean TPOT | Mean TTFT | Doubts |\n| --- | --- | --- | --- | --- | --- |")
    for name in args.engines:
        with tempfile.TemporaryDirectory() as temporary, started(ENGINES[name], args.folder or temporary) as url:
            folder = args.folder or temporary
            fitted = result_of(args.tokpace, f"fit {server_flags(url)}", folder, f"{name}.json")
            stated = " | ".join(f"{error:.1%}" for error in fitted["tokpace"]["fit"]["error"].values())
            print(f"| {name} | The error that the fit states | {stated} | |", flush=True)
            for number, load in enumerate(LOADS):
                flags = f"{load} --random-range-ratio 0.3 --ignore-eos --seed {args.seed + number}"
                measured = result_of(
                    args.tokpace, f"serve {server_flags(url)} {flags}", folder, f"{name}-{number}.json"
                )
                predicted = result_of(args.tokpace, f"predict {name}.json {flags}", folder)
                doubts = ", ".join(reason["code"] for reason in predicted["tokpace"]["verdict"]["reasons"][1:])
                print(f"| {name} | `{load}` | {' | '.join(errors(predicted, measured))} | {doubts} |", flush=True)


if __name__ == "__main__":
    main()
