#!/usr/bin/env python3
"""Measures tokpace, vLLM's Rust client and a minimal client against a server that knows the true times.

Needs Linux, two idle cores, cargo, pip and openssl. Prints a Markdown table for each scenario, then the goals, and exits
with 1 if one is missed.
"""

import argparse
import contextlib
import json
import os
import pty
import resource
import ssl
import statistics
import subprocess
import sys
import tempfile
import termios
import threading
import time
import urllib.request
import zipfile
from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

ROOT = Path(__file__).resolve().parent.parent
BUILD = ROOT / "target/bench"
REFEREE = BUILD / "release/referee"
IDENTITY = BUILD / "referee.pem"
PEER_VERSION = "0.36.0"
TOKENIZER = "HuggingFaceTB/SmolLM2-135M-Instruct"
FIRST_TOKEN_MS = 50
RUN_LIMIT_S = 300

Figures = dict[str, float]


@dataclass(frozen=True)
class Scenario:
    requests: int
    streams: int
    output_len: int
    itl_ms: float
    input_len: int = 128
    rate: float | None = None
    tls: bool = False
    shape: str = "vllm"


@dataclass(frozen=True)
class Goal:
    """tokpace's figure is at most `ratio` times that of `client`."""

    scenario: str
    figure: str
    ratio: float
    client: str


@dataclass(frozen=True)
class Observation:
    """What a client said of one run, and what the server knows."""

    said: dict[str, Any]
    truth: dict[str, Any]
    usage: resource.struct_rusage
    launched_ns: int

    def reasons(self) -> list[dict[str, str]]:
        return list(self.said.get("tokpace", {}).get("verdict", {}).get("reasons", []))


# It gets the ids of the client and the server, and returns what ends it.
Disturbance = Callable[[int, int], Callable[[], None]]

SCENARIOS = {
    "light": Scenario(requests=96, streams=16, output_len=50, itl_ms=10),
    "heavy": Scenario(requests=2000, streams=1000, output_len=100, itl_ms=20),
    "wide": Scenario(requests=10000, streams=10000, output_len=25, itl_ms=250),
    "paced": Scenario(requests=4000, streams=300, output_len=5, itl_ms=10, rate=1500),
    "prompts": Scenario(requests=1000, streams=100, output_len=2, itl_ms=1, input_len=4096),
    "tls": Scenario(requests=2000, streams=1000, output_len=100, itl_ms=20, tls=True),
}
# Each of the referee's shapes, with the backend that asks for it.
BACKENDS = {
    "vllm": "openai",
    "vllm-chat": "openai-chat",
    "sglang-chat": "openai-chat",
    "sglang": "sglang --flags-of vllm",
    "llama-chat": "openai-chat",
    "escapes": "openai-chat",
    "non-ascii": "openai-chat",
    "reasoning": "openai-chat",
    "tool-call": "openai-chat",
    "usage": "openai-chat",
    "logprobs": "openai-chat",
    "responses": "openai-responses",
    "anthropic": "anthropic-messages",
}
SHAPES = {
    f"{shape}{'+tls' * tls}": replace(SCENARIOS["heavy"], shape=shape, tls=tls)
    for tls in (False, True)
    for shape in BACKENDS
}
GOALS = [
    Goal("heavy", "p99_ttft_error_ms", 1 / 2000, "vllm-rs"),
    Goal("wide", "p99_ttft_error_ms", 1 / 2000, "vllm-rs"),
    Goal("wide", "peak_mb", 1 / 3, "vllm-rs"),
    Goal("paced", "median_pacing_error_ms", 3, "floor"),
    Goal("prompts", "all_sent_s", 1 / 20, "vllm-rs"),
    *(Goal(name, "p99_ttft_error_ms", 2, "floor") for name in SHAPES),
    *(Goal(name, "cpu_us_per_token", 1.25, "floor") for name, s in SHAPES.items() if s.shape != "logprobs"),
    *(Goal(name, "cpu_us_per_token", 1 / 2, "vllm-rs") for name, s in SHAPES.items() if s.shape == "logprobs"),
]


def build() -> Path:
    subprocess.run(["cargo", "build", "--release", "--quiet"], cwd=ROOT, check=True)
    BUILD.mkdir(parents=True, exist_ok=True)
    return ROOT / "target/release/tokpace"


def build_referee() -> None:
    subprocess.run(
        ["cargo", "build", "--release", "--quiet", "--target-dir", BUILD], cwd=ROOT / "bench/referee", check=True
    )


