/* Loads and unloads the table's models on a thread of its own, one at a time. Loop thread only. */
#ifndef SACCADE_SERVER_REGISTRY_LOADER_H
#define SACCADE_SERVER_REGISTRY_LOADER_H

#include "server/registry/background_task.h"
#include "server/registry/table.h"

/* What puts models into memory. These run on the loader's thread, one at a time, and may block. */
struct model_backend {
    /* Once, before anything is scanned or loaded. */
    enum status (*open)(void *context, struct error *error);
    /* Whether the files at this path are still those that gave a model its fingerprint. */
    bool (*has_fingerprint)(void *context, const char *path, uint64_t fingerprint);
    /* A failure leaves nothing of the model loaded, unless it is ST_DEVICE_LOST. */
    enum status (*load)(void *context, struct model *model, struct error *error);
    void (*unload)(void *context, struct model *model);
    /* After loads and unloads, before their result is served. Fails only with ST_DEVICE_LOST. */
    enum status (*settle)(void *context, struct error *error);
};

/* The owner sets the first three members and the background task's, and zeroes the rest. */
struct loader {
    struct model_table *table;
    const struct model_backend *backend;
    void *context;

    struct background_task background;
    struct entry *entry; /* that is being loaded, or NULL */
    struct model *model; /* that is being loaded or unloaded, or NULL */

    /* The background task's, while it is busy. */
    bool compares, settles;
    uint64_t fingerprint; /* of the model that serves, if it compares */
    uint64_t began_ns;    /* by clock_unpaused_ns */
    bool is_unchanged;
    struct error outcome;
};

/* Each of these three needs a loader that is not busy. */
void loader_open_backend(struct loader *loader);
/* False, with the entry failed, if there is no memory to begin. */
bool loader_load(struct loader *loader, struct entry *entry, bool settles);
/* The model must be retired, and have no reference. */
void loader_unload(struct loader *loader, struct model *model, bool settles);

/* Due when a load or an unload has ended. Puts the result into the table. */
void loader_finish(struct loader *loader);

#endif
