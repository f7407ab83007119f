#!/usr/bin/env python3
"""Replays one Weka trace through tokpace and AIPerf, and sets what a recording server got against what the trace says.

Needs cargo and pip. Prints a Markdown table, and exits with 1 if tokpace's lengths, order or shared prefixes are off.
"""

import argparse
import itertools
import json
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Callable
from dataclasses import dataclass
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from typing import Any

from aiperf_peer import MODEL, install, peer_command, tokpace_command
from measure import TOKENIZER, build
from weka import BLOCK, Recorded, Trace, made_up_trace, recorded, write_corpus

MOST_LENGTH_ERROR = 0.01
# The template's own tokens between two messages may match too.
MOST_PREFIX_ERROR = 8
# The peer's environment has the model's own tokenizer and template, which share no code with tokpace's.
TOKENIZE = """
import json, sys, transformers
tokenizer = transformers.AutoTokenizer.from_pretrained(sys.argv[1])
texts = [tokenizer.apply_chat_template(each, tokenize=False, add_generation_prompt=True) for each in json.load(sys.stdin)]
json.dump(tokenizer(texts, add_special_tokens=False)["input_ids"], sys.stdout)
"""


@dataclass
class Sent:
    arrived_s: float
    answered_s: float
    body: dict[str, Any]
    tokens: list[int]

    def output_tokens(self) -> int:
        return int(self.body.get("max_completion_tokens") or self.body["max_tokens"])


def record(command_for: Callable[[str], list[str]], folder: Path) -> list[Sent]:
    sent: list[Sent] = []

    class Handler(BaseHTTPRequestHandler):
        protocol_version = "HTTP/1.1"

        def reply(self, status: int, kind: str, text: str) -> None:
            self.send_response(status)
            self.send_header("Content-Type", kind)
            self.send_header("Content-Length", str(len(text)))
            self.end_headers()
            self.wfile.write(text.encode())

        def do_GET(self) -> None:
            status = 200 if self.path == "/v1/models" else 404
            self.reply(status, "application/json", json.dumps({"data": [{"id": MODEL}]}))

        def do_POST(self) -> None:
            arrived_s = time.monotonic()
            body = self.rfile.read(int(self.headers["Content-Length"]))
            if not self.path.endswith("/chat/completions"):
                return self.reply(404, "application/json", "{}")
            time.sleep(0.05)
            sent.append(Sent(arrived_s, time.monotonic(), json.loads(body), []))
            choice = {"index": 0, "delta": {"content": "ok"}, "finish_reason": "stop"}
            chunk = json.dumps({"object": "chat.completion.chunk", "choices": [choice]})
            self.reply(200, "text/event-stream", f"data: {chunk}\n\ndata: [DONE]\n\n")

        def log_message(self, *_: object) -> None:
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        command = command_for(f"http://127.0.0.1:{server.server_port}")
        ran = subprocess.run(command, cwd=folder, capture_output=True, text=True, timeout=900, check=False)
        server.shutdown()
    if ran.returncode:
        sys.exit(f"{command} failed:\n{ran.stdout[-1500:]}{ran.stderr[-1500:]}")
    return sent


def tokenize(sent: list[Sent], peer: Path) -> None:
    messages = json.dumps([request.body["messages"] for request in sent])
    command = [str(peer / "bin/python"), "-c", TOKENIZE, TOKENIZER]
    ran = subprocess.run(command, input=messages, capture_output=True, text=True, check=True)
    for request, tokens in zip(sent, json.loads(ran.stdout), strict=True):
        request.tokens = tokens


def common(one: list[int], other: list[int]) -> int:
    return sum(1 for _ in itertools.takewhile(lambda pair: pair[0] == pair[1], zip(one, other, strict=False)))


def paired(trace: list[Recorded], sent: list[Sent]) -> list[tuple[Recorded, Sent]]:
    """A request is known by its reply's length, and among equals by its prompt's."""
    left = list(sent)
    pairs = []
    for request in trace:
        alike = [each for each in left if each.output_tokens() == request.output_tokens]
        if alike:
            nearest = min(alike, key=lambda each: abs(len(each.tokens) - request.input_tokens))
            left = [each for each in left if each is not nearest]
            pairs.append((request, nearest))
    return pairs


@dataclass(frozen=True)
class Agreement:
    requests: int
    length_error: float
    # Pairs of requests of which one had ended before the other began, and was not waited for.
    out_of_order: int
    prefix_error_tokens: int

    def row(self, name: str) -> str:
        return (
            f"| {name} | {self.requests} | {self.length_error:.3%} | {self.out_of_order} | {self.prefix_error_tokens} |"
        )


def agreement(trace: list[Recorded], sent: list[Sent]) -> Agreement:
    pairs = paired(trace, sent)
    out_of_order = 0
    prefix_error = 0
    for (one, one_sent), (later, later_sent) in itertools.combinations(pairs, 2):
        out_of_order += one.end_s < later.start_s and later_sent.arrived_s < one_sent.answered_s
        blocks = common(one.ids, later.ids)
        # Prompts with no block in common still begin with the same template.
        if blocks > 0:
            shared = min(blocks * BLOCK, one.input_tokens, later.input_tokens)
            prefix_error = max(prefix_error, abs(common(one_sent.tokens, later_sent.tokens) - shared))
    length_error = max(abs(len(each.tokens) / request.input_tokens - 1) for request, each in pairs)
    return Agreement(len(pairs), length_error, out_of_order, prefix_error)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--trace", type=Path, help="a Weka trace; default: a made-up one")
    parser.add_argument("--peer", type=Path, help="an environment with AIPerf; default: install one with pip")
    parser.add_argument("--tokpace", type=Path, help="a tokpace binary; default: build it")
    args = parser.parse_args()
    tokpace = (args.tokpace or build()).resolve()
    peer = (args.peer or install()).resolve()
    trace: Trace = json.loads(args.trace.read_text()) if args.trace else made_up_trace(0)
    requests = recorded(trace["requests"])

    found = {}
    with tempfile.TemporaryDirectory() as name:
        corpus = write_corpus(Path(name, "corpus"), [trace], 1)
        clients: dict[str, Callable[[str], list[str]]] = {
            "tokpace": lambda url: tokpace_command(tokpace, url, corpus, "--num-prompts 1"),
            "AIPerf": lambda url: peer_command(peer, url, corpus, "--concurrency 1 --num-sessions 1"),
        }
        for client, command_for in clients.items():
            sent = record(command_for, Path(name))
            tokenize(sent, peer)
            found[client] = agreement(requests, sent)

    print(f"| | Of {len(requests)} requests | Worst length | Pairs out of order | Worst shared prefix (tokens off) |")
    print("| --- | --- | --- | --- | --- |")
    print("\n".join(figures.row(client) for client, figures in found.items()))
    ours = found["tokpace"]
    is_whole = ours.requests == len(requests) and ours.out_of_order == 0
    return (
        0
        if is_whole and ours.length_error <= MOST_LENGTH_ERROR and ours.prefix_error_tokens <= MOST_PREFIX_ERROR
        else 1
    )


if __name__ == "__main__":
    sys.exit(main())
