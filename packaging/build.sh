#!/usr/bin/env bash
# Builds the wheel, and an archive of the same binary, in target/dist. Needs Rust, and Python 3 with venv.
# Usage: packaging/build.sh [TARGET [MATURIN'S FLAGS...]]
set -euo pipefail
cd "$(dirname "$0")/.."
target=${1:-$(rustc --print host-tuple)}
tools=$PWD/target/packaging
stage=$tools/$target
mkdir -p target/dist

[ -x "$tools/bin/maturin" ] || { python3 -m venv "$tools" && "$tools/bin/pip" install -q -r packaging/requirements.txt; }
flags=(--release --target "$target")
# zig links against the symbols of an old glibc, whichever this machine has.
case $target in *-linux-gnu) flags+=(--zig --compatibility manylinux_2_28) ;; esac
rm -rf "$stage"
PATH=$tools/bin:$PATH maturin build "${flags[@]}" --out "$stage" "${@:2}"

python3 -m zipfile -e "$stage"/*.whl "$stage/unpacked"
install -m 755 "$stage"/unpacked/*.data/scripts/tokpace "$stage/tokpace"
tar -czf "target/dist/tokpace-$target.tar.gz" -C "$stage" tokpace -C "$PWD" LICENSE README.md
mv "$stage"/*.whl target/dist
