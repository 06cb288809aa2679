#include "proto/image/png_chunks.h"

#include "proto/core/byte_order.h"
#include "proto/image/decoder.h"
#include "proto/image/exif.h"

#include <ctype.h>
#include <limits.h>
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
static bool inflate_text(struct content *text, uint8_t *room) {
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

struct metadata {
    struct content exif, profile, xmp; /* Only the last of each counts, and is ever inflated. */
};

/* `room` is for two texts. */
static bool inflate_metadata(struct metadata *found, uint8_t *room) {
    if (found->profile.compressed && !inflate_text(&found->profile, room)) return false;
    if (found->profile.at)
        found->exif = (struct content){room, read_hexadecimal(found->profile, room)};
    return !found->xmp.compressed || inflate_text(&found->xmp, room + MAX_PROFILE_BYTES);
}

static enum status read_orientation(struct metadata found, struct allocator *allocator,
                                    int *orientation, struct error *error) {
    if (found.exif.at) found.profile = (struct content){0};
    bool needs_room = found.profile.at || found.xmp.compressed;
    uint8_t *room =
        needs_room ? allocator->allocate(allocator, 2 * (size_t)MAX_PROFILE_BYTES) : NULL;
    bool readable = !needs_room || (room && inflate_metadata(&found, room));
    if (readable)
        *orientation =
            exif_or_xmp_orientation(found.exif.at, found.exif.size, found.xmp.at, found.xmp.size);
    if (room) allocator->release(allocator, room);
    return readable ? ST_OK : FAIL_MEMORY(error);
}

enum status png_chunks_read(const struct decode_request *request, struct decoded_image *decoded,
                            struct error *error) {
    struct metadata found = {0};
    uint64_t frames = 0;
    bool has_pixels = false;
    bool pixels_are_a_frame = false; /* Otherwise they are a picture beside the animation's. */
    for (size_t at = SIGNATURE_BYTES; at + HEADER_BYTES <= request->size;) {
        const uint8_t *header = request->data + at;
        const uint8_t *type = header + 4;
        if (is_type(type, "IEND")) break;
        struct content chunk = {header + HEADER_BYTES, read_number(header, 4, true)};
        if (chunk.size > request->size - at - HEADER_BYTES) return FAIL_CUT_SHORT(error, "PNG");
        has_pixels |= is_type(type, "IDAT");
        pixels_are_a_frame |= !has_pixels && is_type(type, "fcTL");
        if (!has_pixels && is_type(type, "acTL") && chunk.size >= 4)
            frames = read_number(chunk.at, 4, true);
        if (is_type(type, "eXIf")) found.exif = chunk;
        if (is_type(type, "tEXt")) find_text(type, chunk, "exif", &found.exif);
        find_text(type, chunk, "Raw profile type exif", &found.profile);
        find_text(type, chunk, "XML:com.adobe.xmp", &found.xmp);
        at += HEADER_BYTES + chunk.size + CRC_BYTES;
    }
    decoded->frames = frames && frames < INT_MAX ? (int)frames + !pixels_are_a_frame : 1;
    return read_orientation(found, request->allocator, &decoded->orientation, error);
}
