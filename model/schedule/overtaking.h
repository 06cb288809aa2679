/* Lets a short batch run on the CPU beside much longer ones, which yield cores to it, so that a
 * small request does not wait out a large one. It has no lock and no clock, and allocates nothing.
 */
#ifndef SACCADE_MODEL_SCHEDULE_OVERTAKING_H
#define SACCADE_MODEL_SCHEDULE_OVERTAKING_H

#include "model/schedule/batcher.h"

/* Work overtakes only what is this many times as long, so the worst wait is as many times its own.
 */
enum { OVERTAKING_RATIO = 3 };

/* Zeroed is empty. */
struct overtaking {
    atomic_bool has_workers;   /* without which short batches wait for long ones */
    struct batch_run *running; /* on the CPU */
};

/* As batcher_plan, for when that has no batch that fits the budget. It only brings *wake_ns
 * forward. */
bool overtaking_plan(const struct overtaking *overtaking, const struct batcher *batcher,
                     uint64_t now_ns, struct batch *batch, struct batch_run *run,
                     uint64_t *wake_ns);

/* For every batch on the CPU, whoever planned it. The run stays in place until it ends. */
void overtaking_begin(struct overtaking *overtaking, const struct batcher *batcher,
                      const struct batch *batch, struct batch_run *run, struct team_yield *yield,
                      uint64_t now_ns);
void overtaking_end(struct overtaking *overtaking, const struct batcher *batcher,
                    const struct batch_run *run, uint64_t now_ns);

#endif
