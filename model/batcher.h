/* Jobs waiting for a device, grouped by model and shape. Shapes take turns, and within one the
 * oldest go first. It has no lock and no clock, never blocks, and allocates nothing. */
#ifndef SACCADE_MODEL_BATCHER_H
#define SACCADE_MODEL_BATCHER_H

#include "model/job.h"

struct batcher {
    uint64_t max_pixels;  /* in a batch of more than one item */
    uint64_t max_wait_ns; /* for a batch to fill; with 0, one forms only while the device is busy */
    struct job *shapes;   /* the oldest job of each, in the order of their turns */
};

struct batch {
    struct job *jobs[BATCH_MAX_ITEMS];
    int count;
};

/* Who asks for a batch. Both are sets of places. */
struct taker {
    uint64_t self;
    uint64_t leaves_to; /* a model that runs on any of these is passed over */
};

/* The most items like this one that a batch may hold. */
int batch_limit(struct model *model, const struct model_input *input, uint64_t max_pixels);

/* The batcher holds the job until batcher_take gives it back. */
void batcher_add(struct batcher *batcher, struct job *job, uint64_t now_ns);

/* Takes the next batch that is full or has waited long enough, within its model's max_batch.
 * Otherwise returns false and sets *wake_ns to when one will be due, or to 0 if nothing waits. */
bool batcher_take(struct batcher *batcher, struct taker taker, uint64_t now_ns, struct batch *batch,
                  uint64_t *wake_ns);

#endif
