#!/usr/bin/env bash
# Installs llama.cpp, Ollama, nginx and a small model in target/servers, for the real-server tests.
# Needs micromamba, curl and Python 3 with venv. What is already there is kept.
set -euo pipefail
here=$(cd "$(dirname "$0")" && pwd)
mkdir -p "$here/../../target/servers"
cd "$here/../../target/servers"

install() {
  [ -e "$1/installed" ] || { micromamba create -q -y -p "$PWD/$1" -c conda-forge "$2" && touch "$1/installed"; }
}
install llama 'llama.cpp=*=cpu*'
install ollama 'ollama=*=cpu*'
install nginx nginx

if [ ! -e smol.gguf ]; then
  mkdir -p model
  for file in config.json generation_config.json tokenizer.json tokenizer_config.json model.safetensors; do
    curl -fsSL --retry 3 -o "model/$file" \
      "${HF_ENDPOINT:-https://huggingface.co}/HuggingFaceTB/SmolLM2-135M-Instruct/resolve/main/$file"
  done
  python3 -m venv python
  python/bin/pip install -q gguf numpy
  python/bin/python "$here/to_gguf.py" model f16.gguf
  llama/bin/llama-quantize f16.gguf quantized.gguf Q8_0 >quantize.log 2>&1
  rm f16.gguf
  mv quantized.gguf smol.gguf
fi
