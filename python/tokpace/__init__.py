"""Runs the `tokpace` program from Python.

import tokpace

result = tokpace.run("serve", base_url="http://gpu1:8000", request_rate=10, num_prompts=200)
print(result.verdict, result["output_throughput"])
frame = pandas.DataFrame(result.requests())
"""

from tokpace._errors import Error, InputError, RegressionError, RunError
from tokpace._program import find_program
from tokpace._result import Result, requests
from tokpace._running import run

__all__ = ["Error", "InputError", "RegressionError", "Result", "RunError", "find_program", "requests", "run"]
