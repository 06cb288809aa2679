#include "server/monitoring/exchange.h"

#include "runtime/os/clock.h"
#include "server/monitoring/code_count.h"

#include <stdio.h>
#include <string.h>
#include <unistd.h>

/* Enough for a UUID, base64, and the ids of the common proxies and tracers. */
static bool is_sane_id(const char *id) {
    size_t length =
        strspn(id, "0123456789abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ-_.:;=+/@|");
    return length > 0 && length < REQUEST_ID_BYTES && !id[length];
}

/* Random, since a counter would tell any client how busy the server is. */
static void make_id(char id[REQUEST_ID_BYTES]) {
    enum { DIGITS = 32, STOCK = 16 }; /* getentropy gives up to 256 bytes */
    static _Thread_local uint64_t stock[STOCK][2];
    static _Thread_local int left;
    if (!left) {
        (void)!getentropy(stock, sizeof stock);
        left = STOCK;
    }
    const uint64_t *bits = stock[--left];
    for (int i = 0; i < DIGITS; i++)
        id[i] = "0123456789abcdef"[bits[i / 16] >> (60 - i % 16 * 4) & 15];
    id[DIGITS] = '\0';
}

void exchange_begin(struct exchange *exchange, const struct http_request *request) {
    const char *given = request ? http_header(request, "X-Request-Id") : NULL;
    exchange->began_ns = clock_now_ns();
    if (given && is_sane_id(given))
        snprintf(exchange->id, sizeof exchange->id, "%s", given);
    else
        make_id(exchange->id);
    http_write_header(&exchange->headers, "X-Request-Id", exchange->id);
}

void exchange_find_peer(struct exchange *exchange) {
    socklen_t size = sizeof exchange->peer;
    if (exchange->peer.any.sa_family == AF_UNSPEC)
        getpeername(exchange->socket, &exchange->peer.any, &size);
}

void exchange_set_model(struct exchange *exchange, const struct model *model) {
    memcpy(exchange->model, model->name, sizeof exchange->model);
    memcpy(exchange->version, model->version, sizeof exchange->version);
    exchange_find_peer(exchange);
}

void exchange_set_error(struct exchange *exchange, const struct error *error) {
    exchange->outcome = error->status;
    snprintf(exchange->sentence, sizeof exchange->sentence, "%s", error->message);
    exchange_find_peer(exchange);
}

/* A client may leave before any reply, and a route may build an error's reply by itself. */
void exchange_end(struct exchange *exchange, uint64_t now_ns) {
    exchange->duration_ns = now_ns - exchange->began_ns;
    if (!exchange->http_status) exchange->http_status = status_http(exchange->outcome);
    if (exchange->http_status < 400) return;
    for (int code = 0; exchange->outcome == ST_OK && code < CODE_COUNT; code++)
        if (status_http(code) == exchange->http_status) exchange->outcome = code;
}

void exchange_reset(struct exchange *exchange) {
    buffer_free(&exchange->headers);
    *exchange = (struct exchange){.peer = exchange->peer};
}
