#include "server/registry/builtin_fallback.h"

#include "runtime/os/file.h"

static bool paths_are_empty(const struct settings *settings, struct catalog *found) {
    const char *present[MAX_MODELS];
    int count = 0;
    for (int i = 0; i < settings->path_count; i++)
        if (!file_is_absent(settings->paths[i])) present[count++] = settings->paths[i];
    struct error error;
    return !count || (catalog_scan(present, count, UNREADABLE_PATHS_FAIL, found, &error) == ST_OK &&
                      !found->count && !found->unreadable.size);
}

bool builtin_fallback_scan(const struct settings *settings, struct catalog *catalog) {
    struct catalog found = {0};
    struct error error;
    *catalog = (struct catalog){0};
    bool is_fallback = paths_are_empty(settings, &found) &&
                       catalog_scan(NULL, 0, EMPTY_PATHS_PASS, catalog, &error) == ST_OK;
    if (is_fallback) {
        buffer_append(&catalog->remarks, found.remarks.data, found.remarks.size);
        buffer_printf(&catalog->remarks, "%s holds no model, so the built-in one is served%c",
                      settings->paths[0], '\0');
    } else {
        catalog_dispose(catalog);
    }
    catalog_dispose(&found);
    return is_fallback;
}
