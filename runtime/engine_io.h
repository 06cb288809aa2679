/* What goes into a model and comes out of it, as both C and the shim see it. Plain data. */
#ifndef SACCADE_RUNTIME_ENGINE_IO_H
#define SACCADE_RUNTIME_ENGINE_IO_H

#include "proto/core/tensor.h"

#include <string.h>

enum { ENGINE_MAX_INPUTS = 16, ENGINE_MAX_NUMBERS = 16, ENGINE_MAX_OUTPUTS = 1024 };
enum { UNKNOWN_RANK = -1, OTHER_KEY = -1, EVERY_ITEM = -1 };
#define ANY_LENGTH INT64_MAX

/* These travel as float32, and are narrowed on the device. */
enum half { HALF_NONE, HALF_FLOAT16, HALF_BFLOAT16 };

struct axis {
    int64_t example, low, high; /* an example of 0 is unknown */
};

/* One tensor that a model takes, with no batch axis. */
struct input_spec {
    char name[TENSOR_NAME_BYTES];
    int slot; /* its number among the model's inputs, or OTHER_KEY */
    bool optional;
    enum dtype dtype;
    bool dtype_known; /* if not, dtype is a float type, and integers are passed as they are */
    enum half half;
    int conv_channels; /* that its first 2-D convolution takes; 0 if it reaches none */
    bool is_regrouped; /* on its way there, so that it may have other channels itself */
    /* The rank of the weight of the first layer that it reaches, and the channels or features that
     * that takes; 0 if it reaches none. */
    int layer_rank, layer_width;
    bool channels_last;  /* an image goes in as NHWC */
    int rank;            /* of the example; may be UNKNOWN_RANK */
    bool shape_checked;  /* other ranks, and lengths outside the ranges, are refused */
    bool size_traced_in; /* which is why */
    bool is_bound;       /* an array of that shape is never taken for an image */
    struct axis axes[TENSOR_MAX_RANK];
    int64_t index_limit; /* if its values index tables, the shortest's length; else 0 */
};

/* A float, int or bool argument of the model. It is one value for the whole batch. */
struct number_spec {
    char name[TENSOR_NAME_BYTES];
    enum dtype dtype; /* DT_FLOAT64, DT_INT64 or DT_BOOL */
    bool optional;
    bool has_default; /* one that is optional and has none is None when it is left out */
    double fallback;
};

/* Zeroed gives none. A value that is not given is 0. */
struct engine_numbers {
    uint32_t given; /* a bit for each number_spec */
    double values[ENGINE_MAX_NUMBERS];
};

static inline bool engine_numbers_equal(const struct engine_numbers *a,
                                        const struct engine_numbers *b) {
    bool equal = a->given == b->given;
    for (int i = 0; equal && a->given >> i; i++) equal = a->values[i] == b->values[i];
    return equal;
}

enum { RECIPE_MAX_CHANNELS = 256 };

/* A model's manifest, as far as the device carries it out. */
struct recipe {
    bool bgr;
    double range;                                               /* white's value */
    double mean[RECIPE_MAX_CHANNELS], std[RECIPE_MAX_CHANNELS]; /* in the model's channel order */
    char *const *output_names;
    int output_name_count; /* 0 to keep the model's own */
};

struct engine_input {
    char name[TENSOR_NAME_BYTES];
    const struct input_spec *spec;
    struct tensor tensor;
    bool
        is_image; /* pixels as proto/image/image.h lays them out; otherwise it is passed as it is */
};

/* In the order of their slots, and then of their names. */
struct engine_inputs {
    struct engine_input items[ENGINE_MAX_INPUTS];
    int count;
    struct engine_numbers numbers;
};

/* In all but their tensors' values. Inline, since the shim needs it too. */
static inline bool engine_inputs_alike(const struct engine_inputs *a,
                                       const struct engine_inputs *b) {
    bool alike = a->count == b->count && engine_numbers_equal(&a->numbers, &b->numbers);
    for (int i = 0; alike && i < a->count; i++) {
        const struct engine_input *one = &a->items[i];
        const struct engine_input *other = &b->items[i];
        alike = one->is_image == other->is_image && strcmp(one->name, other->name) == 0 &&
                tensor_same_layout(&one->tensor, &other->tensor);
    }
    return alike;
}

struct engine_output {
    struct named_tensor value;
    int item; /* whose it is; with EVERY_ITEM, its first axis is the batch */
};

#endif
