#include "server/monitoring/watchdog.h"

#include "runtime/log/log.h"
#include "runtime/os/clock.h"
#include "server/service.h"

enum { RECOVERY_POLL_MS = 100 };

static uint64_t limit_ms(const struct service *service) {
    return (uint64_t)(service->settings->hang_timeout_s * 1000);
}

/* A restart would meet the same file, and hang before it was ready. */
static void raise_alarm(struct service *service, const struct longest_run *run) {
    struct error *hang = &service->watchdog.hang;
    const struct model *loading = service->loader.entry ? service->loader.model : NULL;
    bool is_warming = run->is_loading && loading && strcmp(loading->name, run->model) == 0;
    error_set(hang, ST_MODEL_HUNG,
              "the model %s has been in one run%s for more than %g s; %srestart the daemon, or "
              "raise --hang-timeout-s",
              run->model, is_warming ? " of its warm-up" : "", service->settings->hang_timeout_s,
              is_warming ? "replace its file and " : "");
    log_error("saccade: %s", hang->message);
    tasks_give_up(service, hang);
    registry_advance(service);
}

/* Outside a run it may be a stalled file system, which a restart would not cure, and what is loaded
 * still serves. Returns how soon to look again. */
static uint64_t watch_loader(struct service *service) {
    const struct loader *loader = &service->loader;
    uint64_t took_ms = (clock_now_ns() - loader->began_ns) / NS_PER_MS;
    if (!loader->entry || service->watchdog.late_load_ns == loader->began_ns) return UINT64_MAX;
    if (took_ms < limit_ms(service)) return limit_ms(service) - took_ms;
    service->watchdog.late_load_ns = loader->began_ns;
    log_warning("saccade: %s has been loading for more than %g s, and no other model can be loaded "
                "or unloaded until it ends; check its file and file system",
                loader->model->name, service->settings->hang_timeout_s);
    return UINT64_MAX;
}

struct longest_run watchdog_longest_run(const struct service *service) {
    if (!service->scheduler) return (struct longest_run){0};
    return scheduler_longest_run(service->scheduler);
}

/* It wakes when the longest run would be too long, and so hardly ever. */
static void on_timer(uv_timer_t *timer) {
    struct service *service = timer->data;
    struct error *hang = &service->watchdog.hang;
    struct longest_run run = watchdog_longest_run(service);
    uint64_t run_ms = run.began_ns ? (clock_now_ns() - run.began_ns) / NS_PER_MS : 0;
    if (run_ms >= limit_ms(service)) {
        uv_timer_start(timer, on_timer, RECOVERY_POLL_MS, 0);
        if (hang->status == ST_OK) raise_alarm(service, &run);
        return;
    }
    if (hang->status != ST_OK) log_warning("saccade: the long run has ended; healthy again");
    hang->status = ST_OK;
    uint64_t run_left_ms = limit_ms(service) - run_ms;
    uint64_t load_left_ms = watch_loader(service);
    /* A verification may follow the last reply, so the watch ends only after a whole period of
     * quiet. */
    if (run.began_ns || service->tasks.count || service->loader.background.is_busy ||
        service->watchdog.saw_work)
        uv_timer_start(timer, on_timer, load_left_ms < run_left_ms ? load_left_ms : run_left_ms, 0);
    service->watchdog.saw_work = service->tasks.count;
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
    if (!uv_is_active((uv_handle_t *)timer)) uv_timer_start(timer, on_timer, limit_ms(service), 0);
}
