/* Finds the models that an operator's paths name. It blocks, and reads no model's file. */
#ifndef SACCADE_MODEL_CATALOG_H
#define SACCADE_MODEL_CATALOG_H

#include "model/model.h"

enum { CATALOG_MAX_MODELS = 1024 };

/* Zeroed is empty. */
struct catalog {
    struct model *models;
    int count;
};

/* With no path, the built-in model. A folder that holds none becomes one model, with its failure
 * set. Fails with ST_BAD_SETTING if two would have one name and version. catalog_dispose is due
 * whatever the outcome. */
enum status catalog_scan(const char *const *paths, int count, struct catalog *catalog,
                         struct error *error);

/* Once the models are unloaded. */
void catalog_dispose(struct catalog *catalog);

/* For a request, once the models are loaded. name may be NULL when all have the same one. With no
 * version, it is the highest that loaded. */
enum status catalog_find(const struct catalog *catalog, const char *name, const char *version,
                         struct model **model, struct error *error);

#endif
