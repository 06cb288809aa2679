/* By a table for each channel, which is about as quick as two divisions in vectors. */
#include "runtime/cpu/pixels.h"

#include "runtime/cpu/counting.h"
#include "runtime/cpu/loops.h"

enum { LEVELS = 256 };

struct pixel_plan {
    const struct pixel_conversion *call;
    size_t item_tasks;
    float levels[PIXELS_MAX_CHANNELS][LEVELS];
};

static inline __attribute__((always_inline)) void
look_up(int channels, const struct pixel_plan *plan, size_t task) {
    const struct pixel_conversion call = *plan->call;
    size_t item = task / plan->item_tasks, first = task % plan->item_tasks * TASK_FLOATS;
    size_t pixel_step = call.to_planes ? 1 : channels,
           channel_step = call.to_planes ? call.pixels : 1;
    const uint8_t *from = call.input + (item * call.pixels + first) * channels;
    float *to[PIXELS_MAX_CHANNELS];
    for (int i = 0; i < channels; i++)
        to[i] = call.output + item * call.pixels * channels + first * pixel_step +
                (call.reverses ? channels - 1 - i : i) * channel_step;
    size_t end = min_size(call.pixels - first, TASK_FLOATS) * pixel_step;
    for (size_t at = 0; at < end; at += pixel_step, from += channels)
        for (int i = 0; i < channels; i++) to[i][at] = plan->levels[i][from[i]];
}

static void convert_run(const void *context, size_t task, float *scratch) {
    (void)scratch;
    const struct pixel_plan *plan = context;
    if (plan->call->channels == 3)
        look_up(3, plan, task);
    else if (plan->call->channels == 1)
        look_up(1, plan, task);
    else
        look_up(min_int(plan->call->channels, PIXELS_MAX_CHANNELS), plan, task);
}

void pixels_convert(const struct pixel_conversion *call) {
    struct pixel_plan plan = {call, divide_up(call->pixels, TASK_FLOATS)};
    for (int i = 0; i < call->channels; i++) {
        int channel = call->reverses ? call->channels - 1 - i : i;
        for (int level = 0; level < LEVELS; level++)
            plan.levels[i][level] =
                ((float)level / call->divisor - call->mean[channel]) / call->deviation[channel];
    }
    team_share(team_for_floats(call->team, call->batch * call->pixels * call->channels),
               call->batch * plan.item_tasks, convert_run, &plan, NULL, 0);
}
