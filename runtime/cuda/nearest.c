#include "runtime/cuda/nearest.h"

#include "runtime/cpu/counting.h"
#include "runtime/cuda/launch.h"

#include <math.h>

_Static_assert(sizeof(struct nearest_two) == sizeof(struct neighbours) &&
                   offsetof(struct nearest_two, index) == offsetof(struct neighbours, index),
               "the kernel writes the CPU's struct");

enum status nearest_launch(void *stream, const struct nearest_search *search, struct error *error) {
    int most = max_int(search->counts[0], search->counts[1]);
    if (most > LAUNCH_MAX_INDEX) return FAIL_TOO_LARGE(error);
    struct nearest_arguments arguments = {
        {search->sets[0], search->sets[1]},
        {search->counts[0], search->counts[1]},
        search->width,
        -INFINITY,
        {(struct nearest_two *)search->found[0], (struct nearest_two *)search->found[1]}};
    return launch(stream, KERNEL_find_nearest,
                  launch_grid(divide_up(most, NEAREST_ROWS) * BLOCK_THREADS, 2), &arguments, error);
}
