#include "proto/array/npz.h"

#include "proto/array/npy.h"

#include <libdeflate.h>
#include <string.h>

enum {
    ZIP_VERSION = 20,
    FLAG_UTF8_NAME = 0x800,
    DATE_1980_01_01 = 0x21,
    LOCAL_CRC_OFFSET = 14,
    MEMBER_OVERHEAD = 1024, /* more than both zip headers and the .npy header take */
};

static void put(struct buffer *out, size_t value, size_t bytes) {
    buffer_append(out, &value, bytes);
}

/* The fields that a member's local header and its directory entry share. */
static void put_member_fields(struct buffer *out, const char *name, uint32_t crc, uint32_t size) {
    put(out, ZIP_VERSION, 2);
    put(out, FLAG_UTF8_NAME, 2);
    put(out, 0, 4); /* stored, at midnight */
    put(out, DATE_1980_01_01, 2);
    put(out, crc, 4);
    put(out, size, 4);
    put(out, size, 4);
    put(out, strlen(name) + strlen(".npy"), 2);
    put(out, 0, 2); /* no extra field */
}

static void put_directory_entry(struct buffer *directory, const char *name, uint32_t crc,
                                uint32_t size, size_t start) {
    buffer_append_text(directory, "PK\1\2");
    put(directory, ZIP_VERSION, 2);
    put_member_fields(directory, name, crc, size);
    put(directory, 0, 6); /* no comment, first disk, no internal attributes */
    put(directory, 0, 4); /* no external attributes */
    put(directory, start, 4);
    buffer_printf(directory, "%s.npy", name);
}

static void put_member(struct parts *parts, struct buffer *directory, struct named_tensor *member) {
    struct buffer *out = &parts->last;
    size_t start_in_file = parts_size(parts), start = out->size;
    buffer_append_text(out, "PK\3\4");
    put_member_fields(out, member->name, 0, 0);
    buffer_printf(out, "%s.npy", member->name);
    size_t content = out->size;
    (member->is_text ? npy_write_text : npy_write_header)(out, &member->tensor);
    if (out->failed) return;

    size_t value_bytes = member->is_text ? 0 : tensor_bytes(&member->tensor); /* still to come */
    uint32_t size = (uint32_t)(out->size - content + value_bytes);
    uint32_t crc = libdeflate_crc32(0, out->data + content, out->size - content);
    if (value_bytes) crc = libdeflate_crc32(crc, member->tensor.data, value_bytes);
    memcpy(out->data + start + LOCAL_CRC_OFFSET, (uint32_t[]){crc, size, size}, 12);
    if (value_bytes) parts_add_tensor(parts, &member->tensor);
    put_directory_entry(directory, member->name, crc, size, start_in_file);
}

static size_t most_value_bytes(const struct named_tensor *member) {
    size_t bytes = tensor_bytes(&member->tensor);
    return member->is_text ? sizeof(uint32_t) * (bytes + member->tensor.shape[0]) : bytes;
}

enum status npz_write(struct parts *parts, struct named_tensor *tensors, int count,
                      const char *summary, struct error *error) {
    size_t most = MEMBER_OVERHEAD;
    for (int i = 0; i < count; i++) most += most_value_bytes(&tensors[i]) + MEMBER_OVERHEAD;
    if (most >= UINT32_MAX)
        return FAIL(
            error, ST_ITEM_TOO_LARGE,
            "the reply is over the 4 GiB that npz allows; lower max_side or choose outputs");
    struct buffer *out = &parts->last;
    buffer_reserve(out, most < SMALL_PART_BYTES ? most : MEMBER_OVERHEAD);

    struct buffer directory = {0};
    for (int i = 0; i < count; i++) put_member(parts, &directory, &tensors[i]);
    size_t directory_start = parts_size(parts);
    buffer_append(out, directory.data, directory.size);
    buffer_append_text(out, "PK\5\6");
    put(out, 0, 4); /* one disk */
    put(out, count, 2);
    put(out, count, 2);
    put(out, directory.size, 4);
    put(out, directory_start, 4);
    put(out, strlen(summary), 2);
    buffer_append_text(out, summary);
    bool failed = out->failed || directory.failed;
    buffer_free(&directory);
    return failed ? FAIL_MEMORY(error) : ST_OK;
}
