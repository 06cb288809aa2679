/* One request at a time: bytes that arrive behind it wait, up to a bound, and then the socket
 * pushes back. A route that outlives its connection is told so; nothing else refers to one.
 */
#include "server/http/http1_private.h"

#include "server/http/http2.h"

#include <stdlib.h>

enum { FIRST_REQUEST_MS = 1000 }; /* that a drain allows after a TLS handshake has begun */

static void consume(struct http1 *http, const char *data, size_t size);

static void end_exchange(struct http1 *http) {
    struct request *request = &http->request;
    request->exchange.sent_bytes = http->written_bytes;
    metrics_end_exchange(http->connection->all->metrics, &request->exchange, request->head);
    request_reset(request);
}

static void release(void *context) {
    struct http1 *http = context;
    if (--http->references > 0) return;
    const struct responder *responder = &http->request.responder;
    if (responder->on_abandon) responder->on_abandon(responder->context);
    if (http->request.exchange.began_ns) {
        if (http->request.exchange.outcome == ST_OK) http->request.exchange.outcome = ST_CANCELLED;
        end_exchange(http);
    }
    struct connection *connection = http->connection;
    http_parser_destroy(http->parser);
    http_response_free(&http->response);
    buffer_free(&http->response_head);
    buffer_free(&http->waiting);
    free(http);
    connection_release(connection);
}

static void on_handle_closed(uv_handle_t *handle) {
    release(handle->data);
}

static void on_closing(void *context) {
    struct http1 *http = context;
    http->state = CLOSED;
    http1_watch_hangup(http, false);
    client_clock_close(&http->clock, on_handle_closed);
    uv_close((uv_handle_t *)&http->idle, on_handle_closed);
}

static bool awaits_client(const struct http1 *http) {
    if (http->state == READING_BODY) return body_awaits_client(&http->request);
    if (http->state == WORKING) return http->request.is_writing;
    return http->state != HOLDING && http->state != CLOSED;
}

void http1_restart_clock(struct http1 *http) {
    client_clock_restart(&http->clock, awaits_client(http));
}

static void end_body(struct http1 *http, const struct error *outcome) {
    http->state = WORKING;
    http1_restart_clock(http);
    request_end_body(&http->request, outcome);
}

/* The request may have no head yet. */
static void fail_request(struct http1 *http, const struct error *error) {
    http->must_close = true;
    http->body_is_due = false;
    if (!http->request.exchange.began_ns)
        connection_begin_exchange(http->connection, &http->request);
    if (http->state == READING_BODY)
        end_body(http, error);
    else if (http->state == SKIPPING_BODY && http->request.exchange.outcome != ST_OK)
        http1_send_response(http); /* The first fault is the one to mend. */
    else
        request_fail(&http->request, error);
}

/* Only a client that is still sending can be told why. */
static void give_up(struct request *request, const struct error *cause) {
    struct http1 *http = http1_of(request);
    if (is_receiving(http) && http_parser_started(http->parser))
        fail_request(http, cause);
    else
        connection_close(http->connection);
}

/* A client may shut its side down and still wait for replies, so this alone cancels nothing. */
static void on_client_finished(void *context) {
    struct http1 *http = context;
    struct error error;
    http->client_shut_down = true;
    http1_watch_hangup(http, true);
    if (is_receiving(http) && http_parser_started(http->parser)) {
        error_set(&error, ST_BAD_REQUEST, "the request was cut short; send all of it");
        fail_request(http, &error);
    } else if (is_receiving(http) || http->state == LINGERING) {
        connection_close(http->connection);
    }
    http1_probe(http);
}

/* 0 unless the body's length is known. */
static uint64_t unread_body_bytes(const struct http1 *http) {
    uint64_t length = http->request.head ? request_of(http)->content_length : 0;
    return length ? length - http->request.exchange.received_bytes : 0;
}

/* Whatever is read beyond the request may have to wait, so only a known body is read in bulk. */
static size_t readable_bytes(const struct http1 *http) {
    size_t most = sizeof http->connection->all->read_buffer;
    if (http->state == LINGERING) return most;
    if (!is_receiving(http) && http->waiting.size < MAX_WAITING_BYTES)
        return MAX_WAITING_BYTES - http->waiting.size;
    uint64_t left = unread_body_bytes(http);
    return left < MAX_WAITING_BYTES ? MAX_WAITING_BYTES : left < most ? left : most;
}

/* The reader's room gets only its body, since the reader may free it before the rest is parsed.
 */
