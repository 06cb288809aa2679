/* The writing side of HTTP/1.1: a whole reply, or one in parts. */
#include "server/http/http1_private.h"

#include <stdlib.h>
#include <string.h>

enum {
    MAX_SKIPPED_BYTES = 1 << 20, /* beyond it a new connection costs less */
    USUAL_PARTS = 16,
};

int64_t http1_delivered_bytes(const struct request *request) {
    const struct http1 *http = http1_of(request);
    if (!http->written_bytes) return 0;
    return (int64_t)http->written_bytes - (int64_t)connection_undelivered_bytes(http->connection);
}

void http1_on_sent(void *context) {
    struct http1 *http = context;
    buffer_free(&http->response_head);
    if (http->state == WRITING) {
        http_response_free(&http->response);
        http1_after_reply(http);
        return;
    }
    http->request.is_writing = false;
    http1_restart_clock(http);
    http->request.responder.on_sent(http->request.responder.context);
    http1_probe(http);
}

static void on_sent_at_once(uv_idle_t *idle) {
    uv_idle_stop(idle);
    http1_on_sent(idle->data);
}

static uv_buf_t as_part(const char *data, size_t size) {
    return (uv_buf_t){(char *)data, size};
}

/* Sends response_head, for which the caller leaves parts[0], and then the others. */
static void write_out(struct http1 *http, uv_buf_t *parts, int given) {
    const struct buffer *head = &http->response_head;
    struct slice unsent = {head->data, head->size};
    slice_take(&unsent, http->early_bytes);
    http->early_bytes = 0;
    parts[0] = as_part(unsent.data, unsent.size);
    int count = 0;
    for (int i = 0; i < given; i++) {
        http->written_bytes += parts[i].len;
        if (parts[i].len) parts[count++] = parts[i];
    }
    if (head->failed) connection_close(http->connection);
    if (connection_send(http->connection, parts, count)) {
        uv_idle_start(&http->idle, on_sent_at_once);
        client_clock_restart(&http->clock, false); /* A timer would add a system call. */
    } else {
        http1_restart_clock(http);
    }
    http1_update_reading(http);
}

static void prepare_head(struct http1 *http) {
    slot_set_idle(http->connection, false);
    if (!request_of(http)->keep_alive || http->connection->all->draining ||
        !slot_take(http->connection))
        http->must_close = true;
    const struct buffer *common = &http->request.exchange.headers;
    buffer_append(&http->response.headers, common->data, common->size);
    http->request.exchange.http_status = http->response.status;
    http_write_head(&http->response_head, &http->response, !http->must_close, time(NULL));
}

/* The response keeps the bytes until they are sent. */
static void write_with_body(struct http1 *http) {
    struct http_response *response = &http->response;
    int count = 2 + parts_count(&response->rest);
    uv_buf_t few[USUAL_PARTS];
    uv_buf_t *parts = count <= USUAL_PARTS ? few : malloc(count * sizeof *parts);
    if (!parts) {
        connection_close(http->connection);
        return;
    }
    for (int i = 1; i < count; i++) {
        const struct buffer *part = i == 1 ? &response->body : parts_at(&response->rest, i - 2);
        parts[i] = as_part(part->data, part->size);
    }
    write_out(http, parts, count);
    if (parts != few) free(parts);
}

void http1_send_response(struct http1 *http) {
    const char *method = request_of(http)->method;
    const struct http_response *response = &http->response;
    prepare_head(http);
    http->state = WRITING;
    if (response->headers.failed || response->body.failed || response->rest.last.failed)
        connection_close(http->connection);
    else if (method && strcmp(method, "HEAD") == 0)
        write_out(http, &(uv_buf_t){0}, 1);
    else
        write_with_body(http);
}

/* A chunked body may be a camera's, which never ends, or waits for its first result. */
static bool can_skip_body(const struct http1 *http, enum unread_body unread) {
    const struct http_request *head = request_of(http);
    uint64_t left = head->content_length - http->request.exchange.received_bytes;
    if (head->chunked || (unread == SKIP_NEVER && left) ||
        (unread == SKIP_IF_SHORT && left > MAX_SKIPPED_BYTES))
        return false;
    if (http->state != READING_HEAD) return http->state == READING_BODY && unread == SKIP_IF_SHORT;
    return !head->expects_continue && head->content_length <= http->connection->all->max_body_bytes;
}

void http1_reply(struct request *request, struct http_response response, enum unread_body unread) {
    struct http1 *http = http1_of(request);
    http_response_free(&http->response);
    http->response = response;
    if (http->state == CLOSED) return;
    uv_idle_stop(&http->idle);
    if (http->state != WORKING && http->state != SKIPPING_BODY) {
        http->must_close = http->must_close || !can_skip_body(http, unread);
        http->state = SKIPPING_BODY;
    }
    if (http->state != SKIPPING_BODY || http->must_close) http1_send_response(http);
}

void http1_begin_parts(struct request *request, const char *media_type) {
    struct http1 *http = http1_of(request);
    bool has_chunks = !request_of(http)->http_1_0;
    http->in_parts = true;
    http_response_free(&http->response);
    http->response =
        (struct http_response){.status = 200,
                               .media_type = media_type,
                               .framing = has_chunks ? HTTP_BY_CHUNKS : HTTP_BY_CLOSING};
    if (!has_chunks) http->must_close = true;
    prepare_head(http);
}

static void end_parts(struct http1 *http) {
    if (http->state == READING_BODY) http->must_close = true;
    http->state = WRITING;
    if (http->response.framing == HTTP_BY_CHUNKS)
        write_out(http, (uv_buf_t[]){{0}, as_part("0\r\n\r\n", 5)}, 2);
    else
        http1_after_reply(http);
}

void http1_write(struct request *request, struct slice part) {
    struct http1 *http = http1_of(request);
    bool has_chunks = http->response.framing == HTTP_BY_CHUNKS;
    if (http->state == CLOSED) return;
    if (!part.size) {
        end_parts(http);
        return;
    }
    if (has_chunks) buffer_printf(&http->response_head, "%zx\r\n", part.size);
    uv_buf_t parts[] = {{0}, as_part(part.data, part.size), as_part("\r\n", has_chunks ? 2 : 0)};
    write_out(http, parts, LENGTH(parts));
}
