/* One request on an HTTP/2 connection: its life, and its body. A route that is not ready for more
 * pushes back through the stream's window, and so holds up no other stream. */
#include "server/http/http2_private.h"

#include <stdlib.h>

static void give_news(struct stream *stream) {
    stream->has_news = true;
    http2_schedule_round(stream->http);
}

static bool awaits_client(const struct stream *stream) {
    if (stream->state == STREAM_BODY) return body_awaits_client(&stream->request);
    if (stream->state == STREAM_WORKING) return stream->request.is_writing;
    return stream->state == STREAM_HEAD || stream->state == STREAM_REPLYING;
}

void stream_restart_clock(struct stream *stream) {
    if (stream->state < STREAM_LINGERING)
        client_clock_restart(&stream->clock, awaits_client(stream));
}

static void return_window(struct stream *stream) {
    if (!stream->unreturned_bytes || stream->has_client_ended) return;
    http2_check(stream->http, nghttp2_session_consume_stream(stream->http->session, stream->id,
                                                             stream->unreturned_bytes));
    stream->unreturned_bytes = 0;
    http2_schedule_round(stream->http);
}

void stream_discard_body(struct stream *stream) {
    held_body_drop(&stream->held, stream->request.backlog);
    return_window(stream);
}

static void on_clock_closed(uv_handle_t *handle) {
    struct stream *stream = handle->data;
    struct request *request = &stream->request;
    struct http2 *http = stream->http;
    if (request->responder.on_abandon) request->responder.on_abandon(request->responder.context);
    request->exchange.sent_bytes += stream->framed_bytes;
    if (request->exchange.began_ns)
        metrics_end_exchange(http->connection->all->metrics, &request->exchange, request->head);
    request_reset(request);
    http_response_free(&stream->response);
    buffer_free(&stream->fields.text);
    free(stream);
    http2_release(http);
}

void stream_close(struct stream *stream) {
    if (stream->state == STREAM_CLOSED) return;
    struct exchange *exchange = &stream->request.exchange;
    if (stream->state != STREAM_LINGERING && exchange->outcome == ST_OK)
        exchange->outcome = ST_CANCELLED;
    stream->state = STREAM_CLOSED;
    stream->has_client_ended = true;
    nghttp2_session_set_stream_user_data(stream->http->session, stream->id, NULL);
    stream_discard_body(stream);
    /* A write that borrows from it must still end in time. */
    if (stream->is_in_batch)
        client_clock_allow(&stream->clock, stream->clock.all->timeout_ms);
    else
        client_clock_restart(&stream->clock, false);
    give_news(stream);
}

void stream_reset(struct stream *stream, uint32_t code) {
    if (stream->state == STREAM_CLOSED) return;
    stream_close(stream);
    http2_check(stream->http, nghttp2_submit_rst_stream(stream->http->session, NGHTTP2_FLAG_NONE,
                                                        stream->id, code));
}

static void end_body(struct stream *stream, const struct error *outcome) {
    stream->state = STREAM_WORKING;
    stream_restart_clock(stream);
    request_end_body(&stream->request, outcome);
}

/* A header block or a write that has stalled holds up the whole connection. */
static void give_up(struct request *request, const struct error *cause) {
    struct stream *stream = stream_of(request);
    if (stream->state == STREAM_LINGERING)
        stream_reset(stream, NGHTTP2_NO_ERROR);
    else if (stream->state == STREAM_HEAD || stream->is_in_batch)
        connection_close(stream->http->connection);
    else if (stream->state == STREAM_BODY)
        end_body(stream, cause);
    else
        stream_reset(stream, NGHTTP2_CANCEL);
}

void stream_receive(struct stream *stream, struct slice data) {
    stream->unreturned_bytes += data.size;
    if (stream->state == STREAM_HOLDING) {
        if (stream->held_outcome.status == ST_OK)
            held_body_add(&stream->held, stream->request.backlog, data, &stream->held_outcome);
        return;
    }
    if (stream->state == STREAM_BODY) {
        client_clock_credit(&stream->clock, data.size);
        request_receive(&stream->request, data);
    }
    if (stream->state != STREAM_BODY || !stream->request.is_paused) return_window(stream);
}

