/* A model that is being served. The workers load it; after that, other threads may read the
 * constant part and the atomics. */
#ifndef SACCADE_MODEL_MODEL_H
#define SACCADE_MODEL_MODEL_H

#include "model/manifest.h"
#include "runtime/engine.h"
#include "runtime/gpu.h"

#include <stdatomic.h>

/* A place is a worker's number: the CPU, and then the GPUs in use, from 1. */
enum { PLACE_CPU, MAX_PLACES = 1 + MAX_GPUS };

static inline uint64_t place_set(int place) {
    return UINT64_C(1) << place;
}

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
    int64_t index_limit;    /* these two as in engine_facts */
    bool unchecked_indices;
    struct image_size example; /* a size that it accepts; 0x0 if none is known */
    uint64_t places;           /* the set that serves it: the CPU, or some GPUs */
    int cuda_graphs;           /* on each of its GPUs */

    /* What the proofs allow. Until they have run, the model is plain and unbatched. */
    atomic_bool proof_begun, proved;
    atomic_int swapped_convolutions;
    atomic_int max_batch;

    /* Counts since the start. */
    atomic_uint_fast64_t items, batches;
    atomic_uint_fast64_t splits; /* of batches that did not fit in memory */
    atomic_int largest_batch;

    /* Each is its place's worker's alone. */
    struct engine_model *networks[MAX_PLACES];
};

static inline bool model_is_on_gpu(const struct model *model) {
    return model->places != place_set(PLACE_CPU);
}

/* Names the model after its file, and reads nothing. The path is borrowed. */
void model_init(struct model *model, const char *path);

/* The rest is for the place's worker. model_unload is due whatever the outcome. */

/* Reads the manifest and loads the CPU's copy. The caller frees the archive, which keeps the file's
 * bytes so that every replica is of the same file. */
enum status model_load(struct model *model, const struct engine *engine, struct buffer *archive,
                       struct error *error);
enum status model_replicate(struct model *model, int place, const struct engine *engine,
                            const struct buffer *archive, struct error *error);
void model_unload(struct model *model, int place, const struct engine *engine);

#endif
