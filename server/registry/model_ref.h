/* How a request gets a model, and keeps it loaded while a reload replaces it. Loop thread only. */
#ifndef SACCADE_SERVER_REGISTRY_MODEL_REF_H
#define SACCADE_SERVER_REGISTRY_MODEL_REF_H

#include "server/registry/registry.h"

/* The caller sets the first two members and zeroes the rest. It must not move while it waits. */
struct model_ref {
    /* Ends a wait: model is now set, or the outcome says why not. Never called from inside a call
     * to this module. */
    void (*on_settled)(void *context, const struct error *outcome);
    void *context;

    struct model *model; /* held until model_ref_release */
    struct waiter waiter;
};

/* name may be NULL when there is one model, and version always. With ST_OK and no ref->model, the
 * model is being loaded, and on_settled follows unless model_ref_release comes first. */
enum status model_ref_acquire(struct registry *registry, struct model_ref *ref, const char *name,
                              const char *version, struct error *error);

/* The entry that a reference would be for. It loads nothing, and the entry may have no model. */
enum status model_ref_find(const struct registry *registry, const char *name, const char *version,
                           struct entry **found, struct error *error);

/* Gives the model back, or ends the wait. Safe on a model reference that has neither. */
void model_ref_release(struct registry *registry, struct model_ref *ref);

/* One more hold on a model that is held already, and its end. */
void model_hold(struct registry *registry, struct model *model);
void model_release(struct registry *registry, struct model *model);

#endif
