/* The CPU's kernel for bilinear grid_sample, on maps that have enough channels to fill vectors. */
#include "runtime/cpu/grid_sample.h"

#include "runtime/graph/passes/kernels.h"

enum { LEAST_CHANNELS = 4, MAX_SIDE = 1 << 22 /* so that a float holds any position */ };
enum { BILINEAR = 0, PAD_WITH_ZEROS = 0, PAD_WITH_BORDER = 1 }; /* as the operator numbers them */

struct sampling {
    struct kernel kernel;
    struct grid_sample options;
};

static bool shape_sampling(const struct kernel *kernel, struct kernel_call *call) {
    (void)kernel;
    const struct view *map = &call->inputs[0], *grid = &call->inputs[1];
    if (!is_float_tensor(map) || !is_float_tensor(grid) || map->rank != 4 || grid->rank != 4 ||
        grid->shape[0] != map->shape[0] || grid->shape[3] != 2 || map->shape[2] > MAX_SIDE ||
        map->shape[3] > MAX_SIDE)
        return false;
    *call->results = (struct view){
        SCALAR_FLOAT32, 4, {map->shape[0], map->shape[1], grid->shape[1], grid->shape[2]}};
    view_set_channels_last(call->results);
    return true;
}

static void run_sampling(const struct kernel *kernel, struct kernel_call *call) {
    struct view map = call_pixels(call, &call->inputs[0]), grid = call->inputs[1];
    if (!view_is_dense(&grid)) grid = call_rearrange(call, &grid, view_set_dense);
    struct grid_sample run = ((const struct sampling *)kernel)->options;
    run.input = map.data;
    run.grid = grid.data;
    run.output = call->results->data;
    run.batch = (int)map.shape[0];
    run.channels = (int)map.shape[1];
    run.height = (int)map.shape[2];
    run.width = (int)map.shape[3];
    run.samples = grid.shape[1] * grid.shape[2];
    run.input_stride = view_pixel_stride(&map);
    run.output_stride = view_pixel_stride(call->results);
    run.team = call->team;
    grid_sample_run(&run);
}

void fuse_grid_sample(struct optimiser *optimiser, struct node *node) {
    if (!node_is(node, "grid_sampler grid_sampler_2d") || node->follows_sizes) return;
    struct value *map = node_input(node, 0);
    const struct value *padding = node_argument(node, "padding_mode"),
                       *corners = node_argument(node, "align_corners");
    if (!was_floats(map, 4) || map->view->shape[1] < LEAST_CHANNELS ||
        !is_int(node_argument(node, "interpolation_mode"), BILINEAR) ||
        !(is_int(padding, PAD_WITH_ZEROS) || is_int(padding, PAD_WITH_BORDER)) ||
        corners->kind != VALUE_BOOL)
        return;
    struct sampling sampling = {
        {"grid_sample", shape_sampling, run_sampling, .has_strided_result = true},
        {optimiser->tuning->tier, .align_corners = corners->integer,
         .repeats_border = is_int(padding, PAD_WITH_BORDER)}};
    fuse(optimiser, &(struct fusion){{node}, 1}, KEEP(optimiser, sampling),
         VALUES(map, node_input(node, 1)));
}
