/* One model's counts as Triton keeps them: by request, where a request may hold many items. Loop
 * thread only. */
#ifndef SACCADE_SERVER_MONITORING_STATISTICS_H
#define SACCADE_SERVER_MONITORING_STATISTICS_H

#include "model/job.h"

/* Triton's names for the stages: input is decoding, and output is the head and encoding. */
enum phase { PHASE_QUEUE, PHASE_INPUT, PHASE_INFER, PHASE_OUTPUT, PHASE_COUNT };

/* The items of one request that the scheduler has given back. The owner sets the first member and
 * zeroes the rest. */
struct tally {
    uint64_t began_ns; /* when its body was whole */
    int items;
    /* Items overlap, so a sum would exceed the request's own time. These are the slowest one's. */
    uint64_t phase_ns[PHASE_COUNT];
};

struct total {
    uint64_t count, ns;
};

/* Zeroed is new. */
struct statistics {
    uint64_t last_request_ms; /* since the epoch */
    uint64_t items;           /* of the requests that succeeded, as are the phases */
    struct total successes, failures;
    uint64_t phase_ns[PHASE_COUNT];
    struct batch_total {
        uint64_t items;
        uint64_t phase_ns[PHASE_COUNT]; /* a run counts once, and all else for each item */
    } batches[BATCH_MAX_ITEMS + 1];     /* by size */
};

void tally_add(struct tally *tally, const struct job *job);

/* A job that the scheduler has given back, with whatever outcome. */
void statistics_count_item(struct statistics *statistics, const struct job *job);
void statistics_count_request(struct statistics *statistics, const struct tally *tally,
                              enum status outcome, uint64_t now_ns);

/* A batch counts when the last of its items is back. */
static inline uint64_t statistics_batches(const struct statistics *statistics, int size) {
    return statistics->batches[size].items / size;
}

#endif
