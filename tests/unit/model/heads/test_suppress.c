#include "model/heads/suppress.h"
#include "tests/unit/unit.h"

#include <stdlib.h>

enum { WIDTH = 37, HEIGHT = 23, PIXELS = WIDTH * HEIGHT };

static float window_maximum(const float *map, int at, int radius) {
    float best = 0;
    for (int other = 0; other < PIXELS; other++)
        if (abs(other % WIDTH - at % WIDTH) <= radius &&
            abs(other / WIDTH - at / WIDTH) <= radius && map[other] > best)
            best = map[other];
    return best;
}

/* The definition, step by step: kept becomes 1 at each peak. */
static void suppress_by_definition(const float *scores, int radius, float *kept) {
    for (int at = 0; at < PIXELS; at++)
        kept[at] = (float)(scores[at] == window_maximum(scores, at, radius));
    for (int round = 0; round < 2; round++) {
        float rest[PIXELS];
        bool near[PIXELS];
        for (int at = 0; at < PIXELS; at++) {
            near[at] = window_maximum(kept, at, radius) > 0;
            rest[at] = near[at] ? 0 : scores[at];
        }
        for (int at = 0; at < PIXELS; at++)
            if (!near[at] && rest[at] == window_maximum(rest, at, radius)) kept[at] = 1;
    }
}

TEST(it_keeps_what_the_definition_keeps_even_with_ties) {
    static const int radii[] = {0, 1, 2, 4, 40};
    static const uint32_t level_counts[] = {1, 3, 40, 1000000};
    for (int round = 0; round < LENGTH(radii) * LENGTH(level_counts); round++) {
        int radius = radii[round / LENGTH(level_counts)];
        uint32_t levels = level_counts[round % LENGTH(level_counts)];
        float threshold = (float)(random_bits() % 10) / 10;
        float scores[PIXELS];
        float scratch[PIXELS];
        float maxima[PIXELS];
        float kept[PIXELS];
        for (int at = 0; at < PIXELS; at++)
            scratch[at] = scores[at] = (float)(1 + random_bits() % levels) / (float)levels;
        suppress_by_definition(scores, radius, kept);

        struct buffer found = {.allocator = test_allocator};
        suppress(scratch, maxima, WIDTH, HEIGHT, radius, threshold, &found);
        for (size_t i = 0; i < found.size / sizeof(struct peak); i++) {
            const struct peak *peak = (const struct peak *)found.data + i;
            int at = peak->y * WIDTH + peak->x;
            ck_assert(kept[at] == 1 && peak->score == scores[at] && peak->score > threshold);
            kept[at] = 0;
        }
        for (int at = 0; at < PIXELS; at++) ck_assert(kept[at] == 0 || scores[at] <= threshold);
        buffer_free(&found);
    }
}
