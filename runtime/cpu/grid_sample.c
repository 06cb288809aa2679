#include "runtime/cpu/grid_sample.h"

#include "runtime/cpu/map_table.h"

void grid_sample_run(const struct grid_sample *call) {
    team_share(call->team, call->batch * divide_up(call->samples, GRID_SAMPLES_PER_TASK),
               map_kernels(call->tier)->grid_sample, call, NULL, 0);
}
