#!/usr/bin/env python3
"""Times tokpace on runs, datasets, suites, histories, predictions and exports of the usual size, and of ten times that.

Needs Linux, cargo, GNU time, 10 GB of disk and about twenty minutes. Prints a Markdown table, and exits with 1
if any time grows by much more than its input.
"""

import argparse
import json
import random
import subprocess
import sys
import tempfile
import time
import wave
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from pathlib import Path

from measure import BUILD, REFEREE, ROOT, TOKENIZER, build, build_referee
from sampling import ROWS, make_dataset

MOST_GROWTH = 13
PLAN = f"serve --dry-run --model {TOKENIZER} --base-url http://127.0.0.1:0"
SERIES = 20

Case = Callable[[Path, Path, int], AbstractContextManager[str]]


@contextmanager
def referee() -> Iterator[str]:
    with subprocess.Popen([REFEREE, "serve", "0", "1", "1", "128"], stdout=subprocess.PIPE) as server:
        try:
            assert server.stdout
            yield f"http://127.0.0.1:{int(server.stdout.readline())}"
        finally:
            server.kill()


def run_of(output_len: int) -> Case:
    @contextmanager
    def run(_tokpace: Path, _folder: Path, requests: int) -> Iterator[str]:
        with referee() as url:
            load = f"--num-prompts {requests} --max-concurrency 200 --input-len 128 --output-len {output_len}"
            yield f"serve --base-url {url} --tokenizer {TOKENIZER} {load} --save-result"

    return run


@contextmanager
def dataset(_tokpace: Path, folder: Path, rows: int) -> Iterator[str]:
    """It is read once ahead, or the small file would come from memory and the large one from the disk."""
    make_dataset(folder / "rows.json", rows)
    subprocess.run(["cat", "rows.json"], cwd=folder, stdout=subprocess.DEVNULL, check=True)
    yield f"{PLAN} --dataset-name sharegpt --dataset-path rows.json"


@contextmanager
def trace(_tokpace: Path, folder: Path, rows: int) -> Iterator[str]:
    generator = random.Random(0)
    with (folder / "trace.csv").open("w") as out:
        out.write("Timestamp,Request tokens,Response tokens\n")
        for row in range(rows):
            out.write(f"{row * 4},{generator.randint(10, 2000)},{generator.randint(10, 500)}\n")
    yield f"{PLAN} --dataset-name timed_trace --dataset-path trace.csv --num-prompts all"


@contextmanager
def suite(_tokpace: Path, folder: Path, results: int) -> Iterator[str]:
    test = 'name = "t"\nnum-prompts = 20\ninput-len = 128\noutput-len = 4\n'
    matrix = f"max-concurrency = [1, 2, 4, 8, 16]\ntop-k = {list(range(1, results // 5 + 1))}\n"
    (folder / "suite.toml").write_text(f"[[test]]\n{test}[test.matrix]\n{matrix}")
    with referee() as url:
        yield f"suite suite.toml --base-url {url} --tokenizer {TOKENIZER}"


