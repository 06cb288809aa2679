#include "server/registry/loader.h"

#include "runtime/os/clock.h"

/* These four run on the background task's thread. */

static void open_backend(void *argument) {
    struct loader *loader = argument;
    loader->outcome.status = loader->backend->open(loader->context, &loader->outcome);
}

static void settle(struct loader *loader) {
    struct error error;
    if (loader->settles && loader->outcome.status != ST_DEVICE_LOST &&
        loader->backend->settle(loader->context, &error) != ST_OK)
        loader->outcome = error;
}

static void load(void *argument) {
    struct loader *loader = argument;
    const struct model_backend *backend = loader->backend;
    struct error error;
    loader->is_unchanged =
        loader->compares &&
        backend->has_fingerprint(loader->context, loader->model->path, loader->fingerprint);
    if (!loader->is_unchanged && backend->load(loader->context, loader->model, &error) != ST_OK)
        loader->outcome = error;
    settle(loader);
}

static void unload(void *argument) {
    struct loader *loader = argument;
    loader->backend->unload(loader->context, loader->model);
    settle(loader);
}

void loader_open_backend(struct loader *loader) {
    background_task_begin(&loader->background, open_backend, loader);
}

static void begin(struct loader *loader, background_fn *work, struct model *model, bool settles) {
    loader->model = model;
    loader->settles = settles;
    loader->outcome.status = ST_OK;
    loader->began_ns = clock_unpaused_ns();
    background_task_begin(&loader->background, work, loader);
}

bool loader_load(struct loader *loader, struct entry *entry, bool settles) {
    const struct source *source = &entry->source;
    struct model *model = model_create(source->path, source->name, source->version);
    if (!model) {
        table_fail(loader->table, entry, &(struct error){ST_OUT_OF_MEMORY, "there is no memory"});
        return false;
    }
    model->keeps_notes = loader->table->keeps_notes;
    entry->is_loading = true;
    loader->entry = entry;
    loader->compares = entry->model != NULL;
    loader->fingerprint = entry->model ? entry->model->fingerprint : 0;
    begin(loader, load, model, settles);
    return true;
}

void loader_unload(struct loader *loader, struct model *model, bool settles) {
    LIST_REMOVE(model, references.among_retired);
    begin(loader, unload, model, settles);
}

static void log_load(const struct loader *loader, const struct model *old) {
    double took_s = (double)(clock_unpaused_ns() - loader->began_ns) / NS_PER_S;
    model_note(loader->model, "loaded in %.2f s, with digest %s%s%s", took_s, loader->model->digest,
               old ? ", in place of " : "", old ? old->digest : "");
}

static void finish_load(struct loader *loader, struct entry *entry) {
    struct model_table *table = loader->table;
    entry->is_loading = entry->is_new = false;
    if (!entry->is_due) entry->is_awaited = false;
    /* A scan may have found a problem meanwhile, which then stands. */
    bool is_current = entry->source.problem.status == ST_OK && !entry->is_disabled;
    if (loader->outcome.status != ST_OK) {
        buffer_free(&entry->notes);
        entry->notes = buffer_take(&loader->model->notes);
        if (is_current) table_fail(table, entry, &loader->outcome);
    } else if (is_current) {
        entry->failure.status = ST_OK;
    }
    if (loader->outcome.status == ST_DEVICE_LOST) return; /* which leaves it loaded */
    if (loader->outcome.status != ST_OK || loader->is_unchanged) {
        model_destroy(loader->model);
        return;
    }
    if (table->has_started) log_load(loader, entry->model);
    table_install(table, entry, loader->model);
    if (entry->is_disabled) table_retire(table, entry, "a request asked for that");
}

void loader_finish(struct loader *loader) {
    if (loader->entry) {
        finish_load(loader, loader->entry);
    } else {
        loader->table->counts.unloads++;
        model_destroy(loader->model);
    }
    loader->entry = NULL;
    loader->model = NULL;
}
