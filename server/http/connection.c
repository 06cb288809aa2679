/* One request at a time: bytes that arrive behind it wait, up to a bound, and then the socket
 * pushes back. A route that outlives its connection is told so; nothing else refers to one.
 * The other connection_*.c have the writing, the timeouts and the limits. */
#include "server/http/connection_private.h"

#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static void consume(struct connection *connection, const char *data, size_t size);

static void begin_exchange(struct connection *connection) {
    struct request *request = &connection->request;
    exchange_begin(&request->exchange, request->head);
    uv_fileno(&connection->socket.handle, &request->exchange.socket);
}

static void end_exchange(struct connection *connection) {
    struct request *request = &connection->request;
    request->exchange.sent_bytes = connection->written_bytes;
    metrics_end_exchange(connection->all->metrics, &request->exchange, request->head);
    request_reset(request);
}

static void close_if_drained(struct connections *all) {
    if (all->draining && !all->count) hangups_close(all);
}

static void on_handle_closed(uv_handle_t *handle) {
    struct connection *connection = handle->data;
    if (--connection->open_handles > 0) return;
    struct connections *all = connection->all;
    const struct responder *responder = &connection->request.responder;
    if (responder->on_abandon) responder->on_abandon(responder->context);
    if (connection->request.exchange.began_ns) {
        if (connection->request.exchange.outcome == ST_OK)
            connection->request.exchange.outcome = ST_CANCELLED;
        end_exchange(connection);
    }
    LIST_REMOVE(connection, link);
    all->metrics->connections = --all->count;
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
    slot_leave(connection);
    connection_watch_hangup(connection, false);
    uv_close(&connection->socket.handle, on_handle_closed);
    uv_close((uv_handle_t *)&connection->timer, on_handle_closed);
    uv_close((uv_handle_t *)&connection->idle, on_handle_closed);
}

static void end_body(struct connection *connection, const struct error *outcome) {
    connection->state = WORKING;
    connection_restart_timer(connection);
    request_end_body(&connection->request, outcome);
}

void connection_fail_request(struct connection *connection, const struct error *error) {
    connection->must_close = true;
    connection->body_is_due = false;
    if (!connection->request.exchange.began_ns) begin_exchange(connection);
    if (connection->state == READING_BODY)
        end_body(connection, error);
    else if (connection->state == SKIPPING_BODY && connection->request.exchange.outcome != ST_OK)
        connection_send_response(connection); /* The first fault is the one to mend. */
    else
        request_fail(&connection->request, error);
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
    uint64_t length = connection->request.head ? request_of(connection)->content_length : 0;
    return length ? length - connection->request.exchange.received_bytes : 0;
}

/* Whatever is read beyond the request may have to wait, so only a known body is read in bulk. */
static size_t readable_bytes(const struct connection *connection) {
    size_t most = sizeof connection->all->read_buffer;
    if (connection->state == LINGERING) return most;
    if (!is_receiving(connection)) return MAX_WAITING_BYTES - connection->waiting.size;
    uint64_t left = unread_body_bytes(connection);
    return left < MAX_WAITING_BYTES ? MAX_WAITING_BYTES : left < most ? left : most;
}

/* The reader's room gets only its body, since the reader may free it before the rest is parsed.
 */
static void lend_read_buffer(uv_handle_t *handle, size_t suggested, uv_buf_t *buffer) {
    (void)suggested;
    struct connection *connection = handle->data;
    *buffer = uv_buf_init(connection->all->read_buffer, readable_bytes(connection));
    const struct body_reader *reader = &connection->request.reader;
    if (connection->state != READING_BODY || !reader->lend_room) return;
    const struct buffer *lent = reader->lend_room(reader->context);
    size_t room = lent->capacity - lent->size;
    if (room > unread_body_bytes(connection)) room = unread_body_bytes(connection);
    if (room)
        *buffer = (uv_buf_t){lent->data + lent->size, room < buffer->len ? room : buffer->len};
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
    bool wanted = connection->state == READING_BODY ? !connection->request.is_paused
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
    connection->linger_until_ms =
        uv_now(connection->timer.loop) + connection->all->limits.timeout_ms;
    buffer_free(&connection->waiting);
    connection_restart_timer(connection);
    connection_keep_lingering(connection, 0);
    connection_update_reading(connection);
}

static void resume(struct connection *connection) {
    if (!is_receiving(connection)) return;
    struct buffer waiting = buffer_take(&connection->waiting);
    consume(connection, waiting.size ? waiting.data : "", waiting.size);
    buffer_free(&waiting);
    if (connection->client_finished) on_client_finished(connection);
}