void stream_receive_end(struct stream *stream) {
    stream->has_client_ended = true;
    if (stream->state == STREAM_BODY) end_body(stream, &(struct error){ST_OK});
}

static void begin_body(struct stream *stream) {
    stream->state = STREAM_BODY;
    stream_restart_clock(stream);
    if (stream->head.expects_continue && !stream->has_client_ended) stream_send_continue(stream);
}

static void end_hold(struct stream *stream) {
    struct buffer held = held_body_take(&stream->held, stream->request.backlog);
    begin_body(stream);
    if (held.size) request_receive(&stream->request, (struct slice){held.data, held.size});
    buffer_free(&held);
    if (stream->state != STREAM_BODY) return;
    if (stream->has_client_ended || stream->held_outcome.status != ST_OK)
        end_body(stream, &stream->held_outcome);
    if (!stream->request.is_paused) return_window(stream);
}

void stream_catch_up(struct stream *stream) {
    struct request *request = &stream->request;
    stream->has_news = false;
    if (stream->state == STREAM_HOLDING && stream->wants_body) end_hold(stream);
    if (stream->is_in_batch) return;
    if (stream->state == STREAM_CLOSED) {
        LIST_REMOVE(stream, link);
        client_clock_close(&stream->clock, on_clock_closed);
        http2_count_streams(stream->http, -1);
    } else if (request->is_writing && !stream->unframed.size) {
        request->is_writing = false;
        stream_restart_clock(stream);
        request->responder.on_sent(request->responder.context);
    }
}

/* Some of a held body may have come already, and the route must not get it inside this call. */
static void read_body(struct request *request) {
    struct stream *stream = stream_of(request);
    stream->wants_body = true;
    if (stream->state == STREAM_HEAD) begin_body(stream);
    if (stream->state == STREAM_HOLDING) give_news(stream);
}

static void pause_body(struct request *request) {
    struct stream *stream = stream_of(request);
    if (stream->state != STREAM_BODY) return;
    stream_restart_clock(stream);
    if (!request->is_paused) return_window(stream);
}

static void abort_request(struct request *request) {
    stream_reset(stream_of(request), NGHTTP2_INTERNAL_ERROR);
}

static enum status admit(struct request *request, struct error *error) {
    return slot_require(stream_of(request)->http->connection, error);
}

void stream_receive_head(struct stream *stream, bool has_body) {
    struct error error;
    struct request *request = &stream->request;
    struct connection *connection = stream->http->connection;
    request->head = &stream->head;
    stream->has_client_ended = !has_body;
    if (field_list_read(&stream->fields, has_body, &stream->head, &error) == ST_OK) {
        connection_route(connection, request);
    } else {
        connection_begin_exchange(connection, request);
        request_fail(request, &error);
    }
    if (!slot_take(connection) || connection_lacks_tls(connection)) http2_go_away(stream->http);
    if (stream->state != STREAM_HEAD) return;
    stream->state = STREAM_HOLDING;
    stream_restart_clock(stream);
}

bool stream_open(struct http2 *http, int32_t id) {
    static const struct transport transport = {admit,
                                               read_body,
                                               pause_body,
                                               stream_reply,
                                               stream_begin_parts,
                                               stream_write,
                                               abort_request,
                                               stream_delivered_bytes};
    struct stream *stream = calloc(1, sizeof *stream);
    if (!stream) return false;
    stream->http = http;
    stream->id = id;
    stream->request.exchange.peer = http->peer;
    http->references++;
    connection_init_request(http->connection, &stream->request, &transport);
    client_clock_open(&stream->clock, &http->connection->all->clocks, &stream->request, give_up);
    nghttp2_session_set_stream_user_data(http->session, id, stream);
    LIST_INSERT_HEAD(&http->streams, stream, link);
    http2_count_streams(http, 1);
    stream_restart_clock(stream);
    return true;
}
