/* The one place that decides what follows when work for a request is refused memory: another try,
 * a wait, a 413 if it could never fit, or a 503. In doubt it is the 503, which costs the client
 * only a retry. Loop thread only. */
#ifndef SACCADE_SERVER_REQUEST_OUT_OF_MEMORY_H
#define SACCADE_SERVER_REQUEST_OUT_OF_MEMORY_H

#include "server/request/dispatcher.h"

/* What else there was during one piece of work. */
struct attempt {
    uint64_t refusals, submissions, added_bytes; /* the running totals when it began */
    size_t own_bytes, others_bytes; /* of the memory that waits; the most, by its end */
    bool has_company, met_load;
    struct pool_refusal refusal; /* once it has failed */
};

/* For work outside the scheduler. own_bytes is what the backlog counts for that work itself. */
struct attempt attempt_begin(const struct dispatcher *dispatcher, size_t own_bytes);

/* For such work, as soon as it ends. Rewrites ST_OUT_OF_MEMORY, and leaves other errors alone. */
void attempt_explain(struct attempt *attempt, struct dispatcher *dispatcher, struct error *error);

/* Whether a stream that holds own_bytes, and was first refused at refused_ns, should wait: other
 * work holds much of the memory, more than the stream does, and it has not been too long. */
bool memory_is_worth_waiting_for(const struct dispatcher *dispatcher, size_t own_bytes,
                                 uint64_t refused_ns);

/* How an item's job is run. */
enum run_mode {
    RUN_SHARED,
    RUN_ALONE,    /* with no other job decoded or running */
    RUN_LAST_TRY, /* and its file is freed once it is decoded, so it cannot run again */
};

/* An item's tries so far. Zeroed is new. */
struct tries {
    enum run_mode mode; /* of the last one, and after REMEDY_RUN of the next */
    struct attempt attempt;
    int failures;
    uint64_t refused_ns; /* first */
};

/* The memory that waits with an item. */
struct holdings {
    bool is_stream;
    size_t file_bytes, request_bytes; /* the second includes the others */
    size_t unread_bytes;              /* of results that the client has yet to take */
};

/* Just before the job is submitted. */
void tries_begin(struct tries *tries, const struct dispatcher *dispatcher,
                 struct holdings holdings);
/* As soon as it has come back with ST_OUT_OF_MEMORY. */
void tries_fail(struct tries *tries, struct dispatcher *dispatcher, const struct job *job);

enum remedy { REMEDY_RUN, REMEDY_WAIT, REMEDY_NONE };

/* After tries_fail, and again every so often after REMEDY_WAIT. REMEDY_NONE rewrites job->error. */
enum remedy tries_review(struct tries *tries, struct dispatcher *dispatcher,
                         struct holdings holdings, struct job *job);

#endif
