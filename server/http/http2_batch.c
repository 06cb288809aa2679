/* Gathers the frames of all of a connection's streams into one write, with no copy of any body. */
#include "server/http/http2_private.h"

enum { MAX_BATCH_BYTES = 1 << 20, PARTS_PER_FRAME = 2 };

static void add_copy(struct batch *batch, const void *data, size_t size) {
    buffer_append(&batch->own, data, size);
    batch->bytes += size;
    if (batch->count && !batch->parts[batch->count - 1].base)
        batch->parts[batch->count - 1].len += size;
    else
        batch->parts[batch->count++] = (uv_buf_t){NULL, size};
}

void batch_point_to(struct batch *batch, struct slice data) {
    batch->parts[batch->count++] = (uv_buf_t){(char *)data.data, data.size};
    batch->bytes += data.size;
}

/* One part is kept for the frame that nghttp2 gives after any number of these. */
static bool is_full(const struct batch *batch) {
    return batch->count + PARTS_PER_FRAME + 1 > MAX_BATCH_PARTS || batch->bytes >= MAX_BATCH_BYTES;
}

int batch_add_data(nghttp2_session *session, nghttp2_frame *frame, const uint8_t *header,
                   size_t bytes, nghttp2_data_source *source, void *context) {
    (void)session, (void)source;
    struct http2 *http = context;
    struct stream *stream = stream_find(http, frame->hd.stream_id);
    if (!stream) return NGHTTP2_ERR_TEMPORAL_CALLBACK_FAILURE;
    add_copy(&http->batch, header, FRAME_HEADER_BYTES);
    if (bytes) stream_frame_data(stream, bytes);
    return is_full(&http->batch) ? NGHTTP2_ERR_PAUSE : 0;
}

bool batch_send(struct http2 *http) {
    struct batch *batch = &http->batch;
    const uint8_t *frame;
    ssize_t size = 0;
    while (!is_full(batch) && (size = nghttp2_session_mem_send(http->session, &frame)) > 0)
        add_copy(batch, frame, size);
    http2_check(http, batch->own.failed ? NGHTTP2_ERR_NOMEM : (int)size);
    if (!batch->count || http->connection->is_closed) return false;
    char *own = batch->own.data;
    for (uv_buf_t *part = batch->parts; part < batch->parts + batch->count; part++) {
        if (part->base) continue;
        part->base = own;
        own += part->len;
    }
    http->sent_bytes += batch->bytes;
    http->is_sending = !connection_send(http->connection, batch->parts, batch->count);
    return true;
}

void batch_finish(struct http2 *http) {
    buffer_free(&http->batch.own);
    http->batch.count = 0;
    http->batch.bytes = 0;
    for (struct stream *stream = LIST_FIRST(&http->streams); stream;
         stream = LIST_NEXT(stream, link)) {
        stream->has_news |= stream->is_in_batch;
        stream->is_in_batch = false;
    }
}
