/* Compares every kernel tier that this processor has with the reference, on seeded random shapes.
 *
 *     check_kernels [--seed N] [--cases N]
 *     check_kernels --bench [--threads N]      also times each method on some well-known layers
 */
#include "tests/kernels/harness.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

int main(int argc, char **argv) {
    long seed = (long)time(NULL);
    long cases = 300;
    long threads = 1;
    bool timed = false;
    for (int i = 1; i < argc; i++) {
        long *number = strcmp(argv[i], "--seed") == 0      ? &seed
                       : strcmp(argv[i], "--cases") == 0   ? &cases
                       : strcmp(argv[i], "--threads") == 0 ? &threads
                                                           : NULL;
        if (number && i + 1 < argc)
            *number = strtol(argv[++i], NULL, 10);
        else if (strcmp(argv[i], "--bench") == 0)
            timed = true;
        else
            cases = 0;
    }
    if (cases < 1 || threads < 1 || threads > MAX_THREADS) {
        fputs("usage: check_kernels [--seed N] [--cases N] [--bench] [--threads 1..64]\n", stderr);
        return 2;
    }
    printf("seed %ld\n", seed);
    fflush(stdout);
    random_seed((uint64_t)seed);
    static void (*const checks[])(void) = {check_chain, check_activation, check_nearest,
                                           check_other_operators};
    for (long i = 0; i < cases * LENGTH(checks); i++) {
        checks[i % LENGTH(checks)]();
        release_blocks(0);
    }
    if (report()) return 1;
    if (timed) time_layers((int)threads);
    return 0;
}
