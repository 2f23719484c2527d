#!/usr/bin/env bash
# Makes fresh passwords, a token and a certificate for the trial overlay and the compose file.
set -euo pipefail

secrets=$(dirname "$(realpath "$0")")/secrets
names=DNS:carpool,DNS:carpool.carpool-trial.svc,DNS:localhost,IP:127.0.0.1
days=30

if (($# > 0)); then
    echo "usage: make-secrets.sh   (fills $secrets)" >&2
    exit 2
elif [[ -e $secrets ]]; then
    echo "$secrets is kept as it is, since a database may know its passwords; remove it to renew"
    exit 0
fi

random() {
    openssl rand -hex 24
}

# certificate NAME KEY_FILE CERTIFICATE_FILE [OPTION...]
certificate() {
    openssl genpkey -algorithm EC -pkeyopt ec_paramgen_curve:P-256 -out "$2"
    openssl req -x509 -subj "/CN=$1" -key "$2" -out "$3" -days "$days" "${@:4}"
}

draft=$(mktemp -d "$secrets.XXXXXX")
trap 'rm -rf "$draft"' EXIT
cd "$draft"
mkdir tls tokens

password=$(random)
printf '%s\n' "POSTGRES_PASSWORD=$(random)" "CARPOOL_PASSWORD=$password" >postgres.env
echo "DATABASE_URL=postgresql://carpool:$password@postgres/postgres?sslmode=disable" >database.env
random >tokens/app.token

certificate "Carpool trial CA" ca.key ca.crt -addext keyUsage=critical,keyCertSign
certificate carpool tls/tls.key tls/tls.crt -CA ca.crt -CAkey ca.key \
    -addext basicConstraints=critical,CA:FALSE -addext "subjectAltName=$names"
rm ca.key

# Compose mounts these for the container's own user. The private folder keeps everyone else out.
chmod -R a+rX tls tokens
mv "$draft" "$secrets"
echo "Made $secrets"
