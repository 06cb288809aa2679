#include "proto/video/container.h"

#include "proto/core/byte_order.h"
#include "proto/image/decode.h"
#include "proto/image/heif_boxes.h"
#include "proto/image/other_formats.h"

/* Only so many bytes decide, so that the answer does not depend on how the body is split. */
enum { SIGNATURE_BYTES = 512 };
enum { OPENING_BYTES = 4096, BOX_HEADER_BYTES = 8, TS_SYNC = 0x47, TS_PACKETS = 5 };

static bool has_text(struct slice start, size_t offset, const char *text) {
    return has_signature((const uint8_t *)start.data, start.size,
                         (struct signature_bytes){offset, text, strlen(text)});
}

/* Images, sounds and a camera's raw files are made of the same boxes. */
static bool is_mp4(struct slice start) {
    start = slice_take(&start, SIGNATURE_BYTES);
    const uint8_t *data = (const uint8_t *)start.data;
    if (has_text(start, 4, "ftyp"))
        return heif_kind_of(data, start.size) == HEIF_NOT_AN_IMAGE && !has_text(start, 8, "M4A ") &&
               !lookalike_format(data, start.size).name;
    return (has_text(start, 4, "moov") || has_text(start, 4, "mdat") ||
            has_text(start, 4, "wide")) &&
           !slice_is_text(start);
}

static bool has_index_first(struct slice start) {
    while (start.size >= BOX_HEADER_BYTES && !has_text(start, 4, "mdat")) {
        if (has_text(start, 4, "moov")) return true;
        uint64_t bytes = read_number((const uint8_t *)start.data, 4, true);
        if (bytes < BOX_HEADER_BYTES) break;
        slice_take(&start, bytes);
    }
    return false;
}

/* It has no signature but the first byte of each packet. A camcorder puts 4 bytes before that. */
static enum recognition recognise_ts(struct slice start, unsigned packet_bytes) {
    enum { PLAIN_BYTES = 188 };
    for (size_t i = 0; i < TS_PACKETS; i++) {
        size_t at = packet_bytes - PLAIN_BYTES + i * packet_bytes;
        if (at + 3 >= start.size) return RECOGNISED_NOT_YET;
        if (start.data[at] != TS_SYNC) return RECOGNISED_NO;
        /* Bytes of one value could pass, but for the packet's counter and its kind. */
        if (!(start.data[at + 3] & 0x30)) return RECOGNISED_NO;
    }
    return slice_is_text(slice_take(&start, SIGNATURE_BYTES)) ? RECOGNISED_NO : RECOGNISED_YES;
}

/* A writer that cannot seek leaves the size at 0, or at its largest. */
static uint64_t riff_bytes(struct slice start) {
    uint64_t bytes = read_number((const uint8_t *)start.data + 4, 4, false);
    return bytes && bytes != UINT32_MAX ? bytes + 8 : 0;
}

enum recognition container_recognise(struct slice start, bool is_all, bool takes_gif,
                                     struct container *container) {
    start = slice_take(&start, OPENING_BYTES);
    if (start.size < SIGNATURE_BYTES && !is_all) return RECOGNISED_NOT_YET;
    if (takes_gif && has_text(start, 0, "GIF8")) {
        *container = (struct container){CONTAINER_GIF, .needs_seeking = true};
    } else if (decode_knows_first_bytes((const uint8_t *)start.data, start.size)) {
        return RECOGNISED_NO;
    } else if (is_mp4(start)) {
        *container = (struct container){CONTAINER_MP4, !has_index_first(start)};
    } else if (has_text(start, 0, "\x1a\x45\xdf\xa3")) {
        *container = (struct container){CONTAINER_MATROSKA};
    } else if (has_text(start, 0, "RIFF") && has_text(start, 8, "AVI ")) {
        *container = (struct container){CONTAINER_AVI, .claimed_bytes = riff_bytes(start)};
    } else {
        bool is_plain = start.size && *start.data == TS_SYNC;
        *container = (struct container){CONTAINER_TS, .packet_bytes = is_plain ? 188 : 192};
        enum recognition found = recognise_ts(start, container->packet_bytes);
        return found == RECOGNISED_NOT_YET && is_all ? RECOGNISED_NO : found;
    }
    return RECOGNISED_YES;
}
