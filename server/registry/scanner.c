#include "server/registry/scanner.h"

#include "runtime/log/log.h"
#include "runtime/os/file.h"
#include "server/registry/reconcile.h"

/* stat is polled, since inotify does not see what other machines write. Some file systems keep
 * times in whole seconds, so two polls that are closer could miss a write between them. */
enum { POLL_MS = 1000 };

/* These four run on the background task's thread. */

/* Each is missing, or is a folder with no model. One that cannot be read is neither. */
static bool paths_are_empty(const struct settings *settings, struct catalog *found) {
    const char *present[MAX_MODELS];
    int count = 0;
    for (int i = 0; i < settings->path_count; i++)
        if (!file_is_absent(settings->paths[i])) present[count++] = settings->paths[i];
    struct error error;
    return !count || (catalog_scan(present, count, UNREADABLE_PATHS_FAIL, found, &error) == ST_OK &&
                      !found->count && !found->unreadable.size);
}

/* If it returns true, the catalog has the built-in model, and remarks that say why. */
static bool fall_back_to_builtin(const struct settings *settings, struct catalog *catalog) {
    if (!settings->builtin_if_empty || !settings->path_count) return false;
    struct catalog found = {0};
    struct error error;
    bool falls_back = paths_are_empty(settings, &found) &&
                      catalog_scan(NULL, 0, EMPTY_PATHS_PASS, catalog, &error) == ST_OK;
    if (falls_back) {
        buffer_append(&catalog->remarks, found.remarks.data, found.remarks.size);
        buffer_printf(&catalog->remarks, "%s holds no model, so the built-in one is served%c",
                      settings->paths[0], '\0');
    } else {
        catalog_dispose(catalog);
    }
    catalog_dispose(&found);
    return falls_back;
}

/* An empty folder is no mistake where models can arrive by themselves. */
static enum empty_path_policy policy_at_start(const struct settings *settings) {
    bool expects_more = settings->watch || settings->allow_control;
    return expects_more && !settings->strict ? UNREADABLE_PATHS_FAIL : EMPTY_PATHS_FAIL;
}

static void scan(void *argument) {
    struct scanner *scanner = argument;
    const struct settings *settings = scanner->table->settings;
    enum empty_path_policy policy =
        scanner->finished ? EMPTY_PATHS_PASS : policy_at_start(settings);
    scanner->fresh = (struct catalog){0};
    scanner->has_found_models =
        scanner->has_found_models || !fall_back_to_builtin(settings, &scanner->fresh);
    if (!scanner->has_found_models ||
        catalog_scan(settings->paths, settings->path_count, policy, &scanner->fresh,
                     &scanner->fresh_outcome) == ST_OK)
        scanner->fresh_outcome = (struct error){ST_OK};
    catalog_rename(&scanner->fresh, settings->model_name);
}

uint64_t scanner_advance(struct scanner *scanner) {
    struct scan_reasons *pending = &scanner->pending;
    uint64_t now_ms = uv_now(scanner->table->loop);
    if (scanner->next_poll_ms && scanner->next_poll_ms <= now_ms) pending->poll = true;
    if (!pending->reload && !pending->poll && !pending->lookup)
        return scanner->next_poll_ms ? scanner->next_poll_ms - now_ms : UINT64_MAX;
    scanner->running = *pending;
    *pending = (struct scan_reasons){0};
    scanner->begun++;
    background_task_begin(&scanner->background, scan, scanner);
    return UINT64_MAX;
}

void scanner_finish(struct scanner *scanner) {
    const struct error *outcome = &scanner->fresh_outcome;
    bool is_logged = scanner->running.reload || outcome->status != scanner->outcome.status;
    if (outcome->status != ST_OK && is_logged && scanner->table->has_started)
        log_error("saccade: no model is reloaded, since %s", outcome->message);
    scanner->outcome = *outcome;
    catalog_dispose(&scanner->latest);
    scanner->latest = scanner->fresh;
    scanner->finished = scanner->begun;
}

static enum status update_table(struct scanner *scanner, struct error *error) {
    struct model_table *table = scanner->table;
    const struct catalog *catalog = &scanner->latest;
    *error = scanner->outcome;
    TRY(error->status);
    for (int i = 0; !table->has_started && i < catalog->count; i++) {
        *error = catalog->sources[i].problem;
        if (error->status == ST_BAD_SETTING) return ST_BAD_SETTING;
    }
    table->start_needs_all = table->settings->strict || catalog->count == 1;
    catalog_report(&scanner->latest, &scanner->remarks);
    if (scanner->running.reload) return reconcile(table, catalog, &(struct scope){0}, error);
    if (!scanner->running.poll) return ST_OK;
    return reconcile(table, catalog, &(struct scope){.earlier_stamps = &scanner->stamps}, error);
}

enum status scanner_apply(struct scanner *scanner, struct error *error) {
    enum status status = update_table(scanner, error);
    if (!scanner->running.poll) return status;
    scanner->stamps.size = 0;
    for (int i = 0; i < scanner->latest.count; i++)
        buffer_append(&scanner->stamps, &scanner->latest.sources[i].stamp, sizeof(uint64_t));
    scanner->next_poll_ms = uv_now(scanner->table->loop) + POLL_MS;
    return status;
}

enum status scanner_apply_to(struct scanner *scanner, const char *name, const char *version,
                             struct error *error) {
    if (scanner->outcome.status != ST_OK)
        return FAIL(error, ST_BAD_MODEL, "%s", scanner->outcome.message);
    return reconcile(scanner->table, &scanner->latest, &(struct scope){name, version}, error);
}

void scanner_close(struct scanner *scanner) {
    background_task_close(&scanner->background);
    catalog_dispose(&scanner->latest);
    buffer_free(&scanner->stamps);
    buffer_free(&scanner->remarks);
}
