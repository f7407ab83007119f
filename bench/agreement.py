"""Sets tokpace's mean latencies beside each real engine's own, and counts the verdicts of runs that are all healthy.

Needs `tests/engines/install.sh` and `cargo build --release`. Each engine is started on loopback, one at a time.
"""

import argparse
import statistics
import sys
import tempfile
from collections import Counter
from pathlib import Path

from real_engines import LLAMA_CPP, PROGRAM, SGLANG, VLLM, Json, result_of, server_flags, started

ENGINES = {
    "vllm": VLLM,
    "vllm-rust": f"env VLLM_USE_RUST_FRONTEND=1 {VLLM}",
    "sglang": f"{SGLANG} --enable-metrics",
    # With no metrics, each reply's own accounts must decide.
    "sglang-bare": SGLANG,
    "llama.cpp": f"{LLAMA_CPP} -c 8192 -np 4",
}
CHAT = "--backend openai-chat"
QUESTIONS = "--dataset-name custom --dataset-path questions.txt"
LOADS = [
    "--input-len 32 --output-len 32 --max-concurrency 1 --num-prompts 3",
    "--input-len 48 --output-len 24 --max-concurrency 4 --num-prompts 12",
    "--input-len 150 --output-len 16 --max-concurrency 2 --num-prompts 4 --seed 1",
    "--input-len 150 --output-len 16 --max-concurrency 2 --num-prompts 4 --seed 1",
    f"{CHAT} --input-len 16 --output-len 96 --max-concurrency 4 --num-prompts 4",
    f"{CHAT} --input-len 32 --output-len 32 --random-range-ratio 0.5 --request-rate 0.7 --num-prompts 8",
    f"{CHAT} {QUESTIONS} --output-len 48 --max-concurrency 3 --num-prompts 8",
    f"{CHAT} {QUESTIONS} --output-len 48 --max-concurrency 4 --num-prompts 8 --ignore-eos",
    f"{QUESTIONS} --output-len 32 --max-concurrency 4 --num-prompts 8 --ignore-eos --temperature 1.5",
    f"{CHAT} --multi-turn --input-len 16 --output-len 12 --max-concurrency 2 --num-prompts 3",
]
ASKED = [
    "Say hi.",
    "What is 2 + 2? Answer with the number alone.",
    "Name a red fruit.",
    "Translate into Chinese: good morning",
    "Reply with three emoji.",
    "Is water wet? Say yes or no.",
    "Write a Python function that adds two numbers.",
    "Wie heißt die Hauptstadt von Österreich?",
]
# The engine and the client share two cores, which these are about.
OF_THE_CLIENT = {"client_lag", "connect_wait", "merged_stamps", "rate_missed"}
MOST_DIFFERENCE = 0.02


def measure(program: str, url: str, load: str, folder: str) -> Json:
    ours: Json = result_of(program, f"serve {server_flags(url)} {load}", folder)["tokpace"]
    return ours


def pairs(results: list[Json], figure: str) -> list[tuple[float, float]]:
    found = (result["accounts"][f"mean_{figure}_ms"] for result in results)
    return [(pair["tokpace"], pair["server"]) for pair in found if pair]


def worst(results: list[Json], figure: str) -> float:
    return max((ours / its - 1 for ours, its in pairs(results, figure)), key=abs, default=0.0)


def row(name: str, results: list[Json], codes: Counter[str]) -> str:
    cells = [name, str(len(results)), str(sum(result["accounts"]["corrected_replies"] for result in results))]
    for figure in ("ttft", "tpot", "e2el"):
        both = pairs(results, figure)
        means = " / ".join(f"{statistics.mean(side):.1f}" for side in zip(*both, strict=True))
        cells.append(f"{means} ({worst(results, figure):+.2%})" if both else "")
    cells.append(", ".join(f"{code} {count}" for code, count in codes.items()) or "none")
    return f"| {' | '.join(cells)} |"


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("engines", nargs="*", help=f"default: all of {', '.join(ENGINES)}")
    parser.add_argument("--program", default=str(PROGRAM))
    arguments = parser.parse_args()
    print("| Engine | Runs | Replies corrected | TTFT | TPOT | E2EL | Reasons |\n|" + " --- |" * 7)
    holds = True
    for name in arguments.engines or ENGINES:
        with tempfile.TemporaryDirectory() as folder, started(ENGINES[name], folder) as url:
            Path(folder, "questions.txt").write_text("\n".join(ASKED))
            results = [measure(arguments.program, url, load, folder) for load in LOADS]
        codes: Counter[str] = Counter()
        for load, result in zip(LOADS, results, strict=True):
            for reason in result["verdict"]["reasons"]:
                codes[reason["code"]] += 1
                print(f"{name}, {load}: {reason['message']}", file=sys.stderr)
            if abs(worst([result], "ttft")) > MOST_DIFFERENCE:
                print(f"{name}, {load}: {result['accounts']}", file=sys.stderr)
        print(row(name, results, codes), flush=True)
        agrees = all(abs(worst(results, figure)) <= MOST_DIFFERENCE for figure in ("tpot", "e2el"))
        holds &= agrees and codes.keys() <= OF_THE_CLIENT
    return 0 if holds else 1


if __name__ == "__main__":
    sys.exit(main())
