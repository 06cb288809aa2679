/* The writing side of a stream: a whole reply, or one in parts. */
#include "server/http/http2_private.h"

#include "proto/grpc/framing.h"

enum { MAX_FIELDS = 48 };

static void submit_trailers(struct stream *stream) {
    nghttp2_nv fields[MAX_FIELDS];
    const struct buffer *lines = &stream->request.trailers;
    int count = field_list_split((struct slice){lines->data, lines->size}, fields, MAX_FIELDS);
    http2_check(stream->http,
                nghttp2_submit_trailer(stream->http->session, stream->id, fields, count));
}

/* A frame comes from one block. */
static ssize_t measure_frame(nghttp2_session *session, int32_t id, uint8_t *unused, size_t room,
                             uint32_t *flags, nghttp2_data_source *source, void *http) {
    (void)session, (void)source, (void)unused;
    struct stream *stream = stream_find(http, id);
    if (!stream) return NGHTTP2_ERR_DEFERRED; /* Its reset is on the way. */
    while (!stream->unframed.size && stream->later_bytes) {
        const struct buffer *block = parts_at(&stream->response.rest, stream->next_block++);
        stream->unframed = (struct slice){block->data, block->size};
        stream->later_bytes -= block->size;
    }
    size_t bytes = stream->unframed.size < room ? stream->unframed.size : room;
    if (!bytes && !stream->has_last_part) return NGHTTP2_ERR_DEFERRED;
    *flags |= NGHTTP2_DATA_FLAG_NO_COPY;
    if (!stream->has_last_part || bytes < stream->unframed.size || stream->later_bytes)
        return (ssize_t)bytes;
    *flags |= NGHTTP2_DATA_FLAG_EOF;
    if (stream->request.trailers.size) {
        *flags |= NGHTTP2_DATA_FLAG_NO_END_STREAM;
        submit_trailers(stream);
    }
    return (ssize_t)bytes;
}

void stream_frame_data(struct stream *stream, size_t bytes) {
    struct http2 *http = stream->http;
    batch_point_to(&http->batch, slice_take(&stream->unframed, bytes));
    stream->is_in_batch = true;
    stream->framed_bytes += bytes;
    stream->framed_until = http->sent_bytes + http->batch.bytes;
}

/* Of the bytes that are still on their way, it takes as many as can be its own. */
int64_t stream_delivered_bytes(const struct request *request) {
    const struct stream *stream = stream_of(request);
    if (!stream->framed_bytes) return 0;
    int64_t later = (int64_t)(stream->http->sent_bytes - stream->framed_until);
    int64_t own = (int64_t)connection_undelivered_bytes(stream->http->connection) - later;
    int64_t framed = (int64_t)stream->framed_bytes;
    return own <= 0 ? framed : own < framed ? framed - own : 0;
}

/* nghttp2 copies the fields, and puts their names in lower case. */
static void submit_head(struct stream *stream, bool has_body) {
    struct http_response *response = &stream->response;
    struct exchange *exchange = &stream->request.exchange;
    struct buffer lines = {0};
    char status[] = {(char)('0' + response->status / 100), (char)('0' + response->status / 10 % 10),
                     (char)('0' + response->status % 10)};
    nghttp2_nv fields[MAX_FIELDS] = {
        {(uint8_t *)":status", (uint8_t *)status, strlen(":status"), sizeof status}};
    http_write_fields(&lines, response, time(NULL));
    buffer_append(&lines, exchange->headers.data, exchange->headers.size);
    if (!has_body)
        buffer_append(&lines, stream->request.trailers.data, stream->request.trailers.size);
    stream->has_sent_head = true;
    exchange->sent_bytes = lines.size;
    if (lines.failed || response->headers.failed || response->body.failed ||
        response->rest.last.failed || stream->request.trailers.failed) {
        stream_reset(stream, NGHTTP2_INTERNAL_ERROR);
    } else {
        int count =
            field_list_split((struct slice){lines.data, lines.size}, fields + 1, MAX_FIELDS - 1);
        nghttp2_data_provider body = {.read_callback = measure_frame};
        http2_check(stream->http, nghttp2_submit_response(stream->http->session, stream->id, fields,
                                                          1 + count, has_body ? &body : NULL));
    }
    buffer_free(&lines);
}

static void begin_last_part(struct stream *stream) {
    stream_discard_body(stream);
    stream->state = STREAM_REPLYING;
    stream->has_last_part = true;
}

/* gRPC's clients read no other status than 200, whoever has refused the call. */
static void make_grpc_error(struct stream *stream) {
    struct request *request = &stream->request;
    http_response_free(&stream->response);
    stream->response = (struct http_response){200, GRPC_MEDIA_TYPE, .framing = HTTP_BY_CLOSING};
    grpc_write_status(&request->trailers, request->exchange.outcome, request->exchange.sentence);
}

/* No unread body stands in the way of a reply here. */
void stream_reply(struct request *request, struct http_response response, enum unread_body unread) {
    (void)unread;
    struct stream *stream = stream_of(request);
    stream->response = response;
    if (stream->state == STREAM_CLOSED) return;
    request->exchange.http_status = response.status;
    if (response.status != 200 && grpc_is_call(&stream->head)) make_grpc_error(stream);
    begin_last_part(stream);
    stream->unframed = (struct slice){stream->response.body.data, stream->response.body.size};
    stream->later_bytes = parts_size(&stream->response.rest);
    submit_head(stream, stream->unframed.size + stream->later_bytes &&
                            strcmp(stream->head.method, "HEAD") != 0);
    stream_restart_clock(stream);
    http2_schedule_round(stream->http);
}

void stream_begin_parts(struct request *request, const char *media_type) {
    struct stream *stream = stream_of(request);
    if (stream->state == STREAM_CLOSED) return;
    stream->response = (struct http_response){200, media_type, .framing = HTTP_BY_CLOSING};
    request->exchange.http_status = 200;
    submit_head(stream, true);
    http2_schedule_round(stream->http);
}

void stream_write(struct request *request, struct slice part) {
    struct stream *stream = stream_of(request);
    if (stream->state == STREAM_CLOSED) return;
    stream->unframed = part;
    if (!part.size) begin_last_part(stream);
    if (request->trailers.failed) stream_reset(stream, NGHTTP2_INTERNAL_ERROR);
    /* It fails if the stream was not waiting for data, which is as good. */
    nghttp2_session_resume_data(stream->http->session, stream->id);
    stream_restart_clock(stream);
    http2_schedule_round(stream->http);
}

void stream_send_continue(struct stream *stream) {
    nghttp2_nv status = {(uint8_t *)":status", (uint8_t *)"100", strlen(":status"), strlen("100")};
    http2_check(stream->http, nghttp2_submit_headers(stream->http->session, NGHTTP2_FLAG_NONE,
                                                     stream->id, NULL, &status, 1, NULL));
    http2_schedule_round(stream->http);
}
