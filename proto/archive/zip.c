#include "proto/archive/zip.h"

#include "proto/core/byte_order.h"
#include "proto/core/text.h"

#include <libdeflate.h>
#include <stdlib.h>
#include <string.h>

#define ZLIB_CONST
#include <zlib.h>

enum { LOCAL_BYTES = 30, ENTRY_BYTES = 46, END_BYTES = 22, LOCATOR_BYTES = 20, END64_BYTES = 56 };
enum { MAX_COMMENT_BYTES = 65535, EXTRA_ZIP64 = 1, FLAG_ENCRYPTED = 1 };
enum { STORED = 0, DEFLATED = 8, MAX_DEFLATE_RATIO = 1032 };

static bool holds(const struct zip *zip, uint64_t offset, uint64_t length) {
    return offset <= zip->size && length <= zip->size - offset;
}

/* NULL unless a whole record with that signature lies there. */
static const uint8_t *record_at(const struct zip *zip, uint64_t offset, const char *signature,
                                size_t length) {
    bool found = holds(zip, offset, length) && memcmp(zip->data + offset, signature, 4) == 0;
    return found ? zip->data + offset : NULL;
}

static const uint8_t *find_end(const struct zip *zip) {
    for (size_t after = 0; after <= MAX_COMMENT_BYTES && after + END_BYTES <= zip->size; after++) {
        const uint8_t *end = record_at(zip, zip->size - END_BYTES - after, "PK\5\6", END_BYTES);
        if (end && little_endian(end + 20, 2) <= after) return end;
    }
    return NULL;
}

static void locate_directory(struct zip *zip, const uint8_t *end) {
    const uint8_t *locator =
        record_at(zip, (uint64_t)(end - zip->data) - LOCATOR_BYTES, "PK\6\7", LOCATOR_BYTES);
    const uint8_t *end64 =
        locator ? record_at(zip, little_endian(locator + 8, 8), "PK\6\6", END64_BYTES) : NULL;
    zip->members_left = end64 ? little_endian(end64 + 32, 8) : little_endian(end + 10, 2);
    zip->next_entry = end64 ? little_endian(end64 + 48, 8) : little_endian(end + 16, 4);
}

/* Of the size, the packed size and the offset, those that are all ones are in an extra field. */
static void widen(const uint8_t *extra, size_t bytes, uint64_t *const numbers[3]) {
    while (bytes >= 4) {
        size_t length = little_endian(extra + 2, 2);
        if (length > bytes - 4) return;
        for (size_t i = 0, used = 0; i < 3 && little_endian(extra, 2) == EXTRA_ZIP64; i++) {
            if (*numbers[i] != UINT32_MAX || length - used < 8) continue;
            *numbers[i] = little_endian(extra + 4 + used, 8);
            used += 8;
        }
        extra += 4 + length;
        bytes -= 4 + length;
    }
}

static const uint8_t *find_packed(const struct zip *zip, uint64_t offset, uint64_t size) {
    const uint8_t *local = record_at(zip, offset, "PK\3\4", LOCAL_BYTES);
    if (!local) return NULL;
    offset += LOCAL_BYTES + little_endian(local + 26, 2) + little_endian(local + 28, 2);
    return holds(zip, offset, size) ? zip->data + offset : NULL;
}

struct slice zip_comment(const void *data, size_t size) {
    const uint8_t *end = find_end(&(struct zip){data, size});
    return end ? (struct slice){(const char *)end + END_BYTES, little_endian(end + 20, 2)}
               : (struct slice){0};
}

