#!/usr/bin/env bash
# Installs vLLM and SGLang for the CPU, two routers, and models for audio and images in target/servers, after what tests/real/install.sh puts there.
# Needs x86-64 with AVX2, g++ and micromamba. What is already there is kept.
set -euo pipefail
here=$(cd "$(dirname "$0")" && pwd)
"$here/../real/install.sh"
cd "$here/../../target/servers"
# Files are edited below, so they must not be links into a cache.
export UV_NATIVE_TLS=1 UV_LINK_MODE=copy UV_NO_PROGRESS=1 UV_HTTP_TIMEOUT=300

# PyPI's torch would bring gigabytes of CUDA, and so would triton.
echo 'torch==2.14.1' >keep.txt
echo 'triton ; sys_platform == "never"' >override.txt

create() {
  micromamba create -q -y -p "$PWD/$1" -c conda-forge python=3.13 'pytorch=2.14.1=cpu_mkl*' pip uv "${@:2}"
}

add() {
  "$1/bin/uv" pip install -q --python "$1/bin/python" "${@:2}"
}

install_vllm() {
  create vllm libnuma 'setuptools>=78,<81' jinja2 regex
  vllm/bin/python "$here/fetch_source.py" vllm 0.36.0 | tar -xz
  add vllm --no-deps vllm==0.36.0 torchvision==0.29.2
  add vllm -r vllm-0.36.0/requirements/common.txt numba==0.65.0 uvloop pandas av scipy soundfile soxr num2words \
    -c keep.txt --override override.txt
  vllm/bin/python "$here/adapt.py" vllm vllm-0.36.0
  "$here/build_kernels.sh" "$PWD/vllm" vllm-0.36.0
  rm -r vllm-0.36.0
}

install_sglang() {
  create sglang
  add sglang --no-deps sglang==1.0.1 torchvision==0.29.2
  add sglang -r "$here/sglang-requirements.txt" -c keep.txt
  sglang/bin/python "$here/adapt.py" sglang
}

install_router() {
  python3 -m venv router
  router/bin/pip install -q vllm-router==0.1.17 smg==1.13.0
}

for name in vllm sglang router; do
  if [ ! -e $name/installed ]; then
    rm -rf $name
    install_$name
    touch $name/installed
  fi
done

download() {
  [ -e "$2/installed" ] || {
    vllm/bin/hf download --quiet --local-dir "$2" "$1" --include '*.json' --include '*.txt' --include model.safetensors
    touch "$2/installed"
  }
}
download openai/whisper-tiny whisper
download HuggingFaceTB/SmolVLM-256M-Instruct vision

[ -e lora/adapter_config.json ] || vllm/bin/python "$here/lora_peft.py" model lora
