/* Peaks at or below the threshold are never recorded. That changes nothing: such a peak could blank
 * only pixels that score no higher. */
#include "model/heads/suppress.h"

#include "runtime/cpu/maps.h"

#include <stdlib.h>

enum { ROUNDS = 3 };
#define BLANK (-1.0F)

struct map {
    float *scores;
    int width, height, radius;
};

static int clamp(int value, int limit) {
    return value < 0 ? 0 : value > limit ? limit : value;
}

static void find_peaks(const struct map *map, const struct pool *pool, float threshold,
                       struct buffer *peaks) {
    pool_run(pool);
    for (int y = 0; y < map->height; y++) {
        const float *scores = map->scores + (size_t)y * map->width;
        const float *maxima = pool->call.output + (size_t)y * map->width;
        for (int x = 0; x < map->width; x++)
            if (scores[x] >= (maxima[x] < threshold ? threshold : maxima[x]) &&
                scores[x] > threshold)
                buffer_append(peaks, &(struct peak){scores[x], x, y}, sizeof(struct peak));
    }
}

/* Peaks come in reading order. In a flat area every pixel is one, so a run is blanked at once. */
static void blank_around(const struct map *map, const struct peak *peak, const struct peak *end) {
    for (; peak < end; peak++) {
        int left = clamp(peak->x - map->radius, map->width);
        while (peak + 1 < end && peak[1].y == peak->y && peak[1].x - peak->x <= 2 * map->radius + 1)
            peak++;
        int right = clamp(peak->x + map->radius + 1, map->width);
        int bottom = clamp(peak->y + map->radius + 1, map->height);
        for (int y = clamp(peak->y - map->radius, map->height); y < bottom; y++)
            for (int x = left; x < right; x++) map->scores[(size_t)y * map->width + x] = BLANK;
    }
}

void suppress(float *scores, float *maxima, int width, int height, int radius, float threshold,
              struct buffer *peaks) {
    struct map map = {scores, width, height, radius};
    struct conv_axis window = {2 * radius + 1, 1, 1, radius};
    struct pool pool = {
        {tier_best(), scores, maxima, 1, 1, height, width, height, width, {1}}, window, window};
    pool.call.scratch = aligned_alloc(KERNEL_ALIGNMENT, map_scratch_bytes(&pool.call));
    if (!pool.call.scratch) peaks->failed = true;
    for (int round = 1; pool.call.scratch && round <= ROUNDS; round++) {
        size_t before = peaks->size;
        find_peaks(&map, &pool, threshold, peaks);
        if (round == ROUNDS || peaks->size == before) break;
        blank_around(&map, (const struct peak *)(peaks->data + before),
                     (const struct peak *)(peaks->data + peaks->size));
    }
    free(pool.call.scratch);
}
