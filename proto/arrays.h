/* Files of arrays, in whichever format their bytes show. Any thread. */
#ifndef SACCADE_PROTO_ARRAYS_H
#define SACCADE_PROTO_ARRAYS_H

#include "proto/tensor.h"

enum { ARRAYS_MAX = 64 };

struct arrays_request {
    const uint8_t *data;
    size_t size;
    uint64_t max_bytes; /* of all arrays together, once decompressed */
    struct allocator *allocator;
};

/* Zeroed is empty. */
struct arrays {
    struct named_tensor *items; /* each owns its data; a lone .npy's name is empty */
    int count;
};

bool arrays_recognise(const uint8_t *data, size_t size);

/* Gives 1 to ARRAYS_MAX arrays with different names. arrays_free is due whatever the outcome. */
enum status arrays_read(const struct arrays_request *request, struct arrays *arrays,
                        struct error *error);
void arrays_free(struct arrays *arrays);

#endif
