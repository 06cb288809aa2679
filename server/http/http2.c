/* An HTTP/2 connection: nghttp2's session, the limits on the client, and the way that it ends. */
#include "server/http/http2_private.h"

#include <stdlib.h>

enum {
    MAX_STREAMS = 256,
    STREAM_WINDOW_BYTES = 1 << 20,
    CONNECTION_WINDOW_BYTES = 16 << 20, /* It is returned at once, so only streams push back. */
    MAX_FRAME_BYTES = 1 << 20,
    MAX_QUEUED_FRAMES = 4 * MAX_STREAMS,
    BULK_BYTES = 32 << 10, /* For less, a copy is quicker than a read of its own. */
    USUAL_READ_BYTES = 64 << 10,
    WARNING_MS = 1000, /* between the two GOAWAYs, unless the client answers a ping sooner */
    CUT_OFF_MS = 1000,
    LINGER_TICK_MS = 100,
};

static const uint8_t warning_ping[8] = "going";

static uint64_t now_ms(const struct http2 *http) {
    return uv_now(http->timer.loop);
}

void http2_check(struct http2 *http, int result) {
    if (result < 0) connection_close(http->connection);
}

static void close_streams(struct http2 *http) {
    for (struct stream *stream = LIST_FIRST(&http->streams); stream;
         stream = LIST_NEXT(stream, link))
        stream_close(stream);
}

static void on_time_up(uv_timer_t *timer) {
    connection_close(((struct http2 *)timer->data)->connection);
}

static void on_idle_too_long(uv_timer_t *timer) {
    http2_go_away(timer->data);
}

/* With no stream, there is no other clock for a client that does not read its GOAWAY. */
static void time_idleness(struct http2 *http) {
    if (http->state != HTTP2_OPEN && http->state != HTTP2_GOING) return;
    if (http->stream_count)
        uv_timer_stop(&http->timer);
    else
        uv_timer_start(&http->timer, http->state == HTTP2_OPEN ? on_idle_too_long : on_time_up,
                       http->connection->all->clocks.timeout_ms, 0);
}

/* Each connection's first stream is counted as the connection itself. */
void http2_count_streams(struct http2 *http, int change) {
    bool was_idle = !http->stream_count;
    http->stream_count += change;
    if (change < 0) http->last_reply_ms = now_ms(http);
    if (!was_idle && http->stream_count) {
        http->connection->all->further_streams += change;
        return;
    }
    slot_set_idle(http->connection, !http->stream_count);
    time_idleness(http);
}

static void take_no_more(struct http2 *http) {
    if (http->state != HTTP2_WARNED) return;
    http->state = HTTP2_GOING;
    time_idleness(http);
    http2_check(http, nghttp2_submit_goaway(http->session, NGHTTP2_FLAG_NONE,
                                            nghttp2_session_get_last_proc_stream_id(http->session),
                                            NGHTTP2_NO_ERROR, NULL, 0));
    http2_schedule_round(http);
}

static void on_warning_over(uv_timer_t *timer) {
    take_no_more(timer->data);
}

/* The answer to the ping follows every request that the client began before it saw the warning. */
void http2_go_away(struct http2 *http) {
    if (http->state != HTTP2_OPEN) return;
    http->state = HTTP2_WARNED;
    uv_timer_start(&http->timer, on_warning_over, WARNING_MS, 0);
    http2_check(http, nghttp2_submit_shutdown_notice(http->session));
    http2_schedule_round(http);
}

static void cut_off(struct http2 *http) {
    http->state = HTTP2_ENDING;
    connection_read(http->connection, false);
    close_streams(http);
    uv_timer_start(&http->timer, on_time_up, CUT_OFF_MS, 0);
    http2_check(http, nghttp2_submit_goaway(http->session, NGHTTP2_FLAG_NONE,
                                            nghttp2_session_get_last_proc_stream_id(http->session),
                                            NGHTTP2_ENHANCE_YOUR_CALM,
                                            (const uint8_t *)http->excess, strlen(http->excess)));
}

/* A client that reads a reply sends window updates, to which a closed socket would answer with a
 * reset. */
