/* A model that is being served. The workers load it; after that, other threads may read the
 * constant part and the atomics. */
#ifndef SACCADE_MODEL_MODEL_H
#define SACCADE_MODEL_MODEL_H

#include "model/execute/counters.h"
#include "model/interface.h"
#include "model/load/placed.h"
#include "model/load/verified.h"
#include "model/schedule/schedule.h"
#include "model/signature.h"
#include "runtime/engine.h"

#include <sys/queue.h>

enum { MODEL_NAME_BYTES = 256, MODEL_VERSION_BYTES = 20 };

struct model {
    /* Constant. */
    char *path; /* NULL for the built-in model */
    char name[MODEL_NAME_BYTES], version[MODEL_VERSION_BYTES];
    bool keeps_notes; /* in place of logging them */

    /* Constant once loaded. */
    struct buffer notes; /* each ending in a newline */
    char digest[17];
    uint64_t fingerprint; /* of its files' bytes */
    struct manifest manifest;
    struct triton_config *triton; /* NULL if it has no config.pbtxt */
    struct engine_facts facts;    /* but for its manifest, which goes with the CPU's copy */
    char *metadata;               /* for Ultralytics' Triton client, or NULL */
    struct signature signature;
    struct interface interface;
    bool has_example;
    struct image_size example; /* a size that it accepts */
    struct result outputs;     /* for the example, with no data */
    /* For its jobs' bodies, inputs, results and replies. On a GPU it gives pinned memory while
     * there is some. It outlives the model. */
    struct allocator *allocator;

    /* Each part has an owner, and rules of its own for threads. */
    struct placed placed;
    struct verified verified;
    struct schedule schedule;
    struct counters counters;

    /* The loop thread's. */
    struct references {
        int count;
        uint64_t idle_since_ms;
        bool is_retired; /* it gets no new request, and is unloaded once it has no hold */
        LIST_ENTRY(model) among_retired;
    } references;
    LIST_ENTRY(model) among_loaded;

    /* Each is its device's workers' alone. */
    struct engine_model *networks[MAX_DEVICES];
};

static inline bool model_is_on_gpu(const struct model *model) {
    return model->placed.devices != device_bit(CPU_INDEX);
}

/* Reads nothing. path may be NULL. Gives NULL if there is no memory. */
struct model *model_create(const char *path, const char *name, const char *version);
/* Once it is unloaded. model may be NULL. */
void model_destroy(struct model *model);

/* Tells the operator something about it. Notes may be kept only while no request is served. */
void model_note(struct model *model, const char *format, ...) PRINTF_LIKE(2);

#endif
