#include "proto/arrays.h"

#include "proto/npy.h"

#include <stdlib.h>

bool arrays_recognise(const uint8_t *data, size_t size) {
    return npy_recognise(data, size);
}

enum status arrays_read(const struct arrays_request *request, struct arrays *arrays,
                        struct error *error) {
    *arrays = (struct arrays){calloc(1, sizeof *arrays->items)};
    if (!arrays->items) return FAIL_MEMORY(error);
    arrays->count = 1;
    return npy_read(request->data, request->size, request->allocator, &arrays->items->tensor,
                    error);
}

void arrays_free(struct arrays *arrays) {
    for (int i = 0; i < arrays->count; i++) tensor_free(&arrays->items[i].tensor);
    free(arrays->items);
    *arrays = (struct arrays){0};
}
