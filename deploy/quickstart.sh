#!/usr/bin/env bash
# Installs what is missing, builds Carpool, starts `carpoold --dev` and shows writes and reads.
# On a terminal it then serves until Ctrl-C; elsewhere it ends.
set -euo pipefail

if [[ ${1-} == -h || ${1-} == --help ]]; then
    echo "usage: deploy/quickstart.sh [FLAG...]   (the flags go to carpoold --dev)"
    exit 0
fi

root=$(dirname "$(dirname "$(realpath "$0")")")
bin=$root/build/bin
log=$root/build/quickstart.log

build() {
    "$root/deploy/install-deps.sh"
    echo "Building in $root/build"
    cmake -S "$root" -B "$root/build" >/dev/null
    cmake --build "$root/build" --parallel "$(nproc)" >/dev/null
}

stop_server() {
    kill "$server" 2>/dev/null || true
    wait "$server"
}

start_server() {
    echo "Starting carpoold --dev"
    : >"$log"
    "$bin/carpoold" --dev --log-level info --log-format text "$@" >>"$log" 2>&1 &
    server=$!
    trap stop_server EXIT
    until grep -q ' ready$' "$log" || ! kill -0 "$server" 2>/dev/null; do
        sleep 0.1
    done
    cat "$log"
    grep -q ' ready$' "$log"
}

# Where the log says that a door listens; nothing if it is off.
address_of() {
    sed -n "s/.* $1 listens on //p" "$log"
}

# Prints a command as one would type it, and runs it.
show() {
    local word words=()
    for word in "$@"; do
        [[ $word =~ ^[[:alnum:]_./:=-]+$ ]] || word="'$word'"
        words+=("$word")
    done
    printf '\n$ %s\n' "${words[*]}"
    "$@"
}

show_cli() {
    show "$bin/carpool" "$@" put prices '{"productId":101,"version":3,"price":17.90}'
    show "$bin/carpool" "$@" put prices '{"productId":101,"version":2,"price":5.00}'
    show "$bin/carpool" "$@" get prices 101 102 101 999
}

show_doors() {
    local shm grpc http
    shm=$(address_of 'shared memory') grpc=$(address_of gRPC) http=$(address_of HTTP)
    if [[ -n $shm ]]; then
        show_cli --shm "$shm"
    fi
    if [[ -n $grpc ]]; then
        show "$bin/carpool" --grpc "$grpc" get prices 101
    fi
    if [[ -n $http ]]; then
        no_proxy='*' show curl -fsS "$http/prices/query" --json '[101,102,101,999]'
        echo
    fi
}

build
start_server "$@"
show_doors
if [[ -t 0 && -t 1 ]]; then
    printf '\nCarpool is serving. Try it from another terminal; Ctrl-C stops it.\n'
    wait "$server"
else
    printf '\nTo keep it serving, run: %s --dev\n' "$bin/carpoold"
fi
