#include "server/registry/scanner.h"

#include "runtime/log/log.h"
#include "server/registry/builtin_fallback.h"
#include "server/registry/reconcile.h"
#include "server/service.h"

/* stat is polled, since inotify does not see what other machines write. Some file systems keep
 * times in whole seconds, so two polls that are closer could miss a write between them. */
enum { POLL_MS = 1000 };

static void on_poll_due(uv_timer_t *timer) {
    struct service *service = timer->data;
    service->scanner.pending.poll = service->scanner.pending.any = true;
    scanner_advance(service);
}

enum status scanner_open(struct service *service, uv_loop_t *loop, struct error *error) {
    struct scanner *scanner = &service->scanner;
    TRY(background_task_open(&scanner->background, loop, "saccade-scan", error));
    uv_timer_init(loop, &scanner->timer);
    scanner->timer.data = service;
    scanner->serves_builtin =
        service->is_daemon && service->settings->builtin_if_empty && service->settings->path_count;
    scanner->pending =
        (struct scan_reasons){true, true, service->is_daemon && service->settings->watch};
    return ST_OK;
}

void scanner_close(struct scanner *scanner) {
    if (scanner->background.is_open) uv_close((uv_handle_t *)&scanner->timer, NULL);
    background_task_close(&scanner->background);
    catalog_dispose(&scanner->latest);
    buffer_free(&scanner->stamps);
    buffer_free(&scanner->remarks);
}

/* On the background task's thread. */
static void scan(void *context) {
    struct service *service = context;
    struct scanner *scanner = &service->scanner;
    const struct settings *settings = service->settings;
    scanner->serves_builtin =
        scanner->serves_builtin && builtin_fallback_scan(settings, &scanner->fresh);
    if (scanner->serves_builtin ||
        catalog_scan(settings->paths, settings->path_count, scanner->empty_paths, &scanner->fresh,
                     &scanner->fresh_outcome) == ST_OK)
        scanner->fresh_outcome = (struct error){ST_OK};
    catalog_rename(&scanner->fresh, settings->model_name);
}

static void take_result(struct service *service) {
    struct scanner *scanner = &service->scanner;
    const struct error *outcome = &scanner->fresh_outcome;
    bool is_news = scanner->running.reload || outcome->status != scanner->outcome.status;
    if (outcome->status != ST_OK && is_news && service->has_started)
        log_error("saccade: no model is reloaded, since %s", outcome->message);
    scanner->outcome = *outcome;
    catalog_dispose(&scanner->latest);
    scanner->latest = scanner->fresh;
    scanner->finished = scanner->begun;
}

static enum status apply(struct service *service, struct error *error) {
    struct scanner *scanner = &service->scanner;
    const struct catalog *catalog = &scanner->latest;
    *error = scanner->outcome;
    TRY(error->status);
    for (int i = 0; !service->has_started && i < catalog->count; i++) {
        *error = catalog->sources[i].problem;
        if (error->status == ST_BAD_SETTING) return ST_BAD_SETTING;
    }
    catalog_report(&scanner->latest, &scanner->remarks);
    if (scanner->running.reload) return reconcile(service, catalog, &(struct scope){0}, error);
    if (!scanner->running.poll) return ST_OK;
    return reconcile(service, catalog, &(struct scope){.earlier_stamps = &scanner->stamps}, error);
}

static void on_scanned(void *context) {
    struct service *service = context;
    struct scanner *scanner = &service->scanner;
    struct error error;
    take_result(service);
    enum status status = service->is_stopping ? ST_OK : apply(service, &error);
    if (status != ST_OK && !service->has_started) service->start_failure = error;
    if (status == ST_OK && scanner->running.reload && service->has_started)
        scanner->is_summary_pending = true;
    if (scanner->running.poll) {
        scanner->stamps.size = 0;
        for (int i = 0; i < scanner->latest.count; i++)
            buffer_append(&scanner->stamps, &scanner->latest.sources[i].stamp, sizeof(uint64_t));
        uv_timer_start(&scanner->timer, on_poll_due, POLL_MS, 0);
    }
    registry_advance(service);
}

static void summarise(struct service *service) {
    int loaded = 0;
    for (EACH_ENTRY(entry, &service->registry)) loaded += entry->model != NULL;
    log_line("saccade: reload finished: %d loaded, %d failing", loaded,
             service->model_counts.failing);
    service->scanner.is_summary_pending = false;
}

/* An empty folder is no mistake where models can arrive by themselves. */
static enum empty_path_policy policy_at_start(const struct service *service) {
    const struct settings *settings = service->settings;
    bool expects_more = service->is_daemon && (settings->watch || settings->allow_control);
    return expects_more && !settings->strict ? UNREADABLE_PATHS_FAIL : EMPTY_PATHS_FAIL;
}

void scanner_advance(struct service *service) {
    struct scanner *scanner = &service->scanner;
    if (scanner->background.is_busy || !service->scheduler || service->is_stopping) return;
    if (scanner->is_summary_pending && !scanner->pending.reload && !loader_has_loads(service))
        summarise(service);
    /* The start is judged on the files that its own scan found. */
    if (!scanner->pending.any || (scanner->begun && !service->has_started)) return;
    scanner->running = scanner->pending;
    scanner->pending = (struct scan_reasons){0};
    scanner->empty_paths = scanner->begun++ ? EMPTY_PATHS_PASS : policy_at_start(service);
    background_task_begin(&scanner->background, scan, on_scanned, service);
}

uint64_t scanner_request(struct service *service) {
    service->scanner.pending.any = true;
    registry_advance_within(service, 0);
    return service->scanner.begun + 1;
}

void scanner_reload(struct service *service) {
    service->scanner.pending.reload = true;
    scanner_request(service);
}

enum status scanner_apply_to(struct service *service, const char *name, const char *version,
                             struct error *error) {
    const struct scanner *scanner = &service->scanner;
    if (scanner->outcome.status != ST_OK)
        return FAIL(error, ST_BAD_MODEL, "%s", scanner->outcome.message);
    registry_advance_within(service, 0);
    return reconcile(service, &scanner->latest, &(struct scope){name, version}, error);
}
