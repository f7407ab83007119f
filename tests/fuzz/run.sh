#!/usr/bin/env bash
# Fuzzes parsers, with overflow checks on, and fails at the first find. Needs Linux and a C++ compiler.
# Usage: tests/fuzz/run.sh SECONDS [stream|metrics|devices|datasets|suites]...
set -euo pipefail
cd "$(dirname "$0")/../.."
seconds=$1 parsers=${*:2} target=$(rustc --print host-tuple) work=$PWD/target/fuzz

coverage=(level=4 inline-8bit-counters pc-table trace-compares)
RUSTFLAGS="--cfg fuzzing -Cpasses=sancov-module ${coverage[*]/#/-Cllvm-args=-sanitizer-coverage-}" \
  CARGO_PROFILE_DEV_OPT_LEVEL=1 CARGO_PROFILE_DEV_DEBUG=line-tables-only \
  cargo build --locked --example fuzz --target "$target" --target-dir "$work"

# Each sample is given once for each use that the first byte picks.
seed() {
  mkdir -p "$work/$1"
  for file in "${@:3}"; do
    for ((use = 0; use < $2; use++)); do { printf '%b' "\\0$(printf %o $use)" && cat "$file"; } >"$work/$1/$use-${file##*/}"; done
  done
}
seed stream 6 tests/captures/*.http
seed metrics 1 tests/fuzz/seeds/metrics*
seed devices 1 tests/fuzz/seeds/devices*
seed datasets 10 tests/fuzz/seeds/dataset*
seed suites 4 examples/*.toml tests/fuzz/seeds/suite*

for parser in ${parsers:-stream metrics devices datasets suites}; do
  env -i PARSER="$parser" RUST_BACKTRACE=1 HF_HUB_OFFLINE=1 HF_ENDPOINT=http://127.0.0.1:0 HOME="$work" \
    "$work/$target/debug/examples/fuzz" "$work/$parser" -artifact_prefix="$work/found-$parser-" \
    -max_total_time="$seconds" -max_len=8192 -timeout=30 -rss_limit_mb=2048 -print_final_stats=1
done
