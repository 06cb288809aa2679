/* A worker's day-to-day work: launching batches, finishing them in order, and dealing with those
 * that fail. For that worker's thread. */
#ifndef SACCADE_MODEL_EXECUTE_SERVING_H
#define SACCADE_MODEL_EXECUTE_SERVING_H

#include "model/execute/worker.h"
#include "runtime/device/event_waiter.h"

/* Zeroed, apart from the first three members, it can already wait for a nudge. */
struct serving {
    struct scheduler *scheduler;
    struct executor executor;
    struct worker_slot slot;
    struct event_waiter *waiter; /* NULL on the CPU, where a launch runs the whole batch */
    struct inflight_batch batches[MAX_IN_FLIGHT];
    struct turn turns[MAX_IN_FLIGHT];
    struct turn *newest_turn; /* on the CPU, the only one */
    uint64_t launched, finished;
    atomic_uint_fast64_t arrived; /* the waiter's count */
    struct job_queue answered;    /* of the batch that is finishing, to go back together */
    bool lost;
};

/* Once the executor has its device. */
enum status serving_open(struct serving *serving, struct error *error);
void serving_close(struct serving *serving);

/* Sleeps until there is a batch or a nudge, launches the batch, and finishes what has arrived. */
void serving_step(struct serving *serving);

/* Sleeps until nothing is in flight. */
void serving_finish_all(struct serving *serving);

#endif
