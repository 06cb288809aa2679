#include "server/registry/model_ref.h"

#include <stddef.h>
#include <stdlib.h>

/* Memory comes free and networks recover, with no change to the file. */
enum { RETRY_AFTER_MS = 10000 };

/* A request that names no version gets the highest of the best rank. So it does not wait for a new
 * version, or for another try at a bad one, while an older one can serve. */
enum rank { RANK_DISABLED, RANK_FAILED, RANK_COMING, RANK_USABLE };

static enum rank rank_of(const struct entry *entry) {
    if (entry->model) return RANK_USABLE;
    if (entry->is_disabled || entry->is_gone) return RANK_DISABLED;
    if (entry_has_failed(entry)) return entry_is_pending(entry) ? RANK_COMING : RANK_FAILED;
    return entry->is_new ? RANK_COMING : RANK_USABLE;
}

static bool is_better(const struct entry *entry, const struct entry *best) {
    if (!best || rank_of(entry) != rank_of(best)) return !best || rank_of(entry) > rank_of(best);
    return strtoull(entry->source.version, NULL, 10) > strtoull(best->source.version, NULL, 10);
}

/* Those that failed count too: the request may have been meant for one. */
static enum status find_only_name(const struct registry *registry, const char **name,
                                  struct error *error) {
    for (EACH_ENTRY(entry, &registry->table)) {
        if (*name && !source_is(&entry->source, *name, NULL))
            return FAIL(error, ST_BAD_PARAMETER,
                        "there are several models; choose one with the parameter model (GET "
                        "/models lists them)");
        *name = entry->source.name;
    }
    if (*name) return ST_OK;
    return FAIL(error, ST_UNKNOWN_MODEL, "there is no model at all; put one in the served folder");
}

enum status model_ref_find(const struct registry *registry, const char *name, const char *version,
                           struct entry **found, struct error *error) {
    struct entry *named = NULL;
    *found = NULL;
    if (!name) TRY(find_only_name(registry, &name, error));
    for (EACH_ENTRY(entry, &registry->table)) {
        if (!source_is(&entry->source, name, NULL)) continue;
        if (is_better(entry, named)) named = entry;
        if (version && source_is(&entry->source, name, version)) *found = entry;
    }
    if (!named)
        return FAIL(error, ST_UNKNOWN_MODEL, "there is no model '%.256s'; GET /models lists them",
                    name);
    if (!version) *found = named;
    if (*found) return ST_OK;
    return FAIL(error, ST_UNKNOWN_MODEL, "the model has no version '%.64s'; it has version %s",
                version, named->source.version);
}

static enum status check_loadable(const struct registry *registry, const struct entry *entry,
                                  struct error *error) {
    if (entry->is_disabled)
        return FAIL(error, ST_UNKNOWN_MODEL,
                    "the model has been unloaded; POST /models/load brings it back");
    if (entry->is_gone) return FAIL(error, ST_UNKNOWN_MODEL, "the model's file has been removed");
    if (!entry_has_failed(entry) || entry_is_pending(entry)) return ST_OK;
    bool retries = table_loads_on_demand(&registry->table) && entry->source.problem.status == ST_OK;
    if (retries && uv_now(registry->table.loop) - entry->failed_ms >= RETRY_AFTER_MS) return ST_OK;
    enum status cause = entry->failure.status;
    bool may_pass = retries && (cause == ST_OUT_OF_MEMORY || cause == ST_DEVICE_FULL);
    enum status status = may_pass ? cause : ST_UNKNOWN_MODEL;
    return FAIL(error, status, "the model could not be loaded: %s", entry->failure.message);
}

/* With ST_OK and no ref->model, the entry has been put up for loading. */
static enum status try_acquire(struct registry *registry, struct model_ref *ref,
                               struct entry *entry, struct error *error) {
    if (entry->model) {
        ref->model = entry->model;
        model_hold(registry, ref->model);
        return ST_OK;
    }
    TRY(check_loadable(registry, entry, error));
    entry->is_awaited = true;
    if (!entry->is_loading) entry->is_due = true;
    return ST_OK;
}

/* It is looked up anew, so that it falls to the next version if the highest fails. */
static bool is_over(struct registry *registry, struct waiter *waiter, struct error *outcome) {
    struct model_ref *ref =
        (struct model_ref *)((char *)waiter - offsetof(struct model_ref, waiter));
    struct entry *entry;
    return model_ref_find(registry, waiter->name, waiter_version(waiter), &entry, outcome) !=
               ST_OK ||
           try_acquire(registry, ref, entry, outcome) != ST_OK || ref->model;
}

enum status model_ref_acquire(struct registry *registry, struct model_ref *ref, const char *name,
                              const char *version, struct error *error) {
    struct entry *entry;
    TRY(model_ref_find(registry, name, version, &entry, error));
    TRY(try_acquire(registry, ref, entry, error));
    if (ref->model) return ST_OK;
    ref->waiter = (struct waiter){is_over, ref->on_settled, ref->context, "loading"};
    waiter_begin(registry, &ref->waiter, entry->source.name, version);
    return ST_OK;
}

void model_ref_release(struct registry *registry, struct model_ref *ref) {
    waiter_cancel(registry, &ref->waiter);
    if (ref->model) model_release(registry, ref->model);
    ref->model = NULL;
}

void model_hold(struct registry *registry, struct model *model) {
    model->references.count++;
    registry->hooks->on_work(registry->context);
}

void model_release(struct registry *registry, struct model *model) {
    if (--model->references.count) return;
    model->references.idle_since_ms = uv_now(registry->table.loop);
    registry_advance_within(
        registry, model->references.is_retired ? 0 : table_idle_limit_ms(&registry->table));
}
