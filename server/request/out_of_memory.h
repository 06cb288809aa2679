/* Why an attempt ran out of memory: because of other work, which is a 503, or because it could
 * never fit, which is a 413. In doubt it is the first, which costs the client only a retry. Loop
 * thread only. */
#ifndef SACCADE_SERVER_REQUEST_OUT_OF_MEMORY_H
#define SACCADE_SERVER_REQUEST_OUT_OF_MEMORY_H

#include "server/http/connection.h"

/* What else there was when the attempt began. */
struct attempt {
    uint64_t refusals, submissions, added_bytes; /* the running totals */
    size_t others_bytes;
    bool has_company;
};

/* own_bytes is what the backlog or the streams count for the attempt itself. An attempt that is a
 * task begins just before it is submitted. */
struct attempt attempt_begin(struct connections *all, size_t own_bytes, bool is_task);

/* Rewrites ST_OUT_OF_MEMORY, and leaves other errors alone. */
void attempt_explain(const struct attempt *attempt, struct connections *all, struct error *error);

/* Likewise for a job's error, and suggests max_side where that would help. */
void attempt_explain_job(const struct attempt *attempt, struct connections *all,
                         const struct job *job, struct error *error);

/* Whether the connection's request, which is for that model, may hold so much while it waits. */
enum status memory_check_backlog(struct connection *connection, const struct model *model,
                                 size_t bytes, struct error *error);

#endif
