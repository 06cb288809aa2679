#include "server/registry/reconcile.h"

#include <stdlib.h>

static bool is_in_scope(const struct scope *scope, const struct source *source) {
    return !scope->name || source_is(source, scope->name, scope->version);
}

static bool has_settled(const struct scope *scope, const struct source *source) {
    const struct buffer *stamps = scope->earlier_stamps;
    return !stamps ||
           (stamps->size && memmem(stamps->data, stamps->size, &source->stamp, sizeof(uint64_t)));
}

static bool differs(const struct source *known, const struct source *found) {
    return known->stamp != found->stamp || known->problem.status != found->problem.status;
}

/* Scans keep their order, so it is nearly always the one after the last. */
static struct entry *find(const struct model_table *table, const struct source *source,
                          struct entry *previous) {
    struct entry *next = previous ? TAILQ_NEXT(previous, link) : NULL;
    if (next && source_is(&next->source, source->name, source->version)) return next;
    for (EACH_ENTRY(entry, table))
        if (source_is(&entry->source, source->name, source->version)) return entry;
    return NULL;
}

/* A new version follows its name's others: into memory, or out of service. */
static void init_new_entry(struct model_table *table, struct entry *added) {
    int versions = 0;
    int disabled = 0;
    bool is_in_use = false;
    for (EACH_ENTRY(entry, table)) {
        if (entry == added || !source_is(&entry->source, added->source.name, NULL)) continue;
        versions++;
        disabled += entry->is_disabled;
        if (entry->model) is_in_use = true;
    }
    added->is_disabled = versions && disabled == versions;
    added->is_due = !added->is_disabled && (is_in_use || !table->settings->lazy);
    added->is_new = added->is_due && table->has_started;
}

static void schedule_load(struct model_table *table, struct entry *entry, bool had_problem) {
    if (entry->is_disabled) return;
    if (entry->source.problem.status != ST_OK) {
        entry->is_due = false;
        table_fail(table, entry, &entry->source.problem);
        return;
    }
    if (had_problem) entry->failure.status = ST_OK;
    if (entry->model || entry->is_loading || entry_has_failed(entry) ||
        !table_loads_on_demand(table))
        entry->is_due = true;
}

/* *entry is NULL for a new one. */
static enum status update(struct model_table *table, const struct source *source,
                          struct entry *previous, struct entry **entry, struct error *error) {
    char *path = source->path ? strdup(source->path) : NULL;
    if (source->path && !path) return FAIL_MEMORY(error);
    bool is_added = !*entry;
    if (is_added && !(*entry = table_add(table, previous))) {
        free(path);
        return FAIL_MEMORY(error);
    }
    struct source *known = &(*entry)->source;
    bool had_problem = known->problem.status != ST_OK;
    free(known->path);
    *known = *source;
    known->path = path;
    (*entry)->is_gone = false;
    if (is_added) init_new_entry(table, *entry);
    schedule_load(table, *entry, had_problem);
    return ST_OK;
}

/* The scan has logged why, once for all the models that lie there. */
static void keep_unreadable(struct entry *entry) {
    struct error *problem = &entry->source.problem;
    if (!entry->model) return;
    error_set(problem, ST_BAD_MODEL, "it is missing or cannot be read at present");
    entry->failure = *problem;
    entry->is_due = false;
}

static void note_missing(struct entry *entry, const struct catalog *catalog,
                         const struct scope *scope) {
    if (catalog_is_blind_to(catalog, entry->source.path)) {
        entry->was_missed = false;
        keep_unreadable(entry);
    } else if (scope->earlier_stamps && !entry->was_missed) {
        entry->was_missed = true;
    } else {
        entry->is_gone = true;
        entry->is_passed_over = catalog_passes_over(catalog, entry->source.path);
        entry->is_due = false;
    }
}

enum status reconcile(struct model_table *table, const struct catalog *catalog,
                      const struct scope *scope, struct error *error) {
    struct entry *previous = NULL;
    for (EACH_ENTRY(entry, table)) entry->is_found = false;
    for (int i = 0; i < catalog->count; i++) {
        const struct source *source = &catalog->sources[i];
        struct entry *entry = find(table, source, previous);
        bool is_known = entry && !entry->is_gone && !differs(&entry->source, source);
        if (is_in_scope(scope, source) && has_settled(scope, source) &&
            !(is_known && scope->earlier_stamps))
            TRY(update(table, source, previous, &entry, error));
        if (!entry) continue;
        entry->is_found = true;
        entry->was_missed = false;
        previous = entry;
    }
    for (EACH_ENTRY(entry, table))
        if (!entry->is_found && is_in_scope(scope, &entry->source))
            note_missing(entry, catalog, scope);
    return ST_OK;
}
