#!/usr/bin/env bash
# Fuzzes parsers, with overflow checks on, and fails at the first find. Needs Linux and a C++ compiler.
# Usage: tests/fuzz/run.sh SECONDS [stream|metrics|devices|datasets|flags|suites|results|records|fitted]...
set -euo pipefail
cd "$(dirname "$0")/../.."
seconds=$1 parsers=${*:2} target=$(rustc --print host-tuple) work=$PWD/target/fuzz

coverage=(level=4 inline-8bit-counters pc-table trace-compares)
RUSTFLAGS="--cfg fuzzing -Cpasses=sancov-module ${coverage[*]/#/-Cllvm-args=-sanitizer-coverage-}" \
  CARGO_PROFILE_DEV_OPT_LEVEL=1 CARGO_PROFILE_DEV_DEBUG=line-tables-only \
  cargo build --locked --example fuzz --target "$target" --target-dir "$work"

# Results are made afresh, so that they have all of today's keys.
made=$work/made
make_result() {
  [ -e "$made/$1.json" ] ||
    cargo run --quiet --release -- "$2" --engine sim --result-dir "$made" --save-result --result-filename "$1.json" "${@:3}" >/dev/null
}
short=(--input-len 16 --output-len 4)
make_result plain serve "${short[@]}" --num-prompts 6 --goodput ttft:100 --save-detailed
make_result agents serve --dataset-name agents --max-concurrency 2 --duration 3s -- --max-model-len 500000 --prefill-ms-per-token 0
make_result audio serve --dataset-name random-audio --num-prompts 3
make_result speech serve --backend openai-audio-speech --num-prompts 3
make_result repeats serve "${short[@]}" --num-prompts 4 --num-runs 3
make_result capacity capacity "${short[@]}" --goodput ttft:100 --max-load 8 --time-budget 30s
make_result fitted fit --time-budget 30s

# Each sample is given once for each use that the first byte picks.
seed() {
  mkdir -p "$work/$1"
  for file in "${@:3}"; do
    for ((use = 0; use < $2; use++)); do { printf '%b' "\\0$(printf %o $use)" && cat "$file"; } >"$work/$1/$use-${file##*/}"; done
  done
}
seed stream 9 tests/captures/*.http tests/fuzz/seeds/stream*
seed metrics 1 tests/fuzz/seeds/metrics*
seed devices 1 tests/fuzz/seeds/devices*
seed datasets 16 tests/fuzz/seeds/dataset*
seed flags 10 /dev/null
seed suites 4 examples/*.toml tests/fuzz/seeds/suite*
seed results 1 "$made"/*.json tests/formats/1/{,single/,vllm/}*.json tests/fixtures/*.json tests/fuzz/seeds/result*
seed records 1 "$made"/{plain,agents,audio,speech}.records.jsonl tests/formats/1/{single,ranks}/*.records.jsonl
seed fitted 3 "$made/fitted.json"

for parser in ${parsers:-stream metrics devices datasets flags suites results records fitted}; do
  case $parser in
  flags) longest=9 ;;
  results | records | fitted) longest=65536 ;;
  *) longest=8192 ;;
  esac
  env -i PARSER="$parser" RUST_BACKTRACE=1 HF_HUB_OFFLINE=1 HF_ENDPOINT=http://127.0.0.1:0 HOME="$work" TMPDIR=/dev/shm \
    "$work/$target/debug/examples/fuzz" "$work/$parser" -artifact_prefix="$work/found-$parser-" \
    -max_total_time="$seconds" -max_len=$longest -timeout=30 -rss_limit_mb=2048 -print_final_stats=1
done
