/* Nearest neighbours, with any number of threads. */
#include "tests/kernels/harness.h"
#include "tests/kernels/nearest_case.h"

#include <stdio.h>

void check_nearest(void) {
    struct nearest_search search = random_search();
    FOR_EACH_TIER(tier) {
        search.tier = tier;
        search.team = team_of(random_between(1, 3));
        search.scratch = guarded(nearest_scratch_bytes(&search), KERNEL_ALIGNMENT);
        for (int side = 0; side < 2; side++)
            search.found[side] =
                guarded(search.counts[side] * sizeof(struct neighbours), sizeof(float));
        nearest_run(&search);
        int wrong = count_wrong_neighbours(&search, 0, search.found[0]) +
                    count_wrong_neighbours(&search, 1, search.found[1]);
        if (!judge(tier, "nearest", wrong, 0))
            printf("%d and %d descriptors of %d values\n", search.counts[0], search.counts[1],
                   search.width);
    }
}
