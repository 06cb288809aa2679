#include "server/monitoring/watchdog.h"

#include "runtime/log/log.h"
#include "runtime/os/clock.h"
#include "server/service.h"

static uint64_t limit_ms(const struct service *service) {
    return (uint64_t)(service->settings->hang_timeout_s * 1000);
}

static bool is_overdue(const struct service *service, uint64_t began_ns) {
    return (clock_unpaused_ns() - began_ns) / NS_PER_MS >= limit_ms(service);
}

/* A restart would meet the same file, and hang before it was ready. */
static void raise_alarm(struct service *service, const struct longest_run *run) {
    struct error *hang = &service->watchdog.hang;
    const struct model *loading = service->loader.entry ? service->loader.model : NULL;
    bool is_warming = run->is_loading && loading && strcmp(loading->name, run->model) == 0;
    if (run->is_decode)
        error_set(hang, ST_MODEL_HUNG,
                  "an item for the model %s has been decoding for more than %g s; if that does not "
                  "end, restart the daemon, or raise --hang-timeout-s",
                  run->model, service->settings->hang_timeout_s);
    else
        error_set(hang, ST_MODEL_HUNG,
                  "the model %s has been in one run%s for more than %g s; %srestart the daemon, or "
                  "raise --hang-timeout-s",
                  run->model, is_warming ? " of its warm-up" : "",
                  service->settings->hang_timeout_s, is_warming ? "replace its file and " : "");
    log_error("saccade: %s", hang->message);
    tasks_give_up(service, hang);
    registry_advance(service);
}

/* Outside a run it may be a stalled file system, which a restart would not cure, and what is loaded
 * still serves. */
static void watch_loader(struct service *service) {
    const struct loader *loader = &service->loader;
    if (!loader->entry || service->watchdog.late_load_ns == loader->began_ns ||
        !is_overdue(service, loader->began_ns))
        return;
    service->watchdog.late_load_ns = loader->began_ns;
    log_warning("saccade: %s has been loading for more than %g s, and no other model can be loaded "
                "or unloaded until it ends; check its file and file system",
                loader->model->name, service->settings->hang_timeout_s);
}

struct longest_run watchdog_longest_run(const struct service *service) {
    if (!service->scheduler) return (struct longest_run){0};
    return scheduler_longest_run(service->scheduler);
}

/* It keeps the unpaused clock going while there is work, and an idle daemon does not wake. */
static void on_timer(uv_timer_t *timer) {
    struct service *service = timer->data;
    struct watchdog *watchdog = &service->watchdog;
    struct longest_run run = watchdog_longest_run(service);
    if (run.began_ns && is_overdue(service, run.began_ns)) {
        if (watchdog->hang.status == ST_OK) raise_alarm(service, &run);
    } else {
        if (watchdog->hang.status != ST_OK)
            log_warning("saccade: the long run has ended; healthy again");
        watchdog->hang.status = ST_OK;
        watch_loader(service);
    }
    bool has_work = run.began_ns || service->tasks.count || service->loader.background.is_busy ||
                    !TAILQ_EMPTY(&service->waiters.list);
    /* A verification may follow the last reply, so it looks once more after a period of quiet. */
    if (has_work || watchdog->saw_work)
        uv_timer_start(timer, on_timer, has_work ? UNPAUSED_CLOCK_TICK_MS : limit_ms(service), 0);
    watchdog->saw_work = has_work;
}

void watchdog_open(struct service *service, uv_loop_t *loop) {
    uv_timer_init(loop, &service->watchdog.timer);
    service->watchdog.timer.data = service;
}

void watchdog_close(struct watchdog *watchdog) {
    if (watchdog->timer.data) uv_close((uv_handle_t *)&watchdog->timer, NULL);
}

void watchdog_arm(struct service *service) {
    uv_timer_t *timer = &service->watchdog.timer;
    service->watchdog.saw_work = true;
    if (!uv_is_active((uv_handle_t *)timer) || uv_timer_get_due_in(timer) > UNPAUSED_CLOCK_TICK_MS)
        uv_timer_start(timer, on_timer, UNPAUSED_CLOCK_TICK_MS, 0);
}
