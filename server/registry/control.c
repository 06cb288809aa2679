#include "server/registry/control.h"

#include "server/registry/model_ref.h"
#include "server/service.h"

#include <stddef.h>

enum status control_check_allowed(const struct service *service, struct error *error) {
    if (service->settings->allow_control) return ST_OK;
    return FAIL(error, ST_CONTROL_NOT_ALLOWED,
                "requests may not load or unload models; start the daemon with --allow-control");
}

static enum status admit(const struct service *service, struct error *error) {
    TRY(control_check_allowed(service, error));
    return service_check_ready(service, error);
}

static enum status begin_load(struct service *service, const char *name, const char *version,
                              struct error *error) {
    struct entry *found;
    TRY(scanner_apply_to(service, name, version, error));
    TRY(model_ref_find(service, name, version, &found, error));
    for (EACH_ENTRY(entry, &service->registry)) {
        if (!source_is(&entry->source, name, version) || entry->is_gone) continue;
        entry->is_disabled = false;
        if (entry->source.problem.status == ST_OK)
            entry->is_due = entry->is_awaited = true;
        else if (!entry_has_failed(entry))
            registry_fail(service, entry, &entry->source.problem);
    }
    return ST_OK;
}

static bool is_loaded(struct service *service, struct waiter *waiter, struct error *outcome) {
    struct control_request *request =
        (struct control_request *)((char *)waiter - offsetof(struct control_request, waiter));
    const char *version = waiter_version(waiter);
    if (!scanner_has_finished(&service->scanner, request->scan)) return false;
    if (!request->has_begun && begin_load(service, waiter->name, version, outcome) != ST_OK)
        return true;
    request->has_begun = true;
    const struct entry *failed = NULL;
    bool is_served = false;
    for (EACH_ENTRY(entry, &service->registry)) {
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

enum status control_load(struct service *service, struct control_request *request, const char *name,
                         const char *version, struct error *error) {
    struct entry *none;
    TRY(admit(service, error));
    if (strlen(name) >= MODEL_NAME_BYTES || (version && strlen(version) >= MODEL_VERSION_BYTES))
        return model_ref_find(service, name, version, &none, error);
    request->scan = scanner_request(service);
    request->waiter = (struct waiter){is_loaded, request->on_done, request->context, "loading"};
    waiter_begin(service, &request->waiter, name, version);
    return ST_OK;
}

static bool is_named(const struct model *model, const struct waiter *waiter) {
    return model && strcmp(model->name, waiter->name) == 0 &&
           (!waiter->has_version || strcmp(model->version, waiter->version) == 0);
}

static bool is_unloaded(struct service *service, struct waiter *waiter, struct error *outcome) {
    (void)outcome;
    for (const struct model *model = LIST_FIRST(&service->registry.retired); model;
         model = LIST_NEXT(model, references.among_retired))
        if (is_named(model, waiter)) return false;
    return !is_named(service->loader.model, waiter);
}

enum status control_unload(struct service *service, struct control_request *request,
                           const char *name, const char *version, struct error *error) {
    struct entry *found;
    TRY(admit(service, error));
    TRY(model_ref_find(service, name, version, &found, error));
    for (EACH_ENTRY(entry, &service->registry)) {
        if (!source_is(&entry->source, name, version)) continue;
        registry_retire(service, entry, "a request asked for that");
        entry->is_disabled = true;
        entry->is_due = entry->is_awaited = entry->is_new = false;
        entry->failure.status = ST_OK;
    }
    request->waiter =
        (struct waiter){is_unloaded, request->on_done, request->context, "finishing its requests"};
    waiter_begin(service, &request->waiter, name, version);
    return ST_OK;
}

void control_cancel(struct service *service, struct control_request *request) {
    waiter_cancel(service, &request->waiter);
}
