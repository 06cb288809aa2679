#include "tests/kernels/nearest_case.h"

#include "tests/kernels/harness.h"

#include <math.h>

struct nearest_search random_search(void) {
    struct nearest_search search = {.width = random_between(1, 40)};
    int lowest = random_between(-3, 0);
    for (int side = 0; side < 2; side++) {
        search.counts[side] = random_between(1, random_between(0, 3) ? 210 : 3);
        size_t count = (size_t)search.counts[side] * search.width;
        float *values = floats(count);
        /* With no lower values, every product is 0 or less, as padding's must not seem to be. */
        for (size_t i = 0; i < count; i++)
            values[i] = (float)(random_between(lowest, 3) * (side ? -1 : 1));
        search.sets[side] = values;
    }
    return search;
}

int count_wrong_neighbours(const struct nearest_search *search, int side,
                           const struct neighbours found[]) {
    int wrong = 0, width = search->width;
    for (int row = 0; row < search->counts[side]; row++) {
        struct neighbours right = {-INFINITY, -INFINITY};
        for (int other = 0; other < search->counts[!side]; other++) {
            float sum = 0;
            for (int k = 0; k < width; k++)
                sum += search->sets[side][row * width + k] * search->sets[!side][other * width + k];
            if (sum > right.best)
                right = (struct neighbours){sum, right.best, other};
            else if (sum > right.second)
                right.second = sum;
        }
        wrong += found[row].best != right.best || found[row].second != right.second ||
                 found[row].index != right.index;
    }
    return wrong;
}
