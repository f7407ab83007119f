#!/usr/bin/env python3
"""Times tokpace and vLLM's Rust client as they pick 1,000 prompts from a made-up file of ShareGPT's size and shape.

Needs Linux, cargo, pip, 700 MB of disk and 2 GB of memory. Prints a Markdown table, then the goals, and exits with 1
if one is missed.
"""

import argparse
import json
import os
import random
import statistics
import subprocess
import sys
import time
from pathlib import Path

from measure import BUILD, ROOT, TOKENIZER, Figures, build, fetch_peer, print_table

ROWS = 94_000
SIZE_BYTES = 670_000_000
DATASET = BUILD / "sharegpt-sized.json"
LONGEST_TIME_RATIO = 0.5
MOST_MEMORY_MB = 150


def make_dataset(path: Path, rows: int) -> None:
    """English words with line breaks, quotes and other scripts, which cost a JSON reader more than plain letters."""
    generator = random.Random(0)
    words = (ROOT / "LICENSE").read_text().split() + ["\n", "\n\n", '"so"', "übrigens", "你好"] * 20
    text = " ".join(generator.choices(words, k=2_000_000))

    def turn(speaker: str, mean_length: int) -> dict[str, str]:
        start = generator.randrange(len(text) // 2)
        return {"from": speaker, "value": text[start : start + 1 + int(generator.expovariate(1 / mean_length))]}

    partial = path.with_suffix(".partial")
    with partial.open("w") as out:
        written = out.write("[\n")
        for row in range(rows):
            exchanges = max(1, round(((row + 1) * SIZE_BYTES / ROWS - written) / 2_000))
            turns = [made for _ in range(exchanges) for made in (turn("human", 500), turn("gpt", 1_200))]
            written += out.write(",\n" * (row > 0) + json.dumps({"id": f"row{row}", "conversations": turns}, indent=2))
        out.write("\n]")
    partial.rename(path)


def run_once(client: list[str]) -> Figures:
    flags = f"--dry-run --dataset-name sharegpt --num-prompts 1000 --model {TOKENIZER} --base-url http://127.0.0.1:0"
    started = time.perf_counter()
    command = [*client, *flags.split(), "--dataset-path", str(DATASET)]
    child = subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
    _, status, usage = os.wait4(child.pid, 0)
    if status:
        sys.exit(f"this failed: {' '.join(command)}")
    cpu_s = usage.ru_utime + usage.ru_stime
    return {"time_s": time.perf_counter() - started, "cpu_s": cpu_s, "peak_mb": usage.ru_maxrss / 1024}


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=5, help="runs of each client; the median is printed")
    parser.add_argument("--peer", type=Path, help="a vllm-rs binary; default: fetch it with pip")
    parser.add_argument("--make-dataset", action="store_true", help="only write the file")
    args = parser.parse_args()
    if args.make_dataset:
        make_dataset(DATASET, ROWS)
        return 0

    tokpace, peer = build(), args.peer or fetch_peer()
    if not DATASET.exists():
        # In a process of its own, since a child's peak memory starts from its parent's.
        subprocess.run([sys.executable, __file__, "--make-dataset"], check=True)
    clients = {"tokpace": [str(tokpace), "serve"], "vllm-rs": [str(peer), "bench", "serve"]}
    # The first round fills the caches, and is left out.
    rounds = [{name: run_once(client) for name, client in clients.items()} for _ in range(args.runs + 1)][1:]
    medians = {
        name: {key: statistics.median(each[name][key] for each in rounds) for key in rounds[0][name]}
        for name in clients
    }
    print_table(f"{DATASET.stat().st_size / 1e6:.0f} MB", medians)
    ratio, memory_mb = medians["tokpace"]["time_s"] / medians["vllm-rs"]["time_s"], medians["tokpace"]["peak_mb"]
    print(f"time: {ratio:.3g} times the peer's (goal {LONGEST_TIME_RATIO})")
    print(f"memory: {memory_mb:.0f} MB (goal {MOST_MEMORY_MB})")
    return 0 if ratio <= LONGEST_TIME_RATIO and memory_mb < MOST_MEMORY_MB else 1


if __name__ == "__main__":
    sys.exit(main())
