/* The writing side of a connection: a whole reply, or one in parts. */
#include "server/http/connection_private.h"

#include <linux/sockios.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>

enum {
    MAX_SKIPPED_BYTES = 1 << 20, /* beyond it a new connection costs less */
    USUAL_PARTS = 16,
};

/* The kernel's queue counts too: it takes nothing new until a slow reader has had megabytes. */
int64_t connection_delivered_bytes(const struct request *request) {
    const struct connection *connection = connection_of(request);
    int descriptor, in_kernel = 0;
    if (!connection->written_bytes) return 0;
    if (uv_fileno(&connection->socket.handle, &descriptor) == 0)
        ioctl(descriptor, SIOCOUTQ, &in_kernel);
    size_t unsent = uv_stream_get_write_queue_size(&connection->socket.stream);
    return (int64_t)(connection->written_bytes - unsent) - in_kernel;
}

/* False if the connection has closed. */
static bool finish_write(struct connection *connection, int failure) {
    buffer_free(&connection->response_head);
    if (failure) connection_close(connection);
    return connection->state != CLOSED;
}

static void finish_reply(struct connection *connection, int failure) {
    http_response_free(&connection->response);
    if (finish_write(connection, failure)) connection_after_reply(connection);
}

static void on_reply_written(uv_write_t *write, int failure) {
    finish_reply(write->handle->data, failure);
}

static void on_reply_sent(uv_idle_t *idle) {
    uv_idle_stop(idle);
    finish_reply(idle->data, 0);
}

/* Drops what the socket takes at once, and returns how many parts are left. A failure is left for
 * uv_write to meet. */
static int send_at_once(struct connection *connection, uv_buf_t *parts, int count) {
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

static uv_buf_t as_part(const char *data, size_t size) {
    return (uv_buf_t){(char *)data, size};
}

/* Sends response_head, for which the caller leaves parts[0], and then the others. */
static void write_out(struct connection *connection, uv_buf_t *parts, int given,
                      uv_write_cb written) {
    const struct buffer *head = &connection->response_head;
    struct slice unsent = {head->data, head->size};
    slice_take(&unsent, connection->early_bytes);
    connection->early_bytes = 0;
    parts[0] = as_part(unsent.data, unsent.size);
    int count = 0;
    for (int i = 0; i < given; i++) {
        connection->written_bytes += parts[i].len;
        if (parts[i].len) parts[count++] = parts[i];
    }
    /* Most replies fit the socket, and uv_write and the timer would each add a system call. */
    if (written == on_reply_written && !head->failed) {
        count = send_at_once(connection, parts, count);
        if (!count) {
            uv_idle_start(&connection->idle, on_reply_sent);
            uv_timer_stop(&connection->timer);
            connection_update_reading(connection);
            return;
        }
    }
    if (head->failed ||
        uv_write(&connection->write, &connection->socket.stream, parts, count, written) != 0)
        connection_close(connection);
    connection_restart_timer(connection);
    connection_update_reading(connection);
}

static void prepare_head(struct connection *connection) {
    slot_set_idle(connection, false);
    if (!request_of(connection)->keep_alive || connection->all->draining || !slot_take(connection))
        connection->must_close = true;
    const struct buffer *common = &connection->request.exchange.headers;
    buffer_append(&connection->response.headers, common->data, common->size);
    connection->request.exchange.http_status = connection->response.status;
    http_write_head(&connection->response_head, &connection->response, !connection->must_close,
                    time(NULL));
}

/* libuv copies the list, and the response keeps the bytes until the write's callback. */
static void write_with_body(struct connection *connection) {
    struct http_response *response = &connection->response;
    int count = 2 + parts_count(&response->rest);
    uv_buf_t few[USUAL_PARTS];
    uv_buf_t *parts = count <= USUAL_PARTS ? few : malloc(count * sizeof *parts);
    if (!parts) {
        connection_close(connection);
        return;
    }
    for (int i = 1; i < count; i++) {
        const struct buffer *part = i == 1 ? &response->body : parts_at(&response->rest, i - 2);
        parts[i] = as_part(part->data, part->size);
    }
    write_out(connection, parts, count, on_reply_written);
    if (parts != few) free(parts);
}

void connection_send_response(struct connection *connection) {
    const char *method = request_of(connection)->method;
    const struct http_response *response = &connection->response;
    prepare_head(connection);
    connection->state = WRITING;
    if (response->headers.failed || response->body.failed || response->rest.last.failed)
        connection_close(connection);
    else if (method && strcmp(method, "HEAD") == 0)
        write_out(connection, &(uv_buf_t){0}, 1, on_reply_written);
    else
        write_with_body(connection);
}

/* A chunked body may be a camera's, which never ends, or waits for its first result. */
static bool can_skip_body(const struct connection *connection, enum unread_body unread) {
    const struct http_request *head = request_of(connection);
    uint64_t left = head->content_length - connection->request.exchange.received_bytes;
    if (head->chunked || (unread == SKIP_NEVER && left) ||
        (unread == SKIP_IF_SHORT && left > MAX_SKIPPED_BYTES))
        return false;
    if (connection->state != READING_HEAD)
        return connection->state == READING_BODY && unread == SKIP_IF_SHORT;
    return !head->expects_continue && head->content_length <= connection->all->max_body_bytes;
}

void connection_reply(struct request *request, struct http_response response,
                      enum unread_body unread) {
    struct connection *connection = connection_of(request);
    http_response_free(&connection->response);
    connection->response = response;
    if (connection->state == CLOSED) return;
    uv_idle_stop(&connection->idle);
    if (connection->state != WORKING && connection->state != SKIPPING_BODY) {
        connection->must_close = connection->must_close || !can_skip_body(connection, unread);
        connection->state = SKIPPING_BODY;
    }
    if (connection->state != SKIPPING_BODY || connection->must_close)
        connection_send_response(connection);
}

void connection_begin_parts(struct request *request, const char *media_type) {
    struct connection *connection = connection_of(request);
    bool has_chunks = !request_of(connection)->http_1_0;
    connection->in_parts = true;
    http_response_free(&connection->response);
    connection->response =
        (struct http_response){.status = 200,
                               .media_type = media_type,
                               .framing = has_chunks ? HTTP_BY_CHUNKS : HTTP_BY_CLOSING};
    if (!has_chunks) connection->must_close = true;
    prepare_head(connection);
}

static void on_part_written(uv_write_t *write, int failure) {
    struct connection *connection = write->handle->data;
    if (!finish_write(connection, failure)) return;
    connection->request.is_writing = false;
    connection_restart_timer(connection);
    connection->request.responder.on_sent(connection->request.responder.context);
    connection_probe(connection);
}

static void end_parts(struct connection *connection) {
    if (connection->state == READING_BODY) connection->must_close = true;
    connection->state = WRITING;
    if (connection->response.framing == HTTP_BY_CHUNKS)
        write_out(connection, (uv_buf_t[]){{0}, as_part("0\r\n\r\n", 5)}, 2, on_reply_written);
    else
        connection_after_reply(connection);
}

void connection_write(struct request *request, struct slice part) {
    struct connection *connection = connection_of(request);
    bool has_chunks = connection->response.framing == HTTP_BY_CHUNKS;
    if (connection->state == CLOSED) return;
    if (!part.size) {
        end_parts(connection);
        return;
    }
    if (has_chunks) buffer_printf(&connection->response_head, "%zx\r\n", part.size);
    uv_buf_t parts[] = {{0}, as_part(part.data, part.size), as_part("\r\n", has_chunks ? 2 : 0)};
    write_out(connection, parts, LENGTH(parts), on_part_written);
}
