/* Loads and unloads what the registry calls for, one model at a time. Loop thread only. */
#ifndef SACCADE_SERVER_REGISTRY_LOADER_H
#define SACCADE_SERVER_REGISTRY_LOADER_H

#include "server/registry/background_task.h"
#include "server/registry/registry.h"

struct loader {
    struct background_task background;
    struct entry *entry; /* NULL for an unload */
    struct model *model; /* that is being loaded or unloaded */

    /* The background task's, while it is busy. */
    bool compares, settles;
    uint64_t fingerprint; /* of the model that serves, if it compares */
    uint64_t began_ns;    /* by clock_unpaused_ns */
    bool is_unchanged;
    struct error outcome;
};

/* Begins the next load or unload, if there is one and the last has ended. */
void loader_advance(struct service *service);

/* Whether an entry is loading, or will be. */
bool loader_has_loads(const struct service *service);

#endif
