#!/usr/bin/env bash
# Installs tokpace in each way that the manual gives, into empty folders outside the checkout, and uses it there.
# What is installed is the last commit. Run tests/real/install.sh first. Needs git, and Python 3 with venv.
# It builds in the dev profile to save time; with the argument `release`, the wheel is the one that is published.
set -euo pipefail
root=$(cd "$(dirname "$0")/../.." && pwd)
away=$(mktemp -d)
trap 'rm -rf "$away"' EXIT
export CARGO_TARGET_DIR=$root/target
cd "$root"

python3 -m venv "$away/tools"
"$away/tools/bin/pip" install -q uv "$(grep maturin packaging/requirements.txt)"
if [ "${1:-}" = release ]; then
  packaging/build.sh
  packaging/check.sh "target/packaging/$(rustc --print host-tuple)/tokpace"
  cp target/dist/*"$(uname -m)".whl "$away"
else
  "$away/tools/bin/maturin" build --profile dev --compatibility linux --compression-method stored --out "$away"
fi
cargo build --locked --example verdict
cp target/debug/examples/verdict "$away"
cargo package --locked --no-verify --allow-dirty
tar -xzf target/package/tokpace-*.crate -C "$away"
cd "$away"
python3 -m venv wheel
wheel/bin/pip install -q --no-index ./*.whl

# Cargo would take the checkout's build of tokpace for that of any other source.
install_anew() {
  cargo clean --manifest-path "$root/Cargo.toml" --package tokpace
  cargo install --locked --debug "$@"
}
install_anew --git "file://$root" --root git tokpace
install_anew --path tokpace-*/ --root crate

# With none of this machine's environment, and every hub on loopback.
bare() { env -i PATH=/usr/bin:/bin HOME="$away" TMPDIR="$away" HF_HUB_OFFLINE=1 HF_ENDPOINT=http://127.0.0.1:0 "$@"; }

wheel/bin/python -I - <<'PYTHON'
from importlib import metadata, util

assert not util.find_spec("vllm") and not util.find_spec("torch")
assert {each.name for each in metadata.distributions()} <= {"tokpace", "pip", "setuptools"}
assert not metadata.requires("tokpace")
PYTHON

wheel/bin/pip install -q --no-compile pytest pandas pyarrow polars duckdb llmd-benchmark-report==0.2.1
bare wheel/bin/pytest -q -p no:cacheprovider --import-mode importlib "$root/tests/install/module.py"

servers=$root/target/servers
for way in wheel git crate; do
  bare "$way/bin/tokpace" demo --result-dir "$way/demo" >"$way/demo.txt"
  grep -q '<svg' "$way/demo/benchmark_results.html"
  bare "$way/bin/tokpace" serve --num-prompts 4 --input-len 32 --output-len 8 --temperature 0 --tokenizer "$servers/model" \
    --launch "$servers/llama/bin/llama-server -m $servers/smol.gguf -c 2048 --offline --port {port}" \
    --save-result --result-filename "$way/llama.json" >"$way/llama.txt"
  grep -q '"completed":4,"failed":0,"total_input_tokens":128,"total_output_tokens":32,' "$way/llama.json"
done
[ "$(bare tools/bin/uvx --offline --python wheel/bin/python --from ./*.whl tokpace --version)" = "$(git/bin/tokpace --version)" ]

coproc sim { exec wheel/bin/tokpace sim --port 0; }
sim_pid=$!
trap 'kill "$sim_pid"; rm -rf "$away"' EXIT
read -r url <&"${sim[0]}"
bare ./verdict "$url" >example.txt
grep -E '^median_ttft_ms: [0-9]' example.txt
echo "The wheel with its module, uvx, the git URL, the crate and the library's example work."
