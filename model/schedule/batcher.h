/* Decoded jobs that wait for a device, and the next batch to make of them. The model that has had
 * the least time goes first. Within it priorities go in order, and within one, shapes take turns.
 * It has no lock and no clock, never blocks, and allocates nothing. */
#ifndef SACCADE_MODEL_SCHEDULE_BATCHER_H
#define SACCADE_MODEL_SCHEDULE_BATCHER_H

#include "model/job.h"
#include "model/schedule/team_sizes.h"

struct batcher {
    uint64_t max_pixels;  /* in a batch of more than one item, and in one model's CPU batches */
    uint64_t max_wait_ns; /* for a batch to fill; with 0, one forms only while the device is busy */
    struct team_sizes team_sizes;
    uint64_t max_shared_ns; /* of a CPU batch, while several models are in use; 0 for no limit */

    struct model *models; /* that have jobs here */
    /* The used_ns of the models that had the last turns. Time on one is not time on the other. */
    uint64_t cpu_level_ns, gpu_level_ns;
    uintptr_t last_on_cpu;    /* the model of the last job for it, which may have been freed */
    uint64_t shared_until_ns; /* several models use the CPU */
};

struct batch {
    struct job *jobs[BATCH_MAX_ITEMS];
    int count;
};

/* What the batcher keeps of a batch while it runs. */
struct batch_run {
    struct model *model;
    uint64_t pixels; /* its worker lowers this to what really ran, with no lock */
    int level;       /* on the CPU, of the worker that is to run it */
    int threads;     /* that it takes from the budget; 0 on a GPU */

    /* For the thread tuner: whether enough items waited for several workers, and if so the level at
     * which they were shared. */
    bool has_backlog;
    int split_level;

    /* On the CPU, for overtaking.c. */
    uint64_t item_pixels, batch_pixels;
    int64_t priority;
    double expected_ns;
    bool may_be_overtaken, was_overtaken;
    struct team_yield *yield;
    struct batch_run *next;
};

/* Who asks for a batch. Both are sets of devices. */
struct consumer {
    uint64_t self;
    uint64_t leaves_to; /* a model that runs on any of these is passed over */
};

enum { BATCH_SIZE_STEP = 8 };

/* For a model that rounds its batches: any size up to the step, and then its multiples. */
static inline int round_batch(const struct model *model, int count) {
    return model->placed.rounds_batches && count > BATCH_SIZE_STEP ? count - count % BATCH_SIZE_STEP
                                                                   : count;
}

/* The most items like this one that a batch may hold. */
int batch_limit(struct model *model, const struct model_input *input, uint64_t max_pixels);

/* The batcher holds the job until batcher_begin or batcher_remove. */
void batcher_add(struct batcher *batcher, struct job *job, uint64_t now_ns);
void batcher_remove(struct batcher *batcher, struct job *job);

/* Makes a batch of a ready job and of the like ones behind it, and takes nothing. Returns when it
 * is due: 0 if it is full. */
uint64_t batcher_fill(const struct batcher *batcher, struct job *leader, int limit,
                      struct batch *batch);

/* Finds the next batch that is full or has waited long enough, and takes nothing. Otherwise returns
 * false and sets *wake_ns to when one will be due, or to 0 if none will. */
bool batcher_plan(struct batcher *batcher, struct consumer consumer, uint64_t now_ns,
                  struct batch *batch, struct batch_run *run, uint64_t *wake_ns);

/* Takes the jobs of the plan that was just made. batcher_end is then due. */
void batcher_begin(struct batcher *batcher, const struct batch *batch);
void batcher_end(const struct batcher *batcher, const struct batch_run *run, uint64_t took_ns);

#endif
