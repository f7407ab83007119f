"""AIPerf in an environment of its own, and the command lines that have it and tokpace replay the same traces."""

import subprocess
import sys
from pathlib import Path

from measure import BUILD, TOKENIZER

VERSION = "0.13.0"
MODEL = "referee"
# Without the first two it would probe other local ports.
QUIET = "--no-gpu-telemetry --no-server-metrics --no-auto-plot --ui-type none"


def install() -> Path:
    folder = BUILD / f"aiperf-{VERSION}"
    if not (folder / "bin/aiperf").exists():
        subprocess.run([sys.executable, "-m", "venv", folder], check=True)
        subprocess.run([folder / "bin/pip", "install", "--quiet", f"aiperf=={VERSION}"], check=True)
    return folder


def peer_command(environment: Path, url: str, corpus: Path, load: str) -> list[str]:
    flags = (
        f"profile --url {url} --model {MODEL} --tokenizer {TOKENIZER} --endpoint-type chat --streaming {QUIET} "
        f"--custom-dataset-type weka_trace --ignore-trace-delays --no-fixed-schedule --use-server-token-count {load}"
    )
    return [str(environment / "bin/aiperf"), *flags.split(), "--input-file", str(corpus)]


def tokpace_command(tokpace: Path, url: str, corpus: Path, load: str) -> list[str]:
    flags = f"serve --base-url {url} --model {MODEL} --tokenizer {TOKENIZER} --max-think-time 0 {load}"
    return [str(tokpace), *flags.split(), "--dataset-name", "sessions", "--dataset-path", str(corpus)]
