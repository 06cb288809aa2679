/* One request at a time: bytes that arrive behind it wait, up to a bound, and then the socket
 * pushes back. A handler that outlives its connection is told so; nothing else refers to one. */
#include "server/connection.h"

#include "proto/text.h"

#include <stdlib.h>
#include <string.h>

enum {
    MAX_WAITING_BYTES = 64 << 10,
    FIRST_BODY_BYTES = 4 << 20, /* Content-Length is only a claim until the bytes arrive */
    LINGER_QUIET_MS = 2000,
};

enum state {
    READING_HEAD,
    READING_BODY,
    SKIPPING_BODY, /* the reply is known already, and is held so that the connection can be kept */
    WORKING,
    WRITING,
    LINGERING, /* closing now would reset a client that is still sending, and lose our reply */
    CLOSED,
};

struct connection {
    union {
        uv_handle_t handle;
        uv_stream_t stream;
        uv_tcp_t tcp;
        uv_pipe_t pipe;
    } socket;
    uv_timer_t timer;
    uv_write_t write, write_continue;
    uv_shutdown_t shutdown;
    int open_handles;
    struct connections *all;
    struct connection *previous, *next;

    enum state state;
    bool reading, client_finished, must_close;
    struct http_parser *parser;
    struct buffer waiting; /* bytes of later requests */
    uint64_t linger_until_ms;
    size_t unsent_bytes; /* when the timer was last set */

    struct body_handler handler;
    struct buffer body;
    uint64_t body_bytes;
    struct http_response response;
    struct buffer response_head;
};

static void consume(struct connection *connection, const char *data, size_t size);
static void on_timeout(uv_timer_t *timer);

static const struct http_request *request_of(const struct connection *connection) {
    return http_parser_request(connection->parser);
}

static bool is_receiving(const struct connection *connection) {
    return connection->state <= SKIPPING_BODY;
}

static void restart_timer(struct connection *connection) {
    uv_timer_start(&connection->timer, on_timeout, connection->all->timeout_ms, 0);
}

static void abandon_request(struct connection *connection) {
    struct body_handler handler = connection->handler;
    connection->handler = (struct body_handler){0};
    if (handler.on_abandon) handler.on_abandon(handler.context);
    buffer_free(&connection->body);
}

static void on_handle_closed(uv_handle_t *handle) {
    struct connection *connection = handle->data;
    if (--connection->open_handles > 0) return;
    struct connections *all = connection->all;
    *(connection->previous ? &connection->previous->next : &all->first) = connection->next;
    if (connection->next) connection->next->previous = connection->previous;
    all->count--;
    http_parser_destroy(connection->parser);
    http_response_free(&connection->response);
    buffer_free(&connection->response_head);
    buffer_free(&connection->waiting);
    free(connection);
    all->on_closed(all->context);
}

static void close_connection(struct connection *connection) {
    if (connection->state == CLOSED) return;
    connection->state = CLOSED;
    abandon_request(connection);
    uv_close(&connection->socket.handle, on_handle_closed);
    uv_close((uv_handle_t *)&connection->timer, on_handle_closed);
}

static void fail_request(struct connection *connection, const struct error *error) {
    abandon_request(connection);
    connection->must_close = true;
    connection_reply_error(connection, error);
}

/* A client may shut its side down and still wait for replies, so this alone cancels nothing. */
static void on_client_finished(struct connection *connection) {
    struct error error;
    connection->client_finished = true;
    if (is_receiving(connection) && http_parser_started(connection->parser)) {
        error_set(&error, ST_BAD_REQUEST, "the request was cut short; send all of it");
        fail_request(connection, &error);
    } else if (is_receiving(connection) || connection->state == LINGERING) {
        close_connection(connection);
    }
}

static void lend_read_buffer(uv_handle_t *handle, size_t suggested, uv_buf_t *buffer) {
    (void)suggested;
    struct connection *connection = handle->data;
    *buffer = uv_buf_init(connection->all->read_buffer, sizeof connection->all->read_buffer);
}

static void on_read(uv_stream_t *stream, ssize_t size, const uv_buf_t *buffer) {
    struct connection *connection = stream->data;
    if (size == UV_EOF)
        on_client_finished(connection);
    else if (size < 0)
        close_connection(connection);
    else if (size > 0)
        consume(connection, buffer->base, size);
}

