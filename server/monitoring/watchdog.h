/* Notices a run of a model, or a decode, that outlasts --hang-timeout-s. Loop thread only. */
#ifndef SACCADE_SERVER_MONITORING_WATCHDOG_H
#define SACCADE_SERVER_MONITORING_WATCHDOG_H

#include "model/schedule/scheduler.h"
#include "server/registry/registry.h"

/* The owner sets the first part and zeroes the rest. */
struct watchdog {
    double limit_s;
    const struct registry *registry;
    void (*on_hang)(void *context, const struct error *hang);
    void *context;
    struct scheduler *scheduler; /* NULL while there is none */

    uv_timer_t timer;
    bool saw_work;
    uint64_t late_load_ns; /* when the last load that was reported began */
    struct error hang;     /* ST_MODEL_HUNG while that run lasts */
};

static inline bool watchdog_sees_hang(const struct watchdog *watchdog) {
    return watchdog->hang.status != ST_OK;
}

void watchdog_open(struct watchdog *watchdog, uv_loop_t *loop);
/* Safe if it was never opened. */
void watchdog_close(struct watchdog *watchdog);

struct longest_run watchdog_longest_run(const struct watchdog *watchdog);

/* For before any work that may run a model. The watch lasts until nothing runs or waits to. */
void watchdog_arm(struct watchdog *watchdog);

#endif
