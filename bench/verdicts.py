#!/usr/bin/env python3
"""Sets tokpace's verdicts against the truth, in runs that are left in peace and in runs that are held up.

Needs Linux, two idle cores, cargo and openssl. Prints a Markdown table, and exits with 1 if a run whose figures are
wrong, or whose load came late, is called valid.
"""

import argparse
import os
import signal
import statistics
import sys
import threading
import time
from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Literal

from measure import SCENARIOS, Observation, Scenario, build, build_referee, make_identity, observe

FIGURES = [f"{statistic}_{name}_ms" for statistic in ("mean", "median", "p99") for name in ("ttft", "itl", "e2el")]
BETWEEN_STALLS_S = 0.17
LOADS = SCENARIOS | {"wide-long": replace(SCENARIOS["wide"], output_len=50)}
COLUMNS = ["Right, valid", "Right, suspect", "Late, suspect", "Wrong, suspect", "Late, valid", "Wrong, valid"]


@dataclass(frozen=True)
class Stall:
    of: Literal["The client", "The server", "Both"]
    ms: int

    def __str__(self) -> str:
        return f"{self.of}, for {self.ms} ms"

    def __call__(self, client: int, server: int) -> Callable[[], None]:
        processes = {"The client": [client], "The server": [server], "Both": [server, client]}[self.of]
        over = threading.Event()

        def send(number: signal.Signals) -> None:
            for process in processes:
                os.kill(process, number)

        def repeat() -> None:
            while not over.wait(BETWEEN_STALLS_S):
                send(signal.SIGSTOP)
                time.sleep(self.ms / 1e3)
                send(signal.SIGCONT)

        def end() -> None:
            over.set()
            stalling.join()

        stalling = threading.Thread(target=repeat)
        stalling.start()
        return end


STALLS = [Stall("The server", 30), *(Stall("The client", ms) for ms in (3, 15, 60)), Stall("Both", 15)]
CASES: list[tuple[str, Stall | None]] = [
    *((name, None) for name in LOADS),
    *((name, stall) for stall in STALLS for name in ("light", "heavy")),
]


def matters(error_ms: float, of_ms: float) -> bool:
    """By the measure of the verdict itself: over 1% and over 1 ms."""
    return abs(error_ms) > max(1.0, of_ms / 100)


def wrong_figures(run: Observation) -> list[str]:
    return [key for key in FIGURES if matters(run.said[key] - run.truth[key], run.truth[key])]


def is_late(run: Observation, s: Scenario) -> bool:
    """By the server's clock alone. A request is due at its place in the schedule, or when a slot comes free."""
    arrivals = [at - run.truth["arrivals_ns"][0] for at in run.truth["arrivals_ns"]]
    if s.rate:
        lags = [at - place * 1e9 / s.rate for place, at in enumerate(arrivals)]
        lag_ms, latency_ms = (statistics.mean(lags) - min(lags)) / 1e6, run.truth["mean_ttft_ms"]
    else:
        freed = sorted(at - run.truth["arrivals_ns"][0] for at in run.truth["ends_ns"])[: s.requests - s.streams]
        lag_ms, latency_ms = (sum(arrivals) - sum(freed)) / s.requests / 1e6, run.truth["mean_e2el_ms"]
    return matters(lag_ms, latency_ms + lag_ms)


def column_of(run: Observation, s: Scenario) -> str:
    """Tells the details of a run whose verdict and truth disagree."""
    wrong, reasons = wrong_figures(run), [f"{each['code']}: {each['message']}" for each in run.reasons()]
    truth = "Wrong" if wrong else "Late" if is_late(run, s) else "Right"
    if (truth == "Right") == bool(reasons):
        print(truth, *reasons, *(f"{key}: {run.said[key]} for {run.truth[key]}" for key in wrong), file=sys.stderr)
    return f"{truth}, {'suspect' if reasons else 'valid'}"


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--scenario", action="append", choices=LOADS, help="repeatable; default: all")
    parser.add_argument("--runs", type=int, default=10, help="runs of each case")
    parser.add_argument("--tokpace", type=Path, help="a tokpace binary; default: build it")
    args = parser.parse_args()
    build_referee()
    make_identity()
    client, silent_errors = [str(args.tokpace or build()), "serve"], 0
    print(f"| Scenario | Held up | {' | '.join(COLUMNS)} |\n|{' --- |' * (len(COLUMNS) + 2)}")
    for name, stall in CASES:
        if name not in (args.scenario or LOADS):
            continue
        outcomes = [column_of(observe(client, LOADS[name], stall), LOADS[name]) for _ in range(args.runs)]
        counts = [outcomes.count(column) for column in COLUMNS]
        print(f"| {name} | {stall or 'Neither'} | {' | '.join(map(str, counts))} |", flush=True)
        silent_errors += sum(counts[-2:])
    return 1 if silent_errors else 0


if __name__ == "__main__":
    sys.exit(main())
