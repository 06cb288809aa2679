#include "server/monitoring/watchdog.h"

#include "runtime/log/log.h"
#include "runtime/os/clock.h"
#include "server/timer.h"

static uint64_t limit_ms(const struct watchdog *watchdog) {
    return (uint64_t)(watchdog->limit_s * 1000);
}

static bool is_overdue(const struct watchdog *watchdog, uint64_t began_ns) {
    return (clock_unpaused_ns() - began_ns) / NS_PER_MS >= limit_ms(watchdog);
}

/* A restart would meet the same file, and hang before it was ready. */
static void report_hang(struct watchdog *watchdog, const struct longest_run *run) {
    struct error *hang = &watchdog->hang;
    const struct entry *loading = watchdog->registry->loader.entry;
    bool is_warming = run->is_loading && loading && source_is(&loading->source, run->model, NULL);
    if (run->is_decode)
        error_set(hang, ST_MODEL_HUNG,
                  "an item for the model %s has been decoding for more than %g s; if that does not "
                  "end, restart the daemon, or raise --hang-timeout-s",
                  run->model, watchdog->limit_s);
    else
        error_set(hang, ST_MODEL_HUNG,
                  "the model %s has been in one run%s for more than %g s; %srestart the daemon, or "
                  "raise --hang-timeout-s",
                  run->model, is_warming ? " of its warm-up" : "", watchdog->limit_s,
                  is_warming ? "replace its file and " : "");
    log_error("saccade: %s", hang->message);
    watchdog->on_hang(watchdog->context, hang);
}

/* Outside a run it may be a stalled file system, which a restart would not cure, and what is loaded
 * still serves. */
static void watch_loader(struct watchdog *watchdog) {
    const struct loader *loader = &watchdog->registry->loader;
    if (!loader->entry || watchdog->late_load_ns == loader->began_ns ||
        !is_overdue(watchdog, loader->began_ns))
        return;
    watchdog->late_load_ns = loader->began_ns;
    log_warning("saccade: %s has been loading for more than %g s, and no other model can be loaded "
                "or unloaded until it ends; check its file and file system",
                loader->model->name, watchdog->limit_s);
}

struct longest_run watchdog_longest_run(const struct watchdog *watchdog) {
    if (!watchdog->scheduler) return (struct longest_run){0};
    return scheduler_longest_run(watchdog->scheduler);
}

/* It keeps the unpaused clock going while there is work, and an idle daemon does not wake. */
static void on_timer(uv_timer_t *timer) {
    struct watchdog *watchdog = timer->data;
    const struct registry *registry = watchdog->registry;
    struct longest_run run = watchdog_longest_run(watchdog);
    if (run.began_ns && is_overdue(watchdog, run.began_ns)) {
        if (!watchdog_sees_hang(watchdog)) report_hang(watchdog, &run);
    } else {
        if (watchdog_sees_hang(watchdog))
            log_warning("saccade: the long run has ended; healthy again");
        watchdog->hang.status = ST_OK;
        watch_loader(watchdog);
    }
    bool has_jobs = watchdog->scheduler && atomic_load(&watchdog->scheduler->queue.jobs);
    bool has_work = run.began_ns || has_jobs || registry->loader.background.is_busy ||
                    !TAILQ_EMPTY(&registry->waiters);
    /* A verification may follow the last reply, so it looks once more after a period of quiet. */
    if (has_work || watchdog->saw_work)
        uv_timer_start(timer, on_timer, has_work ? UNPAUSED_CLOCK_TICK_MS : limit_ms(watchdog), 0);
    watchdog->saw_work = has_work;
}

void watchdog_open(struct watchdog *watchdog, uv_loop_t *loop) {
    uv_timer_init(loop, &watchdog->timer);
    watchdog->timer.data = watchdog;
}

void watchdog_close(struct watchdog *watchdog) {
    if (watchdog->timer.data) uv_close((uv_handle_t *)&watchdog->timer, NULL);
}

void watchdog_arm(struct watchdog *watchdog) {
    watchdog->saw_work = true;
    timer_start_within(&watchdog->timer, on_timer, UNPAUSED_CLOCK_TICK_MS);
}
