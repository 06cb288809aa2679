/* What a reader makes of a model's file. Readers need no libtorch, trust nothing in the file, and
 * fail through the graph's arena. */
#ifndef SACCADE_RUNTIME_GRAPH_PROGRAM_H
#define SACCADE_RUNTIME_GRAPH_PROGRAM_H

#include "runtime/engine.h"
#include "runtime/graph/graph.h"

struct program_input {
    const char *name; /* as requests give it */
    enum scalar_type type;
    /* A Python bool, int or float, as SCALAR_BOOL, SCALAR_INT64 or SCALAR_FLOAT64. */
    bool is_number;
    int rank; /* with the batch axis; may be UNKNOWN_RANK */
    /* The engine refuses lengths outside these ranges. Any other rule is a saccade::check_size. */
    struct axis axes[TENSOR_MAX_RANK];
};

struct program {
    /* Its body has a parameter for each input, and one output: what the model returns. */
    struct graph graph;
    /* For what is needed only until the engine has copied the weights. */
    struct arena scratch;

    /* These lie in the graph's arena. */
    struct program_input *inputs;
    int input_count;
    const char *manifest; /* NULL if the file has none */
    size_t manifest_bytes;

    /* Of its operators and weights, and of nothing that differs between two exports of one model.
     * Users store it within the digest, so the way that it is made must never change. */
    uint64_t hash;
};

typedef void program_reader(struct program *program, const struct model_file *file);

#endif
