/* How a search is divided. A task takes some rows of the first set through every panel of the
 * second. Private to runtime/cpu. */
#ifndef SACCADE_RUNTIME_CPU_NEAREST_PLAN_H
#define SACCADE_RUNTIME_CPU_NEAREST_PLAN_H

#include "runtime/cpu/nearest.h"

enum { NEAREST_TASK_ROWS = 96, NEAREST_WIDEST_PANEL = 32 };

struct nearest_plan {
    const struct nearest_search *search;
    float *panels; /* the second set, as [panel][width][columns of a panel] */
};

static inline void neighbours_merge(struct neighbours *into, struct neighbours other) {
    bool wins = other.best > into->best || (other.best == into->best && other.index < into->index);
    struct neighbours winner = wins ? other : *into;
    float beaten = wins ? into->best : other.best;
    *into = (struct neighbours){winner.best, beaten > winner.second ? beaten : winner.second,
                                winner.index};
}

#endif
