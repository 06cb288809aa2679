/* What the targets for files of named arrays share. */
#ifndef SACCADE_TESTS_FUZZ_ARRAYS_H
#define SACCADE_TESTS_FUZZ_ARRAYS_H

#include "proto/array/arrays.h"
#include "proto/core/parts.h"
#include "tests/fuzz/fuzz.h"

typedef enum status write_fn(struct parts *out, struct named_tensor *tensors, int count,
                             const char *summary, struct error *error);

enum { FUZZ_MAX_ARRAY_BYTES = 1 << 16 };

static inline enum status read_arrays(const void *data, size_t size, uint64_t max_bytes,
                                      struct arrays *arrays, struct error *error) {
    struct arrays_request request = {data, size, max_bytes, fuzz_allocator()};
    return arrays_read(&request, arrays, error);
}

/* Arrays that are accepted are the same after they have been written and read again. */
static inline void require_round_trip(const uint8_t *data, size_t size, write_fn *write) {
    struct arrays first;
    struct arrays again = {0};
    struct parts parts = {0};
    struct buffer file = {0};
    struct error error;
    enum status status = read_arrays(data, size, FUZZ_MAX_ARRAY_BYTES, &first, &error);
    if (status == ST_OK) {
        REQUIRE(write(&parts, first.items, first.count, "{}", &error) == ST_OK);
        /* Not parts_join, which would free what `first` now borrows. */
        for (int i = 0; i < parts_count(&parts); i++)
            buffer_append(&file, parts_at(&parts, i)->data, parts_at(&parts, i)->size);
        REQUIRE(read_arrays(file.data, file.size, UINT64_MAX, &again, &error) == ST_OK);
        REQUIRE(again.count == first.count);
    } else {
        require_refusal(status, &error);
    }
    for (int i = 0; i < again.count; i++) {
        const struct tensor *a = &first.items[i].tensor;
        const struct tensor *b = &again.items[i].tensor;
        REQUIRE(strcmp(first.items[i].name, again.items[i].name) == 0);
        REQUIRE(tensor_same_layout(a, b) && memcmp(a->data, b->data, tensor_bytes(a)) == 0);
    }
    arrays_free(&first);
    arrays_free(&again);
    parts_free(&parts);
    buffer_free(&file);
}

#endif
