#include "server/cli/one_shot.h"

#include "runtime/log/log.h"
#include "runtime/os/fast_exit.h"

#include <math.h>
#include <stdlib.h>

struct one_shot {
    struct settings settings;
    struct service service;
    one_shot_report *report;
    void *context;
    struct error *outcome;
};

/* As in the daemon, libtorch's destructors would call the lost GPU. */
static _Noreturn void on_gpu_lost(void *context, const struct error *cause) {
    (void)context;
    fflush(stdout);
    log_error("saccade: %s", cause->message);
    exit_at_once(EXIT_FAILURE);
}

static void on_started(void *context, const struct error *outcome) {
    struct one_shot *run = context;
    *run->outcome = *outcome;
    run->report(run->context, &run->service, run->outcome);
    if (outcome->status == ST_DEVICE_LOST) on_gpu_lost(run, outcome);
    if (run->outcome->status == ST_DEVICE_LOST) on_gpu_lost(run, run->outcome);
    service_stop(&run->service);
}

static void on_progress(void *context) {
    (void)context;
}

static void clear_daemon_settings(struct settings *settings) {
    settings->strict = settings->builtin_if_empty = false;
    settings->watch = settings->allow_control = settings->lazy = false;
    settings->idle_unload_s = NAN;
}

enum status one_shot_run(const struct settings *settings, bool keeps_notes, one_shot_report *report,
                         void *context, struct error *error) {
    /* Static, because libtorch keeps the pool that it holds until the process ends. */
    static struct one_shot run;
    run = (struct one_shot){*settings,
                            {keeps_notes, on_started, on_gpu_lost, on_progress, &run},
                            report,
                            context,
                            error};
    clear_daemon_settings(&run.settings);
    uv_loop_t loop;
    int failure = uv_loop_init(&loop);
    if (failure) return FAIL(error, ST_INTERNAL, "cannot start: %s", uv_strerror(failure));
    struct error refusal;
    if (service_configure(&run.service, &run.settings, &refusal) != ST_OK ||
        service_start(&run.service, &loop, &refusal) != ST_OK)
        on_started(&run, &refusal);
    uv_run(&loop, UV_RUN_DEFAULT);
    uv_loop_close(&loop);
    service_dispose(&run.service);
    return error->status;
}
