/* Nearest neighbours, in both directions. */
#include "tests/kernels/cuda/checker.h"
#include "tests/kernels/nearest_case.h"

#include <stdio.h>

static struct nearest_search search;

static void describe(void) {
    printf("%d and %d descriptors of %d values\n", search.counts[0], search.counts[1],
           search.width);
}

void check_gpu_nearest(int number) {
    (void)number;
    checker.describe = describe;
    struct nearest_search on_device = search = random_search();
    for (int side = 0; side < 2; side++) {
        size_t rows = search.counts[side];
        on_device.sets[side] =
            device_buffer(search.sets[side], rows * search.width * sizeof(float), sizeof(float));
        on_device.found[side] =
            device_buffer(NULL, rows * sizeof(struct neighbours), sizeof(float));
    }
    expect_ok(checker.kernels->find_nearest(checker.stream, &on_device, &checker.error));
    for (int side = 0; side < 2; side++) {
        const void *found =
            device_read(on_device.found[side], search.counts[side] * sizeof(struct neighbours));
        expect_within("nearest neighbours", count_wrong_neighbours(&search, side, found), 0);
    }
}
