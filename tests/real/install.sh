#!/usr/bin/env bash
# Installs llama.cpp, Ollama, nginx, OpenSearch, Kubernetes and two small models in target/servers, for the real tests.
# Needs micromamba, curl and Python 3 with venv. What is already there is kept.
set -euo pipefail
here=$(cd "$(dirname "$0")" && pwd)
mkdir -p "$here/../../target/servers"
cd "$here/../../target/servers"

install() {
  [ -e "$1/installed" ] || { micromamba create -q -y -p "$PWD/$1" -c conda-forge "${@:2}" && touch "$1/installed"; }
}
install llama 'llama.cpp=*=cpu*'
install ollama 'ollama=*=cpu*'
install nginx nginx
install opensearch opensearch=3.5.0
install kubernetes kubernetes-server=1.34 kubernetes-client=1.34 etcd

download() {
  mkdir -p "$2"
  for file in config.json tokenizer.json tokenizer_config.json model.safetensors; do
    curl -fsSL --retry 3 -o "$2/$file" "${HF_ENDPOINT:-https://huggingface.co}/$1/resolve/main/$file"
  done
}

if [ ! -e models-installed ]; then
  download HuggingFaceTB/SmolLM2-135M-Instruct model
  download cross-encoder/ms-marco-MiniLM-L6-v2 reranker
  python3 -m venv python
  python/bin/pip install -q gguf numpy safetensors
  python/bin/python "$here/to_gguf.py" model f16.gguf
  llama/bin/llama-quantize f16.gguf smol.gguf Q8_0 >quantize.log 2>&1
  rm f16.gguf
  python/bin/python "$here/lora_gguf.py" model lora-a.gguf 1
  python/bin/python "$here/lora_gguf.py" model lora-b.gguf 2
  python/bin/python "$here/reranker_gguf.py" reranker reranker.gguf
  touch models-installed
fi
