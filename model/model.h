/* A model that is being served. The worker loads it; after that, other threads may read the
 * constant part and the atomics. */
#ifndef SACCADE_MODEL_MODEL_H
#define SACCADE_MODEL_MODEL_H

#include "model/manifest.h"
#include "runtime/engine.h"

#include <stdatomic.h>

struct model {
    /* Constant from model_init on. */
    const char *path; /* NULL for the built-in model */
    char name[256];
    const char *version;

    /* Constant once loaded. */
    char digest[17];
    struct manifest manifest;
    int conv_channels;      /* that the first convolution takes; 0 if unknown */
    int image_channels;     /* 1 or 3: what an image is converted to */
    bool takes_images;      /* known to, so that an HxW array is one */
    enum dtype input_dtype; /* DT_COUNT if unknown */

    /* What the proofs allow. Until they have run, the model is plain and unbatched. */
    atomic_bool proved;
    atomic_int swapped_convolutions;
    atomic_int max_batch;

    /* Counts since the start. */
    atomic_uint_fast64_t items, batches;
    atomic_int largest_batch;

    /* The worker's alone. */
    struct engine_model *network;
};

/* Names the model after its file, and reads nothing. The path is borrowed. */
void model_init(struct model *model, const char *path);

/* Reads the file and its manifest. Worker thread. model_unload is due whatever the outcome. */
enum status model_load(struct model *model, const struct engine *engine, struct error *error);
void model_unload(struct model *model, const struct engine *engine);

#endif
