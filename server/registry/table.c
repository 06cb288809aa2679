#include "server/registry/table.h"

#include "runtime/log/log.h"

#include <math.h>
#include <stdlib.h>

enum status entry_explain(const struct entry *entry, struct error *error) {
    const struct source *source = &entry->source;
    *error = entry->failure;
    if (error->status != ST_BAD_SETTING)
        error_prefix(error, "cannot load %s: ", source->path ? source->path : source->name);
    return error->status;
}

const char *entry_state(const struct entry *entry) {
    if (entry->model) return entry_is_pending(entry) ? "reloading" : "ready";
    if (entry->is_disabled) return "disabled";
    if (entry_is_pending(entry)) return "loading";
    return entry_has_failed(entry) ? "failed" : "unloaded";
}

static void destroy(struct entry *entry) {
    model_destroy(entry->model);
    free(entry->source.path);
    buffer_free(&entry->notes);
    free(entry);
}

void table_dispose(struct model_table *table) {
    for (struct entry *entry = TAILQ_FIRST(&table->entries), *next; entry; entry = next) {
        next = TAILQ_NEXT(entry, link);
        destroy(entry);
    }
    for (struct model *model = LIST_FIRST(&table->retired), *next; model; model = next) {
        next = LIST_NEXT(model, references.among_retired);
        model_destroy(model);
    }
}

bool table_loads_on_demand(const struct model_table *table) {
    return table->settings->lazy || table_idle_limit_ms(table) != UINT64_MAX;
}

uint64_t table_idle_limit_ms(const struct model_table *table) {
    double limit_s = table->settings->idle_unload_s;
    return isnan(limit_s) ? UINT64_MAX : (uint64_t)(limit_s * 1000);
}

struct entry *table_add(struct model_table *table, struct entry *previous) {
    struct entry *entry = calloc(1, sizeof *entry);
    if (entry && previous) TAILQ_INSERT_AFTER(&table->entries, previous, entry, link);
    if (entry && !previous) TAILQ_INSERT_HEAD(&table->entries, entry, link);
    return entry;
}

void table_install(struct model_table *table, struct entry *entry, struct model *model) {
    table_retire(table, entry, NULL);
    entry->model = model;
    model->references.idle_since_ms = uv_now(table->loop);
    table->counts.loads++;
    table->counts.loaded++;
}

void table_retire(struct model_table *table, struct entry *entry, const char *reason) {
    struct model *model = entry->model;
    if (!model) return;
    if (reason) model_note(model, "unloaded, since %s", reason);
    entry->model = NULL;
    table->counts.loaded--;
    model->references.is_retired = true;
    LIST_INSERT_HEAD(&table->retired, model, references.among_retired);
}

/* A model whose files have gone bad stays, as it could not be loaded again. */
uint64_t table_retire_idle(struct model_table *table) {
    uint64_t limit_ms = table_idle_limit_ms(table);
    uint64_t next_ms = UINT64_MAX;
    if (limit_ms == UINT64_MAX) return next_ms;
    for (EACH_ENTRY(entry, table)) {
        const struct model *model = entry->model;
        if (!model || model->references.count || entry_is_pending(entry) || entry_has_failed(entry))
            continue;
        uint64_t idle_ms = uv_now(table->loop) - model->references.idle_since_ms;
        if (idle_ms >= limit_ms)
            table_retire(table, entry, "it was unused for --idle-unload-s");
        else if (limit_ms - idle_ms < next_ms)
            next_ms = limit_ms - idle_ms;
    }
    return next_ms;
}

void table_fail(struct model_table *table, struct entry *entry, const struct error *cause) {
    bool was_logged = entry->reported_stamp == entry->source.stamp &&
                      entry->failure.status == cause->status &&
                      strcmp(entry->failure.message, cause->message) == 0;
    entry->failure = *cause;
    entry->failed_ms = uv_now(table->loop);
    entry->reported_stamp = entry->source.stamp;
    entry->is_new = false;
    table->counts.failed_loads++;
    struct error explained;
    entry_explain(entry, &explained);
    bool ends_start =
        !table->has_started && (table->start_needs_all || cause->status == ST_DEVICE_LOST);
    if (ends_start && table->start_failure.status == ST_OK) table->start_failure = explained;
    if (ends_start || was_logged || table->keeps_notes) return;
    if (entry->model)
        log_error("saccade: %s; the model with digest %s still serves", explained.message,
                  entry->model->digest);
    else
        log_error("saccade: %s", explained.message);
}

static bool has_successor_coming(const struct model_table *table, const struct entry *gone) {
    for (EACH_ENTRY(entry, table))
        if (entry->is_new && entry_is_pending(entry) &&
            source_is(&entry->source, gone->source.name, NULL))
            return true;
    return false;
}

/* A version that a policy has dropped for a faulty one serves until another can. */
static bool is_fallback(const struct model_table *table, const struct entry *gone) {
    bool is_needed = false;
    if (!gone->is_passed_over || !gone->model) return false;
    for (EACH_ENTRY(entry, table)) {
        if (entry->is_gone || !source_is(&entry->source, gone->source.name, NULL)) continue;
        if (entry->model) return false;
        is_needed = is_needed || entry_has_failed(entry) || entry_is_pending(entry);
    }
    return is_needed;
}

void table_sweep(struct model_table *table) {
    table->counts.failing = table->counts.usable = 0;
    TAILQ_HEAD(, entry) removed = TAILQ_HEAD_INITIALIZER(removed);
    for (struct entry *entry = TAILQ_FIRST(&table->entries), *next; entry; entry = next) {
        next = TAILQ_NEXT(entry, link);
        if (!entry->is_gone || entry->is_loading || has_successor_coming(table, entry) ||
            is_fallback(table, entry)) {
            table->counts.failing += entry_has_failed(entry);
            table->counts.usable +=
                entry->model || (!entry_has_failed(entry) && !entry->is_disabled);
            continue;
        }
        table_retire(table, entry,
                     entry->is_passed_over ? "its version_policy leaves it out"
                                           : "its file is gone");
        TAILQ_REMOVE(&table->entries, entry, link);
        TAILQ_INSERT_TAIL(&removed, entry, link);
    }
    for (struct entry *entry = TAILQ_FIRST(&removed), *next; entry; entry = next) {
        next = TAILQ_NEXT(entry, link);
        destroy(entry);
    }
}
