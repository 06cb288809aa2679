#include "runtime/cpu/reduction.h"

#include "runtime/cpu/map_table.h"

void reduction_run(const struct reduction *call) {
    struct loop_nest nest =
        loop_nest_of(call->rank, call->shape,
                     (const int64_t *[MAX_OPERANDS]){call->output_strides, call->input_strides});
    loop_nest_share(&nest, columns_for_lines(call->length), call->length, call->team,
                    map_kernels(call->tier)->reduction, call);
}
