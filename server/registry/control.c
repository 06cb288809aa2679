#include "server/registry/control.h"

#include "server/registry/model_ref.h"

#include <stddef.h>

enum status control_check_allowed(const struct registry *registry, struct error *error) {
    if (registry->table.settings->allow_control) return ST_OK;
    return FAIL(error, ST_CONTROL_NOT_ALLOWED,
                "requests may not load or unload models; start the daemon with --allow-control");
}

static enum status admit(const struct registry *registry, struct error *error) {
    TRY(control_check_allowed(registry, error));
    return registry->hooks->check_ready(registry->context, error);
}

static enum status begin_load(struct registry *registry, const char *name, const char *version,
                              struct error *error) {
    struct entry *found;
    registry_advance_within(registry, 0);
    TRY(scanner_apply_to(&registry->scanner, name, version, error));
    TRY(model_ref_find(registry, name, version, &found, error));
    for (EACH_ENTRY(entry, &registry->table)) {
        if (!source_is(&entry->source, name, version) || entry->is_gone) continue;
        entry->is_disabled = false;
        if (entry->source.problem.status == ST_OK)
            entry->is_due = entry->is_awaited = true;
        else if (!entry_has_failed(entry))
            table_fail(&registry->table, entry, &entry->source.problem);
    }
    return ST_OK;
}

static bool is_loaded(struct registry *registry, struct waiter *waiter, struct error *outcome) {
    struct control_request *request =
        (struct control_request *)((char *)waiter - offsetof(struct control_request, waiter));
    const char *version = waiter_version(waiter);
    if (registry->scanner.finished < request->scan) return false;
    if (!request->has_begun && begin_load(registry, waiter->name, version, outcome) != ST_OK)
        return true;
    request->has_begun = true;
    const struct entry *failed = NULL;
    bool is_served = false;
    for (EACH_ENTRY(entry, &registry->table)) {
        if (!source_is(&entry->source, waiter->name, version) || entry->is_gone) continue;
        if (entry_is_pending(entry)) return false;
        if (entry_has_failed(entry)) failed = entry;
        if (!entry->is_disabled) is_served = true;
    }
    if (failed) {
        entry_explain(failed, outcome);
        if (outcome->status == ST_BAD_SETTING) outcome->status = ST_BAD_MODEL;
    } else if (!is_served) {
        error_set(outcome, ST_UNKNOWN_MODEL,
                  "the model has been removed, or unloaded by another request");
    }
    return true;
}

enum status control_load(struct registry *registry, struct control_request *request,
                         const char *name, const char *version, struct error *error) {
    struct entry *none;
    TRY(admit(registry, error));
    if (strlen(name) >= MODEL_NAME_BYTES || (version && strlen(version) >= MODEL_VERSION_BYTES))
        return model_ref_find(registry, name, version, &none, error);
    registry->scanner.pending.lookup = true;
    request->scan = registry->scanner.begun + 1;
    request->waiter = (struct waiter){is_loaded, request->on_done, request->context, "loading"};
    waiter_begin(registry, &request->waiter, name, version);
    return ST_OK;
}

static bool is_named(const struct model *model, const struct waiter *waiter) {
    return model && strcmp(model->name, waiter->name) == 0 &&
           (!waiter->has_version || strcmp(model->version, waiter->version) == 0);
}

static bool is_unloaded(struct registry *registry, struct waiter *waiter, struct error *outcome) {
    (void)outcome;
    for (EACH_RETIRED(model, &registry->table))
        if (is_named(model, waiter)) return false;
    return !is_named(registry->loader.model, waiter);
}

enum status control_unload(struct registry *registry, struct control_request *request,
                           const char *name, const char *version, struct error *error) {
    struct entry *found;
    TRY(admit(registry, error));
    TRY(model_ref_find(registry, name, version, &found, error));
    for (EACH_ENTRY(entry, &registry->table)) {
        if (!source_is(&entry->source, name, version)) continue;
        table_retire(&registry->table, entry, "a request asked for that");
        entry->is_disabled = true;
        entry->is_due = entry->is_awaited = entry->is_new = false;
        entry->failure.status = ST_OK;
    }
    request->waiter =
        (struct waiter){is_unloaded, request->on_done, request->context, "finishing its requests"};
    waiter_begin(registry, &request->waiter, name, version);
    return ST_OK;
}

void control_cancel(struct registry *registry, struct control_request *request) {
    waiter_cancel(registry, &request->waiter);
}