static void on_linger_tick(uv_timer_t *timer) {
    struct http2 *http = timer->data;
    if (connection_undelivered_bytes(http->connection)) http->last_reply_ms = now_ms(http);
    if (now_ms(http) - http->last_reply_ms >= LINGER_QUIET_MS ||
        now_ms(http) >= http->linger_until_ms)
        connection_close(http->connection);
}

static void end_if_finished(struct http2 *http) {
    bool is_cut_off = http->state == HTTP2_ENDING;
    if (!is_cut_off &&
        (nghttp2_session_want_read(http->session) || nghttp2_session_want_write(http->session)))
        return;
    http->state = HTTP2_ENDING;
    close_streams(http);
    connection_shut_down(http->connection);
    if (is_cut_off) return;
    http->linger_until_ms = now_ms(http) + http->connection->all->clocks.timeout_ms;
    uv_timer_start(&http->timer, on_linger_tick, LINGER_TICK_MS, LINGER_TICK_MS);
}

static void give_news(struct http2 *http) {
    for (struct stream *stream = LIST_FIRST(&http->streams), *next; stream; stream = next) {
        next = LIST_NEXT(stream, link);
        if (stream->has_news) stream_catch_up(stream);
    }
}

/* One write in each round, so that other connections get their turn. */
static void on_round(uv_idle_t *idle) {
    struct http2 *http = idle->data;
    uv_idle_stop(idle);
    give_news(http);
    if (http->is_sending || http->connection->is_closed || http->connection->is_shut_down) return;
    bool has_written = batch_send(http);
    if (http->is_sending || http->connection->is_closed) return;
    if (has_written) {
        batch_finish(http);
        give_news(http);
    }
    if (http->connection->is_closed) return;
    if (has_written && nghttp2_session_want_write(http->session))
        http2_schedule_round(http);
    else
        end_if_finished(http);
}

void http2_schedule_round(struct http2 *http) {
    if (!http->connection->is_closed) uv_idle_start(&http->idle, on_round);
}

static void on_sent(void *context) {
    struct http2 *http = context;
    http->is_sending = false;
    batch_finish(http);
    http2_schedule_round(http);
}

static bool is_request_head(const nghttp2_frame *frame) {
    return frame->hd.type == NGHTTP2_HEADERS && frame->headers.cat == NGHTTP2_HCAT_REQUEST;
}

/* A client may send a refused stream again, since nothing was done with it. */
static int on_head_begun(nghttp2_session *session, const nghttp2_frame *frame, void *context) {
    struct http2 *http = context;
    const struct connections *all = http->connection->all;
    if (!is_request_head(frame)) return 0;
    bool has_room = !http->stream_count || all->further_streams < all->slots.max_count;
    if (has_room && !http->connection->is_closed && stream_open(http, frame->hd.stream_id))
        return 0;
    return nghttp2_submit_rst_stream(session, NGHTTP2_FLAG_NONE, frame->hd.stream_id,
                                     NGHTTP2_REFUSED_STREAM)
               ? NGHTTP2_ERR_CALLBACK_FAILURE
               : NGHTTP2_ERR_TEMPORAL_CALLBACK_FAILURE;
}

/* Trailers count towards the head's limit, and are never read. */
static int on_field(nghttp2_session *session, const nghttp2_frame *frame, const uint8_t *name,
                    size_t name_bytes, const uint8_t *value, size_t value_bytes, uint8_t flags,
                    void *context) {
    (void)session, (void)flags;
    struct http2 *http = context;
    struct stream *stream = stream_find(http, frame->hd.stream_id);
    if (!stream) return NGHTTP2_ERR_TEMPORAL_CALLBACK_FAILURE;
    if (field_list_add(&stream->fields, (struct slice){(const char *)name, name_bytes},
                       (struct slice){(const char *)value, value_bytes}))
        return 0;
    http->excess = "the headers are far too long";
    return NGHTTP2_ERR_PAUSE;
}

static int on_body(nghttp2_session *session, uint8_t flags, int32_t id, const uint8_t *data,
                   size_t size, void *context) {
    (void)flags;
    struct stream *stream = stream_find(context, id);
    if (stream) stream_receive(stream, (struct slice){(const char *)data, size});
    return nghttp2_session_consume_connection(session, size) ? NGHTTP2_ERR_CALLBACK_FAILURE : 0;
}

