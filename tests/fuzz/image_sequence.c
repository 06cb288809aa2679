/* Images one after another are found in the same places however the bytes are split. */
#include "proto/archive/images.h"
#include "tests/fuzz/fuzz.h"

enum { MAX_IMAGE_BYTES = 1500 };

/* Each image's size, and its bytes. */
static void list_images(struct slice body, size_t piece_bytes, struct buffer *out) {
    struct images_reader reader = {0};
    struct slice input = {0};
    for (struct member_event event;;) {
        REQUIRE(images_read(&reader, &input, !body.size, MAX_IMAGE_BYTES, &event));
        if (event.step == MEMBER_BEGINS) {
            REQUIRE(event.claimed_bytes > 0);
            buffer_append_number(out, event.claimed_bytes, 1);
        }
        if (event.step == MEMBER_DATA) buffer_append(out, event.data.data, event.data.size);
        if (event.step != MEMBER_NEEDS_INPUT) continue;
        if (!body.size) break;
        input = slice_take(&body, piece_bytes);
    }
    buffer_append_number(out, reader.sequence.has_several, 1);
    REQUIRE(!reader.sequence.has_several || reader.sequence.count > 1);
    buffer_free(&reader.held);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    struct slice body = {(const char *)data, size};
    struct buffer whole = {0}, split = {0};
    list_images(body, size, &whole);
    list_images(body, 1 + size % 23, &split);
    REQUIRE(whole.size == split.size && memcmp(whole.data, split.data, whole.size) == 0);
    REQUIRE((size_t)image_sequence_count(body).images <= size);
    buffer_free(&whole);
    buffer_free(&split);
    return 0;
}
