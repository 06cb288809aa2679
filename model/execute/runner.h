/* A worker's day-to-day work: launching batches, finishing them in order, and dealing with those
 * that fail. For that worker's thread. */
#ifndef SACCADE_MODEL_EXECUTE_RUNNER_H
#define SACCADE_MODEL_EXECUTE_RUNNER_H

#include "model/execute/executor.h"
#include "runtime/device/event_waiter.h"

/* Gets each job that has succeeded on a model that is not verified, on the worker's thread and
 * before the job is answered. It may take the job's input, and must not block. */
struct unverified_hook {
    void (*call)(void *context, struct job *job, int device_index);
    void *context;
};

/* Zeroed, apart from the first three members, it can already wait for queue_interrupt. */
struct runner {
    struct executor executor;
    struct worker_slot slot;
    struct unverified_hook on_unverified;
    struct event_waiter *waiter; /* NULL on the CPU, where a launch runs the whole batch */
    struct inflight_batch batches[MAX_IN_FLIGHT];
    struct batch_run runs[MAX_IN_FLIGHT];
    uint64_t launched, finished;
    atomic_uint_fast64_t arrived; /* the waiter's count */
    struct job_queue answered;    /* of the batch that is finishing, to go back together */
    bool lost;
};

/* Once the executor has its device. */
enum status runner_open(struct runner *runner, struct error *error);
void runner_close(struct runner *runner);

/* Sleeps until there is a batch or an interrupt, launches the batch, and finishes what has arrived.
 */
void runner_step(struct runner *runner);

/* Sleeps until nothing is in flight. */
void runner_finish_all(struct runner *runner);

#endif
