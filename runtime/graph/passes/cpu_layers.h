/* Chooses how the CPU computes each layer: by an estimate, and where that is close, by timing. */
#ifndef SACCADE_RUNTIME_GRAPH_PASSES_CPU_LAYERS_H
#define SACCADE_RUNTIME_GRAPH_PASSES_CPU_LAYERS_H

#include "runtime/graph/passes/layer.h"

/* A layer_device's context. */
struct cpu_layers {
    struct team team;
    /* Aligned memory that counts against the daemon's limit, until that arena is freed. */
    void *(*allocate)(struct arena *arena, size_t bytes);
    /* The layer in libtorch, on one dense, channels-last item. */
    void (*run_in_libtorch)(const struct layer *layer, const float *input, int height, int width);
    uint64_t timed_ns;
    char *spare; /* the rest of a block of filters */
    size_t spare_bytes, kept_bytes;
};

struct layer_device cpu_layer_device(struct cpu_layers *context);

#endif
