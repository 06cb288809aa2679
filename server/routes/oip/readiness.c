#include "server/routes/oip/readiness.h"

#include "proto/json/write.h"

static bool is_retiring(const struct registry *registry, const struct source *source) {
    for (EACH_RETIRED(model, &registry->table))
        if (source_is(source, model->name, model->version)) return true;
    return false;
}

struct readiness readiness_of(const struct service *service, const struct entry *entry) {
    const char *failure = entry_has_failed(entry) ? entry->failure.message : "";
    if (entry->model) return (struct readiness){MODEL_READY, failure};
    if (entry->is_disabled)
        return (struct readiness){
            is_retiring(&service->registry, &entry->source) ? MODEL_UNLOADING : MODEL_UNAVAILABLE,
            "a request has unloaded it, and only a request to load it brings it back"};
    if (entry->is_gone) return (struct readiness){MODEL_UNAVAILABLE, "its file has been removed"};
    if (entry_has_failed(entry) && !entry_is_pending(entry))
        return (struct readiness){MODEL_UNAVAILABLE, failure};
    if (entry_has_failed(entry) || entry->is_new ||
        !table_loads_on_demand(&service->registry.table))
        return (struct readiness){MODEL_LOADING, "it is being loaded"};
    return (struct readiness){MODEL_READY, "it is loaded when a request needs it"};
}

void readiness_open_entry(struct buffer *out, const char *separator, const struct entry *entry) {
    buffer_printf(out, "%s{\"name\":", separator);
    json_write_string(out, entry->source.name);
    buffer_append_text(out, ",\"version\":");
    json_write_string(out, entry->source.version);
}

const char *readiness_name(enum readiness_state state) {
    static const char *const names[] = {"READY", "LOADING", "UNLOADING", "UNAVAILABLE"};
    return names[state];
}
