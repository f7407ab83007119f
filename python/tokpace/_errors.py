"""One exception for each of the program's exit statuses."""

from __future__ import annotations

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from tokpace._result import Result


class Error(Exception):
    """`result` is whatever the command still gave, such as an invalid run with its reasons."""

    def __init__(self, message: str, result: Result | None = None) -> None:
        super().__init__(message)
        self.result = result


class InputError(Error):
    """A flag or a file is wrong."""


class RunError(Error):
    """The work failed, its result is invalid, or a gate could not judge."""


class RegressionError(Error):
    """A gate found a regression."""


def error_for(status: int) -> type[Error]:
    return {2: InputError, 3: RegressionError}.get(status, RunError)
