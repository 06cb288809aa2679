#include "server/monitoring/request_log.h"

#include "runtime/log/log.h"
#include "runtime/os/clock.h"

#include <arpa/inet.h>
#include <inttypes.h>
#include <stdio.h>

enum { PATH_BYTES = 257, NUMBER_BYTES = 32, PEER_BYTES = INET6_ADDRSTRLEN + 8 };

static const char *describe_peer(const union peer *peer, char text[PEER_BYTES]) {
    char host[INET6_ADDRSTRLEN];
    if (peer->any.sa_family == AF_UNIX) return "unix";
    if (peer->any.sa_family == AF_INET)
        snprintf(text, PEER_BYTES, "%s:%d",
                 inet_ntop(AF_INET, &peer->v4.sin_addr, host, sizeof host),
                 ntohs(peer->v4.sin_port));
    else if (peer->any.sa_family == AF_INET6)
        snprintf(text, PEER_BYTES, "[%s]:%d",
                 inet_ntop(AF_INET6, &peer->v6.sin6_addr, host, sizeof host),
                 ntohs(peer->v6.sin6_port));
    else
        return NULL;
    return text;
}

static const char *spell(uint64_t number, char text[NUMBER_BYTES]) {
    snprintf(text, NUMBER_BYTES, "%" PRIu64, number);
    return text;
}

/* Only a fault of the server's own is an error. Overload is what the limits are for. */
static enum log_level level_of(enum status outcome) {
    if (outcome == ST_OK) return LEVEL_INFO;
    return status_http(outcome) == 500 || outcome == ST_MODEL_HUNG ? LEVEL_ERROR : LEVEL_WARNING;
}

void request_log(const struct exchange *exchange, const struct http_request *request) {
    char peer[PEER_BYTES], path[PATH_BYTES];
    char status[NUMBER_BYTES], duration[NUMBER_BYTES], received[NUMBER_BYTES], sent[NUMBER_BYTES];
    snprintf(path, sizeof path, "%s", request ? request->path : "");
    snprintf(duration, sizeof duration, "%.3f", (double)exchange->duration_ns / NS_PER_MS);
    const struct log_field fields[] = {
        {"request_id", exchange->id},
        {"peer", describe_peer(&exchange->peer, peer)},
        {"method", request ? request->method : NULL},
        {"path", path},
        {"status", spell(exchange->http_status, status), true},
        {"code", status_code(exchange->outcome)},
        {"model", exchange->model},
        {"version", exchange->version},
        {"duration_ms", duration, true},
        {"received_bytes", spell(exchange->received_bytes, received), true},
        {"sent_bytes", spell(exchange->sent_bytes, sent), true},
        {"error", exchange->sentence},
    };
    log_routine(
        &(struct log_entry){level_of(exchange->outcome), "request", fields, LENGTH(fields)});
}
