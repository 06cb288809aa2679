/* How a model is called where something other than its file says so, as Triton's config.pbtxt
 * does. Plain data, for both C and the shim. */
#ifndef SACCADE_RUNTIME_IO_BINDING_H
#define SACCADE_RUNTIME_IO_BINDING_H

#include "runtime/engine_io.h"

/* With no batch axis. */
struct dims {
    int rank;
    int64_t lengths[TENSOR_MAX_RANK]; /* -1 for any */
};

struct bound_tensor {
    char name[TENSOR_NAME_BYTES];
    enum dtype dtype;
    int position; /* among the model's arguments, or among what it returns */
    /* As a job has it, and as the model does. Their free lengths pair off in order. */
    struct dims outer, inner;
    bool is_reshaped; /* if not, the two are the same, and do not bind an output */
};

struct io_binding {
    bool is_unbatched;    /* the model is given one item, with no batch axis */
    bool is_for_head;     /* outputs keep the model's shapes, but for a first axis of length 1 */
    bool numbers_outputs; /* their positions were stated, and so hold for a dict too */
    const struct bound_tensor *inputs[ENGINE_MAX_INPUTS], *outputs[ENGINE_MAX_OUTPUTS];
    int input_count, output_count;
};

#endif
