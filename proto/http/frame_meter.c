#include "proto/http/frame_meter.h"

#include <math.h>
#include <nghttp2/nghttp2.h>

enum { TYPE_AT = 3, FLAGS_AT = 4, STREAM_AT = 5 };

static uint32_t big_endian(const unsigned char *bytes, int count) {
    uint32_t value = 0;
    for (int i = 0; i < count; i++) value = value << 8 | bytes[i];
    return value;
}

const char *frame_meter_count_reset(struct frame_meter *meter) {
    return ++meter->resets > FRAME_BURST ? "too many streams were reset" : NULL;
}

static const char *count_frame(struct frame_meter *meter) {
    int type = meter->header[TYPE_AT], flags = meter->header[FLAGS_AT];
    meter->continuations = type == NGHTTP2_CONTINUATION ? meter->continuations + 1 : 0;
    if (meter->continuations > MAX_CONTINUATIONS) return "too many CONTINUATION frames";
    if (type == NGHTTP2_RST_STREAM) return frame_meter_count_reset(meter);
    if (type == NGHTTP2_HEADERS || type == NGHTTP2_CONTINUATION) return NULL;
    if (type == NGHTTP2_DATA && (meter->payload_bytes || flags & NGHTTP2_FLAG_END_STREAM))
        return NULL;
    return ++meter->control_frames > FRAME_BURST ? "too many pings and other control frames" : NULL;
}

const char *frame_meter_feed(struct frame_meter *meter, struct slice data, uint64_t now_ms) {
    double passed_s = (double)(now_ms - meter->updated_ms) / 1000;
    meter->updated_ms = now_ms;
    meter->resets = fmax(0, meter->resets - passed_s * RESETS_PER_S);
    meter->control_frames = fmax(0, meter->control_frames - passed_s * CONTROL_FRAMES_PER_S);
    meter->preface_bytes += slice_take(&data, NGHTTP2_CLIENT_MAGIC_LEN - meter->preface_bytes).size;
    while (data.size) {
        meter->left_bytes -= slice_take(&data, meter->left_bytes).size;
        struct slice piece = slice_take(&data, FRAME_HEADER_BYTES - meter->header_bytes);
        memcpy(meter->header + meter->header_bytes, piece.data, piece.size);
        meter->header_bytes += piece.size;
        if (meter->header_bytes < FRAME_HEADER_BYTES) break;
        meter->header_bytes = 0;
        meter->left_bytes = meter->payload_bytes = big_endian(meter->header, TYPE_AT);
        const char *excess = count_frame(meter);
        if (excess) return excess;
    }
    return NULL;
}

void frame_meter_credit(struct frame_meter *meter) {
    meter->control_frames = fmax(0, meter->control_frames - CONTROL_FRAMES_PER_REPLY_FRAME);
}

static bool is_plain_body(const struct frame_meter *meter) {
    return !meter->header_bytes && meter->header[TYPE_AT] == NGHTTP2_DATA &&
           !(meter->header[FLAGS_AT] & NGHTTP2_FLAG_PADDED);
}

size_t frame_meter_body_ahead(const struct frame_meter *meter, int32_t *stream_id) {
    *stream_id = (int32_t)(big_endian(meter->header + STREAM_AT, 4) & INT32_MAX);
    return is_plain_body(meter) ? meter->left_bytes : 0;
}

bool frame_meter_expects_body(const struct frame_meter *meter, size_t least_bytes) {
    return is_plain_body(meter) && !meter->left_bytes && meter->payload_bytes >= least_bytes &&
           !(meter->header[FLAGS_AT] & NGHTTP2_FLAG_END_STREAM);
}
