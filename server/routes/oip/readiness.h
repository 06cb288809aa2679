/* The registry's entries in the words of the Open Inference Protocol. Loop thread only. */
#ifndef SACCADE_SERVER_ROUTES_OIP_READINESS_H
#define SACCADE_SERVER_ROUTES_OIP_READINESS_H

#include "server/service.h"

enum readiness_state { MODEL_READY, MODEL_LOADING, MODEL_UNLOADING, MODEL_UNAVAILABLE };

struct readiness {
    enum readiness_state state;
    const char *reason; /* may be empty; valid until the registry changes */
};

/* It loads nothing. A model that any request would load is ready, or no client would send one. */
struct readiness readiness_of(const struct service *service, const struct entry *entry);

/* Writes the separator, and an object with the name and version, which it leaves open. */
void readiness_open_entry(struct buffer *out, const char *separator, const struct entry *entry);

/* Such as "READY". */
const char *readiness_name(enum readiness_state state);

#endif
