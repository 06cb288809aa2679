#include "runtime/cpu/counting.h"
#include "runtime/cpu/map_table.h"
#include "runtime/cpu/nearest_plan.h"

#include <math.h>

static size_t panel_floats(const struct nearest_search *search) {
    return round_up(search->counts[1], NEAREST_WIDEST_PANEL) * search->width;
}

/* Each thread has the neighbours of the second set among the rows that it has seen. */
static size_t thread_floats(const struct nearest_search *search) {
    return round_up(search->counts[1] * sizeof(struct neighbours), KERNEL_ALIGNMENT) /
           sizeof(float);
}

size_t nearest_scratch_bytes(const struct nearest_search *search) {
    return (panel_floats(search) + search->team.threads * thread_floats(search)) * sizeof(float);
}

void nearest_run(const struct nearest_search *search) {
    const struct map_kernels *kernels = map_kernels(search->tier);
    struct nearest_plan plan = {search, search->scratch};
    float *own = plan.panels + panel_floats(search);
    size_t step = thread_floats(search);
    for (int thread = 0; thread < search->team.threads; thread++)
        for (int i = 0; i < search->counts[1]; i++)
            ((struct neighbours *)(own + thread * step))[i] =
                (struct neighbours){-INFINITY, -INFINITY};
    team_share(search->team, divide_up(search->counts[1], NEAREST_WIDEST_PANEL),
               kernels->pack_descriptors, &plan, NULL, 0);
    team_share(search->team, divide_up(search->counts[0], NEAREST_TASK_ROWS), kernels->nearest,
               &plan, own, step);
    for (int i = 0; i < search->counts[1]; i++) {
        search->found[1][i] = ((struct neighbours *)own)[i];
        for (int thread = 1; thread < search->team.threads; thread++)
            neighbours_merge(&search->found[1][i], ((struct neighbours *)(own + thread * step))[i]);
    }
}
