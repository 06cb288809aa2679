/* A connection's life, and its bytes in both directions. */
#include "server/http/connection_private.h"

#include "proto/tls/session.h"
#include "server/http/http1.h"

#include <linux/sockios.h>
#include <stdlib.h>
#include <sys/ioctl.h>
#include <unistd.h>

static void close_if_drained(struct connections *all) {
    if (all->draining && !all->count) hangups_close(all);
}

void connection_release(struct connection *connection) {
    if (--connection->references > 0) return;
    struct connections *all = connection->all;
    LIST_REMOVE(connection, link);
    all->metrics->connections = --all->count;
    if (connection->tls) connection_tls_destroy(connection);
    free(connection);
    acceptor_wake(&all->acceptor);
    close_if_drained(all);
    all->on_closed(all->context);
}

static void on_socket_closed(uv_handle_t *handle) {
    struct connection *connection = handle->data;
    if (connection->handler) connection->handler->on_closed(connection->context);
    connection_release(connection);
}

void connection_close(struct connection *connection) {
    if (connection->is_closed) return;
    connection->is_closed = true;
    slot_leave(connection);
    if (connection->handler) connection->handler->on_closing(connection->context);
    if (connection->tls) connection_tls_close(connection);
    uv_close(&connection->socket.handle, on_socket_closed);
}

void connection_end_input(struct connection *connection) {
    connection->has_ended = true;
    connection_update_reading(connection);
    connection->handler->on_end(connection->context);
}

/* TLS reads at most one record more than the handler has room for. */
static void lend_buffer(uv_handle_t *handle, size_t suggested, uv_buf_t *buffer) {
    (void)suggested;
    struct connection *connection = handle->data;
    char *records = connection->all->record_buffer;
    size_t most = sizeof connection->all->record_buffer;
    *buffer = connection->handler->lend_buffer(connection->context);
    if (!connection->must_be_tls || (connection->has_first_byte && !connection->tls)) return;
    size_t wanted = buffer->len + TLS_RECORD_BYTES;
    *buffer = uv_buf_init(records, wanted < most ? wanted : most);
}

static void receive(struct connection *connection, struct slice data) {
    bool begins_tls =
        !connection->has_first_byte && connection->must_be_tls && tls_recognise(*data.data);
    connection->has_first_byte = true;
    if (begins_tls && !connection_tls_open(connection))
        connection_close(connection);
    else if (connection->tls)
        connection_tls_receive(connection, data);
    else
        connection->handler->on_data(connection->context, data);
}

static void on_read(uv_stream_t *stream, ssize_t size, const uv_buf_t *buffer) {
    struct connection *connection = stream->data;
    if (size == UV_EOF)
        connection_end_input(connection);
    else if (size < 0)
        connection_close(connection);
    else if (size > 0)
        receive(connection, (struct slice){buffer->base, size});
}

void connection_update_reading(struct connection *connection) {
    bool wanted = connection->wants_data && !connection->has_ended &&
                  !(connection->tls && connection_tls_is_working(connection));
    if (connection->is_closed || wanted == connection->is_reading) return;
    connection->is_reading = wanted;
    if (!wanted)
        uv_read_stop(&connection->socket.stream);
    else if (uv_read_start(&connection->socket.stream, lend_buffer, on_read) != 0)
        connection_close(connection);
}

void connection_read(struct connection *connection, bool wanted) {
    connection->wants_data = wanted;
    connection_update_reading(connection);
}

bool connection_has_unread(const struct connection *connection) {
    int unread_bytes = 0;
    ioctl(connection->descriptor, FIONREAD, &unread_bytes);
    return unread_bytes > 0;
}

int connection_try_write(struct connection *connection, uv_buf_t *parts, int count) {
    int result = uv_try_write(&connection->socket.stream, parts, count);
    size_t sent = result > 0 ? result : 0;
    int left = 0;
    for (int i = 0; i < count; i++) {
        size_t taken = sent < parts[i].len ? sent : parts[i].len;
        sent -= taken;
        if (taken < parts[i].len)
            parts[left++] = (uv_buf_t){parts[i].base + taken, parts[i].len - taken};
    }
    return left;
}

static void on_written(uv_write_t *write, int failure) {
    struct connection *connection = write->handle->data;
    if (failure) connection_close(connection);
    if (!connection->is_closed) connection->handler->on_sent(connection->context);
}

