#include "server/cli/doctor/limit.h"

#include "runtime/log/log.h"
#include "runtime/os/clock.h"
#include "runtime/os/fast_exit.h"
#include "runtime/os/thread.h"

#include <stdlib.h>
#include <unistd.h>

static void exit_overdue(const struct time_limit *limit) {
    const struct operator_call *call = &limit->progress.running;
    if (!limit->model_name)
        log_error("saccade: loading and warming up took over %g s; raise --hang-timeout-s, or give "
                  "the model a smaller example",
                  limit->seconds);
    else
        log_error("saccade: timing %s took over %g s%s%s%s%s; give a smaller --shape, or raise "
                  "--hang-timeout-s",
                  limit->model_name, limit->seconds, *call->name ? ", and it is still in " : "",
                  call->name, *call->inputs ? " on " : "", call->inputs);
    exit_at_once(EXIT_FAILURE);
}

static void *watch_deadline(void *argument) {
    struct time_limit *limit = argument;
    pthread_mutex_lock(&limit->progress.lock);
    while (limit->running) {
        if (clock_now_ns() >= limit->deadline_ns) exit_overdue(limit);
        condition_wait_until(&limit->changed, &limit->progress.lock, limit->deadline_ns);
    }
    pthread_mutex_unlock(&limit->progress.lock);
    return NULL;
}

enum status time_limit_start(struct time_limit *limit, double seconds, struct error *error) {
    condition_init(&limit->changed);
    pthread_mutex_init(&limit->progress.lock, NULL);
    limit->seconds = seconds;
    limit->running = true;
    time_limit_renew(limit, NULL);
    if (thread_start(&limit->thread, watch_deadline, limit, error) == ST_OK) return ST_OK;
    limit->running = false;
    return error->status;
}

void time_limit_renew(struct time_limit *limit, const char *model_name) {
    pthread_mutex_lock(&limit->progress.lock);
    limit->model_name = model_name;
    limit->deadline_ns = clock_now_ns() + (uint64_t)(limit->seconds * NS_PER_S);
    pthread_mutex_unlock(&limit->progress.lock);
}

void time_limit_stop(struct time_limit *limit) {
    if (!limit->running) return;
    pthread_mutex_lock(&limit->progress.lock);
    limit->running = false;
    pthread_cond_signal(&limit->changed);
    pthread_mutex_unlock(&limit->progress.lock);
    pthread_join(limit->thread, NULL);
}
