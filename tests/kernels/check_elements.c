/* The kernels that treat each element of a strided tensor alone. Floats between a target's
 * elements must stay NaN. */
#include "runtime/cpu/copy.h"
#include "tests/kernels/operators.h"

#include <stdio.h>

void check_copy(void) {
    struct shape shape = random_lengths();
    struct layout from = random_layout(&shape, true), to = random_layout(&shape, false);
    float *source = random_floats(from.span), *expected = floats(to.span);
    for (size_t i = 0; i < shape_count(&shape); i++)
        expected[layout_offset(&to, &shape, i)] = source[layout_offset(&from, &shape, i)];
    FOR_EACH_TIER(tier) {
        float *target = floats(to.span);
        copy_floats(tier, shape.rank, shape.lengths, source, from.strides, target, to.strides,
                    team_of(random_between(1, 3)));
        if (!judge(tier, "copy", relative_error(target, expected, to.span), 0))
            printf("%zu floats in %d axes\n", shape_count(&shape), shape.rank);
    }
}
