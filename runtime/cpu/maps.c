/* Each task is one row of an operator's output. */
#include "runtime/cpu/maps.h"

#include "runtime/cpu/counting.h"
#include "runtime/cpu/map_table.h"

/* One row of the input. */
static size_t thread_floats(const struct map_call *call) {
    return round_up((size_t)call->width * call->channels, CACHE_LINE_FLOATS);
}

size_t map_scratch_bytes(const struct map_call *call) {
    return thread_floats(call) * call->team.threads * sizeof(float);
}

static void share_rows(const struct map_call *call, int height, task_fn *run, const void *plan) {
    size_t rows = (size_t)call->batch * height;
    struct team team =
        team_for_floats(call->team, rows * max_int(call->width, call->out_width) * call->channels);
    team_share(team, rows, run, plan, call->scratch, thread_floats(call));
}

void max_pool_run(const struct max_pool *pool) {
    const struct map_call *call = &pool->call;
    share_rows(call, call->out_height, map_kernels(call->tier)->max_pool, pool);
}

void upsample_bilinear(const struct upsample *upsample) {
    const struct map_call *call = &upsample->call;
    share_rows(call, call->out_height, map_kernels(call->tier)->upsample, upsample);
}

void softmax_rows(enum tier tier, const float *logits, size_t rows, int length, float *shares) {
    map_kernels(tier)->softmax(logits, rows, length, shares);
}
