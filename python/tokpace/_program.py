"""Finds the program, and runs it so that no interruption leaves an engine behind."""

from __future__ import annotations

import os
import shutil
import signal
import subprocess
import sys
import tempfile
from collections import deque
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from importlib import metadata
from threading import Thread
from typing import IO

from tokpace._errors import Error

KEPT_LINES = 200


@dataclass(frozen=True)
class Ended:
    status: int
    stdout: str
    # The last lines of stderr.
    log: Sequence[str]

    def error_message(self) -> str | None:
        """From the first of the lines that the program marks as an error."""
        starts = [place for place, line in enumerate(self.log) if line.startswith("error: ")]
        return "".join(self.log[starts[0] :])[len("error: ") :].strip() if starts else None


def find_program() -> str:
    """The one that was installed with this module, or else the one on the path."""
    try:
        files = metadata.files("tokpace") or []
    except metadata.PackageNotFoundError:
        files = []
    own = (os.path.abspath(str(file.locate())) for file in files if file.name == "tokpace")
    found = next((path for path in own if os.path.isfile(path)), None) or shutil.which("tokpace")
    if found is None:
        raise Error("found no tokpace program beside this module or on the path")
    return found


def call(words: Sequence[str], progress: bool) -> Ended:
    log: deque[str] = deque(maxlen=KEPT_LINES)

    def follow(stderr: IO[str]) -> None:
        for line in stderr:
            log.append(line)
            if progress:
                print(line, end="", file=sys.stderr, flush=True)

    with tempfile.TemporaryFile("w+", encoding="utf-8", errors="replace") as stdout:
        process = subprocess.Popen(
            [find_program(), *words],
            stdin=subprocess.DEVNULL,
            stdout=stdout,
            stderr=subprocess.PIPE,
            encoding="utf-8",
            errors="replace",
            # There it gets each Ctrl-C once, from here. A second one would not wait for the engine's end.
            start_new_session=True,
        )
        follower = Thread(target=follow, args=[process.stderr], daemon=True)
        with stopped_on_exit(process):
            follower.start()
            status = process.wait()
        follower.join()
        stdout.seek(0)
        return Ended(status, stdout.read(), list(log))


@contextmanager
def stopped_on_exit(process: subprocess.Popen[str]) -> Iterator[None]:
    """On a signal, it saves what it has and stops its engine. The watcher's pipe closes even if Python is killed."""
    watch = ["/bin/sh", "-c", f"read nothing; kill -TERM {process.pid}"]
    with subprocess.Popen(watch, stdin=subprocess.PIPE, stderr=subprocess.DEVNULL, start_new_session=True) as watcher:
        try:
            yield
        finally:
            while process.poll() is None:
                # Each further Ctrl-C is passed on.
                with suppress(KeyboardInterrupt):
                    process.send_signal(signal.SIGINT)
                    process.wait()
            watcher.kill()