static uv_buf_t lend_buffer(void *context) {
    struct http1 *http = context;
    uv_buf_t usual = uv_buf_init(http->connection->all->read_buffer, readable_bytes(http));
    const struct body_reader *reader = &http->request.reader;
    if (http->state != READING_BODY || !reader->lend_room) return usual;
    const struct buffer *lent = reader->lend_room(reader->context);
    size_t room = lent->capacity - lent->size;
    if (room > unread_body_bytes(http)) room = unread_body_bytes(http);
    return room ? (uv_buf_t){lent->data + lent->size, room < usual.len ? room : usual.len} : usual;
}

static void switch_to_http2(struct http1 *http, struct slice data) {
    struct connection *connection = http->connection;
    if (!http2_open(connection)) {
        connection_close(connection);
        return;
    }
    on_closing(http);
    connection->handler->on_data(connection->context,
                                 (struct slice){HTTP2_OPENING, http->opening_bytes});
    connection->handler->on_data(connection->context, data);
    release(http);
}

/* Until the first bytes have told the two versions apart, they are the start of a method. */
static void on_data(void *context, struct slice data) {
    struct http1 *http = context;
    size_t left = strlen(HTTP2_OPENING) - http->opening_bytes;
    size_t compared = data.size < left ? data.size : left;
    bool is_alike = memcmp(data.data, &HTTP2_OPENING[http->opening_bytes], compared) == 0;
    if (is_alike && left && compared == left && http->state == READING_HEAD) {
        switch_to_http2(http, data);
        return;
    }
    http->opening_bytes += is_alike ? compared : left;
    consume(http, data.data, data.size);
}

void http1_update_reading(struct http1 *http) {
    bool wanted = http->state == READING_BODY ? !http->request.is_paused
                                              : http->waiting.size < MAX_WAITING_BYTES;
    if (http->state == CLOSED) return;
    if (!wanted) http1_watch_hangup(http, true);
    connection_read(http->connection, wanted);
}

/* The client may have hours of upload left before it reads the reply, so it need only keep sending.
 * A drain waits that patiently only for one that has results to lose. */
static bool lingers_patiently(const struct http1 *http) {
    return http->connection->all->draining ? http->body_is_due && http->in_parts
                                           : http->body_is_due || http->in_parts;
}

static void keep_lingering(struct http1 *http, uint64_t received_bytes) {
    const struct connections *all = http->connection->all;
    if (lingers_patiently(http)) {
        client_clock_credit(&http->clock, received_bytes);
        http->linger_until_ms = uv_now(all->loop) + all->clocks.timeout_ms;
    } else if (uv_now(all->loop) >= http->linger_until_ms) {
        connection_close(http->connection);
    } else {
        client_clock_allow(&http->clock, LINGER_QUIET_MS);
    }
}

static void linger(struct http1 *http) {
    const struct connections *all = http->connection->all;
    connection_shut_down(http->connection);
    if (http->state == CLOSED) return;
    http->state = LINGERING;
    http->written_bytes = 0; /* Reading earns no more time. */
    http->linger_until_ms = uv_now(all->loop) + all->clocks.timeout_ms;
    buffer_free(&http->waiting);
    http1_restart_clock(http);
    keep_lingering(http, 0);
    http1_update_reading(http);
}

static void resume(struct http1 *http) {
    if (!is_receiving(http)) return;
    struct buffer waiting = buffer_take(&http->waiting);
    consume(http, waiting.size ? waiting.data : "", waiting.size);
    buffer_free(&waiting);
    if (http->connection->has_ended) on_client_finished(http);
}

static void begin_next_request(struct http1 *http) {
    http->state = READING_HEAD;
    http->written_bytes = 0;
    http->in_parts = http->was_probed = false;
    http_parser_reset(http->parser);
    slot_set_idle(http->connection, true);
    http1_restart_clock(http);
    if (http->waiting.size || http->connection->has_ended) resume(http);
}

void http1_after_reply(struct http1 *http) {
    end_exchange(http);
    if (http->must_close || http->connection->all->draining)
        linger(http);
    else
        begin_next_request(http);
}

static void begin_body(struct http1 *http) {
    static const char go_on[] = "HTTP/1.1 100 Continue\r\n\r\n";
    http->state = READING_BODY;
    http1_restart_clock(http);
    if (!request_of(http)->expects_continue) return;
    connection_send_constant(http->connection, go_on + http->early_bytes);
    http->early_bytes = 0;
}

static void on_hold_ended(uv_idle_t *idle) {
    uv_idle_stop(idle);
    begin_body(idle->data);
    resume(idle->data);
}

