#include "server/registry/loader.h"

#include "model/repository/files.h"
#include "runtime/os/clock.h"
#include "server/service.h"

/* These two run on the background task's thread. */

static void load(void *context) {
    struct service *service = context;
    struct loader *loader = &service->loader;
    struct scheduler *scheduler = service->scheduler;
    struct error error;
    size_t max_memory = pool_usage(service->config.pool).limit_bytes;
    loader->is_unchanged =
        loader->compares &&
        files_have_fingerprint(loader->model->path, max_memory, loader->fingerprint);
    if (!loader->is_unchanged && models_load(scheduler, loader->model, &error) != ST_OK)
        loader->outcome = error;
    if (loader->settles && loader->outcome.status != ST_DEVICE_LOST &&
        models_settle(scheduler, &error) != ST_OK)
        loader->outcome = error;
}

static void unload(void *context) {
    struct service *service = context;
    struct loader *loader = &service->loader;
    struct scheduler *scheduler = service->scheduler;
    struct error error;
    models_unload(scheduler, loader->model);
    if (loader->settles && models_settle(scheduler, &error) != ST_OK) loader->outcome = error;
}

static void finish(struct service *service) {
    struct loader *loader = &service->loader;
    loader->entry = NULL;
    loader->model = NULL;
    if (loader->outcome.status == ST_DEVICE_LOST && service->has_started)
        service_lose_gpu(service, &loader->outcome);
    registry_advance(service);
}

static void announce(const struct loader *loader, const struct model *old) {
    double took_s = (double)(clock_unpaused_ns() - loader->began_ns) / NS_PER_S;
    model_note(loader->model, "loaded in %.2f s, with digest %s%s%s", took_s, loader->model->digest,
               old ? ", in place of " : "", old ? old->digest : "");
}

static void install(struct service *service, struct entry *entry, struct model *model) {
    service->model_counts.loads++;
    if (service->has_started) announce(&service->loader, entry->model);
    registry_retire(service, entry, NULL);
    entry->model = model;
    model->references.idle_since_ms = uv_now(service->registry.timer.loop);
    if (entry->is_disabled) registry_retire(service, entry, "a request asked for that");
}

static void on_loaded(void *context) {
    struct service *service = context;
    struct loader *loader = &service->loader;
    struct entry *entry = loader->entry;
    entry->is_loading = entry->is_new = false;
    if (!entry->is_due) entry->is_awaited = false;
    /* A scan may have found a problem meanwhile, which then stands. */
    bool is_current = entry->source.problem.status == ST_OK && !entry->is_disabled;
    if (loader->outcome.status != ST_OK) {
        buffer_free(&entry->notes);
        entry->notes = buffer_take(&loader->model->notes);
        if (is_current) registry_fail(service, entry, &loader->outcome);
    } else if (is_current) {
        entry->failure.status = ST_OK;
    }
    if (loader->outcome.status == ST_OK && !loader->is_unchanged)
        install(service, entry, loader->model);
    else if (loader->outcome.status != ST_DEVICE_LOST) /* which leaves it loaded, until the exit */
        model_destroy(loader->model);
    finish(service);
}

static void on_unloaded(void *context) {
    struct service *service = context;
    service->model_counts.unloads++;
    model_destroy(service->loader.model);
    finish(service);
}

static void begin(struct service *service, background_fn *work, background_fn *done) {
    service->loader.outcome.status = ST_OK;
    service->loader.began_ns = clock_unpaused_ns();
    background_task_begin(&service->loader.background, work, done, service);
    watchdog_arm(service);
}

/* A drain loads only what a request waits for. */
static struct entry *next_load(const struct service *service) {
    struct entry *first = NULL;
    if (service->start_failure.status != ST_OK) return NULL;
    for (EACH_ENTRY(entry, &service->registry)) {
        if (!entry->is_due) continue;
        if (entry->is_awaited) return entry;
        if (!first && service->state != SERVICE_DRAINING) first = entry;
    }
    return first;
}

static void begin_load(struct service *service, struct entry *entry) {
    struct loader *loader = &service->loader;
    const struct source *source = &entry->source;
    entry->is_due = false;
    loader->model = model_create(source->path, source->name, source->version);
    if (!loader->model) {
        registry_fail(service, entry, &(struct error){ST_OUT_OF_MEMORY, "there is no memory"});
        registry_advance_within(service, 0);
        return;
    }
    loader->model->keeps_notes = service->keeps_notes;
    loader->entry = entry;
    entry->is_loading = true;
    loader->compares = entry->model != NULL;
    loader->fingerprint = entry->model ? entry->model->fingerprint : 0;
    loader->settles = service->has_started || !next_load(service);
    begin(service, load, on_loaded);
}

static struct model *next_unload(const struct service *service) {
    struct model *model = LIST_FIRST(&service->registry.retired);
    while (model && model->references.count) model = LIST_NEXT(model, references.among_retired);
    return model;
}

void loader_advance(struct service *service) {
    struct loader *loader = &service->loader;
    if (loader->background.is_busy || service->has_lost_gpu) return;
    /* Unloads first: they make room. */
    struct entry *entry;
    if ((loader->model = next_unload(service))) {
        LIST_REMOVE(loader->model, references.among_retired);
        loader->settles = !service->is_stopping;
        begin(service, unload, on_unloaded);
    } else if (!service->is_stopping && (entry = next_load(service))) {
        begin_load(service, entry);
    }
}

bool loader_has_loads(const struct service *service) {
    return service->loader.entry || next_load(service);
}
