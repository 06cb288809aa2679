#include "runtime/cpu/elementwise.h"

#include "runtime/cpu/map_table.h"

void elementwise_run(const struct elementwise *call) {
    const int64_t *const *strides = call->input_strides;
    struct loop_nest nest =
        loop_nest_of(call->rank, call->shape,
                     (const int64_t *[]){call->output_strides, strides[0], strides[1], strides[2]});
    loop_nest_share(&nest, TASK_FLOATS, 1, call->team, map_kernels(call->tier)->elementwise, call);
}
