#!/usr/bin/env python3
"""Sends the same lines through SGLang's own client and through tokpace, to real SGLang on the CPU.

Run `tests/engines/install.sh` first. Prints a Markdown table. An engine's speed drifts from run to run, so each latency
stands beside the engine's own figure for that same run.
"""

import argparse
import json
import statistics
import subprocess
import tempfile
import urllib.request
from pathlib import Path

from real_engines import MODEL, PROGRAM, SERVERS, SGLANG, Json, started

SGLANGS_CLIENT = [str(SERVERS / "sglang/bin/python"), "-m", "sglang.benchmark.serving"]
LINES = {
    "`sglang`, `sharegpt`": "--backend sglang --sharegpt-output-len 16",
    "`sglang`, `random`": "--backend sglang --dataset-name random --random-input 64 --random-output 16 "
    "--random-range-ratio 1",
    "`sglang-oai-chat`, `random`": "--backend sglang-oai-chat --dataset-name random --random-input 64 "
    "--random-output 16 --random-range-ratio 1",
}
COLUMNS = ["Line", "Client", "Mean prompt", "Tokens out", "Mean TTFT (ms)", "Mean E2EL (ms)"]
HISTOGRAMS = {"mean_ttft_ms": "time_to_first_token_seconds", "mean_e2e_latency_ms": "e2e_request_latency_seconds"}
PROMPTS = 12
WARM_UP = f"--dataset-name random-ids --tokenizer {MODEL} --input-len 16 --output-len 4 --num-prompts 2"


def seconds_so_far(url: str) -> dict[str, float]:
    with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(f"{url}/metrics") as reply:
        lines = reply.read().decode().splitlines()
    return {
        key: sum(float(line.split()[-1]) for line in lines if line.startswith(f"sglang:{name}_sum"))
        for key, name in HISTOGRAMS.items()
    }


def run(client: list[str], line: str) -> Json:
    with tempfile.TemporaryDirectory() as folder:
        command = [*client, *line.split(), "--output-details", "--output-file", "out.jsonl"]
        quiet = {"HOME": folder, "HF_HUB_OFFLINE": "1", "DO_NOT_TRACK": "1"}
        subprocess.run(command, cwd=folder, env=quiet, check=True, capture_output=True, timeout=900)
        result: Json = json.loads(Path(folder, "out.jsonl").read_text())
        return result


def print_table(tokpace: Path, url: str, sharegpt: Path) -> None:
    common = f"--base-url {url} --tokenizer {MODEL} --dataset-path {sharegpt} --num-prompts {PROMPTS}"
    common += " --max-concurrency 1 --flush-cache --warmup-requests 0"
    print(f"| {' | '.join(COLUMNS)} |\n|{' --- |' * len(COLUMNS)}")
    for name, line in LINES.items():
        for client, command in {"SGLang's": SGLANGS_CLIENT, "tokpace": [str(tokpace), "serve"]}.items():
            before = seconds_so_far(url)
            result = run(command, f"{line} {common}")
            after = seconds_so_far(url)
            cells = [name, client, f"{statistics.mean(result['input_lens']):.1f}", str(result["total_output_tokens"])]
            cells += [f"{result[key]:.1f} / {(after[key] - before[key]) * 1e3 / PROMPTS:.1f}" for key in HISTOGRAMS]
            print(f"| {' | '.join(cells)} |", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sharegpt", type=Path, help="a file in ShareGPT's format")
    parser.add_argument("--tokpace", type=Path, default=PROGRAM)
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder, started(f"{SGLANG} --enable-metrics", folder) as url:
        run([str(args.tokpace.resolve()), "serve"], f"--base-url {url} {WARM_UP}")
        print_table(args.tokpace.resolve(), url, args.sharegpt.resolve())


if __name__ == "__main__":
    main()
