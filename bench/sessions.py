#!/usr/bin/env python3
"""Measures how soon tokpace and AIPerf begin to replay a corpus and in how much memory, and how late tokpace's turns are.

Needs Linux, two idle cores, cargo and pip. Prints a Markdown table, then the goals, and exits with 1 if one is missed.
"""

import argparse
import contextlib
import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
import urllib.request
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from aiperf_peer import MODEL, install, peer_command, tokpace_command
from measure import REFEREE, TOKENIZER, build, build_referee
from weka import traces_in, write_corpus

COPIES = 28
SESSIONS_AT_ONCE = 32
SAMPLE_EVERY_S = 0.25
# The load for lateness.
USERS = 256
PROMPT_TOKENS = 100_000
THINK_S = 2


@dataclass(frozen=True)
class Cost:
    first_request_s: float
    peak_mb: float


@contextlib.contextmanager
def referee(*prefix: str) -> Iterator[str]:
    command = [*prefix, str(REFEREE), "serve", "0", "50", "1", str(PROMPT_TOKENS)]
    with subprocess.Popen(command, stdout=subprocess.PIPE) as server:
        try:
            assert server.stdout
            yield f"http://127.0.0.1:{int(server.stdout.readline())}"
        finally:
            server.kill()


def truth(url: str) -> dict[str, Any]:
    return dict(json.load(urllib.request.build_opener(urllib.request.ProxyHandler({})).open(f"{url}/truth")))


def memory_kb(process: int) -> int:
    """With its descendants'. Pages that they share count once."""
    try:
        rows = Path(f"/proc/{process}/smaps_rollup").read_text().splitlines()
        children = [int(each) for task in Path(f"/proc/{process}/task").iterdir() for each in children_of(task)]
    except OSError:
        return 0
    own = sum(int(row.split()[1]) for row in rows if row.startswith("Pss:"))
    return own + sum(map(memory_kb, children))


def children_of(task: Path) -> list[str]:
    with contextlib.suppress(OSError):
        return (task / "children").read_text().split()
    return []


def cost(command_for: Callable[[str], list[str]], folder: Path) -> Cost:
    log = folder / "log"
    with referee() as url, log.open("w") as out:
        launched_ns = time.time_ns()
        # GNU time gives the exact peak of one process, which samples may miss.
        command = ["time", "--format=%M", "--output=peak", *command_for(url)]
        peak_kb = 0
        with subprocess.Popen(command, cwd=folder, stdout=out, stderr=out) as client:
            while client.poll() is None:
                peak_kb = max(peak_kb, memory_kb(client.pid))
                time.sleep(SAMPLE_EVERY_S)
        if client.returncode:
            sys.exit(f"{command} failed:\n{log.read_text()[-1500:]}")
        peak_kb = max(peak_kb, int((folder / "peak").read_text()))
        return Cost((truth(url)["arrivals_ns"][0] - launched_ns) / 1e9, peak_kb / 1024)


def lateness_ms(tokpace: Path, folder: Path) -> tuple[float, float]:
    """The medians until a turn's first byte has left, by tokpace, and until its last has arrived, by the server."""
    server_core, client_core = map(str, sorted(os.sched_getaffinity(0))[:2])
    with referee("taskset", "-c", server_core) as url:
        flags = (
            f"serve --base-url {url} --model {MODEL} --tokenizer {TOKENIZER} --dataset-name agents --agent-spread 0 "
            f"--agent-system-len 0 --agent-context-len {PROMPT_TOKENS} --agent-input-len 100 --agent-output-len 20 "
            f"--agent-turns 10 --agent-spawn-share 0 --agent-tool-time {THINK_S} --agent-user-time {THINK_S} "
            f"--max-concurrency {USERS} --duration 45 --save-result --result-filename result.json"
        )
        subprocess.run(
            ["taskset", "-c", client_core, tokpace, *flags.split()], cwd=folder, capture_output=True, check=True
        )
        times = truth(url)
    # Each request but a user's first is due the same time after some reply's end.
    pairs = zip(times["arrivals_ns"][USERS:], sorted(times["ends_ns"]), strict=False)
    by_server = statistics.median((arrival - end) / 1e6 - THINK_S * 1e3 for arrival, end in pairs)
    said = json.loads((folder / "result.json").read_text())
    return said["tokpace"]["metrics"]["latencies"]["client_lag"]["median_ms"], by_server


def medians(costs: list[Cost]) -> Cost:
    return Cost(statistics.median(it.first_request_s for it in costs), statistics.median(it.peak_mb for it in costs))


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--traces", type=Path, help="a folder of Weka traces to copy; default: five made-up ones")
    parser.add_argument("--runs", type=int, default=3, help="runs of each client; the median is printed")
    parser.add_argument("--peer", type=Path, help="an environment with AIPerf; default: install one with pip")
    parser.add_argument("--tokpace", type=Path, help="a tokpace binary; default: build it")
    args = parser.parse_args()
    build_referee()
    tokpace = (args.tokpace or build()).resolve()
    peer = (args.peer or install()).resolve()
    traces = traces_in(args.traces)

    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        corpus = write_corpus(folder / "corpus", traces, COPIES)
        tenfold = write_corpus(folder / "tenfold", traces, 10 * COPIES)
        our_load = f"--max-concurrency {SESSIONS_AT_ONCE} --duration 5"
        peers_load = f"--concurrency {SESSIONS_AT_ONCE} --request-count 300"
        clients: dict[str, Callable[[str], list[str]]] = {
            "tokpace": lambda url: tokpace_command(tokpace, url, corpus, our_load),
            "AIPerf": lambda url: peer_command(peer, url, corpus, peers_load),
            "tokpace, ten times the corpus": lambda url: tokpace_command(tokpace, url, tenfold, our_load),
        }
        # It fetches the tokenizer, and checks its words once.
        cost(clients["tokpace"], folder)
        rounds = [[cost(client, folder) for client in clients.values()] for _ in range(args.runs)]
        ours, theirs, larger = [medians(list(costs)) for costs in zip(*rounds, strict=True)]
        by_client, by_server = lateness_ms(tokpace, folder)

    print("| | First request (s) | Peak memory (MB) |\n| --- | --- | --- |")
    for client, figures in zip(clients, [ours, theirs, larger], strict=True):
        print(f"| {client} | {figures.first_request_s:.3g} | {figures.peak_mb:.0f} |")
    print(f"\nBy the server, a turn's last byte arrived {by_server:.3g} ms after it was due (median).")
    goals = [
        ("time, as a share of AIPerf's", ours.first_request_s / theirs.first_request_s, 1 / 50),
        ("memory, as a share of AIPerf's", ours.peak_mb / theirs.peak_mb, 1 / 15),
        ("growth in time", larger.first_request_s / ours.first_request_s, 10),
        ("growth in memory", larger.peak_mb / ours.peak_mb, 10),
        ("median lateness of a turn, in ms", by_client, 1),
    ]
    for what, figure, most in goals:
        print(f"{'met' if figure <= most else 'MISSED'}: {what}: {figure:.3g} (goal {most:.3g})")
    return 0 if all(figure <= most for _, figure, most in goals) else 1


if __name__ == "__main__":
    sys.exit(main())
