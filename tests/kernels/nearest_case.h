/* A made-up search for nearest neighbours, with its right answer. */
#ifndef SACCADE_TESTS_KERNELS_NEAREST_CASE_H
#define SACCADE_TESTS_KERNELS_NEAREST_CASE_H

#include "runtime/cpu/nearest.h"

/* Its values are small whole numbers, so that sums are exact and ties are common. */
struct nearest_search random_search(void);

/* How many of one set's rows have other neighbours than they should. */
int count_wrong_neighbours(const struct nearest_search *search, int side,
                           const struct neighbours found[]);

#endif
