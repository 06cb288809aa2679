#!/bin/bash
# usage: sbatch [SBATCH_OPTION...] serve.sbatch [PATH...] [FLAG...]
# Serves on a free port of one node, behind a new token and a new certificate. address.sh tells a
# client all three. With PLAIN_HTTP=1 there is no certificate, and nothing is encrypted.
#SBATCH --job-name=saccade
#SBATCH --nodes=1 --ntasks=1 --cpus-per-task=4 --mem=8G
#SBATCH --time=4:00:00
#SBATCH --open-mode=append
# The drain begins two to three minutes before the time limit.
#SBATCH --signal=B:TERM@120
set -euo pipefail

binary=${SACCADE_BINARY:-saccade}
if ! command -v "$binary" >/dev/null; then
    echo "serve.sbatch: $binary is not found; put it on the PATH, or set SACCADE_BINARY" >&2
    exit 1
fi

# Each run has its own folder, so a requeued job never shows its earlier address.
folder=saccade-$SLURM_JOB_ID.${SLURM_RESTART_COUNT:-0}
umask 077
mkdir -m 700 "$folder"
od -An -N32 -tx1 /dev/urandom | tr -d ' \n' >"$folder/token"
uname -n >"$folder/host"
if [ -z "${PLAIN_HTTP:-}${SACCADE_TLS_CERT:-}" ]; then
    export SACCADE_TLS_CERT=$folder/cert.pem SACCADE_TLS_KEY=$folder/key.pem
    # localhost is for a tunnel. This configuration keeps the site's own extensions out.
    if ! said=$(openssl req -config <(printf '[req]\ndistinguished_name = req\n') -x509 -nodes \
        -newkey ec -pkeyopt ec_paramgen_curve:P-256 -days 366 -subj "/CN=$folder" \
        -addext "subjectAltName=DNS:$(uname -n),DNS:localhost,IP:127.0.0.1" \
        -out "$SACCADE_TLS_CERT" -keyout "$SACCADE_TLS_KEY" 2>&1); then
        echo "serve.sbatch: openssl made no certificate ($said); put it on the PATH, or set PLAIN_HTTP=1" >&2
        exit 1
    fi
fi

# Only by exec does the daemon get each of Slurm's signals exactly once. A second ends its drain.
export SACCADE_DRAIN_TIMEOUT_S=${SACCADE_DRAIN_TIMEOUT_S:-80}
exec "$binary" serve --listen 0.0.0.0:0 --token-file "$folder/token" --ready-file "$folder/ready" "$@"
