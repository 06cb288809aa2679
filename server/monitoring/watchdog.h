/* Notices a run of a model, or a decode, that outlasts --hang-timeout-s. Loop thread only. */
#ifndef SACCADE_SERVER_MONITORING_WATCHDOG_H
#define SACCADE_SERVER_MONITORING_WATCHDOG_H

#include "model/schedule/run_timer.h"
#include "proto/core/status.h"

#include <stdbool.h>
#include <uv.h>

struct service;

struct watchdog {
    uv_timer_t timer;
    bool saw_work;
    uint64_t late_load_ns; /* when the last load that was reported began */
    struct error hang;     /* ST_MODEL_HUNG while that run lasts */
};

void watchdog_open(struct service *service, uv_loop_t *loop);
/* Safe if it was never opened. */
void watchdog_close(struct watchdog *watchdog);

struct longest_run watchdog_longest_run(const struct service *service);

/* For before any work that may run a model. The watch lasts until nothing runs or waits to. */
void watchdog_arm(struct service *service);

#endif