bool zip_next(struct zip *zip, struct zip_member *member) {
    const uint8_t *entry = record_at(zip, zip->next_entry, "PK\1\2", ENTRY_BYTES);
    if (!zip->members_left || !entry) return false;
    size_t name_bytes = little_endian(entry + 28, 2);
    size_t extra_bytes = little_endian(entry + 30, 2);
    size_t entry_bytes = ENTRY_BYTES + name_bytes + extra_bytes + little_endian(entry + 32, 2);
    if (!holds(zip, zip->next_entry, entry_bytes)) return false;

    *member = (struct zip_member){.name = (const char *)entry + ENTRY_BYTES,
                                  .name_bytes = (int)name_bytes,
                                  .size = little_endian(entry + 24, 4),
                                  .packed_size = little_endian(entry + 20, 4),
                                  .crc = (uint32_t)little_endian(entry + 16, 4),
                                  .method = (int)little_endian(entry + 10, 2),
                                  .encrypted = entry[8] & FLAG_ENCRYPTED};
    uint64_t offset = little_endian(entry + 42, 4);
    widen(entry + ENTRY_BYTES + name_bytes, extra_bytes,
          (uint64_t *[]){&member->size, &member->packed_size, &offset});
    member->packed = find_packed(zip, offset, member->packed_size);
    zip->next_entry += entry_bytes;
    zip->members_left--;
    return true;
}

/* Members that share their bytes could make a small archive take any amount of time. */
static bool directory_is_sound(struct zip zip) {
    uint64_t unclaimed = zip.size;
    for (struct zip_member member; zip_next(&zip, &member); unclaimed -= member.packed_size)
        if (member.packed_size > unclaimed) return false;
    return zip.members_left == 0;
}

bool zip_recognise(const void *data, size_t size) {
    return size >= 4 && (memcmp(data, "PK\3\4", 4) == 0 || memcmp(data, "PK\5\6", 4) == 0);
}

enum status zip_open(const void *data, size_t size, struct zip *zip, struct error *error) {
    *zip = (struct zip){data, size};
    const uint8_t *end = find_end(zip);
    if (!end) return FAIL(error, ST_UNSUPPORTED_FORMAT, "it is cut short");
    locate_directory(zip, end);
    if (directory_is_sound(*zip)) return ST_OK;
    zip->members_left = 0;
    return FAIL(error, ST_UNSUPPORTED_FORMAT, "its list of members is damaged");
}

bool zip_name_ends_with(const struct zip_member *member, const char *ending) {
    size_t length = strlen(ending);
    return (size_t)member->name_bytes >= length &&
           memcmp(member->name + member->name_bytes - length, ending, length) == 0;
}

bool zip_find(struct zip zip, const char *ending, struct zip_member *member) {
    while (zip_next(&zip, member))
        if (zip_name_ends_with(member, ending)) return true;
    return false;
}

static enum status refuse_damaged(struct error *error) {
    return FAIL(error, ST_UNSUPPORTED_FORMAT, "it is damaged");
}

/* libdeflate inflates so much in about a twentieth of a second. */
enum { MAX_WHOLE_BYTES = 16 << 20 };

/* zlib counts in 32 bits. */
static uInt at_most(uint64_t bytes, uInt most) {
    return bytes < most ? (uInt)bytes : most;
}

/* Through zlib, because libdeflate cannot be stopped midway, and needs room for all the output. */
static enum status inflate_in_pieces(const struct zip_member *member, uint8_t *to, uint32_t *crc,
                                     struct error *error) {
    z_stream stream = {.next_in = member->packed};
    if (inflateInit2(&stream, -MAX_WBITS) != Z_OK) return FAIL_MEMORY(error);
    uint8_t scratch[64 << 10];
    uint64_t done = 0;
    int state = Z_OK;
    enum status status = ST_OK;
    while (state == Z_OK && (status = progress_report(member->progress, error)) == ST_OK) {
        uint8_t *piece = to ? to + done : scratch;
        stream.avail_in = at_most(member->packed + member->packed_size - stream.next_in, 1 << 30);
        stream.next_out = piece;
        stream.avail_out = at_most(member->size - done, to ? 1 << 20 : sizeof scratch);
        state = inflate(&stream, Z_NO_FLUSH);
        *crc = libdeflate_crc32(*crc, piece, stream.next_out - piece);
        done += stream.next_out - piece;
    }
    inflateEnd(&stream);
    TRY(status);
    if (state == Z_MEM_ERROR) return FAIL_MEMORY(error);
    return state == Z_STREAM_END && done == member->size ? ST_OK : refuse_damaged(error);
}

