/* A task first finds all its samples' corners, a vector at a time, and then mixes their channels.
 */
#include "runtime/cpu/grid_sample.h"

#include "runtime/cpu/simd/map_methods.h"

#include <string.h>

/* Along one axis: two pixels inside the map, and their weights. */
struct neighbours_on_axis {
    int near[GRID_SAMPLES_PER_TASK], far[GRID_SAMPLES_PER_TASK];
    float near_weight[GRID_SAMPLES_PER_TASK], far_weight[GRID_SAMPLES_PER_TASK];
};

static void find_neighbours(const struct grid_sample *call, const float *grid, int count,
                            int length, struct neighbours_on_axis *found) {
    float last = (float)(length - 1);
    float scale = (call->align_corners ? last : (float)length) / 2,
          shift = call->align_corners ? 0 : 0.5F;
    vec low = vec_splat(call->repeats_border ? 0 : -1),
        high = vec_splat(call->repeats_border ? last : last + 1);
    for (int first = 0; first < count; first += LANES) {
        vec given = vec_splat(0);
        for (int i = 0; i < min_int(LANES, count - first); i++)
            given[i] = grid[(size_t)2 * (first + i)];
        vec poison = given * 0, at = (given + 1) * scale - shift;
        at = vec_min(high, vec_max(low, vec_choose(poison == 0, at, low)));
        ivec near = __builtin_convertvector(at + 1, ivec) - 1, far = near + 1;
        vec share = at - __builtin_convertvector(near, vec);
        ivec has_near = (near >= 0) & (near < length), has_far = far < length;
        near &= has_near;
        memcpy(found->near + first, &near, sizeof near);
        far &= has_far;
        memcpy(found->far + first, &far, sizeof far);
        vec_store(found->near_weight + first,
                  vec_choose(has_near, 1 - share, vec_splat(0)) + poison);
        vec_store(found->far_weight + first, vec_choose(has_far, share, vec_splat(0)));
    }
}

void TIERED(grid_sample_task)(const void *plan, size_t task, float *scratch) {
    (void)scratch;
    const struct grid_sample *call = plan;
    size_t tasks = divide_up(call->samples, GRID_SAMPLES_PER_TASK), item = task / tasks;
    size_t first = task % tasks * GRID_SAMPLES_PER_TASK, step = call->input_stride;
    int count = (int)min_size(GRID_SAMPLES_PER_TASK, call->samples - first),
        channels = call->channels;
    first += item * call->samples;
    struct neighbours_on_axis x, y;
    find_neighbours(call, call->grid + 2 * first, count, call->width, &x);
    find_neighbours(call, call->grid + 2 * first + 1, count, call->height, &y);
    size_t row_step = call->width * step;
    const float *map = call->input + item * call->height * row_step;
    for (int i = 0; i < count; i++) {
        const float *upper = map + y.near[i] * row_step, *lower = map + y.far[i] * row_step;
        size_t left = x.near[i] * step, right = x.far[i] * step;
        float *to = call->output + (first + i) * call->output_stride;
        for (int c = 0; c < channels; c += LANES) {
            int lanes = channels - c;
            vec top = vec_scale_add(x.far_weight[i], vec_load_upto(upper + right + c, lanes),
                                    x.near_weight[i] * vec_load_upto(upper + left + c, lanes));
            vec bottom = vec_scale_add(x.far_weight[i], vec_load_upto(lower + right + c, lanes),
                                       x.near_weight[i] * vec_load_upto(lower + left + c, lanes));
            vec_store_upto(to + c, vec_scale_add(y.far_weight[i], bottom, y.near_weight[i] * top),
                           lanes);
        }
    }
}
