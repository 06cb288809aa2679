#include "server/registry/registry.h"

#include "runtime/log/log.h"
#include "server/service.h"

#include <math.h>
#include <stdlib.h>

static void on_timer(uv_timer_t *timer) {
    registry_advance(timer->data);
}

void registry_open(struct service *service, uv_loop_t *loop) {
    struct registry *registry = &service->registry;
    TAILQ_INIT(&registry->entries);
    uv_timer_init(loop, &registry->timer);
    registry->timer.data = service;
    registry->is_open = true;
}

void registry_close(struct registry *registry) {
    if (registry->is_open) uv_close((uv_handle_t *)&registry->timer, NULL);
    registry->is_open = false;
}

static void destroy(struct entry *entry) {
    model_destroy(entry->model);
    free(entry->source.path);
    buffer_free(&entry->notes);
    free(entry);
}

void registry_dispose(struct registry *registry) {
    for (struct entry *entry = TAILQ_FIRST(&registry->entries), *next; entry; entry = next) {
        next = TAILQ_NEXT(entry, link);
        destroy(entry);
    }
    for (struct model *model = LIST_FIRST(&registry->retired), *next; model; model = next) {
        next = LIST_NEXT(model, references.among_retired);
        model_destroy(model);
    }
}

void registry_advance_within(struct service *service, uint64_t delay_ms) {
    uv_timer_t *timer = &service->registry.timer;
    if (!service->registry.is_open || delay_ms == UINT64_MAX) return;
    if (!uv_is_active((uv_handle_t *)timer) || uv_timer_get_due_in(timer) > delay_ms)
        uv_timer_start(timer, on_timer, delay_ms, 0);
}

uint64_t registry_idle_limit_ms(const struct service *service) {
    double limit_s = service->settings->idle_unload_s;
    return service->is_daemon && !isnan(limit_s) ? (uint64_t)(limit_s * 1000) : UINT64_MAX;
}

bool registry_loads_on_demand(const struct service *service) {
    return service->is_daemon &&
           (service->settings->lazy || registry_idle_limit_ms(service) != UINT64_MAX);
}

struct entry *registry_add(struct registry *registry, struct entry *previous) {
    struct entry *entry = calloc(1, sizeof *entry);
    if (entry && previous) TAILQ_INSERT_AFTER(&registry->entries, previous, entry, link);
    if (entry && !previous) TAILQ_INSERT_HEAD(&registry->entries, entry, link);
    return entry;
}

void registry_retire(struct service *service, struct entry *entry, const char *reason) {
    struct model *model = entry->model;
    if (!model) return;
    if (reason) model_note(model, "unloaded, since %s", reason);
    entry->model = NULL;
    model->references.is_retired = true;
    LIST_INSERT_HEAD(&service->registry.retired, model, references.among_retired);
    registry_advance_within(service, 0);
}

enum status entry_explain(const struct entry *entry, struct error *error) {
    const struct source *source = &entry->source;
    *error = entry->failure;
    if (error->status != ST_BAD_SETTING)
        error_prefix(error, "cannot load %s: ", source->path ? source->path : source->name);
    return error->status;
}

void registry_fail(struct service *service, struct entry *entry, const struct error *cause) {
    bool is_news = entry->reported_stamp != entry->source.stamp ||
                   entry->failure.status != cause->status ||
                   strcmp(entry->failure.message, cause->message) != 0;
    entry->failure = *cause;
    entry->failed_ms = uv_now(service->registry.timer.loop);
    entry->reported_stamp = entry->source.stamp;
    entry->is_new = false;
    service->model_counts.failed_loads++;
    struct error explained;
    entry_explain(entry, &explained);
    if (service_fails_start(service, &explained) || !is_news || service->keeps_notes) return;
    if (entry->model)
        log_error("saccade: %s; the model with digest %s still serves", explained.message,
                  entry->model->digest);
    else
        log_error("saccade: %s", explained.message);
}

const char *entry_state(const struct entry *entry) {
    if (entry->model) return entry_is_pending(entry) ? "reloading" : "ready";
    if (entry->is_disabled) return "disabled";
    if (entry_is_pending(entry)) return "loading";
    return entry_has_failed(entry) ? "failed" : "unloaded";
}

static bool has_successor_coming(const struct registry *registry, const struct entry *gone) {
    for (EACH_ENTRY(entry, registry))
        if (entry->is_new && entry_is_pending(entry) &&
            source_is(&entry->source, gone->source.name, NULL))
            return true;
    return false;
}

/* A version that a policy has dropped for a faulty one serves until another can. */
static bool is_fallback(const struct registry *registry, const struct entry *gone) {
    bool is_needed = false;
    if (!gone->is_passed_over || !gone->model) return false;
    for (EACH_ENTRY(entry, registry)) {
        if (entry->is_gone || !source_is(&entry->source, gone->source.name, NULL)) continue;
        if (entry->model) return false;
        is_needed = is_needed || entry_has_failed(entry) || entry_is_pending(entry);
    }
    return is_needed;
}

static void sweep_gone(struct service *service) {
    struct registry *registry = &service->registry;
    for (struct entry *entry = TAILQ_FIRST(&registry->entries), *next; entry; entry = next) {
        next = TAILQ_NEXT(entry, link);
        if (!entry->is_gone || entry->is_loading || has_successor_coming(registry, entry) ||
            is_fallback(registry, entry))
            continue;
        registry_retire(service, entry,
                        entry->is_passed_over ? "its version_policy leaves it out"
                                              : "its file is gone");
        TAILQ_REMOVE(&registry->entries, entry, link);
        destroy(entry);
    }
}

/* A model whose files have gone bad stays, as it could not be loaded again. */
static void retire_idle(struct service *service) {
    uint64_t limit_ms = registry_idle_limit_ms(service);
    uint64_t now_ms = uv_now(service->registry.timer.loop);
    if (limit_ms == UINT64_MAX || service->state != SERVICE_READY) return;
    for (EACH_ENTRY(entry, &service->registry)) {
        const struct model *model = entry->model;
        if (!model || model->references.count || entry_is_pending(entry) || entry_has_failed(entry))
            continue;
        uint64_t idle_ms = now_ms - model->references.idle_since_ms;
        if (idle_ms >= limit_ms)
            registry_retire(service, entry, "it was unused for --idle-unload-s");
        else
            registry_advance_within(service, limit_ms - idle_ms);
    }
}

static void count(struct service *service) {
    int failing = 0;
    int usable = 0;
    for (EACH_ENTRY(entry, &service->registry)) {
        /* NOLINTNEXTLINE(clang-analyzer-unix.Malloc): it cannot follow TAILQ_REMOVE */
        failing += entry_has_failed(entry);
        usable += entry->model || (!entry_has_failed(entry) && !entry->is_disabled);
    }
    service->model_counts.failing = failing;
    if (service->scheduler) scheduler_expect_models(service->scheduler, usable);
}

void registry_advance(struct service *service) {
    if (!service->registry.is_open) return;
    sweep_gone(service);
    count(service);
    /* Before the loader is given more, so that the owner may use the scheduler. */
    service_notice_start(service);
    if (!service->registry.is_open) return;
    waiters_review(service);
    retire_idle(service);
    loader_advance(service);
    scanner_advance(service);
    service->on_progress(service->context);
}
