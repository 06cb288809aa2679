/* One request at a time: bytes that arrive behind it wait, up to a bound, and then the socket
 * pushes back. A handler that outlives its connection is told so; nothing else refers to one.
 * The other connection_*.c have the writing, the timeouts and the limits. */
#include "runtime/os/clock.h"
#include "server/http/connection_private.h"
#include "server/monitoring/metrics.h"

#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static void consume(struct connection *connection, const char *data, size_t size);

void connection_begin_exchange(struct connection *connection) {
    exchange_begin(&connection->exchange, connection->has_head ? request_of(connection) : NULL);
    uv_fileno(&connection->socket.handle, &connection->exchange.socket);
}

static void end_exchange(struct connection *connection) {
    connection->exchange.sent_bytes = connection->written_bytes;
    metrics_end_exchange(connection->all->service->metrics, &connection->exchange,
                         connection->has_head ? request_of(connection) : NULL);
    connection->has_head = false;
    backlog_set(&connection->all->backlog, &connection->share, 0);
}

struct exchange *connection_exchange(struct connection *connection) {
    return &connection->exchange;
}

struct backlog_share *connection_share(struct connection *connection) {
    return &connection->share;
}

static void close_if_drained(struct connections *all) {
    if (all->draining && !all->count) hangups_close(all);
}

static void on_handle_closed(uv_handle_t *handle) {
    struct connection *connection = handle->data;
    if (--connection->open_handles > 0) return;
    struct connections *all = connection->all;
    if (connection->handler.on_abandon) connection->handler.on_abandon(connection->handler.context);
    if (connection->exchange.began_ns) {
        if (connection->exchange.outcome == ST_OK) connection->exchange.outcome = ST_CANCELLED;
        end_exchange(connection);
    }
    *(connection->previous ? &connection->previous->next : &all->first) = connection->next;
    if (connection->next) connection->next->previous = connection->previous;
    all->count--;
    http_parser_destroy(connection->parser);
    http_response_free(&connection->response);
    buffer_free(&connection->response_head);
    buffer_free(&connection->waiting);
    free(connection);
    acceptor_wake(&all->acceptor);
    close_if_drained(all);
    all->on_closed(all->context);
}

void connection_close(struct connection *connection) {
    if (connection->state == CLOSED) return;
    connection->state = CLOSED;
    place_leave(connection);
    connection_watch_hangup(connection, false);
    uv_close(&connection->socket.handle, on_handle_closed);
    uv_close((uv_handle_t *)&connection->timer, on_handle_closed);
    uv_close((uv_handle_t *)&connection->sent, on_handle_closed);
}

static void end_body(struct connection *connection, const struct error *outcome) {
    connection->state = WORKING;
    connection_restart_timer(connection);
    connection->handler.on_end(connection->handler.context, outcome);
}

void connection_fail_request(struct connection *connection, const struct error *error) {
    connection->must_close = true;
    connection->body_is_due = false;
    if (connection->state == READING_BODY)
        end_body(connection, error);
    else if (connection->state == SKIPPING_BODY && connection->exchange.outcome != ST_OK)
        connection_send_response(connection); /* The first fault is the one to mend. */
    else
        connection_reply_error(connection, error);
}

/* A client may shut its side down and still wait for replies, so this alone cancels nothing. */
static void on_client_finished(struct connection *connection) {
    struct error error;
    connection->client_finished = connection->client_shut_down = true;
    connection_watch_hangup(connection, true);
    if (is_receiving(connection) && http_parser_started(connection->parser)) {
        error_set(&error, ST_BAD_REQUEST, "the request was cut short; send all of it");
        connection_fail_request(connection, &error);
    } else if (is_receiving(connection) || connection->state == LINGERING) {
        connection_close(connection);
    }
    connection_probe(connection);
}

/* 0 unless the body's length is known. */
static uint64_t unread_body_bytes(const struct connection *connection) {
    uint64_t length = connection->has_head ? request_of(connection)->content_length : 0;
    return length ? length - connection->exchange.received_bytes : 0;
}

/* Whatever is read beyond the request may have to wait, so only a known body is read in bulk. */
static size_t readable_bytes(const struct connection *connection) {
    size_t most = sizeof connection->all->read_buffer;
    if (connection->state == LINGERING) return most;
    if (!is_receiving(connection)) return MAX_WAITING_BYTES - connection->waiting.size;
    uint64_t left = unread_body_bytes(connection);
    return left < MAX_WAITING_BYTES ? MAX_WAITING_BYTES : left < most ? left : most;
}

