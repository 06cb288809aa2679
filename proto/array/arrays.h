/* Files of arrays, in whichever format their bytes show. Any thread. */
#ifndef SACCADE_PROTO_ARRAY_ARRAYS_H
#define SACCADE_PROTO_ARRAY_ARRAYS_H

#include "proto/core/progress.h"
#include "proto/core/tensor.h"

enum { ARRAYS_MAX = 64 };

struct arrays_request {
    const uint8_t *data;
    size_t size;
    uint64_t max_bytes; /* of all arrays together, once decompressed */
    struct allocator *allocator;
    bool borrows; /* An array that stored_array_view takes, in `data`, is given as a view of it. */
    struct decode_progress progress;
};

/* Zeroed is empty. */
struct arrays {
    struct named_tensor *items; /* a lone .npy's name is empty */
    int count;
};

/* Also true of pickles and of any zip archive, so that arrays_read can say what they are. */
bool arrays_recognise(const uint8_t *data, size_t size);

/* Gives 1 to ARRAYS_MAX arrays with different names. arrays_free is due whatever the outcome. */
enum status arrays_read(const struct arrays_request *request, struct arrays *arrays,
                        struct error *error);
void arrays_free(struct arrays *arrays);

/* What the file says of the result that it came from, as a tree for cJSON_Delete, or NULL. */
struct cJSON *arrays_read_summary(const uint8_t *data, size_t size);

/* The rest is for the readers of each format. */

#define ARRAYS_HOW_TO_WRITE "write the arrays with numpy.savez or safetensors"

/* Appends an item with that name and a zeroed tensor, unless it breaks a limit or is a repeat. */
enum status arrays_add(struct arrays *arrays, const char *name, size_t name_bytes,
                       struct error *error);
enum status arrays_check_bytes(const struct arrays_request *request, uint64_t bytes,
                               struct error *error);

#endif
