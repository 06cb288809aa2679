/* Notices a run of a model that outlasts --hang-timeout-s. Loop thread only. */
#ifndef SACCADE_SERVER_MONITORING_VIGIL_H
#define SACCADE_SERVER_MONITORING_VIGIL_H

#include "model/schedule/stopwatch.h"
#include "proto/core/status.h"

#include <stdbool.h>
#include <uv.h>

struct service;

struct vigil {
    uv_timer_t timer;
    bool saw_work;
    uint64_t late_load_ns; /* when the last load that was reported began */
    struct error hang;     /* ST_MODEL_HUNG while that run lasts */
};

void vigil_open(struct service *service, uv_loop_t *loop);
/* Safe if it was never opened. */
void vigil_close(struct vigil *vigil);

struct longest_run vigil_longest_run(const struct service *service);

/* For before any work that may run a model. The watch lasts until nothing runs or waits to. */
void vigil_keep(struct service *service);

#endif
