#!/bin/sh
# Stands for the `vllm` that install.sh builds, with what it needs on two cores. VLLM_USE_RUST_FRONTEND=1 picks that.
prefix=$(cd "$(dirname "$0")/../../target/servers/vllm" && pwd) || exit 1
export PATH="$prefix/bin:$PATH" VLLM_NO_USAGE_STATS=1 DO_NOT_TRACK=1 HF_HUB_DISABLE_TELEMETRY=1 HF_HUB_OFFLINE=1 \
  GLOO_SOCKET_IFNAME=lo OMP_NUM_THREADS=1 VLLM_TARGET_DEVICE=cpu VLLM_HOST_IP=127.0.0.1 VLLM_CPU_KVCACHE_SPACE=1 \
  VLLM_CPU_OMP_THREADS_BIND=nobind
exec vllm "$@" --dtype float32 --enforce-eager --max-num-seqs "${SLOTS:-8}" --max-model-len "${CONTEXT_TOKENS:-2048}"
