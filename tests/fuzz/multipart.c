/* A form reads the same however it is split. The input's first line is its Content-Type. */
#include "tests/fuzz/streams.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    const uint8_t *end = memchr(data, '\n', size);
    if (!end) return 0;
    size_t line_bytes = (size_t)(end - data);
    char *content_type = fuzz_text(data, line_bytes), boundary[MULTIPART_BOUNDARY_BYTES];
    multipart_declared_boundary(content_type, boundary);
    require_any_split_agrees((struct slice){(const char *)end + 1, size - line_bytes - 1},
                             boundary);
    free(content_type);
    return 0;
}
