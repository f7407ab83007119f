#!/usr/bin/env bash
# Builds vLLM for the CPU in target/servers, beside what tests/real/install.sh puts there. It takes about 8 minutes.
set -euo pipefail
here=$(cd "$(dirname "$0")" && pwd)
"$here/../real/install.sh"
cd "$here/../../target/servers"
prefix=$PWD/vllm

if [ ! -e "$prefix/built" ]; then
  micromamba create -q -y -p "$prefix" -c conda-forge python=3.11 'pytorch=2.8.0=cpu_mkl*' 'torchvision=0.23.0=cpu*' \
    libnuma 'cmake<4' ninja pip uv 'setuptools>=77,<80' setuptools-scm wheel jinja2 regex 'numpy<2.3'
  export PATH=$prefix/bin:$PATH UV_NATIVE_TLS=1
  VLLM_TARGET_DEVICE=cpu VLLM_CPU_DISABLE_AVX512=true MAX_JOBS=2 CMAKE_BUILD_TYPE=Release CPATH=$prefix/include \
    LIBRARY_PATH=$prefix/lib uv pip install --python "$prefix/bin/python" --no-deps --no-binary vllm \
    --no-build-isolation vllm==0.10.2
  uv pip install --python "$prefix/bin/python" --no-deps -r "$here/requirements.txt"
  touch "$prefix/built"
fi

package=$prefix/lib/python3.11/site-packages/vllm
# Chunked prefill kills this build's engine at its first request.
sed -i '/runner_type != "pooling":$/{n;s/enable_chunked_prefill = True/enable_chunked_prefill = False/}' \
  "$package/engine/arg_utils.py"
# Its workers would meet on a port that is open on every interface.
sed -i '/^def get_distributed_init_method/{n;s|return get_tcp_uri.*|return f"file://{tempfile.mkdtemp()}/store"|}' \
  "$package/utils/__init__.py"
grep -q 'file://{tempfile' "$package/utils/__init__.py"

"$prefix/bin/python" "$here/lora_peft.py" model lora
