/* Pools. libtorch's own pad both ends alike, by at most half a window; other padding is added. */
#include "runtime/graph/onnx/reader.h"

#define PER_AXIS(integers) INTS(integers, window->axes)

static const char *pool_name(struct reader *reader, const char *start, int axes, const char *end) {
    return arena_printf(reader->file->arena, "aten::%s%dd%s", start, axes, end);
}

static struct operand *pooled(struct reader *reader, struct window *window, bool *rounds_up) {
    const struct operand *x = reader->inputs[0];
    *window = read_window(reader, NULL);
    *rounds_up = int_attribute(reader, "ceil_mode", 0) && !window->auto_pad;
    window_fit(reader, window, x);
    struct operand *result = new_operand(reader, x->type, window->axes + 2, NULL);
    for (int i = 0; i < result->rank; i++)
        result->lengths[i] =
            i < 2 ? known_length(x, i)
                  : window_places(reader, window, i - 2, known_length(x, i), *rounds_up);
    return result;
}

static bool has_small_padding(const struct window *window) {
    bool is_small_padding = window_is_symmetric(window);
    for (int i = 0; is_small_padding && i < window->axes; i++)
        is_small_padding = window->before[i]->integer <= window->kernel[i] / 2;
    return is_small_padding;
}

/* The window, with padding that ends where its last place does. */
static struct window exact_window(struct reader *reader, const struct window *window,
                                  bool rounds_up) {
    struct window exact = *window;
    for (int i = 0; rounds_up && i < window->axes; i++) {
        struct value *length = length_of(reader, reader->inputs[0], 2 + i);
        struct value *places = window_places(reader, window, i, length, true);
        struct value *end = int_add(reader, int_mul(reader, places, INT(window->strides[i])),
                                    INT(window_span(window, i) - window->strides[i]));
        exact.after[i] = int_sub(reader, end, int_add(reader, length, window->before[i]));
    }
    return exact;
}

/* libtorch counts within a plane, and ONNX through the whole tensor. */
static struct value *whole_indices(struct reader *reader, struct value *indices, int axes) {
    const struct operand *x = reader->inputs[0];
    struct value *shape[2 + MAX_SPATIAL_AXES] = {length_of(reader, x, 0), length_of(reader, x, 1)};
    struct value *plane = INT(1);
    for (int i = 2; i < 2 + axes; i++) {
        plane = int_mul(reader, plane, length_of(reader, x, i));
        shape[i] = INT(1);
    }
    struct value *planes =
        with_type(reader, EMIT("aten::arange", int_mul(reader, shape[0], shape[1])), SCALAR_INT64);
    planes = EMIT("aten::reshape", planes, graph_list(reader->graph, shape, 2 + axes));
    return EMIT("aten::add.Tensor", indices, EMIT("aten::mul.Scalar", planes, plane));
}

static struct operand *max_pool(struct reader *reader) {
    struct window own, *window = &own;
    bool rounds_up;
    struct operand *result = pooled(reader, window, &rounds_up);
    bool is_direct = has_small_padding(window), has_indices = wants_output(reader, 1);
    if (has_indices && (!is_direct || int_attribute(reader, "storage_order", 0)))
        refuse_node(reader, "gives indices with storage_order=1 or uneven padding");
    struct value *x = INPUT(0), *padding = graph_list(reader->graph, window->before, window->axes);
    if (!is_direct) {
        struct window exact = exact_window(reader, window, rounds_up);
        x = window_pad(reader, &exact, x, extreme_of(reader, result->type, false));
        padding = PER_AXIS((int64_t[MAX_SPATIAL_AXES]){0});
    }
    struct value **results =
        EMIT_MANY(1 + has_indices,
                  pool_name(reader, "max_pool", window->axes, has_indices ? "_with_indices" : ""),
                  x, PER_AXIS(window->kernel), PER_AXIS(window->strides), padding,
                  PER_AXIS(window->dilations), BOOL(rounds_up && is_direct));
    result->tensor = results[0];
    if (has_indices) {
        reader->outputs[1] =
            operand_like(reader, result, whole_indices(reader, results[1], window->axes));
        reader->outputs[1]->type = SCALAR_INT64;
    }
    return result;
}