/* Some of a held body may have come already, and the route must not get it inside this call. */
static void read_body(struct request *request) {
    struct http1 *http = http1_of(request);
    if (http->state == READING_HEAD) begin_body(http);
    if (http->state == HOLDING) uv_idle_start(&http->idle, on_hold_ended);
}

static void pause_body(struct request *request) {
    struct http1 *http = http1_of(request);
    if (http->state != READING_BODY) return;
    http1_restart_clock(http);
    http1_update_reading(http);
}

static void abort_request(struct request *request) {
    connection_close(http1_of(request)->connection);
}

static enum status admit(struct request *request, struct error *error) {
    return slot_require(http1_of(request)->connection, error);
}

static enum status on_body_piece(void *context, const char *data, size_t size,
                                 struct error *error) {
    (void)error;
    request_receive(&((struct http1 *)context)->request, (struct slice){data, size});
    return ST_OK;
}

static void on_request_head(struct http1 *http) {
    const struct http_request *request = request_of(http);
    http->body_is_due = request->chunked || request->content_length;
    http->request.head = request;
    slot_set_idle(http->connection, false);
    http->has_had_request = true;
    if (connection_lacks_tls(http->connection)) http->must_close = true;
    connection_route(http->connection, &http->request);
    if (http->state != READING_HEAD) return;
    http->state = HOLDING;
    http1_restart_clock(http);
}

static void on_request_complete(struct http1 *http) {
    http->body_is_due = false;
    if (http->state == SKIPPING_BODY)
        http1_send_response(http);
    else
        end_body(http, &(struct error){ST_OK});
}

static void consume(struct http1 *http, const char *data, size_t size) {
    while (is_receiving(http)) {
        struct error error;
        size_t used;
        bool started = http_parser_started(http->parser);
        enum http_event event = http_parser_feed(http->parser, data, size, &used, &error);
        if (!is_receiving(http)) break; /* a piece of the body has led to the reply */
        data += used;
        size -= used;
        /* The head has one deadline from its first byte; a body need only keep coming. */
        bool has_begun = started != http_parser_started(http->parser);
        if (has_begun) slot_set_idle(http->connection, true);
        if (has_begun || event != PARSED_PART)
            http1_restart_clock(http);
        else if (http->request.head)
            client_clock_credit(&http->clock, used);
        if (event == PARSED_PART) break;
        if (event == PARSED_HEAD) on_request_head(http);
        if (event == PARSED_COMPLETE) on_request_complete(http);
        if (event == PARSED_ERROR) fail_request(http, &error);
    }
    if (http->state == CLOSED) return; /* and the data may have gone with its reader */
    if (http->state == LINGERING)
        keep_lingering(http, size);
    else if (!http->must_close || http->state == HOLDING)
        buffer_append(&http->waiting, data, size);
    else if (http->in_parts)
        client_clock_credit(&http->clock, size);
    if (http->waiting.failed) connection_close(http->connection);
    http1_probe(http);
    http1_update_reading(http);
}

static void drain(void *context) {
    struct http1 *http = context;
    if (http->state == LINGERING) keep_lingering(http, 0);
    if (http->state != READING_HEAD || http_parser_started(http->parser)) return;
    if (http->connection->tls && !http->has_had_request)
        client_clock_allow(&http->clock, FIRST_REQUEST_MS);
    else
        connection_close(http->connection);
}

static bool is_busy(void *context) {
    const struct http1 *http = context;
    return http->request.responder.on_abandon ||
           (http->state == READING_HEAD && connection_has_unread(http->connection));
}

bool http1_open(struct connection *connection) {
    static const struct connection_handler handler = {lend_buffer,   on_data,    on_client_finished,
                                                      http1_on_sent, on_closing, release,
                                                      drain,         is_busy};
    static const struct transport transport = {
        admit,       read_body,     pause_body,           http1_reply, http1_begin_parts,
        http1_write, abort_request, http1_delivered_bytes};
    struct http1 *http = calloc(1, sizeof *http);
    if (!http || !(http->parser = http_parser_create(on_body_piece, http))) {
        free(http);
        return false;
    }
    http->connection = connection;
    connection_hold(connection);
    connection_init_request(connection, &http->request, &transport);
    client_clock_open(&http->clock, &connection->all->clocks, &http->request, give_up);
    uv_idle_init(connection->all->loop, &http->idle);
    http->idle.data = http;
    http->references = 3;
    connection->handler = &handler;
    connection->context = http;
    http1_restart_clock(http);
    http1_update_reading(http);
    return true;
}