static bool ends_stream(const nghttp2_frame *frame) {
    return (frame->hd.type == NGHTTP2_HEADERS || frame->hd.type == NGHTTP2_DATA) &&
           frame->hd.flags & NGHTTP2_FLAG_END_STREAM;
}

static int on_frame_received(nghttp2_session *session, const nghttp2_frame *frame, void *context) {
    (void)session;
    struct stream *stream = stream_find(context, frame->hd.stream_id);
    if (stream && is_request_head(frame)) stream_receive_head(stream, !ends_stream(frame));
    if (stream && ends_stream(frame)) stream_receive_end(stream);
    if (frame->hd.type == NGHTTP2_PING && frame->hd.flags & NGHTTP2_FLAG_ACK &&
        memcmp(frame->ping.opaque_data, warning_ping, sizeof warning_ping) == 0)
        take_no_more(context);
    return 0;
}

static bool is_reset_for_fault(const nghttp2_frame *frame) {
    return frame->hd.type == NGHTTP2_RST_STREAM &&
           frame->rst_stream.error_code != NGHTTP2_NO_ERROR &&
           frame->rst_stream.error_code != NGHTTP2_REFUSED_STREAM;
}

/* A client that is still sending has a moment to stop by itself, since some take a reset for a
 * failure. The ping is submitted only now, or it would overtake the warning. */
static int on_frame_sent(nghttp2_session *session, const nghttp2_frame *frame, void *context) {
    struct http2 *http = context;
    struct stream *stream = stream_find(http, frame->hd.stream_id);
    if (stream) frame_meter_credit(&http->meter);
    if (stream && ends_stream(frame)) {
        stream->state = STREAM_LINGERING;
        if (!stream->has_client_ended) client_clock_allow(&stream->clock, LINGER_QUIET_MS);
    }
    if (is_reset_for_fault(frame) && !http->excess)
        http->excess = frame_meter_count_reset(&http->meter);
    if (frame->hd.type == NGHTTP2_GOAWAY && http->state == HTTP2_WARNED)
        http2_check(http, nghttp2_submit_ping(session, NGHTTP2_FLAG_NONE, warning_ping));
    return 0;
}

static int on_stream_closed(nghttp2_session *session, int32_t id, uint32_t code, void *context) {
    (void)session, (void)code;
    struct stream *stream = stream_find(context, id);
    if (stream) stream_close(stream);
    return 0;
}

/* A large frame of a body is read straight into the route's buffer, as it is in HTTP/1.1. */
static uv_buf_t lend_buffer(void *context) {
    struct http2 *http = context;
    char *usual = http->connection->all->read_buffer;
    if (frame_meter_expects_body(&http->meter, BULK_BYTES))
        return uv_buf_init(usual, FRAME_HEADER_BYTES);
    int32_t id;
    size_t ahead = frame_meter_body_ahead(&http->meter, &id);
    const struct stream *stream =
        ahead && http->meter.payload_bytes >= BULK_BYTES ? stream_find(http, id) : NULL;
    if (!stream || stream->state != STREAM_BODY || !stream->request.reader.lend_room)
        return uv_buf_init(usual, USUAL_READ_BYTES);
    const struct buffer *lent = stream->request.reader.lend_room(stream->request.reader.context);
    size_t room = lent->capacity - lent->size;
    return room ? (uv_buf_t){lent->data + lent->size, room < ahead ? room : ahead}
                : uv_buf_init(usual, USUAL_READ_BYTES);
}

static void on_data(void *context, struct slice data) {
    struct http2 *http = context;
    if (http->state == HTTP2_ENDING) return;
    if (!http->excess) http->excess = frame_meter_feed(&http->meter, data, now_ms(http));
    if (!http->excess)
        http2_check(http, (int)nghttp2_session_mem_recv(http->session, (const uint8_t *)data.data,
                                                        data.size));
    if (http->connection->is_closed) return;
    if (!http->excess && nghttp2_session_get_outbound_queue_size(http->session) > MAX_QUEUED_FRAMES)
        http->excess = "too many frames wait for the client to read them";
    if (http->excess) cut_off(http);
    if (http->excess || nghttp2_session_want_write(http->session) ||
        !nghttp2_session_want_read(http->session))
        http2_schedule_round(http);
}

