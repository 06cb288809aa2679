#!/bin/bash
# usage: rolling-restart.sh COMMAND...
# Restarts the daemons behind HAProxy one at a time, each once it has no request left. In COMMAND,
# {} stands for the server's name:
#     rolling-restart.sh ssh {} sudo systemctl restart saccade
# The old daemon must have stopped when COMMAND returns. It needs socat.
set -euo pipefail

socket=${HAPROXY_SOCKET:-/run/haproxy/admin.sock}
backend=${HAPROXY_BACKEND:-saccade}
wait_s=${WAIT_S:-600} # for a server's requests to end, and again for it to be ready

fail() {
    echo "rolling-restart: $*" >&2
    exit 1
}

ask() {
    echo "$1" | socat -t 30 - "UNIX-CONNECT:$socket"
}

# change SERVER SETTING VALUE
change() {
    local refusal
    refusal=$(ask "set server $backend/$1 $2 $3")
    [ -z "$refusal" ] || fail "HAProxy refused to set $1's $2: $refusal"
}

# Prints each server's name, its requests under way, including those of gRPC, and its status.
servers() {
    ask "show stat -1 4 -1" | awk -F, -v backend="$backend" '
        $1 == backend { names[++count] = $2; status[$2] = $18 }
        $1 == backend || $1 == backend "-grpc" { requests[$2] += $5 }
        END { for (i = 1; i <= count; i++) print names[i], requests[names[i]], status[names[i]] }'
}

# has SERVER PATTERN, which is matched with the requests and the status.
has() {
    servers | awk -v name="$1" -v pattern="^$2" '
        $1 == name && ($2 " " $3) ~ pattern { found = 1 }
        END { exit !found }'
}

# await SERVER PATTERN
await() {
    local deadline=$((SECONDS + wait_s))
    until has "$@"; do
        [ $SECONDS -lt $deadline ] || return 1
        sleep 0.1
    done
}

restart() {
    local server=$1
    shift
    servers | awk -v name="$server" '$1 != name && $3 == "UP" { found = 1 } END { exit !found }' ||
        fail "no other server is up with a health check, so $server cannot be spared"

    echo "$server: waiting for its requests to end"
    # It has not been touched yet, so on any exit it serves on.
    trap 'change "$server" state ready' EXIT
    change "$server" state drain
    await "$server" '0 ' ||
        fail "$server still has requests after $wait_s s, and serves on; raise WAIT_S"
    trap - EXIT

    echo "$server: restarting"
    "${@//\{\}/$server}" ||
        fail "the command failed for $server, which stays out of service; mend it and run this again"
    # Checks go on while it drains. The old daemon's last ones must not count.
    change "$server" health down
    await "$server" '0 DRAIN' ||
        fail "$server is not ready after $wait_s s, and stays out of service; see its log"
    change "$server" state ready
    echo "$server: serving"
}

if [[ "$*" != *'{}'* ]]; then
    echo "usage: rolling-restart.sh COMMAND..., in which {} stands for each server's name" >&2
    exit 2
fi
command -v socat >/dev/null || fail "socat is missing; install it"
listed=$(servers) || fail "cannot ask HAProxy at $socket; join its group, or set HAPROXY_SOCKET"
[ -n "$listed" ] || fail "HAProxy has no servers in a backend $backend; set HAPROXY_BACKEND"

# Those that are out of service go first, so that a second run mends what the first one left.
for server in $(awk '$3 != "UP" { print $1 }' <<<"$listed") $(awk '$3 == "UP" { print $1 }' <<<"$listed"); do
    if has "$server" '[0-9]+ MAINT'; then
        echo "$server: left in maintenance"
    else
        restart "$server" "$@"
    fi
done