/* Most replies fit the socket, and uv_write would add a system call. */
bool connection_send(struct connection *connection, uv_buf_t *parts, int count) {
    if (connection->is_closed) return false;
    if (connection->tls) return connection_tls_send(connection, parts, count);
    count = connection_try_write(connection, parts, count);
    if (count && uv_write(&connection->write, &connection->socket.stream, parts, count, on_written))
        connection_close(connection);
    return !count;
}

static void on_constant_written(uv_write_t *write, int failure) {
    if (failure) connection_close(write->handle->data);
    free(write);
}

void connection_send_constant(struct connection *connection, const char *text) {
    if (connection->tls) {
        connection_tls_send_constant(connection, text);
        return;
    }
    uv_buf_t part = uv_buf_init((char *)text, strlen(text));
    uv_write_t *write = malloc(sizeof *write);
    if (write && uv_write(write, &connection->socket.stream, &part, 1, on_constant_written) == 0)
        return;
    free(write);
    connection_close(connection);
}

/* The kernel's queue counts too: it takes nothing new until a slow reader has had megabytes. */
size_t connection_undelivered_bytes(const struct connection *connection) {
    int in_kernel = 0;
    if (!connection->is_closed) ioctl(connection->descriptor, SIOCOUTQ, &in_kernel);
    return in_kernel + uv_stream_get_write_queue_size(&connection->socket.stream) +
           (connection->tls ? connection_tls_unsent_bytes(connection) : 0);
}

void connection_shut_down(struct connection *connection) {
    connection->is_shut_down = true;
    if (connection->tls) connection_tls_shut_down(connection);
    if (connection->is_closed) return;
    if (connection->has_ended ||
        uv_shutdown(&connection->shutdown, &connection->socket.stream, NULL) != 0)
        connection_close(connection);
}

void connection_init_request(const struct connection *connection, struct request *request,
                             const struct transport *transport) {
    request->transport = transport;
    request->backlog = connection->all->backlog;
    request->sender = connection->id;
}

void connection_begin_exchange(const struct connection *connection, struct request *request) {
    exchange_begin(&request->exchange, request->head);
    request->exchange.socket = connection->descriptor;
}

void connection_route(struct connection *connection, struct request *request) {
    struct error error;
    connection_begin_exchange(connection, request);
    if (!connection_lacks_tls(connection)) {
        connection->all->on_request(connection->all->context, request);
        return;
    }
    error_set(&error, ST_BAD_REQUEST,
              "this port speaks TLS, and the request came without it; use https://");
    request_refuse(request, &error, SKIP_NEVER);
}

static struct connection *create(struct connections *all, bool is_tcp) {
    struct connection *connection = calloc(1, sizeof *connection);
    if (!connection) return NULL;
    if (is_tcp)
        uv_tcp_init(all->loop, &connection->socket.tcp);
    else
        uv_pipe_init(all->loop, &connection->socket.pipe, false);
    connection->socket.handle.data = connection;
    connection->references = 1;
    connection->all = all;
    connection->id = ++all->last_id;
    connection->must_be_tls = is_tcp && all->certificate.context;
    LIST_INSERT_HEAD(&all->list, connection, link);
    all->metrics->connections = ++all->count;
    return connection;
}

void connection_adopt(struct connections *all, int socket, bool is_tcp, bool has_last_descriptor) {
    struct connection *connection = create(all, is_tcp);
    if (!connection || (is_tcp ? uv_tcp_open(&connection->socket.tcp, socket)
                               : uv_pipe_open(&connection->socket.pipe, socket)) != 0) {
        close(socket);
        if (connection) connection_close(connection);
        return;
    }
    if (is_tcp) uv_tcp_nodelay(&connection->socket.tcp, true);
    connection->descriptor = socket;
    connection->has_last_descriptor = has_last_descriptor;
    slot_enter(connection);
    if (!http1_open(connection)) connection_close(connection);
}

void connections_drain(struct connections *all) {
    all->draining = true;
    for (struct connection *connection = LIST_FIRST(&all->list); connection;
         connection = LIST_NEXT(connection, link))
        if (!connection->is_closed) connection->handler->drain(connection->context);
    close_if_drained(all);
}

bool connections_end_lingering(struct connections *all) {
    bool none_is_left = true;
    for (struct connection *connection = LIST_FIRST(&all->list); connection;
         connection = LIST_NEXT(connection, link)) {
        if (connection->is_shut_down) connection_close(connection);
        if (!connection->is_closed) none_is_left = false;
    }
    return none_is_left;
}
