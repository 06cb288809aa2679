/* The memory that only waits: bodies that arrive or are queued, and replies that are not read yet.
 * That of single requests is kept to a part of --max-memory, so that items can always run. Streams
 * have their own limits, and are only counted. Loop thread only. */
#ifndef SACCADE_SERVER_REQUEST_BACKLOG_H
#define SACCADE_SERVER_REQUEST_BACKLOG_H

#include "proto/core/status.h"

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* One request's part. Zeroed, it is empty. */
struct backlog_share {
    size_t bytes;
};

/* The owner sets the first part and zeroes the rest. */
struct backlog {
    size_t max_bytes;
    /* Optional: work was refused memory, so clients that sit on some should be hurried. */
    void (*on_pressure)(void *context);
    void *context;

    size_t bytes, stream_bytes;
    uint64_t added_bytes;                /* since the start */
    const struct backlog_share *outsize; /* one large share is let in beside max_bytes */
};

/* ST_OUT_OF_MEMORY unless the share may grow to `bytes`. A request whose model has nothing else to
 * do may go a little further, so that one model's clients cannot shut out another's. */
enum status backlog_check(const struct backlog *backlog, const struct backlog_share *share,
                          size_t bytes, bool model_is_idle, struct error *error);

/* Whether it was allowed or not. Due with 0 before the share is freed. */
void backlog_set(struct backlog *backlog, struct backlog_share *share, size_t bytes);

/* Likewise for a stream. *counted_bytes is what it had so far. */
void backlog_set_stream(struct backlog *backlog, size_t *counted_bytes, size_t bytes);

static inline size_t backlog_all_bytes(const struct backlog *backlog) {
    return backlog->bytes + backlog->stream_bytes;
}

static inline void backlog_press(const struct backlog *backlog) {
    if (backlog->on_pressure) backlog->on_pressure(backlog->context);
}

#endif
