/* Winograd's F(side x side, 3x3): (side + 2)^2 multiplications give side^2 outputs, in place of
 * nine each. A task takes its tiles through three steps in the thread's own scratch memory:
 *   1. transform each patch          -> points[1 + point][tile][in channel]
 *   2. one matrix product per point  -> points[point][tile][out channel]
 *   3. transform back and finish     -> the output image
 * Each product thus overwrites what the last has just read, which halves the memory in use. */
#ifndef SACCADE_RUNTIME_CPU_SIMD_WINOGRAD_H
#define SACCADE_RUNTIME_CPU_SIMD_WINOGRAD_H

#include "runtime/cpu/simd/methods.h"

struct place {
    int item, y, x; /* in tiles */
};

struct winograd_task {
    int count;
    struct place places[MAX_TASK_TILES];
    struct range panels, channels;
    struct range inputs; /* the channels that those read; `points` holds only these two ranges */
};

struct winograd_work {
    const struct layer *layer;
    struct winograd_task task;
    struct winograd_room room;
    float *points;
    float *strip; /* side + 2 rows of some neighbouring tiles' patches */
};

/* Step 2. */
void TIERED(winograd_multiply)(const struct winograd_work *work, int side);

#endif
