#include "server/http/client_clock.h"

#include <math.h>

enum {
    LATE_TIMER_MS = 100,
    HURRY_EVERY_MS = 1000,
    HURRIED_MS = 60000, /* for all of a body or a reply, at the pace that it has now */
    HURRIED_BYTES = 256 << 10,
};

static struct request *request_of(const struct client_clock *clock) {
    return clock->timer.data;
}

static size_t held_bytes(const struct client_clock *clock) {
    return request_of(clock)->share.bytes + request_of(clock)->subrequest_bytes;
}

static uint64_t now_ms(const struct client_clock *clock) {
    return uv_now(clock->timer.loop);
}

static void explain_timeout(const struct client_clock *clock, struct error *error) {
    const struct client_clocks *all = clock->all;
    double timeout_s = (double)all->timeout_ms / 1000;
    if (!request_of(clock)->head)
        error_set(error, ST_REQUEST_TIMEOUT,
                  "the request's headers took over %g s; send them at once, or raise "
                  "--client-timeout-s",
                  timeout_s);
    else if (!all->min_rate)
        error_set(error, ST_REQUEST_TIMEOUT,
                  "the request stalled for %g s; send it faster, or raise --client-timeout-s",
                  timeout_s);
    else
        error_set(error, ST_REQUEST_TIMEOUT,
                  "the request stalled for %g s, or fell that far behind --min-client-rate (%llu "
                  "bytes a second); send it faster, or raise --client-timeout-s",
                  timeout_s, (unsigned long long)all->min_rate);
}

/* No event tells how much a client has read, so that is credited only now. */
static void on_timeout(uv_timer_t *timer) {
    struct client_clock *clock = (struct client_clock *)timer;
    struct error error;
    int64_t delivered = request_delivered_bytes(request_of(clock));
    if (delivered > clock->delivered_bytes)
        client_clock_credit(clock, (uint64_t)(delivered - clock->delivered_bytes));
    clock->delivered_bytes = delivered;
    double left_ms = clock->due_ms - (double)now_ms(clock);
    if (left_ms >= 1) {
        uv_timer_start(timer, on_timeout, (uint64_t)left_ms, 0);
        return;
    }
    /* The daemon was paused or starved, and has yet to read what the client sent meanwhile. */
    if (-left_ms > LATE_TIMER_MS) {
        client_clock_allow(clock, (uint64_t)fmin(-left_ms, (double)clock->all->timeout_ms));
        return;
    }
    explain_timeout(clock, &error);
    clock->on_expiry(request_of(clock), &error);
}

void client_clock_open(struct client_clock *clock, struct client_clocks *all,
                       struct request *request, clock_expiry_fn *on_expiry) {
    uv_timer_init(all->loop, &clock->timer);
    clock->timer.data = request;
    clock->all = all;
    clock->on_expiry = on_expiry;
    LIST_INSERT_HEAD(&all->list, clock, link);
}

void client_clock_close(struct client_clock *clock, uv_close_cb on_closed) {
    LIST_REMOVE(clock, link);
    uv_close((uv_handle_t *)&clock->timer, on_closed);
}

void client_clock_allow(struct client_clock *clock, uint64_t allowed_ms) {
    clock->due_ms = (double)(now_ms(clock) + allowed_ms);
    uv_timer_start(&clock->timer, on_timeout, allowed_ms, 0);
}

void client_clock_restart(struct client_clock *clock, bool awaits_client) {
    clock->progress.since_ms = 0;
    if (!awaits_client) {
        uv_timer_stop(&clock->timer);
        return;
    }
    clock->delivered_bytes = request_delivered_bytes(request_of(clock));
    client_clock_allow(clock, clock->all->timeout_ms);
}

void client_clock_credit(struct client_clock *clock, uint64_t bytes) {
    const struct client_clocks *all = clock->all;
    double most_ms = (double)(now_ms(clock) + all->timeout_ms);
    if (!bytes) return;
    clock->due_ms += all->min_rate ? 1000.0 * (double)bytes / (double)all->min_rate : most_ms;
    if (clock->due_ms > most_ms) clock->due_ms = most_ms;
}

/* Judges the time since the last call, so never on the first. */
static bool lags(struct client_clock *clock) {
    const struct request *request = request_of(clock);
    struct clock_progress before = clock->progress;
    int64_t moved = (int64_t)request->exchange.received_bytes + request_delivered_bytes(request);
    clock->progress = (struct clock_progress){now_ms(clock), moved};
    double share = (double)(moved - before.moved_bytes) / (double)held_bytes(clock);
    return before.since_ms && share * HURRIED_MS < (double)(now_ms(clock) - before.since_ms);
}

static void on_hurried(uv_timer_t *timer) {
    struct error error;
    error_set(&error, ST_REQUEST_TIMEOUT,
              "the body came too slowly while other requests were refused the memory that it held; "
              "send it again, or raise --max-memory");
    ((struct client_clock *)timer)->on_expiry(timer->data, &error);
}

void client_clocks_hurry(void *clocks) {
    struct client_clocks *all = clocks;
    if (uv_now(all->loop) - all->hurried_ms < HURRY_EVERY_MS) return;
    all->hurried_ms = uv_now(all->loop);
    for (struct client_clock *clock = LIST_FIRST(&all->list); clock; clock = LIST_NEXT(clock, link))
        if (held_bytes(clock) >= HURRIED_BYTES && uv_is_active((uv_handle_t *)&clock->timer) &&
            lags(clock))
            uv_timer_start(&clock->timer, on_hurried, 0, 0);
}
