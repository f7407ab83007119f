"""What a command gave."""

from __future__ import annotations

import json
import os
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from tokpace._errors import Error, error_for
from tokpace._program import call

STUDIES = ("sweep", "capacity", "fit", "tune", "comparison", "repeats")


def requests(path: str | os.PathLike[str]) -> list[dict[str, Any]]:
    """A flat row for each request of a saved result, study or folder. pandas and Polars take the list as it is."""
    ended = call(["export", "--format", "jsonl", "--", os.fspath(path)], progress=False)
    if ended.status != 0:
        raise error_for(ended.status)(ended.error_message() or f"tokpace export exited with {ended.status}")
    return [json.loads(line) for line in ended.stdout.split("\n") if line]


class Result(Mapping[str, Any]):
    """The command's JSON, by its keys. For a command that prints none, it is empty and `text` is the output."""

    def __init__(self, data: dict[str, Any], text: str, path: Path | None) -> None:
        self.data = data
        self.text = text
        # Its file or folder. One that the caller did not choose is deleted with this object.
        self.path = path

    def __getitem__(self, key: str) -> Any:
        return self.data[key]

    def __iter__(self) -> Iterator[str]:
        return iter(self.data)

    def __len__(self) -> int:
        return len(self.data)

    def __repr__(self) -> str:
        return f"Result(verdict={self.verdict!r}, answer={self.answer!r}, path={self.path!r})"

    @property
    def verdict(self) -> str | None:
        """`valid`, `suspect` or `invalid`; for a suite or a report, a sentence on all its results."""
        status: str | None = self.data.get("tokpace", {}).get("verdict", {}).get("status", self.data.get("verdict"))
        return status

    @property
    def reasons(self) -> list[str]:
        """Why it is not valid."""
        found = self.data.get("tokpace", {}).get("verdict", {}).get("reasons", [])
        return [f"{reason['code']}: {reason['message']}" for reason in found]

    @property
    def answer(self) -> str | None:
        """That of a study, suite or report, in words."""
        ours = self.data.get("tokpace", {})
        answer: str | None = next((ours[key] for key in STUDIES if ours.get(key)), self.data).get("answer")
        return answer

    def requests(self) -> list[dict[str, Any]]:
        """A flat row for each request of each of its runs."""
        if self.path is None:
            raise Error("this command saved no requests; tokpace.requests(path) reads those of a saved result")
        return requests(self.path)
