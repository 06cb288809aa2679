/* How long a client may keep a request waiting. It starts each step with --client-timeout-s in
 * hand, and the bytes that it moves earn time back, up to that much. Loop thread only. */
#ifndef SACCADE_SERVER_HTTP_CLIENT_CLOCK_H
#define SACCADE_SERVER_HTTP_CLIENT_CLOCK_H

#include "server/request/request.h"

#include <sys/queue.h>
#include <uv.h>

/* The owner sets the first part and zeroes the rest. */
struct client_clocks {
    uv_loop_t *loop;
    uint64_t timeout_ms, min_rate;

    uint64_t hurried_ms;
    LIST_HEAD(, client_clock) list;
};

/* The error is for a client that is still sending. */
typedef void clock_expiry_fn(struct request *request, const struct error *error);

struct client_clock {
    uv_timer_t timer; /* first, so that it converts to the clock; its data is the request */
    struct client_clocks *all;
    clock_expiry_fn *on_expiry;
    LIST_ENTRY(client_clock) link;

    double due_ms;
    int64_t delivered_bytes; /* when the timer was last set */
    struct clock_progress {
        uint64_t since_ms; /* 0 until client_clocks_hurry has looked */
        int64_t moved_bytes;
    } progress;
};

/* The clock must be zeroed. It starts stopped, and may be freed in on_closed. */
void client_clock_open(struct client_clock *clock, struct client_clocks *all,
                       struct request *request, clock_expiry_fn *on_expiry);
void client_clock_close(struct client_clock *clock, uv_close_cb on_closed);

/* Begins a step. The client is not to blame for the time that a route takes. */
void client_clock_restart(struct client_clock *clock, bool awaits_client);
/* Replaces the time that the client has in hand. */
void client_clock_allow(struct client_clock *clock, uint64_t allowed_ms);
/* For bytes that it has sent. Those that it reads are counted without a call. */
void client_clock_credit(struct client_clock *clock, uint64_t bytes);

/* Whether a request whose body is being read waits for its client. */
static inline bool body_awaits_client(const struct request *request) {
    return !request->is_paused && (!request->owes_results || request->is_writing);
}

/* For when memory is short: cuts off the clients that hold some and barely send or read. */
void client_clocks_hurry(void *clocks);

#endif