def fetch_peer() -> Path:
    """Takes the Rust client out of vLLM's wheel, without installing anything."""
    peer = BUILD / f"vllm-rs-{PEER_VERSION}"
    if not peer.exists():
        with tempfile.TemporaryDirectory(dir=BUILD) as folder:
            download = ["download", "--quiet", "--no-deps", "--only-binary", ":all:", "--dest", folder]
            subprocess.run([sys.executable, "-m", "pip", *download, f"vllm=={PEER_VERSION}"], check=True)
            with zipfile.ZipFile(next(Path(folder).glob("*.whl"))) as wheel:
                extracted = Path(wheel.extract("vllm/vllm-rs", folder))
            extracted.chmod(0o755)
            extracted.rename(peer)
    return peer


def make_identity() -> None:
    flags = "-x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=referee -days 2 -keyout /dev/stdout"
    flags += " -addext subjectAltName=IP:127.0.0.1 -addext basicConstraints=critical,CA:FALSE"
    IDENTITY.write_bytes(subprocess.run(["openssl", "req", *flags.split()], check=True, capture_output=True).stdout)


def url_of(s: Scenario, port: int) -> str:
    return f"{'https' if s.tls else 'http'}://127.0.0.1:{port}"


def drain(terminal: int, log: Path) -> None:
    with log.open("wb") as out, contextlib.suppress(OSError):
        while shown := os.read(terminal, 1 << 16):
            out.write(shown)
    os.close(terminal)


def command_for(client: list[str] | None, s: Scenario, port: int, folder: str) -> list[str]:
    """`None` is the floor, which prints its result."""
    if client is None:
        numbers = (port, s.requests, s.streams, s.output_len, s.rate or "inf")
        return [str(REFEREE), "floor", *map(str, numbers), s.shape, *[str(IDENTITY)] * s.tls]
    load = f"--request-rate {s.rate} --burstiness 1e12" if s.rate else f"--max-concurrency {s.streams}"
    flags = (
        f"--backend {BACKENDS[s.shape]} --base-url {url_of(s, port)} --model referee --tokenizer {TOKENIZER} "
        f"--dataset-name random --random-input-len {s.input_len} --random-output-len {s.output_len} "
        f"--num-prompts {s.requests} {load} --ignore-eos --percentile-metrics ttft,tpot,itl,e2el "
        f"--save-result --result-filename result.json"
    )
    if BACKENDS[s.shape] == "openai-chat":
        flags += " --endpoint /v1/chat/completions"
    return [*client, *flags.split(), "--result-dir", folder, *["--insecure"] * s.tls]


def observe(client: list[str] | None, s: Scenario, disturb: Disturbance | None = None) -> Observation:
    server_cpu, *client_cpus = map(str, sorted(os.sched_getaffinity(0)))
    serve = ["taskset", "-c", server_cpu, str(REFEREE), "serve", "0", str(FIRST_TOKEN_MS), str(s.itl_ms)]
    serve += [str(s.input_len), s.shape, *[str(IDENTITY)] * s.tls]
    with subprocess.Popen(serve, stdout=subprocess.PIPE) as server, tempfile.TemporaryDirectory() as folder:
        try:
            assert server.stdout
            port = int(server.stdout.readline())
            log, output = Path(folder, "log"), Path(folder, "output" if client else "result.json")
            # On a terminal, the clients draw their progress.
            terminal, clients_end = pty.openpty()
            termios.tcsetwinsize(terminal, (40, 120))
            draining = threading.Thread(target=drain, args=(terminal, log))
            draining.start()
            launched_ns = time.time_ns()
            with output.open("w") as out:
                pinned = ["taskset", "-c", ",".join(client_cpus), *command_for(client, s, port, folder)]
                child = subprocess.Popen(pinned, stdout=out, stderr=clients_end, env=os.environ | {"TERM": "xterm"})
            os.close(clients_end)
            limit = threading.Timer(RUN_LIMIT_S, child.kill)
            limit.start()
            if disturb:
                leave_in_peace = disturb(child.pid, server.pid)
                # The id stays the client's for as long as it is not reaped.
                os.waitid(os.P_PID, child.pid, os.WEXITED | os.WNOWAIT)
                leave_in_peace()
            _, status, usage = os.wait4(child.pid, 0)
            limit.cancel()
            draining.join()
            if status:
                sys.exit(f"{client} failed:\n{log.read_text()[-1500:]}")
            said = json.loads(Path(folder, "result.json").read_text())
            unchecked = ssl.create_default_context()
            unchecked.check_hostname, unchecked.verify_mode = False, ssl.CERT_NONE
            handlers = urllib.request.ProxyHandler({}), urllib.request.HTTPSHandler(context=unchecked)
            truth = json.load(urllib.request.build_opener(*handlers).open(f"{url_of(s, port)}/truth?last={s.requests}"))
        finally:
            server.kill()
    if not said["completed"] == truth["completed"] == s.requests:
        sys.exit(f"{client} says {said['completed']} of {s.requests} completed; the server saw {truth['completed']}")
    return Observation(said, truth, usage, launched_ns)