static void begin_next_request(struct connection *connection) {
    connection->state = READING_HEAD;
    connection->written_bytes = 0;
    connection->in_parts = connection->was_probed = false;
    http_parser_reset(connection->parser);
    slot_set_idle(connection, true);
    connection_restart_timer(connection);
    if (connection->waiting.size || connection->client_finished) resume(connection);
}

void connection_after_reply(struct connection *connection) {
    end_exchange(connection);
    if (connection->must_close || connection->all->draining)
        linger(connection);
    else
        begin_next_request(connection);
}

static void begin_body(struct connection *connection) {
    static char go_on[] = "HTTP/1.1 100 Continue\r\n\r\n";
    connection->state = READING_BODY;
    connection_restart_timer(connection);
    if (!request_of(connection)->expects_continue) return;
    size_t early = connection->early_bytes;
    uv_buf_t part = uv_buf_init(go_on + early, sizeof go_on - 1 - early);
    connection->early_bytes = 0;
    if (uv_write(&connection->write_continue, &connection->socket.stream, &part, 1, NULL) != 0)
        connection_close(connection);
}

static void on_hold_ended(uv_idle_t *idle) {
    uv_idle_stop(idle);
    begin_body(idle->data);
    resume(idle->data);
}

/* Some of a held body may have come already, and the route must not get it inside this call. */
static void read_body(struct request *request) {
    struct connection *connection = connection_of(request);
    if (connection->state == READING_HEAD) begin_body(connection);
    if (connection->state == HOLDING) uv_idle_start(&connection->idle, on_hold_ended);
}

static void pause_body(struct request *request) {
    struct connection *connection = connection_of(request);
    if (connection->state != READING_BODY) return;
    connection_restart_timer(connection);
    connection_update_reading(connection);
}

static void abort_request(struct request *request) {
    connection_close(connection_of(request));
}

static const struct transport http_1 = {
    connection_admit,       read_body,        pause_body,    connection_reply,
    connection_begin_parts, connection_write, abort_request, connection_delivered_bytes};

static enum status on_body_piece(void *context, const char *data, size_t size,
                                 struct error *error) {
    (void)error;
    request_receive(&((struct connection *)context)->request, (struct slice){data, size});
    return ST_OK;
}

static void on_request_head(struct connection *connection) {
    const struct http_request *request = request_of(connection);
    connection->body_is_due = request->chunked || request->content_length;
    connection->request.head = request;
    slot_set_idle(connection, false);
    begin_exchange(connection);
    connection->all->on_request(connection->all->context, &connection->request);
    if (connection->state != READING_HEAD) return;
    connection->state = HOLDING;
    connection_restart_timer(connection);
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
        if (has_begun) slot_set_idle(connection, true);
        if (has_begun || event != PARSED_PART)
            connection_restart_timer(connection);
        else if (connection->request.head)
            connection_credit(connection, used);
        if (event == PARSED_PART) break;
        if (event == PARSED_HEAD) on_request_head(connection);
        if (event == PARSED_COMPLETE) on_request_complete(connection);
        if (event == PARSED_ERROR) connection_fail_request(connection, &error);
    }
    if (connection->state == CLOSED) return; /* and the data may have gone with its reader */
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
    uv_idle_init(all->loop, &connection->idle);
    connection->socket.handle.data = connection->timer.data = connection->idle.data = connection;
    connection->open_handles = 3;
    connection->all = all;
    connection->request.transport = &http_1;
    connection->request.backlog = all->backlog;
    connection->request.sender = ++all->last_id;
    connection->parser = http_parser_create(on_body_piece, connection);
    LIST_INSERT_HEAD(&all->list, connection, link);
    all->metrics->connections = ++all->count;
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
    slot_enter(connection);
    connection_update_reading(connection);
}

void connections_drain(struct connections *all) {
    all->draining = true;
    for (struct connection *connection = LIST_FIRST(&all->list); connection;
         connection = LIST_NEXT(connection, link)) {
        if (connection->state == READING_HEAD && !http_parser_started(connection->parser))
            connection_close(connection);
        if (connection->state == LINGERING) connection_keep_lingering(connection, 0);
    }
    close_if_drained(all);
}

bool connections_end_lingering(struct connections *all) {
    bool none_is_left = true;
    for (struct connection *connection = LIST_FIRST(&all->list); connection;
         connection = LIST_NEXT(connection, link)) {
        if (connection->state == LINGERING) connection_close(connection);
        if (connection->state != CLOSED) none_is_left = false;
    }
    return none_is_left;
}
