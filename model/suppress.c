/* Peaks at or below the threshold are never recorded. That changes nothing: such a peak could blank
 * only pixels that score no higher. */
#include "model/suppress.h"

#include <stdlib.h>
#include <string.h>

enum { ROUNDS = 3 };
#define BLANK (-1.0F)

struct map {
    float *scores;
    int width, height, radius;
};

static int clamp(int value, int limit) {
    return value < 0 ? 0 : value > limit ? limit : value;
}

static void raise_to(float *restrict maxima, const float *restrict values, int count) {
    for (int i = 0; i < count; i++) maxima[i] = values[i] > maxima[i] ? values[i] : maxima[i];
}

/* A square window's maximum is separable: down the columns, then along the row. `columns` has a
 * margin of zeros, radius wide, on each side. */
static void window_maxima(const struct map *map, int y, float *columns, float *maxima) {
    size_t row_bytes = map->width * sizeof(float);
    memset(columns + map->radius, 0, row_bytes);
    int end = clamp(y + map->radius + 1, map->height);
    for (int row = clamp(y - map->radius, map->height); row < end; row++)
        raise_to(columns + map->radius, map->scores + (size_t)row * map->width, map->width);
    memcpy(maxima, columns, row_bytes);
    for (int shift = 1; shift <= 2 * map->radius; shift++)
        raise_to(maxima, columns + shift, map->width);
}

static void find_peaks(const struct map *map, float threshold, float *rows, struct buffer *peaks) {
    float *maxima = rows;
    for (int y = 0; y < map->height; y++) {
        window_maxima(map, y, rows + map->width, maxima);
        const float *scores = map->scores + (size_t)y * map->width;
        for (int x = 0; x < map->width; x++)
            if (scores[x] >= maxima[x] && scores[x] > threshold)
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

void suppress(float *scores, int width, int height, int radius, float threshold,
              struct buffer *peaks) {
    struct map map = {scores, width, height, radius};
    float *rows = calloc(2 * ((size_t)width + radius), sizeof *rows);
    if (!rows) peaks->failed = true;
    for (int round = 1; rows && round <= ROUNDS; round++) {
        size_t before = peaks->size;
        find_peaks(&map, threshold, rows, peaks);
        if (round == ROUNDS || peaks->size == before) break;
        blank_around(&map, (const struct peak *)(peaks->data + before),
                     (const struct peak *)(peaks->data + peaks->size));
    }
    free(rows);
}
