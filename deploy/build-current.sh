#!/usr/bin/env bash
# Builds Carpool against conda-forge's gRPC, which is far newer than Debian's.
set -euo pipefail

usage="usage: deploy/build-current.sh PREFIX BUILD_DIR [CMAKE_OPTION...]
Installs gRPC in PREFIX with micromamba, unless it is there, and builds in BUILD_DIR.
Every other library is the system's: run deploy/install-deps.sh first."

if [[ ${1-} == -h || ${1-} == --help ]]; then
    echo "$usage" && exit 0
elif (($# < 2)); then
    echo "$usage" >&2 && exit 2
fi
source=$(dirname "$(dirname "$(realpath "$0")")")
prefix=$(realpath --canonicalize-missing "$1")
build=$2

if [[ ! -e $prefix/lib/libgrpc.so ]]; then
    command -v micromamba >/dev/null || { echo "build-current: this needs micromamba" >&2 && exit 1; }
    micromamba create --yes --quiet --prefix "$prefix" --channel conda-forge libgrpc
fi

# Not CMAKE_PREFIX_PATH, which would also pick the prefix's protoc, zlib and the like.
cmake -S "$source" -B "$build" -DGRPC_INCLUDE_DIR="$prefix/include" \
    -DGRPC_LIBRARY="$prefix/lib/libgrpc.so" -DGPR_LIBRARY="$prefix/lib/libgpr.so" "${@:3}"
cmake --build "$build" --parallel "$(nproc)"