static struct value *window_sums(struct reader *reader, const struct window *window,
                                 struct value *x) {
    x = window_pad(reader, window, x, INT(0));
    for (int i = 0; i < window->axes; i++) {
        x = EMIT("aten::unfold", x, INT(i - window->axes), INT(window_span(window, i)),
                 INT(window->strides[i]));
        x = EMIT("aten::slice.Tensor", x, INT(-1), NONE, NONE, INT(window->dilations[i]));
        x = EMIT("aten::sum.dim_IntList", x, LIST(INT(-1)));
    }
    return x;
}

static struct value *average_by_sums(struct reader *reader, const struct window *window,
                                     bool rounds_up, bool counts_padding) {
    const struct operand *x = reader->inputs[0];
    struct window exact = exact_window(reader, window, rounds_up), counted = exact;
    struct value *size[MAX_SPATIAL_AXES];
    for (int i = 0; i < window->axes; i++) {
        size[i] = length_of(reader, x, 2 + i);
        if (!counts_padding) continue;
        size[i] = int_add(reader, size[i], int_add(reader, window->before[i], window->after[i]));
        counted.before[i] = INT(0);
        counted.after[i] = int_sub(reader, exact.after[i], window->after[i]);
    }
    struct value *ones = with_type(
        reader, EMIT("aten::ones", graph_list(reader->graph, size, window->axes)), x->type);
    return EMIT("aten::div.Tensor", window_sums(reader, &exact, INPUT(0)),
                window_sums(reader, &counted, ones));
}

static struct operand *average_pool(struct reader *reader) {
    struct window own, *window = &own;
    bool rounds_up, counts_padding = int_attribute(reader, "count_include_pad", 0);
    struct operand *result = pooled(reader, window, &rounds_up);
    bool is_direct = has_small_padding(window);
    for (int i = 0; i < window->axes; i++) {
        int64_t length = fixed_length(reader->inputs[0], 2 + i);
        is_direct &= window->dilations[i] == 1 &&
                     (length == UNKNOWN || length >= window->kernel[i] || window->axes < 3);
    }
    result->tensor = is_direct ? EMIT(pool_name(reader, "avg_pool", window->axes, ""), INPUT(0),
                                      PER_AXIS(window->kernel), PER_AXIS(window->strides),
                                      graph_list(reader->graph, window->before, window->axes),
                                      BOOL(rounds_up), BOOL(counts_padding))
                               : average_by_sums(reader, window, rounds_up, counts_padding);
    return result;
}

static struct operand *global_pool(struct reader *reader) {
    struct operand *result = operand_like(reader, reader->inputs[0], NULL);
    int axes = rank_of(reader, result) - 2;
    if (axes < 1 || axes > MAX_SPATIAL_AXES) refuse_node(reader, "needs an input of 3 to 5 axes");
    for (int i = 0; i < axes; i++) result->lengths[2 + i] = INT(1);
    result->tensor =
        reader->target
            ? EMIT(reader->target, INPUT(0), INTS(((int64_t[]){2, 3, 4}), axes), BOOL(true))
            : EMIT(pool_name(reader, "adaptive_avg_pool", axes, ""), INPUT(0),
                   graph_list(reader->graph, result->lengths + 2, axes));
    return result;
}

const struct onnx_operator onnx_pools[] = {
    {"MaxPool", max_pool, 1, NULL,
     "auto_pad ceil_mode dilations kernel_shape pads storage_order strides"},
    {"AveragePool", average_pool, 1, NULL,
     "auto_pad ceil_mode count_include_pad dilations kernel_shape pads strides"},
    {"GlobalAveragePool", global_pool, 1},
    {"GlobalMaxPool", global_pool, 1, "aten::amax"},
    {0},
};