/* The handler's room gets only its body, since the handler may free it before the rest is parsed.
 */
static void lend_read_buffer(uv_handle_t *handle, size_t suggested, uv_buf_t *buffer) {
    (void)suggested;
    struct connection *connection = handle->data;
    *buffer = uv_buf_init(connection->all->read_buffer, readable_bytes(connection));
    if (connection->state != READING_BODY || !connection->handler.lend_room) return;
    uv_buf_t room = connection->handler.lend_room(connection->handler.context);
    if (room.len > unread_body_bytes(connection)) room.len = unread_body_bytes(connection);
    if (room.len) *buffer = (uv_buf_t){room.base, room.len < buffer->len ? room.len : buffer->len};
}

static void on_read(uv_stream_t *stream, ssize_t size, const uv_buf_t *buffer) {
    struct connection *connection = stream->data;
    if (size == UV_EOF)
        on_client_finished(connection);
    else if (size < 0)
        connection_close(connection);
    else if (size > 0)
        consume(connection, buffer->base, size);
}

void connection_update_reading(struct connection *connection) {
    bool wanted = connection->state == READING_BODY ? !connection->paused
                                                    : connection->waiting.size < MAX_WAITING_BYTES;
    if (connection->state == CLOSED || connection->client_finished || wanted == connection->reading)
        return;
    connection->reading = wanted;
    if (!wanted) connection_watch_hangup(connection, true);
    if (!wanted)
        uv_read_stop(&connection->socket.stream);
    else if (uv_read_start(&connection->socket.stream, lend_read_buffer, on_read) != 0)
        connection_close(connection);
}

static void linger(struct connection *connection) {
    if (connection->client_finished ||
        uv_shutdown(&connection->shutdown, &connection->socket.stream, NULL) != 0) {
        connection_close(connection);
        return;
    }
    connection->state = LINGERING;
    connection->linger_until_ms = uv_now(connection->timer.loop) + connection->all->timeout_ms;
    buffer_free(&connection->waiting);
    connection_restart_timer(connection);
    connection_keep_lingering(connection, 0);
    connection_update_reading(connection);
}

void connection_resume(struct connection *connection) {
    if (!is_receiving(connection)) return;
    struct buffer waiting = buffer_take(&connection->waiting);
    consume(connection, waiting.size ? waiting.data : "", waiting.size);
    buffer_free(&waiting);
    if (connection->client_finished) on_client_finished(connection);
}

static void begin_next_request(struct connection *connection) {
    connection->state = READING_HEAD;
    connection->written_bytes = 0;
    connection->paused = connection->in_parts = connection->owes_results = false;
    connection->was_probed = false;
    http_parser_reset(connection->parser);
    place_set_idle(connection, true);
    connection_restart_timer(connection);
    if (connection->waiting.size || connection->client_finished) connection_resume(connection);
}

void connection_after_reply(struct connection *connection) {
    end_exchange(connection);
    if (connection->must_close || connection->all->draining)
        linger(connection);
    else
        begin_next_request(connection);
}

struct connections *connection_group(const struct connection *connection) {
    return connection->all;
}

uint64_t connection_id(const struct connection *connection) {
    return connection->id;
}

void connection_hold(struct connection *connection, void (*on_abandon)(void *context),
                     void *context) {
    connection->handler = (struct body_handler){.on_abandon = on_abandon, .context = context};
    connection->state = HOLDING;
    connection_restart_timer(connection);
}

void connection_take_body(struct connection *connection, struct body_handler handler) {
    static char go_on[] = "HTTP/1.1 100 Continue\r\n\r\n";
    connection->handler = handler;
    if (connection->state != READING_HEAD && connection->state != HOLDING) return;
    connection->state = READING_BODY;
    connection_restart_timer(connection);
    if (!request_of(connection)->expects_continue) return;
    size_t early = connection->early_bytes;
    uv_buf_t part = uv_buf_init(go_on + early, sizeof go_on - 1 - early);
    connection->early_bytes = 0;
    if (uv_write(&connection->write_continue, &connection->socket.stream, &part, 1, NULL) != 0)
        connection_close(connection);
}

void connection_pause_body(struct connection *connection, bool paused) {
    if (connection->state != READING_BODY || paused == connection->paused) return;
    connection->paused = paused;
    connection_restart_timer(connection);
    connection_update_reading(connection);
}

void connection_owe_results(struct connection *connection, bool owed) {
    if (connection->state != READING_BODY || owed == connection->owes_results) return;
    connection->owes_results = owed;
    connection_restart_timer(connection);
}

