/* The CPU's kernel for max_pool2d. */
#include "runtime/cpu/maps.h"
#include "runtime/graph/passes/passes.h"

struct pooling {
    struct kernel kernel;
    enum tier tier;
    struct conv_axis y, x;
    bool ceil_mode;
};

static int64_t pooled_length(const struct conv_axis *axis, int64_t length, bool ceil_mode) {
    int64_t room = length + 2 * axis->padding - axis->size;
    if (room < 0) return 0;
    int64_t outputs = (room + (ceil_mode ? axis->stride - 1 : 0)) / axis->stride + 1;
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
    output->shape[2] = pooled_length(&pool->y, map.shape[2], pool->ceil_mode);
    output->shape[3] = pooled_length(&pool->x, map.shape[3], pool->ceil_mode);
    (is_by_pixel(&map) ? view_set_channels_last : view_set_dense)(output);
    if (input->rank == 3) {
        *output = view_permute(output, (const int[]){1, 2, 3, 0});
        output->rank = 3;
    }
    /* Planes fill a vector only with windows that step by one. */
    return view_count(output) > 0 &&
           (is_by_pixel(&map) || (pool->x.stride == 1 && view_is_dense(&map)));
}

static void run_pool(const struct kernel *kernel, struct kernel_call *call) {
    const struct pooling *own = (const struct pooling *)kernel;
    struct view map = with_batch_axis(call->inputs);
    bool by_pixel = is_by_pixel(&map);
    if (by_pixel && view_pixel_stride(&map) != map.shape[1])
        map = call_rearrange(call, &map, view_set_channels_last);
    struct max_pool pool = {{.tier = own->tier,
                             .input = map.data,
                             .output = call->results->data,
                             .batch = (int)(map.shape[0] * (by_pixel ? 1 : map.shape[1])),
                             .channels = by_pixel ? (int)map.shape[1] : 1,
                             .height = (int)map.shape[2],
                             .width = (int)map.shape[3],
                             .out_height = (int)view_length(call->results, -2),
                             .out_width = (int)view_length(call->results, -1),
                             .team = call->team},
                            own->y,
                            own->x};
    pool.call.scratch = call->scratch(call, map_scratch_bytes(&pool.call));
    max_pool_run(&pool);
}

void fuse_max_pool(struct optimiser *optimiser, struct node *node) {
    if (!node_is(node, "max_pool2d max_pool2d_with_indices")) return;
    const struct value *steps = node_argument(node, "stride"),
                       *ceil = node_argument(node, "ceil_mode");
    int size[2], stride[2], padding[2];
    if (steps->kind == VALUE_LIST && !steps->list.count) steps = node_argument(node, "kernel_size");
    struct fusion fusion = {{node}, 1};
    if (!match_pair(node_argument(node, "kernel_size"), size) || !match_pair(steps, stride) ||
        !match_pair(node_argument(node, "padding"), padding) ||
        !is_pair_of(node_argument(node, "dilation"), 1) || ceil->kind != VALUE_BOOL ||
        !can_fuse(&fusion))
        return;
    for (int i = 0; i < 2; i++)
        if (!size[i] || !stride[i] || padding[i] > size[i] / 2) return;
    struct pooling pool = {{"max_pool2d", shape_pool, run_pool},
                           optimiser->tuning->tier,
                           {size[0], stride[0], 1, padding[0]},
                           {size[1], stride[1], 1, padding[1]},
                           ceil->integer};
    fuse(optimiser, &fusion, KEEP(optimiser, pool), VALUES(node_input(node, 0)));
}
