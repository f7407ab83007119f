#!/usr/bin/env bash
# Fails unless a Linux binary is under 30 MB, and needs only glibc 2.28. Needs readelf.
set -euo pipefail
binary=$1
fail() { echo "$binary $*" >&2 && exit 1; }

bytes=$(wc -c <"$binary")
libraries=$(readelf --dynamic "$binary" | sed -n 's/.*NEEDED.*\[\(.*\)\]/\1/p')
glibc=$(readelf --version-info "$binary" | grep -o 'GLIBC_[0-9.]*' | sort -V | tail -n 1)
echo "$bytes bytes; $glibc; ${libraries//$'\n'/ }"

[ "$bytes" -lt 30000000 ] || fail "is too large"
[ "$(printf '%s\n' "$glibc" GLIBC_2.28 | sort -V | tail -n 1)" = GLIBC_2.28 ] || fail "needs a newer glibc"
! grep -vE '^(lib(c|m|dl|pthread|rt|util)\.so|ld-linux)' <<<"$libraries" || fail "needs a library that is not glibc's"