static enum status on_body_piece(void *context, const char *data, size_t size,
                                 struct error *error) {
    (void)error;
    struct connection *connection = context;
    connection->exchange.received_bytes += size;
    if (connection->state == READING_BODY)
        connection->handler.on_data(connection->handler.context, (struct slice){data, size});
    return ST_OK;
}

static void on_request_head(struct connection *connection) {
    const struct http_request *request = request_of(connection);
    connection->body_is_due = request->chunked || request->content_length;
    connection->has_head = true;
    place_set_idle(connection, false);
    connection_begin_exchange(connection);
    connection->all->on_request(connection->all->context, connection, request);
}

static void on_request_complete(struct connection *connection) {
    connection->body_is_due = false;
    if (connection->state == SKIPPING_BODY)
        connection_send_response(connection);
    else
        end_body(connection, &(struct error){ST_OK});
}

static void consume(struct connection *connection, const char *data, size_t size) {
    while (is_receiving(connection)) {
        struct error error;
        size_t used;
        bool started = http_parser_started(connection->parser);
        enum http_event event = http_parser_feed(connection->parser, data, size, &used, &error);
        if (!is_receiving(connection)) break; /* a piece of the body has led to the reply */
        data += used;
        size -= used;
        /* The head has one deadline from its first byte; a body need only keep coming. */
        bool has_begun = started != http_parser_started(connection->parser);
        if (has_begun) place_set_idle(connection, true);
        if (has_begun || event != PARSED_PART)
            connection_restart_timer(connection);
        else if (connection->has_head)
            connection_credit(connection, used);
        if (event == PARSED_PART) break;
        if (event == PARSED_HEAD) on_request_head(connection);
        if (event == PARSED_COMPLETE) on_request_complete(connection);
        if (event == PARSED_ERROR) connection_fail_request(connection, &error);
    }
    if (connection->state == CLOSED) return; /* and the data may have gone with its handler */
    if (connection->state == LINGERING)
        connection_keep_lingering(connection, size);
    else if (!connection->must_close || connection->state == HOLDING)
        buffer_append(&connection->waiting, data, size);
    else if (connection->in_parts)
        connection_credit(connection, size);
    if (connection->waiting.failed) connection_close(connection);
    connection_probe(connection);
    connection_update_reading(connection);
}

static struct connection *create(struct connections *all, bool is_tcp) {
    struct connection *connection = calloc(1, sizeof *connection);
    if (!connection) return NULL;
    if (is_tcp)
        uv_tcp_init(all->loop, &connection->socket.tcp);
    else
        uv_pipe_init(all->loop, &connection->socket.pipe, false);
    uv_timer_init(all->loop, &connection->timer);
    uv_idle_init(all->loop, &connection->sent);
    connection->socket.handle.data = connection->timer.data = connection->sent.data = connection;
    connection->open_handles = 3;
    connection->all = all;
    connection->id = ++all->last_id;
    connection->parser = http_parser_create(on_body_piece, connection);
    connection->next = all->first;
    if (all->first) all->first->previous = connection;
    all->first = connection;
    all->count++;
    return connection;
}

void connection_adopt(struct connections *all, int socket, bool is_tcp, bool has_last_descriptor) {
    struct connection *connection = create(all, is_tcp);
    if (!connection || !connection->parser ||
        (is_tcp ? uv_tcp_open(&connection->socket.tcp, socket)
                : uv_pipe_open(&connection->socket.pipe, socket)) != 0) {
        close(socket);
        if (connection) connection_close(connection);
        return;
    }
    if (is_tcp) uv_tcp_nodelay(&connection->socket.tcp, true);
    connection->has_last_descriptor = has_last_descriptor;
    connection_restart_timer(connection);
    place_enter(connection);
    connection_update_reading(connection);
}

void connections_drain(struct connections *all) {
    all->draining = true;
    all->drain_began_ns = clock_now_ns();
    for (struct connection *connection = all->first; connection; connection = connection->next) {
        if (connection->state == READING_HEAD && !http_parser_started(connection->parser))
            connection_close(connection);
        if (connection->state == LINGERING) connection_keep_lingering(connection, 0);
    }
    close_if_drained(all);
}

bool connections_end_lingering(struct connections *all) {
    bool none_is_left = true;
    for (struct connection *connection = all->first; connection; connection = connection->next) {
        if (connection->state == LINGERING) connection_close(connection);
        if (connection->state != CLOSED) none_is_left = false;
    }
    return none_is_left;
}
