#include "runtime/cpu/regions.h"

#include <math.h>
#include <string.h>

/* The two pixels on either side of a position along one axis. */
struct between {
    int64_t at[2];
    float weights[2];
};

struct corners {
    const float *pixels[4];
    float weights[4];
};

static struct corners corners_of(const struct sampled_map *map, const float *image,
                                 struct between y, struct between x, float gain) {
    struct corners corners;
    for (int i = 0; i < 4; i++) {
        corners.pixels[i] = image + (y.at[i / 2] * map->width + x.at[i % 2]) * map->channels;
        corners.weights[i] = y.weights[i / 2] * x.weights[i % 2] * gain;
    }
    return corners;
}

static void add_sample(float *restrict sums, struct corners c, int64_t channels) {
    for (int64_t i = 0; i < channels; i++)
        sums[i] += c.weights[0] * c.pixels[0][i] + c.weights[1] * c.pixels[1][i] +
                   c.weights[2] * c.pixels[2][i] + c.weights[3] * c.pixels[3][i];
}

static void raise_to_sample(float *restrict maxima, struct corners c, int64_t channels) {
    for (int k = 0; k < 4; k++)
        for (int64_t i = 0; i < channels; i++)
            maxima[i] = fmaxf(maxima[i], c.weights[k] * c.pixels[k][i]);
}

/* One bin's samples along an axis. Only those from first to end can touch the map, so a region of
 * any size takes no more work than the whole map does. */
struct bin {
    float start, size, samples;
    int64_t first, end;
};

static struct bin bin_of(const struct roi_align *call, const float edges[], int64_t index,
                         int64_t bins, int64_t length) {
    const float most_samples = 0x1p40F, shift = call->is_aligned ? 0.5F : 0;
    float start = edges[0] * call->scale - shift, extent = edges[2] * call->scale - shift - start;
    struct bin bin = {.size = (call->is_aligned ? extent : fmaxf(extent, 1)) / (float)bins};
    bin.start = start + (float)index * bin.size;
    bin.samples = call->sampling_ratio ? (float)call->sampling_ratio : ceilf(bin.size);
    if (!(bin.samples >= 1 && bin.samples <= most_samples)) return (struct bin){.samples = 1};
    bin.end = (int64_t)bin.samples;
    if (bin.end <= MAX_SAMPLING_RATIO) return bin;
    double step = (double)bin.size / bin.samples;
    bin.first = (int64_t)fmin(fmax((-1. - bin.start) / step - 1, 0), bin.samples);
    if (bin.end - bin.first > 2 * length + 8) bin.end = bin.first + 2 * length + 8;
    return bin;
}

/* False if it is more than a pixel outside. */
static bool place_sample(const struct bin *bin, int64_t sample, int64_t length,
                         struct between *found) {
    float at = bin->start + ((float)sample + 0.5F) * bin->size / bin->samples;
    if (!(at >= -1 && at <= (float)length)) return false;
    int64_t low = at > 0 ? (int64_t)at : 0;
    float part = at > 0 ? at - (float)low : 0;
    *found = low >= length - 1 ? (struct between){{length - 1, length - 1}, {1, 0}}
                               : (struct between){{low, low + 1}, {1 - part, part}};
    return true;
}

static void pool_bin(const struct roi_align *call, const float *image, const struct bin *down,
                     const struct bin *across, float *output) {
    const struct sampled_map *map = &call->map;
    float samples = down->samples * across->samples;
    int64_t inside = 0;
    for (int64_t i = 0; i < map->channels; i++) output[i] = call->takes_max ? -INFINITY : 0;
    struct between y, x;
    for (int64_t row = down->first; row < down->end; row++) {
        if (!place_sample(down, row, map->height, &y)) continue;
        for (int64_t column = across->first; column < across->end; column++) {
            if (!place_sample(across, column, map->width, &x)) continue;
            inside++;
            if (call->takes_max)
                raise_to_sample(output, corners_of(map, image, y, x, 1), map->channels);
            else
                add_sample(output, corners_of(map, image, y, x, 1 / samples), map->channels);
        }
    }
    for (int64_t i = 0; call->takes_max && (float)inside < samples && i < map->channels; i++)
        output[i] = fmaxf(output[i], 0);
}

static void align_region(const void *plan, size_t task, float *scratch) {
    (void)scratch;
    const struct roi_align *call = plan;
    const struct sampled_map *map = &call->map;
    const float *region = call->regions + 5 * task;
    const float *image =
        map->pixels + (int64_t)region[0] * map->height * map->width * map->channels;
    float *output = call->output + task * call->rows * call->columns * map->channels;
    for (int64_t row = 0; row < call->rows; row++) {
        struct bin down = bin_of(call, region + 2, row, call->rows, map->height);
        for (int64_t column = 0; column < call->columns; column++, output += map->channels) {
            struct bin across = bin_of(call, region + 1, column, call->columns, map->width);
            pool_bin(call, image, &down, &across, output);
        }
    }
}

void roi_align_run(const struct roi_align *call, struct team team) {
    team_share(team, call->count, align_region, call, &(float){0}, 0);
}

/* Outside the map there are zeros. False if that is all that it would find. */
static bool place_tap(const struct deformed_axis *axis, int64_t output, int64_t tap, float offset,
                      int64_t length, struct between *found) {
    float at = (float)(output * axis->stride - axis->padding + tap * axis->dilation) + offset;
    if (!(at > -1 && at < (float)length)) return false;
    int64_t low = at < 0 ? -1 : (int64_t)at;
    float part = at - (float)low;
    bool has_low = low >= 0 && low < length, has_high = low + 1 < length;
    *found = (struct between){{has_low ? low : 0, has_high ? low + 1 : length - 1},
                              {has_low ? 1 - part : 0, has_high ? part : 0}};
    return true;
}

enum { PIXELS_PER_TASK = 16 };

static void fill_patch(const struct deformed_patches *call, int64_t pixel, float *patch) {
    const struct sampled_map *map = &call->map;
    int64_t taps = call->y.taps * call->x.taps, channels = map->channels / call->groups;
    int64_t row = pixel / call->x.outputs, column = pixel % call->x.outputs;
    int64_t index = pixel * call->groups * taps;
    memset(patch, 0, taps * map->channels * sizeof *patch);
    struct between y, x;
    for (int64_t start = 0; start < map->channels; start += channels) {
        float *to = patch + start;
        for (int64_t down = 0; down < call->y.taps; down++)
            for (int64_t across = 0; across < call->x.taps; across++, index++, to += map->channels)
                if (place_tap(&call->y, row, down, call->offsets[2 * index], map->height, &y) &&
                    place_tap(&call->x, column, across, call->offsets[2 * index + 1], map->width,
                              &x))
                    add_sample(to,
                               corners_of(map, map->pixels + start, y, x,
                                          call->mask ? call->mask[index] : 1),
                               channels);
    }
}

static void fill_patches(const void *plan, size_t task, float *scratch) {
    (void)scratch;
    const struct deformed_patches *call = plan;
    int64_t floats = call->y.taps * call->x.taps * call->map.channels;
    int64_t first = (int64_t)task * PIXELS_PER_TASK;
    for (int64_t i = first; i < first + PIXELS_PER_TASK && i < call->count; i++)
        fill_patch(call, call->first + i, call->output + i * floats);
}

void deformed_patches_run(const struct deformed_patches *call, struct team team) {
    size_t tasks = (call->count + PIXELS_PER_TASK - 1) / PIXELS_PER_TASK;
    team_share(team, tasks, fill_patches, call, &(float){0}, 0);
}
