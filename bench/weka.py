"""Weka traces for the benchmarks: made-up ones, and what any trace has recorded."""

import itertools
import json
import random
from dataclasses import dataclass
from pathlib import Path
from typing import Any

BLOCK = 64
Trace = dict[str, Any]


@dataclass(frozen=True)
class Recorded:
    start_s: float
    end_s: float
    input_tokens: int
    output_tokens: int
    ids: list[int]


def made_up_trace(seed: int) -> Trace:
    """About 37 requests of 56,000 tokens, with one compaction and two sub-agents that work side by side."""
    generator = random.Random(seed)
    fresh_ids = itertools.count(1)
    output_tokens = iter(generator.sample(range(20, 600), 100))

    def agent(start_s: float, turns: int, kept: list[int], blocks: int) -> list[dict[str, Any]]:
        ids = kept + list(itertools.islice(fresh_ids, blocks))
        requests = []
        for turn in range(turns):
            ids = ids + list(itertools.islice(fresh_ids, generator.randint(12, 60)))
            lengths = {"in": len(ids) * BLOCK + generator.randrange(BLOCK), "out": next(output_tokens)}
            requests.append({"t": start_s + 10 * turn, "type": "s", "model": "m", "hash_ids": ids, "api_time": 4})
            requests[-1] |= lengths
        return requests

    before = agent(0, 15, [], 700)
    marker = {"t": 145, "type": "subagent", "subagent_type": "Explore", "status": "completed", "models": ["m"]}
    aides = [
        marker | {"agent_id": f"aide{number}", "duration_ms": 50_000, "requests": agent(145 + number, 5, [], 200)}
        for number in range(2)
    ]
    after = agent(200, 12, before[0]["hash_ids"][:300], 600)
    return {"models": ["m"], "block_size": BLOCK, "hash_id_scope": "local", "requests": before + aides + after}


def traces_in(folder: Path | None) -> list[Trace]:
    if folder is None:
        return [made_up_trace(seed) for seed in range(5)]
    return [json.loads(path.read_text()) for path in sorted(folder.glob("*.json"))]


def write_corpus(folder: Path, traces: list[Trace], copies: int) -> Path:
    folder.mkdir()
    for number, trace in enumerate(traces * copies):
        (folder / f"trace_{number:05}.json").write_text(json.dumps(trace | {"id": f"trace_{number:05}"}))
    return folder


def recorded(items: list[dict[str, Any]], origin_s: float = 0) -> list[Recorded]:
    """In the order of their starts."""
    requests = []
    for item in items:
        start_s = origin_s + item["t"]
        if item["type"] == "subagent":
            is_relative = any(inner["t"] < start_s for inner in item["requests"])
            requests += recorded(item["requests"], start_s if is_relative else 0)
        else:
            end_s = start_s + (item.get("api_time") or 0)
            requests.append(Recorded(start_s, end_s, item["in"], max(item["out"], 1), item["hash_ids"]))
    return sorted(requests, key=lambda request: request.start_s)
