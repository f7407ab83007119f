"""Turns Python's arguments into a command line, and its outcome into a result or an exception."""

from __future__ import annotations

import json
import os
import shutil
import sys
import tempfile
import time
import uuid
import weakref
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from tokpace._errors import InputError, error_for
from tokpace._program import Ended, call
from tokpace._result import Result

SAVING = {"serve", "throughput", "latency", "sweep", "capacity", "fit", "predict", "tune", "compare", "merge"}
WITH_FOLDER = {"suite", "demo"}
WITH_JSON = SAVING | WITH_FOLDER | {"report", "nightly", "history check", "history show", "history compare"}
# These take a list as one word, with commas.
JOINED = {"request-rate", "max-concurrency", "metric-percentiles", "percentile-metrics", "metric", "precision-of"}
# A mapping is JSON for any other flag.
PAIRED = {"goodput": ":", "metadata": "=", "header": "=", "engine-env": "=", "try": "="}


def word_of(value: object) -> str:
    if value is None:
        return ""
    if isinstance(value, (list, tuple)):
        return ",".join(map(word_of, value))
    if isinstance(value, (Mapping, bool)):
        return json.dumps(value)
    return os.fspath(value) if isinstance(value, os.PathLike) else str(value)


def words_of(keyword: str, value: object) -> list[str]:
    name = keyword.strip("_").replace("_", "-")
    if value is None or value is False:
        return []
    if value is True:
        return [f"--{name}"]
    if isinstance(value, Mapping) and name in PAIRED:
        return [f"--{name}", *(f"{key}{PAIRED[name]}{word_of(each)}" for key, each in value.items())]
    if isinstance(value, (list, tuple)) and name not in JOINED:
        return [f"--{name}", *map(word_of, value)] if value else []
    return [f"--{name}={word_of(value)}"]


def choose_place(command: str, flags: dict[str, Any]) -> tuple[Path | None, str | None]:
    """Adds the flags that save the result. Returns its path, and its folder if that is a temporary one."""
    if command not in SAVING | WITH_FOLDER:
        return None, None
    temporary = None
    if not (flags.get("result_dir") or flags.get("result_filename") or flags.get("resume")):
        temporary = tempfile.mkdtemp(prefix="tokpace-")
        flags["result_dir"] = temporary
    if command in WITH_FOLDER:
        return Path(flags.get("result_dir") or "results").absolute(), temporary
    if not flags.get("result_filename"):
        if flags.get("resume"):
            raise InputError("to resume, give the result_filename of the study")
        flags["result_filename"] = f"{command}-{time.strftime('%Y%m%d-%H%M%S')}-{uuid.uuid4().hex[:4]}.json"
    flags["save_result"] = True
    return Path(flags.get("result_dir") or ".", flags["result_filename"]).absolute(), temporary


def result_of(ended: Ended, has_json: bool, path: Path | None) -> Result | None:
    if not ended.stdout and ended.status != 0:
        return None
    data = json.loads(ended.stdout) if has_json and ended.stdout else {}
    records = data.get("tokpace", {}).get("records_file") or ""
    # An invalid run takes another name where a good result has its own.
    if path is not None and ".invalid" in records:
        path = path.with_name(records.removesuffix(".records.jsonl"))
    return Result(data, "" if has_json else ended.stdout, path)


def run(command: str, *arguments: object, progress: bool = False, check: bool = True, **flags: Any) -> Result:
    """Runs a command, such as "serve" or "history check", and returns its result.

    Each keyword is a flag: `num_prompts=10`, `ignore_eos=True`, `goodput={"ttft": 500}`, `try_={"slots": [8, 16]}`.
    Other arguments come after those, as they are. With `progress`, the program's stderr is shown. With `check=False`, a
    result that is invalid or fails a gate is returned, and not raised.
    """
    words = [word_of(argument) for argument in arguments]
    if command == "history" and words:
        command = f"history {words.pop(0)}"
    if any(word.startswith(("--result-dir", "--result-filename")) for word in words):
        raise InputError("give result_dir and result_filename as keywords")
    has_json = command in WITH_JSON and not any(flags.get(name) for name in ("dry_run", "help", "schema", "format"))
    path, temporary = choose_place(command, flags) if has_json else (None, None)
    named = [word for keyword, value in flags.items() for word in words_of(keyword, value)]
    # A flag with several values would take a positional argument for one more.
    first = next((place for place, word in enumerate(words) if word.startswith("-")), len(words))
    try:
        ended = call([*command.split(), *words[:first], *named, *["--json"] * has_json, *words[first:]], progress)
    except KeyboardInterrupt:
        if path is not None:
            print(f"tokpace: what was measured stays at {path}", file=sys.stderr)
        raise

    result = result_of(ended, has_json, path)
    if temporary is not None:
        weakref.finalize(ended if result is None else result, shutil.rmtree, temporary, True)
    if result is not None and (ended.status == 0 or not check):
        return result
    of_result = None if result is None else "; ".join(result.reasons) or result.answer or result.verdict
    message = ended.error_message() or of_result or f"tokpace {command} exited with {ended.status}"
    raise error_for(ended.status)(message, result)