/* A client that sends no more can return no window either. */
static void on_end(void *context) {
    connection_close(((struct http2 *)context)->connection);
}

void http2_release(void *context) {
    struct http2 *http = context;
    if (--http->references > 0) return;
    struct connection *connection = http->connection;
    nghttp2_session_del(http->session);
    free(http);
    connection_release(connection);
}

static void on_handle_closed(uv_handle_t *handle) {
    http2_release(handle->data);
}

static void on_closing(void *context) {
    struct http2 *http = context;
    http->state = HTTP2_ENDING;
    close_streams(http);
    uv_close((uv_handle_t *)&http->timer, on_handle_closed);
    uv_close((uv_handle_t *)&http->idle, on_handle_closed);
}

static void on_closed(void *context) {
    batch_finish(context);
    give_news(context);
    http2_release(context);
}

static void drain(void *http) {
    http2_go_away(http);
}

static bool is_busy(void *context) {
    const struct http2 *http = context;
    for (const struct stream *stream = LIST_FIRST(&http->streams); stream;
         stream = LIST_NEXT(stream, link))
        if (http->connection->slot == IN_SLOT && stream->request.responder.on_abandon) return true;
    return false;
}

static bool open_session(struct http2 *http) {
    static const nghttp2_settings_entry settings[] = {
        {NGHTTP2_SETTINGS_MAX_CONCURRENT_STREAMS, MAX_STREAMS},
        {NGHTTP2_SETTINGS_INITIAL_WINDOW_SIZE, STREAM_WINDOW_BYTES},
        {NGHTTP2_SETTINGS_MAX_FRAME_SIZE, MAX_FRAME_BYTES},
        {NGHTTP2_SETTINGS_MAX_HEADER_LIST_SIZE, HTTP_MAX_HEAD_BYTES}};
    nghttp2_session_callbacks *callbacks = NULL;
    nghttp2_option *options = NULL;
    if (nghttp2_session_callbacks_new(&callbacks) == 0 && nghttp2_option_new(&options) == 0) {
        nghttp2_session_callbacks_set_on_begin_headers_callback(callbacks, on_head_begun);
        nghttp2_session_callbacks_set_on_header_callback(callbacks, on_field);
        nghttp2_session_callbacks_set_on_data_chunk_recv_callback(callbacks, on_body);
        nghttp2_session_callbacks_set_on_frame_recv_callback(callbacks, on_frame_received);
        nghttp2_session_callbacks_set_on_frame_send_callback(callbacks, on_frame_sent);
        nghttp2_session_callbacks_set_on_stream_close_callback(callbacks, on_stream_closed);
        nghttp2_session_callbacks_set_send_data_callback(callbacks, batch_add_data);
        nghttp2_option_set_no_auto_window_update(options, true);
        nghttp2_option_set_no_closed_streams(options, true);
        if (nghttp2_session_server_new2(&http->session, callbacks, http, options) != 0)
            http->session = NULL;
    }
    nghttp2_session_callbacks_del(callbacks);
    nghttp2_option_del(options);
    return http->session &&
           !nghttp2_submit_settings(http->session, NGHTTP2_FLAG_NONE, settings, LENGTH(settings)) &&
           !nghttp2_session_set_local_window_size(http->session, NGHTTP2_FLAG_NONE, 0,
                                                  CONNECTION_WINDOW_BYTES);
}

bool http2_open(struct connection *connection) {
    static const struct connection_handler handler = {lend_buffer, on_data,   on_end, on_sent,
                                                      on_closing,  on_closed, drain,  is_busy};
    struct http2 *http = calloc(1, sizeof *http);
    if (!http || !open_session(http)) {
        if (http) nghttp2_session_del(http->session);
        free(http);
        return false;
    }
    http->connection = connection;
    connection_hold(connection);
    getpeername(connection->descriptor, &http->peer.any, &(socklen_t){sizeof http->peer});
    uv_timer_init(connection->all->loop, &http->timer);
    uv_idle_init(connection->all->loop, &http->idle);
    http->timer.data = http->idle.data = http;
    http->references = 3;
    connection->handler = &handler;
    connection->context = http;
    time_idleness(http);
    if (connection->all->draining) http2_go_away(http);
    return true;
}
