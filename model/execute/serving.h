/* A worker's day-to-day work: launching batches, landing them in order, and dealing with those that
 * fail. For that worker's thread. */
#ifndef SACCADE_MODEL_EXECUTE_SERVING_H
#define SACCADE_MODEL_EXECUTE_SERVING_H

#include "model/execute/worker.h"
#include "runtime/device/watch.h"

/* Zeroed, apart from the first three members, it can already wait for a nudge. */
struct serving {
    struct workplace *workplace;
    struct executor executor;
    struct seat seat;
    struct watch *watch; /* NULL on the CPU, whose batches land as soon as they are launched */
    struct flight flights[MAX_FLIGHTS];
    struct turn turns[MAX_FLIGHTS];
    bool is_sharing; /* the batch in hand leaves threads for others, which take memory too */
    uint64_t launched, landed;
    atomic_uint_fast64_t arrived; /* the watch's count */
    struct job_queue answered;    /* of the batch that is landing, to go back together */
    bool lost;
};

/* Once the executor has its device. */
enum status serving_open(struct serving *serving, struct error *error);
void serving_close(struct serving *serving);

/* Sleeps until there is a batch or a nudge, launches the batch, and lands what has arrived. */
void serving_step(struct serving *serving);

/* Sleeps until nothing is in flight. */
void serving_land_all(struct serving *serving);

#endif
