/* Finds the models that an operator's paths name. It blocks, loads nothing and logs nothing. */
#ifndef SACCADE_MODEL_REPOSITORY_CATALOG_H
#define SACCADE_MODEL_REPOSITORY_CATALOG_H

#include "model/model.h"

#include <string.h>

enum { CATALOG_MAX_MODELS = 1024 };

/* Where a model comes from. */
struct source {
    char *path; /* NULL for the built-in model */
    char name[MODEL_NAME_BYTES], version[MODEL_VERSION_BYTES];
    uint64_t stamp; /* differs once its files may have changed */
    /* Why it must not be loaded: ST_BAD_SETTING if another file has its name and version. */
    struct error problem;
};

/* Zeroed is empty. */
struct catalog {
    struct source *sources;
    int count;
    /* Texts, each ending in a NUL: what was left out and why, and the paths that gave an error. */
    struct buffer remarks, unreadable;
    struct buffer passed_over; /* the same, of the files that a version_policy leaves out */
};

/* What a given path becomes if it yields no model: a remark, or a source with a problem. */
enum empty_path_policy { EMPTY_PATHS_PASS, UNREADABLE_PATHS_FAIL, EMPTY_PATHS_FAIL };

/* With no path, the built-in model. catalog_dispose is due whatever the outcome. */
enum status catalog_scan(const char *const *paths, int count, enum empty_path_policy empty_paths,
                         struct catalog *catalog, struct error *error);
void catalog_dispose(struct catalog *catalog);

/* Gives the only model that name, unless it is empty. Several keep their own, with a remark. */
void catalog_rename(struct catalog *catalog, const char *name);

/* The one with this name and version, or NULL. */
const struct source *catalog_find(const struct catalog *catalog, const struct source *like);

/* Whether the scan could not look where this path lies. */
bool catalog_is_blind_to(const struct catalog *catalog, const char *path);

/* Whether the file is there, but a version_policy leaves it out. */
bool catalog_passes_over(const struct catalog *catalog, const char *path);

/* Logs the remarks that an earlier scan did not make, and then puts its own in their place. */
void catalog_report(struct catalog *catalog, struct buffer *earlier_remarks);

/* A NULL version stands for all. */
static inline bool source_is(const struct source *source, const char *name, const char *version) {
    return strcmp(source->name, name) == 0 && (!version || strcmp(source->version, version) == 0);
}

#endif
