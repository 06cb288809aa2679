/* What all of a server's streams share: their limits, and how much of each is in use.
 * Loop thread only. */
#ifndef SACCADE_SERVER_REQUEST_STREAM_STREAMS_H
#define SACCADE_SERVER_REQUEST_STREAM_STREAMS_H

#include "server/request/stream/spill.h"
#include "server/service.h"

#include <sys/queue.h>

struct window;

struct streams {
    uv_loop_t *loop;
    size_t max_window_bytes, memory_bytes;
    size_t window_bytes; /* of files and results, for each stream; less when there are many */
    int count, max_count;
    uint64_t drain_grace_ns; /* how long a stream may go on once the server is draining */
    struct spill_space spill;

    int max_running, running;     /* items in the scheduler */
    bool some_wait;               /* for `running` to fall */
    TAILQ_HEAD(, window) windows; /* the one that was served longest ago is first */
};

/* The service must be configured. Fails with ST_BAD_SETTING. */
enum status streams_configure(struct streams *all, uv_loop_t *loop, const struct settings *settings,
                              const struct service *service, struct error *error);

/* ST_TOO_MANY_CONNECTIONS if there may be no more of them. */
enum status streams_check_room(const struct streams *all, struct error *error);

/* When one begins, with 1, and when it ends, with -1. */
void streams_count(struct streams *all, int change);

#endif
