/* Loading and unloading by name, for any protocol's routes. Loop thread only. */
#ifndef SACCADE_SERVER_REGISTRY_CONTROL_H
#define SACCADE_SERVER_REGISTRY_CONTROL_H

#include "server/registry/registry.h"

/* The caller sets the first two members and zeroes the rest. It must not move while it waits. */
struct control_request {
    /* Never called from inside a call to this module. */
    void (*on_done)(void *context, const struct error *outcome);
    void *context;

    struct waiter waiter;
    uint64_t scan; /* the first that began after the request */
    bool has_begun;
};

/* ST_OK if the operator allows these requests. */
enum status control_check_allowed(const struct registry *registry, struct error *error);

/* With ST_OK, on_done follows unless control_cancel comes first. A NULL version stands for all.
 * The name is only ever compared with those that a scan of the operator's paths finds. */

/* Scans, loads what is new or changed under this name, and is done when that is warm. */
enum status control_load(struct registry *registry, struct control_request *request,
                         const char *name, const char *version, struct error *error);
/* Is done when the model's requests have ended and its memory is free. Only control_load undoes it.
 */
enum status control_unload(struct registry *registry, struct control_request *request,
                           const char *name, const char *version, struct error *error);

/* Ends the wait, and not what has begun. */
void control_cancel(struct registry *registry, struct control_request *request);

#endif
