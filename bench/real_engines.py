"""Starts the engines that `tests/engines/install.sh` installs, on loopback, and runs tokpace against them."""

import contextlib
import json
import os
import signal
import socket
import subprocess
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any

ROOT = Path(__file__).resolve().parent.parent
PROGRAM = ROOT / "target/release/tokpace"
SERVERS = ROOT / "target/servers"
MODEL = SERVERS / "model"
VLLM = f"{ROOT}/tests/engines/vllm.sh serve {MODEL} --served-model-name smol"
SGLANG = f"{ROOT}/tests/engines/sglang.sh -m sglang.launch_server --model-path {MODEL} --served-model-name smol"
LLAMA_CPP = f"{SERVERS}/llama/bin/llama-server -m {SERVERS}/smol.gguf -t 1 --metrics --offline"
LONGEST_START_S = 300

Json = dict[str, Any]


def is_listening(port: int) -> bool:
    with socket.socket() as caller:
        return caller.connect_ex(("127.0.0.1", port)) == 0


@contextlib.contextmanager
def started(command: str, folder: str) -> Iterator[str]:
    with socket.socket() as free:
        free.bind(("127.0.0.1", 0))
        port = free.getsockname()[1]
    with open(Path(folder, "engine.log"), "w") as log:
        words = [*command.split(), "--host", "127.0.0.1", "--port", str(port)]
        engine = subprocess.Popen(words, cwd=folder, stdout=log, stderr=log, start_new_session=True)
    try:
        deadline = time.monotonic() + LONGEST_START_S
        while not is_listening(port):
            if engine.poll() is not None or time.monotonic() > deadline:
                raise RuntimeError(f"{command} did not start:\n{Path(folder, 'engine.log').read_text()[-4000:]}")
            time.sleep(0.5)
        yield f"http://127.0.0.1:{port}"
    finally:
        with contextlib.suppress(ProcessLookupError):
            os.killpg(engine.pid, signal.SIGKILL)
        engine.wait()


def result_of(program: str, line: str, folder: str, name: str = "r.json") -> Json:
    command = [program, *line.split(), "--save-result", "--result-filename", name]
    ran = subprocess.run(command, cwd=folder, check=False, capture_output=True, text=True, timeout=900)
    if ran.returncode:
        raise RuntimeError(f"{line} failed:\n{ran.stdout[-2000:]}{ran.stderr[-2000:]}")
    result: Json = json.loads(Path(folder, name).read_text())
    return result


def server_flags(url: str) -> str:
    return f"--base-url {url} --tokenizer {MODEL} --ready-check-timeout-sec {LONGEST_START_S}"