@contextmanager
def history(tokpace: Path, folder: Path, commits: int) -> Iterator[str]:
    """Each series gets 5% faster at every hundredth commit."""
    generator, results = random.Random(0), folder / "results"
    results.mkdir()
    for commit in range(commits):
        for series in range(SERIES):
            seconds = 0.95 ** (commit // 100) * generator.gauss(1, 0.01)
            result = {"avg_latency": seconds, "percentiles": {"50": seconds, "99": seconds}, "model_name": "m"}
            (results / f"latency_{series}.json").write_text(json.dumps(result))
        add = f"history add results --commit {commit:08x}{'c' * 32} --date {1_772_323_200 + 3600 * commit}"
        subprocess.run([tokpace, *add.split()], cwd=folder, check=True, capture_output=True)
    yield "history show"


@contextmanager
def compare(_tokpace: Path, folder: Path, tests: int) -> Iterator[str]:
    """The sides' names differ, so each test is matched by its load."""
    result = json.loads((ROOT / "tests/formats/1/single/serving.json").read_text())
    result["tokpace"]["suite"] = None
    for side in ("a", "b"):
        (folder / side).mkdir()
        for rate in range(1, tests + 1):
            result["request_rate"] = result["tokpace"]["settings"]["request_rate"] = rate
            (folder / side / f"{side}-{rate}qps-m-20260101-120000.json").write_text(json.dumps(result))
    yield "compare a b"


@contextmanager
def predict(tokpace: Path, folder: Path, requests: int) -> Iterator[str]:
    fit = "fit --engine sim --time-budget 30s --result-filename fitted.json"
    subprocess.run([tokpace, *fit.split()], cwd=folder, check=True, capture_output=True)
    load = f"--num-prompts {requests} --max-concurrency 32 --input-len 128 --output-len 32"
    yield f"predict fitted.json {load} --save-result --result-filename run.json"


def export_as(format_name: str) -> Case:
    @contextmanager
    def export(tokpace: Path, folder: Path, requests: int) -> Iterator[str]:
        with predict(tokpace, folder, requests) as line:
            subprocess.run([tokpace, *line.split()], cwd=folder, check=True, capture_output=True)
        yield f"export run.json --format {format_name} --output out"

    return export


@contextmanager
def clips(_tokpace: Path, folder: Path, files: int) -> Iterator[str]:
    (folder / "clips").mkdir()
    for number in range(files):
        with wave.open(str(folder / f"clips/{number}.wav"), "wb") as clip:
            clip.setparams((1, 2, 16_000, 0, "NONE", ""))
            clip.writeframes(number.to_bytes(4) * 40_000)
    yield f"{PLAN} --dataset-name custom_audio --dataset-path clips --num-prompts {files}"


@contextmanager
def sglang_results(_tokpace: Path, folder: Path, results: int) -> Iterator[str]:
    result = json.loads((ROOT / "tests/fuzz/seeds/result-sglang.jsonl").read_text())
    lines = (json.dumps(result | {"request_rate": rate}) + "\n" for rate in range(1, results + 1))
    (folder / "sglang.jsonl").write_text("".join(lines))
    yield "report sglang.jsonl"


CASES: dict[str, tuple[Case, int]] = {
    "short-replies": (run_of(4), 100_000),
    "long-replies": (run_of(128), 10_000),
    "dataset": (dataset, ROWS),
    "trace": (trace, 500_000),
    "suite": (suite, 100),
    "history": (history, 500),
    "compare": (compare, 200),
    "predict": (predict, 50_000),
    "export": (export_as("parquet"), 50_000),
    "timeline": (export_as("perfetto"), 50_000),
    "clips": (clips, 1_000),
    "sglang-results": (sglang_results, 500),
}


def measure(tokpace: Path, case: Case, size: int) -> tuple[float, float]:
    """Seconds, and peak megabytes. GNU time stands between, since a child's peak starts from its parent's."""
    with tempfile.TemporaryDirectory(dir=BUILD) as name, case(tokpace, Path(name), size) as line:
        log, peak, started = Path(name, "log"), Path(name, "peak"), time.perf_counter()
        with log.open("w") as out:
            command = ["time", "--format=%M", f"--output={peak}", str(tokpace), *line.split()]
            if subprocess.run(command, cwd=name, stdout=out, stderr=out, check=False).returncode:
                sys.exit(f"{line} failed:\n{log.read_text()[-1500:]}")
        return time.perf_counter() - started, int(peak.read_text()) / 1024


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--case", action="append", choices=CASES, help="repeatable; default: all")
    parser.add_argument("--tokpace", type=Path, help="a tokpace binary; default: build it")
    args = parser.parse_args()
    build_referee()
    tokpace, growths = (args.tokpace or build()).resolve(), []
    print(f"| Case | Size | Time (s) | Ten times | Peak (MB) | Ten times |\n|{' --- |' * 6}")
    for name in args.case or CASES:
        case, size = CASES[name]
        (usual_s, usual_mb), (large_s, large_mb) = (measure(tokpace, case, size * times) for times in (1, 10))
        print(f"| {name} | {size:,} | {usual_s:.3g} | {large_s:.3g} | {usual_mb:.0f} | {large_mb:.0f} |", flush=True)
        growths.append(large_s / usual_s)
    return 0 if max(growths) <= MOST_GROWTH else 1


if __name__ == "__main__":
    sys.exit(main())
