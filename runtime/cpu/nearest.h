/* Each descriptor's two nearest in another set, both ways at once, with no matrix of similarities.
 * The answer has the same bits whatever the thread count. It allocates nothing; any thread. */
#ifndef SACCADE_RUNTIME_CPU_NEAREST_H
#define SACCADE_RUNTIME_CPU_NEAREST_H

#include "runtime/cpu/team.h"
#include "runtime/cpu/tier.h"

/* The two largest dot products. Of equal ones, the lowest index is the best. */
struct neighbours {
    float best, second; /* the second is minus infinity if there is only one */
    int32_t index;
};

/* Every length is at least 1, and every value is finite. */
struct nearest_search {
    enum tier tier;
    const float *sets[2]; /* [count][width] */
    int counts[2], width;
    struct neighbours *found[2]; /* for each of that set's rows */
    struct team team;
    void *scratch; /* nearest_scratch_bytes(search), aligned */
};

size_t nearest_scratch_bytes(const struct nearest_search *search);
void nearest_run(const struct nearest_search *search);

#endif