static enum status inflate_whole(const struct zip_member *member, uint8_t *to, uint32_t *crc,
                                 struct error *error) {
    TRY(progress_report(member->progress, error));
    uint8_t *scratch = to ? NULL : malloc(member->size + 1);
    uint8_t *room = to ? to : scratch;
    struct libdeflate_decompressor *inflater = room ? libdeflate_alloc_decompressor() : NULL;
    enum status status = inflater ? ST_OK : FAIL_MEMORY(error);
    if (inflater && libdeflate_deflate_decompress(inflater, member->packed, member->packed_size,
                                                  room, member->size, NULL) != LIBDEFLATE_SUCCESS)
        status = refuse_damaged(error);
    if (status == ST_OK) *crc = libdeflate_crc32(0, room, member->size);
    libdeflate_free_decompressor(inflater);
    free(scratch);
    return status;
}

static bool is_readable(const struct zip_member *member) {
    return !member->encrypted && (member->method == STORED || member->method == DEFLATED);
}

static bool size_is_possible(const struct zip_member *member) {
    if (!member->packed) return false;
    return member->method == STORED ? member->size == member->packed_size
                                    : member->size / MAX_DEFLATE_RATIO <= member->packed_size;
}

/* With nowhere to write to, only checks. PyTorch can be told to write zeros for checksums. */
static enum status unpack(const struct zip_member *member, uint8_t *to, struct error *error) {
    uint32_t crc = 0;
    if (member->method == DEFLATED) {
        bool is_brief = member->size <= MAX_WHOLE_BYTES && member->packed_size <= MAX_WHOLE_BYTES;
        TRY((is_brief ? inflate_whole : inflate_in_pieces)(member, to, &crc, error));
    } else {
        if (member->crc) crc = libdeflate_crc32(0, member->packed, member->size);
        if (to) memcpy(to, member->packed, member->size);
    }
    return !member->crc || crc == member->crc ? ST_OK : refuse_damaged(error);
}

enum status zip_extract(const struct zip_member *member, uint64_t max_bytes, struct buffer *out,
                        struct error *error) {
    if (!is_readable(member))
        return FAIL(error, ST_UNSUPPORTED_FORMAT, "it is %s",
                    member->encrypted ? "encrypted" : "compressed by a method other than deflate");
    char limit[24];
    if (member->size > max_bytes)
        return FAIL(error, ST_BODY_TOO_LARGE, "it is larger than the limit of %s",
                    text_from_bytes(max_bytes, limit));
    if (!size_is_possible(member)) return refuse_damaged(error);
    char *to = buffer_reserve(out, member->size + 1); /* so that buffer_text need not grow it */
    if (!to) return FAIL_MEMORY(error);
    TRY(unpack(member, (uint8_t *)to, error));
    out->size += member->size;
    return ST_OK;
}

bool zip_is_stored_and_sound(const struct zip_member *member) {
    struct error error;
    return member->method == STORED && is_readable(member) && size_is_possible(member) &&
           unpack(member, NULL, &error) == ST_OK;
}

bool zip_has_damaged_member(const void *archive, size_t size) {
    struct zip zip = {archive, size};
    struct error error;
    if (!zip_recognise(archive, size) || !find_end(&zip)) return false;
    if (zip_open(archive, size, &zip, &error) != ST_OK) return true;
    for (struct zip_member member; zip_next(&zip, &member);)
        if (is_readable(&member) &&
            (!size_is_possible(&member) || unpack(&member, NULL, &error) == ST_UNSUPPORTED_FORMAT))
            return true;
    return false;
}
