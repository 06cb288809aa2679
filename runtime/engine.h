/* libtorch, as C sees it. The shim in runtime/torch is a library of its own that exports this table
 * and lets no exception out. Use a model on one thread at a time, after attach_thread. */
#ifndef SACCADE_RUNTIME_ENGINE_H
#define SACCADE_RUNTIME_ENGINE_H

#include "proto/tensor.h"
#include "runtime/kernels/tier.h"

enum { ENGINE_MAX_OUTPUTS = 1024 };

struct engine_model;
struct engine_storage;

/* What can be learned from a model without running it. */
struct engine_facts {
    const char *manifest; /* the archive's saccade.json, or ""; lives as long as the model */
    size_t manifest_bytes;
    uint64_t hash;          /* of its code and weights, whatever the file was called */
    int conv_channels;      /* that its first 2-D convolution takes; 0 if there is none */
    enum dtype input_dtype; /* float32 or float64 if its first layer shows that, else DT_COUNT */
};

struct engine_call {
    /* The batch, in device memory, which the model may overwrite. Outputs may be views of it. */
    struct tensor input;
    bool is_image;      /* [N, H, W, C] pixels, which the model gets as NCHW floats in 0..1 */
    bool tuned;         /* run the tuned graph, if there is one */
    bool channels_last; /* give outputs of four axes as NHWC */
};

/* Dense tensors in device memory, valid until release. */
struct engine_outputs {
    const struct named_tensor *tensors;
    int count;
    struct engine_storage *storage;
};

struct engine {
    const char *version;

    /* Once, first. libtorch takes all tensor memory from the allocator, which must never die. */
    enum status (*start)(struct allocator *allocator, struct error *error);
    /* Once on each thread that runs models, which then has a team of that many. */
    enum status (*attach_thread)(int threads, struct error *error);

    /* The archive may be freed on return. Fails with ST_BAD_MODEL or ST_OUT_OF_MEMORY. */
    enum status (*load)(const void *archive, size_t size, struct engine_model **model,
                        struct engine_facts *facts, struct error *error);
    void (*unload)(struct engine_model *model);

    /* Makes a frozen copy of the graph, with the convolutions that match swapped for our kernels,
     * and counts them. With none, there is no tuned graph. */
    enum status (*tune)(struct engine_model *model, enum tier tier, int *swapped,
                        struct error *error);
    void (*drop_tuning)(struct engine_model *model);

    /* ST_MODEL_REJECTED_INPUT carries what the model threw; ST_BAD_MODEL, what it returned. */
    enum status (*run)(struct engine_model *model, const struct engine_call *call,
                       struct engine_outputs *outputs, struct error *error);
    /* Safe on zeroed outputs. */
    void (*release)(struct engine_outputs *outputs);
};

/* Loads the shim and libtorch. Sets environment variables, so call it before starting threads. */
enum status engine_open(const struct engine **engine, struct error *error);

#endif