static void update_reading(struct connection *connection) {
    bool wanted = connection->waiting.size < MAX_WAITING_BYTES;
    if (connection->state == CLOSED || connection->client_finished || wanted == connection->reading)
        return;
    connection->reading = wanted;
    if (!wanted)
        uv_read_stop(&connection->socket.stream);
    else if (uv_read_start(&connection->socket.stream, lend_read_buffer, on_read) != 0)
        close_connection(connection);
}

static void keep_lingering(struct connection *connection) {
    if (uv_now(connection->timer.loop) >= connection->linger_until_ms)
        close_connection(connection);
    else
        uv_timer_start(&connection->timer, on_timeout, LINGER_QUIET_MS, 0);
}

static void linger(struct connection *connection) {
    if (connection->client_finished ||
        uv_shutdown(&connection->shutdown, &connection->socket.stream, NULL) != 0) {
        close_connection(connection);
        return;
    }
    connection->state = LINGERING;
    connection->linger_until_ms = uv_now(connection->timer.loop) + connection->all->timeout_ms;
    buffer_free(&connection->waiting);
    keep_lingering(connection);
    update_reading(connection);
}

static void begin_next_request(struct connection *connection) {
    connection->state = READING_HEAD;
    connection->body_bytes = 0;
    http_parser_reset(connection->parser);
    restart_timer(connection);
    struct buffer waiting = buffer_take(&connection->waiting);
    if (waiting.size) consume(connection, waiting.data, waiting.size);
    buffer_free(&waiting);
    if (connection->client_finished) on_client_finished(connection);
}

static void on_written(uv_write_t *write, int failure) {
    struct connection *connection = write->handle->data;
    http_response_free(&connection->response);
    buffer_free(&connection->response_head);
    if (failure || connection->state == CLOSED)
        close_connection(connection);
    else if (connection->must_close || connection->all->draining)
        linger(connection);
    else
        begin_next_request(connection);
}

static void send_response(struct connection *connection) {
    const struct http_request *request = request_of(connection);
    struct http_response *response = &connection->response;
    struct buffer *head = &connection->response_head;
    if (!request->keep_alive || connection->all->draining) connection->must_close = true;
    http_write_head(head, response, !connection->must_close, time(NULL));
    uv_buf_t parts[] = {{.base = head->data, .len = head->size},
                        {.base = response->body.data, .len = response->body.size}};
    bool head_only =
        !response->body.size || (request->method && strcmp(request->method, "HEAD") == 0);
    connection->state = WRITING;
    if (head->failed || response->headers.failed || response->body.failed ||
        uv_write(&connection->write, &connection->socket.stream, parts, head_only ? 1 : 2,
                 on_written) != 0) {
        close_connection(connection);
        return;
    }
    connection->unsent_bytes = uv_stream_get_write_queue_size(&connection->socket.stream);
    restart_timer(connection);
}

void connection_reply(struct connection *connection, struct http_response response) {
    http_response_free(&connection->response);
    connection->response = response;
    connection->handler = (struct body_handler){0};
    const struct http_request *request = request_of(connection);
    if (connection->state == READING_HEAD &&
        (request->expects_continue || request->content_length > connection->all->max_body_bytes))
        connection->must_close = true;
    if (connection->state == READING_HEAD && !connection->must_close)
        connection->state = SKIPPING_BODY;
    else
        send_response(connection);
}

void connection_reply_error(struct connection *connection, const struct error *error) {
    connection_reply(connection, http_error_response(error));
}

static enum status check_body_size(const struct connection *connection, uint64_t bytes,
                                   struct error *error) {
    char limit[24];
    if (bytes <= connection->all->max_body_bytes) return ST_OK;
    return FAIL(error, ST_BODY_TOO_LARGE,
                "the body is over the limit of %s; send a smaller one or raise --max-body",
                text_from_bytes(connection->all->max_body_bytes, limit));
}

void connection_take_body(struct connection *connection, struct body_handler handler) {
    static char go_on[] = "HTTP/1.1 100 Continue\r\n\r\n";
    const struct http_request *request = request_of(connection);
    struct error error;
    connection->handler = handler;
    connection->state = READING_BODY;
    uv_buf_t part = uv_buf_init(go_on, sizeof go_on - 1);
    if (check_body_size(connection, request->content_length, &error) != ST_OK)
        fail_request(connection, &error);
    else if (request->expects_continue &&
             uv_write(&connection->write_continue, &connection->socket.stream, &part, 1, NULL) != 0)
        close_connection(connection);
}

