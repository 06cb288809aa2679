#!/bin/bash
# usage: eval "$(address.sh JOB)"
# Waits until a job of serve.sbatch is ready, and sets SACCADE_URL, SACCADE_TOKEN and SACCADE_CA_FILE.
# A killed job leaves its files, and its port may then be someone else's, so Slurm is asked first.
set -euo pipefail

wait_s=${WAIT_S:-3600}

# Its output is evaluated, so the caller fails too, and keeps no earlier address.
fail() {
    echo "address.sh: $*" >&2
    echo "unset SACCADE_URL SACCADE_TOKEN SACCADE_CA_FILE; false"
    exit 1
}

# The job's file may have been edited since. The bytes that go are those of UTF-16 and its marks.
first_token() {
    LC_ALL=C tr -d '\0\357\273\277\376\377' <"$1" |
        LC_ALL=C awk '/^[ \t]*[!"$-~][!-~]*([ \t]+#.*|[ \t\r]*)$/ && !found++ { sub(/\r$/, ""); print $1 }'
}

[[ $# = 1 && $1 =~ ^[0-9]+(_[0-9]+)?$ ]] || fail "give one job's number, as sbatch --parsable prints it"
job=$1 pause=1
while :; do
    found=$(squeue --me --noheader --jobs "$job" --Format 'State:|,JobID:|,RestartCnt:|,WorkDir:') ||
        fail "Slurm does not tell of job $job; if it has ended, submit another"
    IFS='|' read -r state id restarts start <<<"$found"
    case $state in
    PENDING | CONFIGURING | SUSPENDED | REQUEUE*) ;;
    RUNNING)
        folder=$start/saccade-$id.$restarts
        # Listing it makes NFS forget that the file was missing.
        if [ -O "$folder" ] && ls "$folder" >/dev/null && url=$(cat "$folder/ready" 2>/dev/null); then
            printf 'export SACCADE_URL=%q SACCADE_TOKEN=%q\n' \
                "${url%%:*}://$(cat "$folder/host"):${url##*:}" "$(first_token "$folder/token")"
            if [ -f "$folder/cert.pem" ]; then printf 'export SACCADE_CA_FILE=%q\n' "$folder/cert.pem"; fi
            exit
        fi
        ;;
    *) fail "job $job has ended, or is not yours; see its output, and submit another" ;;
    esac
    [ $SECONDS -lt "$wait_s" ] || fail "job $job is $state and not ready after $wait_s s; raise WAIT_S"
    sleep $pause
    # The controller serves everyone.
    [ $SECONDS -lt 20 ] || pause=10
done
