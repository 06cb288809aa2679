/* A body only shrinks, its files fill what is left, and one that is taken for a plain file stays
 * as it is. */
#include "proto/torchserve/request.h"
#include "tests/fuzz/fuzz.h"

#include <stdlib.h>

static enum status take_field(void *context, const char *name, const char *value,
                              struct error *error) {
    (void)error;
    REQUIRE(strlen(name) < MEMBER_NAME_BYTES + *(size_t *)context &&
            strlen(value) < *(size_t *)context);
    return ST_OK;
}

static void require_files(const struct torchserve_request *request, const struct buffer *body) {
    const char *next = body->data;
    REQUIRE(request->file_count >= 1 && request->file_count <= TORCHSERVE_MAX_FILES);
    for (int i = 0; i < request->file_count; i++) {
        struct slice file = torchserve_file(request, body, i);
        REQUIRE(file.data == next && (file.size || request->file_count == 1));
        next += file.size;
    }
    REQUIRE(next == body->data + body->size);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    struct buffer body = {0};
    struct torchserve_request request = {take_field, &size};
    struct error error;
    REQUIRE(!size || buffer_enlarge(&body, size));
    buffer_append(&body, data, size);
    bool is_plain = torchserve_is_plain_file((struct slice){body.data, body.size}, "b");
    enum status status = torchserve_unwrap(&body, "b", &request, &error);
    if (status == ST_OK)
        require_files(&request, &body);
    else
        require_refusal(status, &error);
    REQUIRE(body.size <= size);
    if (is_plain && size)
        REQUIRE(status == ST_OK && body.size == size && memcmp(body.data, data, size) == 0);
    free(request.ends);
    buffer_free(&body);
    return 0;
}