static enum status on_body_piece(void *context, const char *data, size_t size,
                                 struct error *error) {
    struct connection *connection = context;
    struct buffer *body = &connection->body;
    connection->body_bytes += size;
    TRY(check_body_size(connection, connection->body_bytes, error));
    if (connection->state == SKIPPING_BODY) return ST_OK;
    uint64_t claimed = request_of(connection)->content_length;
    if (!body->data) buffer_reserve(body, claimed < FIRST_BODY_BYTES ? claimed : FIRST_BODY_BYTES);
    buffer_append(body, data, size);
    if (!body->failed) return ST_OK;
    buffer_free(body);
    error->status = ST_OUT_OF_MEMORY;
    pool_explain_refusal(connection->all->pool, error);
    return error->status;
}

static void on_request_complete(struct connection *connection) {
    if (connection->state == SKIPPING_BODY) {
        send_response(connection);
        return;
    }
    connection->state = WORKING;
    uv_timer_stop(&connection->timer);
    connection->handler.on_body(connection->handler.context, buffer_take(&connection->body));
}

static void consume(struct connection *connection, const char *data, size_t size) {
    struct connections *all = connection->all;
    while (is_receiving(connection)) {
        struct error error;
        size_t used;
        bool started = http_parser_started(connection->parser);
        enum http_event event = http_parser_feed(connection->parser, data, size, &used, &error);
        data += used;
        size -= used;
        /* The head has one deadline from its first byte; a body need only keep coming. */
        if (started != http_parser_started(connection->parser) || event != PARSED_PART ||
            connection->state != READING_HEAD)
            restart_timer(connection);
        if (event == PARSED_PART) break;
        if (event == PARSED_HEAD) all->on_request(all->context, connection, request_of(connection));
        if (event == PARSED_COMPLETE) on_request_complete(connection);
        if (event == PARSED_ERROR) fail_request(connection, &error);
    }
    if (connection->state == LINGERING)
        keep_lingering(connection);
    else if (!connection->must_close)
        buffer_append(&connection->waiting, data, size);
    if (connection->waiting.failed) close_connection(connection);
    update_reading(connection);
}

static void on_timeout(uv_timer_t *timer) {
    struct connection *connection = timer->data;
    size_t unsent_bytes = uv_stream_get_write_queue_size(&connection->socket.stream);
    struct error error;
    if (connection->state == WRITING && unsent_bytes < connection->unsent_bytes) {
        connection->unsent_bytes = unsent_bytes;
        restart_timer(connection);
    } else if (is_receiving(connection) && http_parser_started(connection->parser)) {
        error_set(
            &error, ST_REQUEST_TIMEOUT,
            "the request stalled for %g s; send it without pauses, or raise --client-timeout-s",
            (double)connection->all->timeout_ms / 1000);
        fail_request(connection, &error);
    } else {
        close_connection(connection);
    }
}

static struct connection *create(struct connections *all, const uv_stream_t *listener) {
    struct connection *connection = calloc(1, sizeof *connection);
    if (!connection) return NULL;
    if (listener->type == UV_TCP)
        uv_tcp_init(listener->loop, &connection->socket.tcp);
    else
        uv_pipe_init(listener->loop, &connection->socket.pipe, false);
    uv_timer_init(listener->loop, &connection->timer);
    connection->socket.handle.data = connection->timer.data = connection;
    connection->open_handles = 2;
    connection->all = all;
    connection->body.allocator = pool_allocator(all->pool);
    connection->parser = http_parser_create(on_body_piece, connection);
    connection->next = all->first;
    if (all->first) all->first->previous = connection;
    all->first = connection;
    all->count++;
    return connection;
}

void connections_accept(struct connections *all, uv_stream_t *listener) {
    struct connection *connection = create(all, listener);
    if (!connection) return;
    if (uv_accept(listener, &connection->socket.stream) != 0 || !connection->parser ||
        all->count > all->max_count + CONNECTIONS_FOR_REFUSALS) {
        close_connection(connection);
        return;
    }
    if (listener->type == UV_TCP) uv_tcp_nodelay(&connection->socket.tcp, true);
    restart_timer(connection);
    if (all->count > all->max_count) {
        struct error error;
        error_set(&error, ST_TOO_MANY_CONNECTIONS,
                  "all %d connections that --max-connections allows are in use; retry shortly",
                  all->max_count);
        fail_request(connection, &error);
    }
    update_reading(connection);
}

void connections_drain(struct connections *all) {
    all->draining = true;
    for (struct connection *connection = all->first; connection; connection = connection->next)
        if (connection->state == READING_HEAD && !http_parser_started(connection->parser))
            close_connection(connection);
}
