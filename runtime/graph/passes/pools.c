/* The CPU's kernel for max, average and adaptive pools. */
#include "runtime/graph/passes/kernels.h"

struct pooling {
    struct kernel kernel;
    enum tier tier;
    enum pool_kind kind;
    struct conv_axis axes[2];
    int sides[2]; /* of an adaptive pool's output */
    bool ceil_mode;
};

static int64_t pooled_length(const struct pooling *pool, int index, int64_t length) {
    const struct conv_axis *axis = &pool->axes[index];
    if (!axis->size) return pool->sides[index];
    int64_t room = length + 2 * (int64_t)axis->padding - axis->size;
    if (room < 0) return 0;
    int64_t outputs = (room + (pool->ceil_mode ? axis->stride - 1 : 0)) / axis->stride + 1;
    return outputs - ((outputs - 1) * axis->stride >= length + axis->padding);
}

static struct view with_batch_axis(const struct view *view) {
    struct view map = *view;
    view_broadcast(&map, &(struct view){.rank = 4,
                                        {view_length(view, -4), view_length(view, -3),
                                         view_length(view, -2), view_length(view, -1)}});
    return map;
}

static bool is_by_pixel(const struct view *map) {
    return map->shape[1] > 1 && view_pixel_stride(map);
}

static bool shape_pool(const struct kernel *kernel, struct kernel_call *call) {
    const struct pooling *pool = (const struct pooling *)kernel;
    const struct view *input = call->inputs;
    if (!is_float_tensor(input) || input->rank < 3 || input->rank > 4 ||
        view_count(input) > INT32_MAX)
        return false;
    struct view map = with_batch_axis(input), *output = call->results;
    *output = map;
    for (int i = 0; i < 2; i++) output->shape[2 + i] = pooled_length(pool, i, map.shape[2 + i]);
    (is_by_pixel(&map) ? view_set_channels_last : view_set_dense)(output);
    if (input->rank == 3) *output = view_permute(output, (const int[]){1, 2, 3, 0});
    output->rank = input->rank;
    /* Planes fill a vector only with windows that step by one. A result of one pixel would pass
     * for channels last, and might be given a pixel stride. */
    bool suits_planes = pool->axes[1].stride == 1 && view_is_dense(&map) &&
                        view_length(output, -2) * view_length(output, -1) > 1;
    return view_count(output) > 0 && (is_by_pixel(&map) || suits_planes);
}

static void as_planes(struct view *map) {
    map->shape[0] *= map->shape[1];
    map->shape[1] = 1;
    view_set_dense(map);
}

static void run_pool(const struct kernel *kernel, struct kernel_call *call) {
    const struct pooling *own = (const struct pooling *)kernel;
    struct view input = with_batch_axis(call->inputs), output = with_batch_axis(call->results);
    if (!is_by_pixel(&input) && input.shape[1] > 1) {
        as_planes(&input);
        as_planes(&output);
    }
    pool_run(&(struct pool){map_call_between(call, own->tier, &input, &output), own->axes[0],
                            own->axes[1], own->kind});
}

static bool match_windows(const struct node *node, struct pooling *pool) {
    const struct value *steps = node_argument(node, "stride"),
                       *ceil = node_argument(node, "ceil_mode");
    const struct value *padded = node_argument(node, "count_include_pad");
    int size[2], stride[2], padding[2];
    if (steps->kind == VALUE_LIST && !steps->list.count) steps = node_argument(node, "kernel_size");
    if (!match_pair(node_argument(node, "kernel_size"), size) || !match_pair(steps, stride) ||
        !match_pair(node_argument(node, "padding"), padding) || ceil->kind != VALUE_BOOL ||
        (padded ? padded->kind != VALUE_BOOL || !is_none(node_argument(node, "divisor_override"))
                : !is_pair_of(node_argument(node, "dilation"), 1)))
        return false;
    for (int i = 0; i < 2; i++) {
        if (!size[i] || !stride[i] || padding[i] > size[i] / 2) return false;
        pool->axes[i] = (struct conv_axis){size[i], stride[i], 1, padding[i]};
    }
    pool->kernel.name = padded ? "avg_pool2d" : "max_pool2d";
    pool->kind = !padded ? POOL_MAXIMUM : padded->integer ? POOL_PADDED_AVERAGE : POOL_AVERAGE;
    pool->ceil_mode = ceil->integer;
    return true;
}

static bool match_adaptive(const struct node *node, struct pooling *pool) {
    bool takes_maximum = node_is(node, "adaptive_max_pool2d");
    pool->kernel.name = takes_maximum ? "adaptive_max_pool2d" : "adaptive_avg_pool2d";
    pool->kind = takes_maximum ? POOL_MAXIMUM : POOL_AVERAGE;
    return (takes_maximum || node_is(node, "adaptive_avg_pool2d _adaptive_avg_pool2d")) &&
           match_pair(node_argument(node, "output_size"), pool->sides);
}

void fuse_pooling(struct optimiser *optimiser, struct node *node) {
    struct pooling pool = {{NULL, shape_pool, run_pool, .has_strided_result = true},
                           optimiser->tuning->tier};
    struct fusion fusion = {{node}, 1};
    bool has_windows = node_is(node, "max_pool2d max_pool2d_with_indices avg_pool2d");
    if ((has_windows ? match_windows : match_adaptive)(node, &pool) && !node->follows_sizes &&
        can_fuse(&fusion))
        fuse(optimiser, &fusion, KEEP(optimiser, pool), VALUES(node_input(node, 0)));
}
