#include "runtime/cpu/attention.h"

#include "runtime/cpu/counting.h"
#include "runtime/cpu/map_table.h"

/* A panel's queries, sums and scores; or the scores of one query. */
static size_t thread_floats(const struct attention *call) {
    size_t rows = (size_t)call->depth + call->value_depth + ATTENTION_KEY_BLOCK;
    return round_up(max_size(rows * kernel_table(call->tier)->panel_width, call->keys),
                    CACHE_LINE_FLOATS);
}

size_t attention_scratch_bytes(const struct attention *call) {
    return thread_floats(call) * call->team.threads * sizeof(float);
}

void attention_run(const struct attention *call) {
    size_t heads = (size_t)call->batch * call->heads;
    const struct kernel_table *table = kernel_table(call->tier);
    size_t panels = divide_up(attention_queries_in_lanes(call, table->lanes), table->panel_width);
    team_share(team_for_floats(call->team, heads * call->queries * call->keys * 4), heads * panels,
               map_kernels(call->tier)->attention, call, call->scratch, thread_floats(call));
}
