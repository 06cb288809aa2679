/* What the workers have run of a model since it was loaded. Any thread. */
#ifndef SACCADE_MODEL_EXECUTE_COUNTERS_H
#define SACCADE_MODEL_EXECUTE_COUNTERS_H

#include <stdatomic.h>

struct counters {
    atomic_uint_fast64_t items, batches;
    atomic_uint_fast64_t splits; /* of batches that did not fit in memory */
    atomic_int largest_batch;
};

#endif
