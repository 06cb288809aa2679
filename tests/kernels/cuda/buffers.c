/* A case's buffers on the device. */
#include "runtime/cpu/counting.h"
#include "tests/kernels/cuda/backend.h"
#include "tests/kernels/cuda/checker.h"

#include <stdlib.h>
#include <string.h>

enum { MAX_BUFFERS = 32, FILL = 0xff };

static struct buffer {
    char *start; /* of the first margin */
    size_t bytes, whole_bytes;
} buffers[MAX_BUFFERS];
static int buffer_count;

void *device_buffer(const void *content, size_t bytes, size_t alignment) {
    size_t whole_bytes = round_up(bytes, alignment) + 2 * backend_margin_bytes;
    char *image = malloc(whole_bytes + 1);
    if (!image || buffer_count == MAX_BUFFERS) abort();
    memset(image, FILL, whole_bytes);
    if (content) memcpy(image + backend_margin_bytes, content, bytes);
    char *start = backend_allocate(whole_bytes);
    backend_upload(start, image, whole_bytes);
    free(image);
    buffers[buffer_count++] = (struct buffer){start, bytes, whole_bytes};
    return start + backend_margin_bytes;
}

void *device_read(const void *buffer, size_t bytes) {
    void *copy = guarded(bytes, 16);
    backend_download(copy, buffer, bytes);
    return copy;
}

static int count_changes(const char *margin, size_t bytes) {
    int mark = mark_blocks(), changes = 0;
    const uint8_t *copy = device_read(margin, bytes);
    for (size_t i = 0; i < bytes; i++) changes += copy[i] != FILL;
    release_blocks(mark);
    return changes;
}

void device_release(void) {
    while (buffer_count) {
        const struct buffer *buffer = &buffers[--buffer_count];
        size_t end = backend_margin_bytes + buffer->bytes;
        expect_within("bytes beside buffers",
                      count_changes(buffer->start, backend_margin_bytes) +
                          count_changes(buffer->start + end, buffer->whole_bytes - end),
                      0);
        backend_free(buffer->start);
    }
}
