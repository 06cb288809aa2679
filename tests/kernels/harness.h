/* What the kernel checks share: seeded randomness, guarded memory, threads and a tally. */
#ifndef SACCADE_TESTS_KERNELS_HARNESS_H
#define SACCADE_TESTS_KERNELS_HARNESS_H

#include "runtime/cpu/conv.h"

#define LENGTH(array) ((int)(sizeof(array) / sizeof(__typeof__(*(array)))))
enum { MAX_THREADS = 64 };

void random_seed(uint64_t seed);
int random_between(int low, int high);
/* Bugs live in remainders, so these gather around the widths of vectors and panels. */
int random_channels(void);

/* Each block starts as NaN, and ends at an inaccessible page: masked loads and stores are invisible
 * to sanitizers. release_blocks frees all that came after the mark. */
void *guarded(size_t bytes, size_t alignment);
void *guarded_before(size_t bytes); /* it starts at such a page instead */
float *floats(size_t count);
float *random_floats(size_t count); /* from -1 to 1 */
int mark_blocks(void);
void release_blocks(int mark);

struct team team_of(int threads);

/* As a share of the largest expected value, or of 1 if that is more. A NaN must meet a NaN. */
double relative_error(const float *actual, const float *expected, size_t count);

/* Counts a check. If it failed, starts a line of output that the caller ends. */
bool judge(enum tier tier, const char *subject, double error, double tolerance);
/* Prints the worst error of each subject, and returns the number of failures. */
int report(void);

/* Each makes up one case, and tries it on every tier that this processor has. */
void check_chain(void);
void check_activation(void);
void check_nearest(void);
void check_other_operators(void); /* one case of each */

void time_layers(int threads);

#define FOR_EACH_TIER(name)                                                                        \
    for (enum tier name = 0; (name) < TIER_COUNT; (name)++)                                        \
        if (tier_available(name))

#endif
