/* Every model that the operator's paths hold, and what is to become of it. The scanner changes the
 * entries, the loader acts on them, and waiters are answered from them. Loop thread only. */
#ifndef SACCADE_SERVER_REGISTRY_TABLE_H
#define SACCADE_SERVER_REGISTRY_TABLE_H

#include "model/repository/catalog.h"
#include "server/cli/settings.h"

#include <uv.h>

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

struct model_table {
    const struct settings *settings;
    uv_loop_t *loop;
    bool keeps_notes; /* in each model, in place of logging them and its failure */

    TAILQ_HEAD(, entry) entries;
    LIST_HEAD(, model) retired; /* those that only finish their requests */
    struct model_counts {
        uint64_t loads, failed_loads, unloads; /* since the start */
        int loaded;
        int failing; /* entries whose files could not be loaded at the last try */
        int usable;  /* entries that are loaded, or may be */
    } counts;

    bool has_started;           /* the first loads have ended well */
    bool start_needs_all;       /* until then, one model's failure ends the start */
    struct error start_failure; /* the first that did */
};

#define EACH_ENTRY(entry, table)                                                                   \
    struct entry *entry = TAILQ_FIRST(&(table)->entries);                                          \
    entry;                                                                                         \
    (entry) = TAILQ_NEXT(entry, link)

#define EACH_RETIRED(each, table)                                                                  \
    struct model *each = LIST_FIRST(&(table)->retired);                                            \
    each;                                                                                          \
    (each) = LIST_NEXT(each, references.among_retired)

static inline bool entry_has_failed(const struct entry *entry) {
    return entry->failure.status != ST_OK;
}

/* It is loading, or will be. */
static inline bool entry_is_pending(const struct entry *entry) {
    return entry->is_due || entry->is_loading;
}

/* The failure, as a sentence that names the file. */
enum status entry_explain(const struct entry *entry, struct error *error);

/* ready, reloading, loading, unloaded, disabled or failed. */
const char *entry_state(const struct entry *entry);

/* Frees the entries and their models, which must have been unloaded. */
void table_dispose(struct model_table *table);

/* Whether requests may cause loads. */
bool table_loads_on_demand(const struct model_table *table);
/* How long a model stays loaded with no reference; UINT64_MAX for ever. */
uint64_t table_idle_limit_ms(const struct model_table *table);

/* Puts it after `previous`, or else first. NULL if there is no memory. */
struct entry *table_add(struct model_table *table, struct entry *previous);

/* New requests get this model from now on, and the entry's earlier one is retired. */
void table_install(struct model_table *table, struct entry *entry, struct model *model);

/* Takes the entry's model, if it has one, out of service. The reason, unless NULL, is logged. */
void table_retire(struct model_table *table, struct entry *entry, const char *reason);

/* Retires the models that have been unused for too long. Returns the time until the next will have
 * been, or UINT64_MAX. */
uint64_t table_retire_idle(struct model_table *table);

/* Records why the entry's files cannot be served, and logs it unless it has been logged. */
void table_fail(struct model_table *table, struct entry *entry, const struct error *cause);

/* Removes the entries that are gone and no longer needed, and counts the rest. */
void table_sweep(struct model_table *table);

#endif
