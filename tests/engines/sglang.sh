#!/bin/sh
# Stands for the `python3` that has SGLang, with what that needs on two cores.
prefix=$(cd "$(dirname "$0")/../../target/servers/sglang" && pwd) || exit 1
# Its processes would otherwise meet on a port that is open on every interface.
meeting=$(mktemp -u)
export PATH="$prefix/bin:$PATH" DO_NOT_TRACK=1 HF_HUB_DISABLE_TELEMETRY=1 HF_HUB_OFFLINE=1 GLOO_SOCKET_IFNAME=lo \
  OMP_NUM_THREADS=1 SGLANG_USE_CPU_ENGINE=1 SGLANG_HOST_IP=127.0.0.1 \
  SGLANG_DISTRIBUTED_INIT_METHOD_OVERRIDE="file://$meeting"
exec python "$@" --device cpu --attention-backend torch_native --lora-backend torch_native --dtype float32 \
  --max-total-tokens "${KV_TOKENS:-8192}" --context-length 2048 --disable-overlap-schedule
