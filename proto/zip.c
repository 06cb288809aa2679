#include "proto/zip.h"

#include <stdint.h>
#include <string.h>

#define ZLIB_CONST
#include <zlib.h>

enum { LOCAL_BYTES = 30, ENTRY_BYTES = 46, END_BYTES = 22, MAX_COMMENT_BYTES = 65535 };
enum { STORED = 0, DEFLATED = 8 };

struct bytes {
    const uint8_t *data;
    size_t size;
};

static size_t number_at(const uint8_t *at, size_t width) {
    size_t value = 0;
    while (width--) value = value << 8 | at[width];
    return value;
}

/* NULL unless a whole record with that signature lies there. */
static const uint8_t *record_at(struct bytes zip, size_t offset, const char *signature,
                                size_t length) {
    bool inside = offset <= zip.size && length <= zip.size - offset;
    return inside && memcmp(zip.data + offset, signature, 4) == 0 ? zip.data + offset : NULL;
}

static size_t directory_offset(struct bytes zip) {
    for (size_t back = END_BYTES; back <= END_BYTES + MAX_COMMENT_BYTES && back <= zip.size;
         back++) {
        const uint8_t *end = record_at(zip, zip.size - back, "PK\5\6", END_BYTES);
        if (end) return number_at(end + 16, 4);
    }
    return SIZE_MAX;
}

static bool inflates_wrongly(struct bytes packed, size_t expected_crc) {
    z_stream stream = {.next_in = packed.data, .avail_in = (uInt)packed.size};
    if (inflateInit2(&stream, -MAX_WBITS) != Z_OK) return false;
    uLong crc = 0;
    int state = Z_OK;
    while (state == Z_OK) {
        uint8_t piece[16 << 10];
        stream.next_out = piece;
        stream.avail_out = sizeof piece;
        state = inflate(&stream, Z_NO_FLUSH);
        crc = crc32_z(crc, piece, sizeof piece - stream.avail_out);
    }
    inflateEnd(&stream);
    return state != Z_MEM_ERROR && (state != Z_STREAM_END || crc != expected_crc);
}

static bool is_damaged(struct bytes zip, const uint8_t *entry) {
    size_t method = number_at(entry + 10, 2);
    size_t crc = number_at(entry + 16, 4);
    size_t size = number_at(entry + 20, 4);
    size_t offset = number_at(entry + 42, 4);
    if (!crc || size == UINT32_MAX || offset == UINT32_MAX) return false;
    const uint8_t *local = record_at(zip, offset, "PK\3\4", LOCAL_BYTES);
    if (!local) return true;
    offset += LOCAL_BYTES + number_at(local + 26, 2) + number_at(local + 28, 2);
    if (offset > zip.size || size > zip.size - offset) return true;
    if (method == DEFLATED) return inflates_wrongly((struct bytes){zip.data + offset, size}, crc);
    return method == STORED && crc32_z(0, zip.data + offset, size) != crc;
}

bool zip_has_damaged_member(const void *archive, size_t size) {
    struct bytes zip = {archive, size};
    size_t offset = directory_offset(zip);
    for (const uint8_t *entry; (entry = record_at(zip, offset, "PK\1\2", ENTRY_BYTES));) {
        if (is_damaged(zip, entry)) return true;
        offset += ENTRY_BYTES + number_at(entry + 28, 2) + number_at(entry + 30, 2) +
                  number_at(entry + 32, 2);
    }
    return false;
}
