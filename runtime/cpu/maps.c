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

static void share_rows(const struct map_call *call, task_fn *run, const void *plan) {
    size_t rows = (size_t)call->batch * call->out_height;
    struct team team =
        team_for_floats(call->team, rows * max_int(call->width, call->out_width) * call->channels);
    team_share(team, rows, run, plan, call->scratch, thread_floats(call));
}

void pool_run(const struct pool *pool) {
    const struct map_call *call = &pool->call;
    share_rows(call, map_kernels(call->tier)->pool, pool);
}

void upsample_run(const struct upsample *upsample) {
    const struct map_call *call = &upsample->call;
    share_rows(call, map_kernels(call->tier)->upsample, upsample);
}
