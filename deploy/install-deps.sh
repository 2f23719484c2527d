#!/usr/bin/env bash
# Installs the Debian packages that Carpool needs and the machine lacks. Starts no service.
set -euo pipefail

usage="usage: deploy/install-deps.sh [--tests] [--bench]
  with neither  what building and running need
  --tests       also what tests/run needs
  --bench       also what tests/bench/run needs"

# Debian 12 has the HTTP parser only as sources, in a package that brings Node.js along.
llhttp_package=libllhttp-dev
! grep -qsx VERSION_CODENAME=bookworm /etc/os-release || llhttp_package=node-llhttp

build_packages=(
    cmake curl dpkg-dev file gcc libc6-dev libcurl4-openssl-dev libevent-dev libgnutls28-dev
    libgrpc-dev libhiredis-dev libjs-dygraphs liblapacke-dev libpq-dev libprotobuf-c-dev
    libsodium-dev libunistring-dev libxxhash-dev libyajl-dev libyaml-dev make nettle-dev pkgconf
    postgresql protobuf-c-compiler protobuf-compiler uthash-dev zlib1g-dev "$llhttp_package"
)
go_packages=(golang-github-jackc-pgx-v4-dev golang-go golang-google-grpc-dev)
test_packages=(
    check chromium chromium-driver clang clang-format clang-tidy eslint gcovr git iproute2
    libclang-rt-dev man-db mypy nghttp2-client ninja-build node-typescript openssl pgbouncer
    prometheus protobuf-compiler-grpc protoc-gen-go-1-3 python3-cryptography python3-grpc-tools
    python3-grpcio python3-protobuf python3-psycopg2 python3-pytest python3-pytest-xdist
    python3-selenium redis-server shellcheck systemd "${go_packages[@]}"
)
bench_packages=(
    check nghttp2-client ninja-build openssl python3 python3-psycopg2 redis-server wrk
    "${go_packages[@]}"
)

# These packages bring a system service of the same name, which Carpool has no use for.
services=(pgbouncer postgresql prometheus redis-server)
service_policy=/usr/sbin/policy-rc.d

checkout=$(dirname "$(dirname "$(realpath "$0")")")
tools_folder=$checkout/build-tools

die() {
    echo "install-deps: $*" >&2
    exit 1
}

as_root() {
    if ((EUID == 0)); then "$@"; else sudo "$@"; fi
}

is_installed() {
    if [[ $1 == postgresql ]]; then # any major version will do
        compgen -G '/usr/lib/postgresql/*/bin/postgres' >/dev/null
    else
        [[ $(dpkg-query --show --showformat='${db:Status-Status}' "$1" 2>/dev/null) == installed ]]
    fi
}

# A policy that the machine already has is its owner's decision, and stays.
keep_services_from_starting() {
    if [[ ! -e $service_policy ]]; then
        trap 'as_root rm -f "$service_policy"' EXIT
        printf '#!/bin/sh\nexit 101\n' | as_root install -m 755 /dev/stdin "$service_policy"
    fi
}

keep_services_from_booting() {
    local package
    command -v systemctl >/dev/null || return 0
    for package in "$@"; do
        if [[ " ${services[*]} " == *" $package "* ]]; then
            as_root systemctl --quiet disable "$package" ||
                echo "install-deps: the service $package may start at the next boot" >&2
        fi
    done
}

install_missing() {
    local package missing=()
    for package in "$@"; do
        is_installed "$package" || missing+=("$package")
    done
    ((${#missing[@]} > 0)) || return 0
    ((EUID == 0)) || command -v sudo >/dev/null || die "as root, install: ${missing[*]}"

    echo "Installing ${missing[*]}"
    keep_services_from_starting
    as_root apt-get -qq update || echo "install-deps: going on with older package lists" >&2
    as_root env DEBIAN_FRONTEND=noninteractive apt-get -qq -o DPkg::Lock::Timeout=300 install \
        --no-install-recommends "${missing[@]}" >/dev/null
    keep_services_from_booting "${missing[@]}"
}

# For programs that Debian 12 lacks. Each argument is NAME or NAME=VERSION, as on conda-forge.
install_tools() {
    local tool verb=create missing=()
    for tool in "$@"; do
        PATH=$PATH:$tools_folder/bin command -v "${tool%=*}" >/dev/null || missing+=("$tool")
    done
    if ((${#missing[@]} == 0)); then
        return
    elif command -v micromamba >/dev/null; then
        echo "Installing ${missing[*]} in $tools_folder"
        [[ ! -d $tools_folder/conda-meta ]] || verb=install
        micromamba "$verb" --yes --quiet --prefix "$tools_folder" --channel conda-forge \
            "${missing[@]}"
    else
        echo "install-deps: Debian has no ${missing[*]}, so tests/run will skip those checks; to" \
            "run them, put the programs or micromamba on the PATH" >&2
    fi
}

# Makes build-postgresql/VERSION, from conda-forge. Root's tests run PostgreSQL as nobody, who may
# not be able to enter the checkout, so for root that is a link to a folder in /opt.
install_postgresql() {
    local place=$checkout/build-postgresql/$1
    local prefix=$place
    ((EUID != 0)) || prefix=/opt/carpool-tests/postgresql-$1
    if [[ ! -x $prefix/bin/postgres ]]; then
        if ! command -v micromamba >/dev/null; then
            echo "install-deps: without micromamba, tests/run will skip PostgreSQL $1" >&2
            return
        fi
        echo "Installing PostgreSQL $1 in $prefix"
        (umask 022 && micromamba create --yes --quiet --prefix "$prefix" --channel conda-forge \
            "postgresql=$1")
    fi
    if [[ ! -e $place ]]; then
        mkdir -p "$(dirname "$place")"
        ln -sfn "$prefix" "$place"
    fi
}

packages=("${build_packages[@]}")
for_tests=false
for argument in "$@"; do
    case $argument in
    --tests) packages+=("${test_packages[@]}") && for_tests=true ;;
    --bench) packages+=("${bench_packages[@]}") ;;
    -h | --help) echo "$usage" && exit 0 ;;
    *) echo "$usage" >&2 && exit 2 ;;
    esac
done

command -v apt-get >/dev/null || die "this needs Debian's apt; install the like of: ${packages[*]}"
if $for_tests && ! command -v npm >/dev/null; then
    packages+=(npm)
fi
install_missing "${packages[@]}"
if $for_tests; then
    install_tools ruff=0.16 grpcurl
    install_postgresql 18
fi
