/* Cuts a convolution into tasks and deals them to the caller's threads. */
#include "runtime/kernels/plan.h"

#include <stdatomic.h>

enum {
    POINTWISE_PIXELS = 8 * TILE_ROWS,
    DIRECT_ROWS = 4,
    /* Enough to hide the weights' trip from L3; few enough for the scratch to stay in L2. */
    WINOGRAD_TILES = 4 * TILE_ROWS,
};

extern const struct kernel_table kernels_portable, kernels_avx2, kernels_avx512;

const struct kernel_table *kernel_table(enum tier tier) {
    switch (tier) {
#ifdef __x86_64__
    case TIER_AVX2: return &kernels_avx2;
    case TIER_AVX512: return &kernels_avx512;
#endif
    default: return &kernels_portable;
    }
}

int conv_output_side(const struct conv_shape *shape, int input_side) {
    int side = input_side + 2 * shape->padding - (shape->size - 1);
    return shape->pool ? side / 2 : side;
}

static size_t divide_up(size_t value, size_t divisor) {
    return (value + divisor - 1) / divisor;
}

static void plan_winograd(struct conv_plan *plan) {
    const struct conv_filter *filter = plan->call.filter;
    int tile_side = filter->shape.pool ? WINOGRAD_OUT / 2 : WINOGRAD_OUT;
    int down = round_up(plan->out_height, tile_side) / tile_side;
    int across = round_up(plan->out_width, tile_side) / tile_side;
    plan->winograd.tiles_down = down;
    plan->winograd.tiles_across = across;
    plan->units = (size_t)plan->call.batch * down * across;
    plan->units_per_task = WINOGRAD_TILES;

    size_t groups = divide_up(plan->units, plan->units_per_task);
    int blocks = round_up(filter->padded_out, WINOGRAD_BLOCK) / WINOGRAD_BLOCK;
    plan->winograd.channel_parts = min_int(blocks, (int)divide_up(plan->call.threads, groups));
    plan->tasks = groups * plan->winograd.channel_parts;

    /* The extra cache line keeps a tile's 36 points out of one another's cache sets. */
    size_t padded_in = round_up(filter->shape.in_channels, CACHE_LINE_FLOATS);
    plan->winograd.padded_in = (int)padded_in;
    plan->winograd.input_stride = plan->units_per_task * padded_in + CACHE_LINE_FLOATS;
    plan->winograd.product_stride =
        (size_t)plan->units_per_task * WINOGRAD_BLOCK + CACHE_LINE_FLOATS;
    plan->scratch_floats =
        WINOGRAD_POINTS * (plan->winograd.input_stride + plan->winograd.product_stride) +
        padded_in * WINOGRAD_IN * STEM_WIDTH;
}

static struct conv_plan plan_call(const struct conv_call *call) {
    struct conv_plan plan = {.call = *call, .in_height = call->height, .in_width = call->width};
    if (call->stem) {
        plan.in_height = conv_output_side(&call->stem->shape, call->height);
        plan.in_width = conv_output_side(&call->stem->shape, call->width);
    }
    plan.out_height = conv_output_side(&call->filter->shape, plan.in_height);
    plan.out_width = conv_output_side(&call->filter->shape, plan.in_width);
    if (call->filter->method == CONV_WINOGRAD) {
        plan_winograd(&plan);
        return plan;
    }
    bool by_pixel = call->filter->method == CONV_POINTWISE;
    plan.units = (size_t)call->batch * plan.out_height * (by_pixel ? plan.out_width : 1);
    plan.units_per_task = by_pixel ? POINTWISE_PIXELS : DIRECT_ROWS;
    plan.tasks = divide_up(plan.units, plan.units_per_task);
    return plan;
}

size_t conv_scratch_bytes(const struct conv_call *call) {
    return plan_call(call).scratch_floats * call->threads * sizeof(float);
}

struct task_queue {
    struct conv_plan plan;
    _Alignas(CONV_ALIGNMENT) atomic_size_t next;
};

/* Tasks are taken, not assigned, so a core that the system borrows delays nobody. Each thread takes
 * a run of neighbours, which share input rows; runs shrink toward the end to finish together. */
static void take_tasks(void *context, int thread) {
    struct task_queue *queue = context;
    const struct conv_plan *plan = &queue->plan;
    const struct conv_filter *filter = plan->call.filter;
    conv_task_fn *run = kernel_table(filter->tier)->task[filter->method];
    float *scratch = plan->call.scratch;
    if (scratch) scratch += thread * plan->scratch_floats;
    for (size_t task = 0; task < plan->tasks;) {
        size_t count = 1 + (plan->tasks - task) / (8 * (size_t)plan->call.threads);
        task = atomic_fetch_add_explicit(&queue->next, count, memory_order_relaxed);
        for (; count > 0 && task < plan->tasks; count--) run(plan, task++, scratch);
    }
}

void conv_run(const struct conv_call *call, conv_parallel_fn *parallel) {
    struct task_queue queue = {.plan = plan_call(call)};
    if (call->threads == 1 || queue.plan.tasks == 1)
        take_tasks(&queue, 0);
    else
        parallel(call->threads, take_tasks, &queue);
}
