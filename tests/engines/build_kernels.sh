#!/usr/bin/env bash
# Builds vLLM's own CPU kernels for AVX2 into its installed wheel, which has only CUDA's. Usage: PREFIX UNPACKED_SOURCE
set -euo pipefail
prefix=$1
cd "$2"
library=$("$prefix/bin/python" -c 'import site; print(site.getsitepackages()[0])')/vllm/_C_AVX2.abi3.so
"$prefix/bin/python" csrc/cpu/generate_cpu_attn_dispatch.py

mkdir -p objects
printf '%s\n' cpu_attn bindings activation utils block_table input_batch spec_decode_utils layernorm pos_encoding \
  topk_topp_sampler cpu_isa sampling_kernels |
  xargs -P2 -I{} g++ -std=gnu++20 -O2 -fPIC -fopenmp -mavx2 -mf16c -w -DNDEBUG -DVLLM_CPU_EXTENSION \
    -DVLLM_STANDALONE_CPU_MRV2 -DTORCH_EXTENSION_NAME=_C_AVX2 -Icsrc -I"$prefix/include" \
    -I"$prefix/include/torch/csrc/api/include" -I"$prefix/include/python3.13" -c csrc/cpu/{}.cpp -o objects/{}.o

link() {
  g++ -shared objects/*.o "$@" -L"$prefix/lib" -Wl,-rpath,"$prefix/lib" -ltorch -ltorch_cpu -lc10 -lnuma -lgomp \
    -o "$library"
}
link
# Kernels that a dense model never calls (MoE, Mamba, MLA, FP8) are not compiled: they abort.
echo 'void abort(void); void not_built(void) { abort(); }' | gcc -fPIC -xc -c - -o not_built.o
mapfile -t missing < <(ldd -r "$library" | awk '/undefined symbol: _Z/ { print "-Wl,--defsym," $3 "=not_built" }')
link not_built.o "${missing[@]}"