def run_once(client: list[str] | None, s: Scenario) -> Figures:
    run = observe(client, s)
    said, truth, usage = run.said, run.truth, run.usage
    figures = {f"{key}_error_ms": abs(said[f"{key}_ms"] - truth[f"{key}_ms"]) for key in ("p99_ttft", "p99_itl")}
    figures["cpu_us_per_token"] = (usage.ru_utime + usage.ru_stime) * 1e6 / truth["total_output_tokens"]
    figures["peak_mb"] = usage.ru_maxrss / 1024
    figures["all_sent_s"] = (truth["arrivals_ns"][-1] - run.launched_ns) / 1e9
    figures["doubts"] = len(run.reasons())
    for reason in run.reasons():
        print(f"{reason['code']}: {reason['message']}", file=sys.stderr)
    if s.rate:
        # From the first, since a float holds the time since 1970 only to a quarter of a microsecond.
        first_ns = truth["arrivals_ns"][0]
        offsets_ms = [(at - first_ns) / 1e6 - i * 1e3 / s.rate for i, at in enumerate(truth["arrivals_ns"])]
        centre_ms = statistics.median(offsets_ms)
        figures["median_pacing_error_ms"] = statistics.median(abs(offset - centre_ms) for offset in offsets_ms)
    else:
        figures["slots_filled_ms"] = (truth["arrivals_ns"][s.streams - 1] - truth["arrivals_ns"][0]) / 1e6
    return figures


def measure(clients: dict[str, list[str] | None], s: Scenario, runs: int) -> dict[str, Figures]:
    """The clients take turns, so that the machine's drift hits them alike."""
    rounds = [{name: run_once(client, s) for name, client in clients.items()} for _ in range(runs)]
    return {
        name: {key: statistics.median(each[name][key] for each in rounds) for key in rounds[0][name]}
        for name in clients
    }


def print_table(scenario: str, by_client: dict[str, Figures]) -> None:
    print(f"| {scenario} | {' | '.join(by_client)} |\n|{' --- |' * (len(by_client) + 1)}")
    for key in by_client["tokpace"]:
        print(f"| {key} | {' | '.join(f'{figures[key]:.4g}' for figures in by_client.values())} |")
    print(flush=True)


def meets(goal: Goal, by_client: dict[str, Figures]) -> bool:
    ratio = by_client["tokpace"][goal.figure] / by_client[goal.client][goal.figure]
    outcome = "met" if ratio <= goal.ratio else "MISSED"
    print(f"{outcome}: {goal.scenario} {goal.figure} is {ratio:.3g} times {goal.client}'s (goal {goal.ratio:.3g})")
    return ratio <= goal.ratio


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--scenario", action="append", choices=SCENARIOS | SHAPES, help="repeatable; default: all")
    parser.add_argument("--runs", type=int, default=3, help="runs of each client; the median is printed")
    parser.add_argument("--peer", type=Path, help="a vllm-rs binary; default: fetch it with pip")
    parser.add_argument("--tokpace", type=Path, help="a tokpace binary; default: build it")
    args = parser.parse_args()
    if len(os.sched_getaffinity(0)) < 2:
        sys.exit("this needs two cores: one for the server and one for the client")

    build_referee()
    make_identity()
    tokpace, peer = args.tokpace or build(), args.peer or fetch_peer()
    clients = {"tokpace": [str(tokpace), "serve"], "vllm-rs": [str(peer), "bench", "serve"], "floor": None}
    results = {}
    for name in args.scenario or SCENARIOS | SHAPES:
        needs_peer = name in SCENARIOS or any(goal.client == "vllm-rs" for goal in GOALS if goal.scenario == name)
        rivals = {rival: client for rival, client in clients.items() if needs_peer or rival != "vllm-rs"}
        results[name] = measure(rivals, (SCENARIOS | SHAPES)[name], args.runs)
        print_table(name, results[name])
    met = [meets(goal, results[goal.scenario]) for goal in GOALS if goal.scenario in results]
    return 0 if all(met) else 1


if __name__ == "__main__":
    sys.exit(main())
