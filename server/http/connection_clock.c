/* How long a client may keep the daemon waiting. It starts each step of a request with
 * --client-timeout-s in hand, and the bytes that it moves earn time back, up to that much. */
#include "server/http/connection_private.h"

#include <math.h>

enum {
    LINGER_QUIET_MS = 2000,
    LATE_TIMER_MS = 100,
    HURRY_EVERY_MS = 1000,
    HURRIED_MS = 60000, /* for all of a body or a reply, at the pace that it has now */
    HURRIED_BYTES = 256 << 10,
};

static void on_timeout(uv_timer_t *timer);

static uint64_t now_ms(const struct connection *connection) {
    return uv_now(connection->timer.loop);
}

/* The client is not to blame for the time that a route takes. */
static bool awaits_client(const struct connection *connection) {
    if (connection->state == READING_BODY)
        return !connection->request.is_paused &&
               (!connection->request.owes_results || connection->request.is_writing);
    if (connection->state == WORKING) return connection->request.is_writing;
    return connection->state != HOLDING && connection->state != CLOSED;
}

static void allow(struct connection *connection, uint64_t allowed_ms) {
    connection->due_ms = (double)(now_ms(connection) + allowed_ms);
    uv_timer_start(&connection->timer, on_timeout, allowed_ms, 0);
}

void connection_restart_timer(struct connection *connection) {
    connection->progress.since_ms = 0;
    if (!awaits_client(connection)) {
        uv_timer_stop(&connection->timer);
        return;
    }
    connection->delivered_bytes = connection_delivered_bytes(&connection->request);
    allow(connection, connection->all->limits.timeout_ms);
}

void connection_credit(struct connection *connection, uint64_t bytes) {
    const struct connections *all = connection->all;
    double most_ms = (double)(now_ms(connection) + all->limits.timeout_ms);
    if (!bytes) return;
    connection->due_ms +=
        all->limits.min_rate ? 1000.0 * (double)bytes / (double)all->limits.min_rate : most_ms;
    if (connection->due_ms > most_ms) connection->due_ms = most_ms;
}

/* The client may have hours of upload left before it reads the reply, so it need only keep sending.
 * A drain waits that patiently only for one that has results to lose. */
static bool lingers_patiently(const struct connection *connection) {
    return connection->all->draining ? connection->body_is_due && connection->in_parts
                                     : connection->body_is_due || connection->in_parts;
}

void connection_keep_lingering(struct connection *connection, uint64_t received_bytes) {
    if (lingers_patiently(connection)) {
        connection_credit(connection, received_bytes);
        connection->linger_until_ms = now_ms(connection) + connection->all->limits.timeout_ms;
    } else if (now_ms(connection) >= connection->linger_until_ms) {
        connection_close(connection);
    } else {
        allow(connection, LINGER_QUIET_MS);
    }
}

/* Only a client that is still sending can be told why. */
static void give_up(struct connection *connection, const struct error *cause) {
    if (is_receiving(connection) && http_parser_started(connection->parser))
        connection_fail_request(connection, cause);
    else
        connection_close(connection);
}

static void explain_timeout(const struct connection *connection, struct error *error) {
    const struct connections *all = connection->all;
    double timeout_s = (double)all->limits.timeout_ms / 1000;
    if (!connection->request.head)
        error_set(error, ST_REQUEST_TIMEOUT,
                  "the request's headers took over %g s; send them at once, or raise "
                  "--client-timeout-s",
                  timeout_s);
    else if (!all->limits.min_rate)
        error_set(error, ST_REQUEST_TIMEOUT,
                  "the request stalled for %g s; send it faster, or raise --client-timeout-s",
                  timeout_s);
    else
        error_set(error, ST_REQUEST_TIMEOUT,
                  "the request stalled for %g s, or fell that far behind --min-client-rate (%llu "
                  "bytes a second); send it faster, or raise --client-timeout-s",
                  timeout_s, (unsigned long long)all->limits.min_rate);
}

/* No event tells how much a client has read, so that is credited only now. */
static void on_timeout(uv_timer_t *timer) {
    struct connection *connection = timer->data;
    struct error error;
    int64_t delivered = connection_delivered_bytes(&connection->request);
    if (connection->state != LINGERING && delivered > connection->delivered_bytes)
        connection_credit(connection, (uint64_t)(delivered - connection->delivered_bytes));
    connection->delivered_bytes = delivered;
    double left_ms = connection->due_ms - (double)now_ms(connection);
    if (left_ms >= 1) {
        uv_timer_start(timer, on_timeout, (uint64_t)left_ms, 0);
        return;
    }
    /* The daemon was paused or starved, and has yet to read what the client sent meanwhile. */
    if (-left_ms > LATE_TIMER_MS) {
        allow(connection, (uint64_t)fmin(-left_ms, (double)connection->all->limits.timeout_ms));
        return;
    }
    explain_timeout(connection, &error);
    give_up(connection, &error);
}

/* Judges the time since the last call, so never on the first. */
static bool lags(struct connection *connection) {
    struct progress before = connection->progress;
    int64_t moved = (int64_t)connection->request.exchange.received_bytes +
                    connection_delivered_bytes(&connection->request);
    connection->progress = (struct progress){now_ms(connection), moved};
    double share = (double)(moved - before.moved_bytes) / (double)connection->request.share.bytes;
    return before.since_ms && share * HURRIED_MS < (double)(now_ms(connection) - before.since_ms);
}

static void on_hurried(uv_timer_t *timer) {
    struct error error;
    error_set(&error, ST_REQUEST_TIMEOUT,
              "the body came too slowly while other requests were refused the memory that it held; "
              "send it again, or raise --max-memory");
    give_up(timer->data, &error);
}

void connections_hurry(void *connections) {
    struct connections *all = connections;
    if (uv_now(all->loop) - all->limits.hurried_ms < HURRY_EVERY_MS) return;
    all->limits.hurried_ms = uv_now(all->loop);
    for (struct connection *connection = LIST_FIRST(&all->list); connection;
         connection = LIST_NEXT(connection, link))
        if (connection->request.share.bytes >= HURRIED_BYTES && awaits_client(connection) &&
            lags(connection))
            uv_timer_start(&connection->timer, on_hurried, 0, 0);
}
