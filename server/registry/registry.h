/* Every model that the operator's paths hold, and what is to become of it. The scanner changes the
 * entries, the loader acts on them, and waiters are answered from them. Loop thread only. */
#ifndef SACCADE_SERVER_REGISTRY_REGISTRY_H
#define SACCADE_SERVER_REGISTRY_REGISTRY_H

#include "model/repository/catalog.h"

#include <uv.h>

struct service;

/* One name and version. */
struct entry {
    struct source source;
    struct model *model;  /* that new requests get, or NULL */
    struct error failure; /* of the files that are there now; an earlier model may still serve */
    uint64_t failed_ms;
    uint64_t reported_stamp; /* of the files whose failure was last logged */
    struct buffer notes;     /* that a model which failed had kept */

    bool is_due;         /* its files are to be loaded, unless they prove to be the model's */
    bool is_awaited;     /* which puts it first */
    bool is_loading;     /* it is then not freed */
    bool is_new;         /* it came after the start, and has not been tried */
    bool is_disabled;    /* unloaded by name */
    bool is_found;       /* by the scan that is being reconciled */
    bool was_missed;     /* by the last scan of --watch */
    bool is_gone;        /* its file is; it serves on while a new version loads */
    bool is_passed_over; /* it is gone only in that a version_policy leaves it out */
    TAILQ_ENTRY(entry) link;
};

struct registry {
    TAILQ_HEAD(entries, entry) entries;
    LIST_HEAD(, model) retired;
    uv_timer_t timer;
    bool is_open;
};

#define EACH_ENTRY(entry, registry)                                                                \
    struct entry *entry = TAILQ_FIRST(&(registry)->entries);                                       \
    entry;                                                                                         \
    (entry) = TAILQ_NEXT(entry, link)

static inline bool entry_has_failed(const struct entry *entry) {
    return entry->failure.status != ST_OK;
}

/* It is loading, or will be. */
static inline bool entry_is_pending(const struct entry *entry) {
    return entry->is_due || entry->is_loading;
}

/* The registry must be zeroed. */
void registry_open(struct service *service, uv_loop_t *loop);
void registry_close(struct registry *registry);
/* Once the scheduler has stopped. */
void registry_dispose(struct registry *registry);

/* Does whatever has become possible, and may call any waiter and the service's owner. */
void registry_advance(struct service *service);
/* Has that happen from the loop, at the latest after this long. */
void registry_advance_within(struct service *service, uint64_t delay_ms);

/* Whether requests may cause loads. */
bool registry_loads_on_demand(const struct service *service);
/* How long a model stays loaded with no hold; UINT64_MAX for ever. */
uint64_t registry_idle_limit_ms(const struct service *service);

/* Puts it after `previous`, or else first. NULL if there is no memory. */
struct entry *registry_add(struct registry *registry, struct entry *previous);

/* Takes the entry's model, if it has one, out of service. The reason, unless NULL, is logged. */
void registry_retire(struct service *service, struct entry *entry, const char *reason);

/* Records why the entry's files cannot be served, and logs it if that is news. */
void registry_fail(struct service *service, struct entry *entry, const struct error *cause);

/* The failure, as a sentence that names the file. */
enum status entry_explain(const struct entry *entry, struct error *error);

/* ready, reloading, loading, unloaded, disabled or failed. */
const char *entry_state(const struct entry *entry);

#endif
