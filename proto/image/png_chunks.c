#include "proto/image/png_chunks.h"

#include "proto/image/decoder.h"
#include "proto/image/exif.h"

#include <ctype.h>
#include <string.h>

#define ZLIB_CONST
#include <zlib.h>

enum { SIGNATURE_BYTES = 8, HEADER_BYTES = 8, CRC_BYTES = 4 };
enum { MAX_PROFILE_BYTES = 1 << 20 }; /* of text; a camera's EXIF takes an eighth of that */

struct content {
    const uint8_t *at; /* NULL if there is none */
    size_t size;
    bool compressed;
};

/* Leaves nothing if the byte is not there. */
static void skip_past(struct content *content, int byte) {
    const uint8_t *found = memchr(content->at, byte, content->size);
    size_t skipped = found ? (size_t)(found - content->at) + 1 : content->size;
    content->at += skipped;
    content->size -= skipped;
}

static bool is_type(const uint8_t *type, const char *name) {
    return memcmp(type, name, 4) == 0;
}

/* Replaces text, if this is a text chunk with that keyword. */
static void find_text(const uint8_t *type, struct content chunk, const char *keyword,
                      struct content *text) {
    bool international = is_type(type, "iTXt");
    chunk.compressed = is_type(type, "zTXt");
    if (!international && !chunk.compressed && !is_type(type, "tEXt")) return;
    if (chunk.size <= strlen(keyword) + 1 || memcmp(chunk.at, keyword, strlen(keyword) + 1) != 0)
        return;
    skip_past(&chunk, 0);
    if (international) chunk = (struct content){chunk.at + 1, chunk.size - 1, *chunk.at != 0};
    if (international || chunk.compressed) skip_past(&chunk, 0); /* The method, which is 0. */
    if (international) {
        skip_past(&chunk, 0); /* The language. */
        skip_past(&chunk, 0); /* The keyword in that language. */
    }
    *text = chunk;
}

/* Damage, like the limit, only ends the text early. False if there is no memory. */
static bool inflate_profile(struct content *text, uint8_t *room) {
    z_stream stream = {.next_in = text->at, .avail_in = (uInt)text->size};
    stream.next_out = room;
    stream.avail_out = MAX_PROFILE_BYTES;
    if (inflateInit(&stream) != Z_OK) return false;
    int outcome = inflate(&stream, Z_FINISH);
    *text = (struct content){room, stream.total_out};
    inflateEnd(&stream);
    return outcome != Z_MEM_ERROR;
}

/* ImageMagick's layout: a blank line, a name, a length, then lines of hexadecimal. The text may lie
 * in `bytes`. */
static size_t read_hexadecimal(struct content text, uint8_t *bytes) {
    for (int line = 0; line < 3; line++) skip_past(&text, '\n');
    size_t digits = 0;
    unsigned value = 0;
    for (size_t i = 0; i < text.size && i < MAX_PROFILE_BYTES; i++) {
        int digit = text.at[i];
        if (isspace(digit)) continue;
        if (!isxdigit(digit)) break;
        value = (value & 15) << 4 | (isdigit(digit) ? digit - '0' : tolower(digit) - 'a' + 10);
        bytes[digits++ / 2] = (uint8_t)value;
    }
    return digits / 2;
}

static enum status read_profile(struct content text, struct allocator *allocator, int *orientation,
                                struct error *error) {
    uint8_t *room = allocator->allocate(allocator, MAX_PROFILE_BYTES);
    if (!room) return FAIL_MEMORY(error);
    bool readable = !text.compressed || inflate_profile(&text, room);
    if (readable) *orientation = exif_orientation(room, read_hexadecimal(text, room));
    allocator->release(allocator, room);
    return readable ? ST_OK : FAIL_MEMORY(error);
}

enum status png_chunks_orientation(const struct decode_request *request, int *orientation,
                                   struct error *error) {
    struct content exif = {0};
    struct content profile = {0}; /* Only the last counts, so only one is ever inflated. */
    for (size_t at = SIGNATURE_BYTES; at + HEADER_BYTES <= request->size;) {
        const uint8_t *header = request->data + at;
        const uint8_t *type = header + 4;
        if (is_type(type, "IEND")) break;
        struct content chunk = {header + HEADER_BYTES};
        for (int i = 0; i < 4; i++) chunk.size = chunk.size << 8 | header[i];
        if (chunk.size > request->size - at - HEADER_BYTES) return FAIL_CUT_SHORT(error, "PNG");
        if (is_type(type, "eXIf")) exif = chunk;
        if (is_type(type, "tEXt")) find_text(type, chunk, "exif", &exif);
        find_text(type, chunk, "Raw profile type exif", &profile);
        at += HEADER_BYTES + chunk.size + CRC_BYTES;
    }
    *orientation = exif.at ? exif_orientation(exif.at, exif.size) : 1;
    if (exif.at || !profile.at) return ST_OK;
    return read_profile(profile, request->allocator, orientation, error);
}
