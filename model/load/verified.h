/* What verification.c allows a model. Until it is done, the model is plain and unbatched. Any
 * thread may read it. */
#ifndef SACCADE_MODEL_LOAD_VERIFIED_H
#define SACCADE_MODEL_LOAD_VERIFIED_H

#include <stdatomic.h>

struct verified {
    atomic_bool has_begun, is_done;
    atomic_int swapped; /* convolutions, for saccade's kernels */
    atomic_bool cpu_bfloat16;
    atomic_int max_batch;
    atomic_uint_fast64_t kind; /* input_kind of the only items that may share a batch */
};

#endif
