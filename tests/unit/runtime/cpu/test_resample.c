/* Every tier that this processor has, against plain sums. Pillow is the judge in tests/e2e. */
#include "runtime/cpu/resample.h"
#include "tests/unit/unit.h"

#include <math.h>
#include <stdlib.h>

enum { MOST_TAPS = 9 };

/* Some weights are negative and some sums above 1, so that both clamps are reached. */
static void fill_footprints(struct resample_pass *pass) {
    pass->footprint_bytes = sizeof(struct footprint) + MOST_TAPS * sizeof(union resample_weight);
    pass->footprints = malloc(pass->target_length * pass->footprint_bytes);
    for (size_t i = 0; i < pass->target_length; i++) {
        struct footprint *footprint = footprint_at(pass, i);
        footprint->first = (int)(random_bits() % pass->source_length);
        size_t room = pass->source_length - footprint->first;
        footprint->count = 1 + (int)(random_bits() % (room < MOST_TAPS ? room : MOST_TAPS));
        for (int tap = 0; tap < footprint->count; tap++) {
            double weight = (random_bits() % 2400 / 1000.0 - 0.5) / footprint->count;
            if (pass->floats)
                footprint->weights[tap].real = (float)weight;
            else
                footprint->weights[tap].fixed = (int32_t)ldexp(weight, RESAMPLE_FRACTION_BITS);
        }
    }
}

static double sample_at(const struct resample_pass *pass, const void *samples, size_t index) {
    return pass->floats ? ((const float *)samples)[index]
                        : (float)((const uint8_t *)samples)[index];
}

/* The source and the target are [outer][length][inner]. */
static size_t count_wrong(const struct resample_pass *pass, size_t outer, size_t inner,
                          const void *source, const void *target) {
    size_t wrong = 0;
    for (size_t i = 0; i < outer * pass->target_length * inner; i++) {
        const struct footprint *footprint = footprint_at(pass, i / inner % pass->target_length);
        size_t first = i / inner / pass->target_length * pass->source_length + footprint->first;
        double sum = 0;
        for (int tap = 0; tap < footprint->count; tap++) {
            union resample_weight weight = footprint->weights[tap];
            sum += sample_at(pass, source, (first + tap) * inner + i % inner) *
                   (pass->floats ? weight.real : ldexp(weight.fixed, -RESAMPLE_FRACTION_BITS));
        }
        if (!pass->floats) sum = fmin(fmax(floor(sum + 0.5), 0), 255);
        wrong += !(fabs(sample_at(pass, target, i) - sum) <= 2e-6);
    }
    return wrong;
}

/* Each buffer has its exact size, so that a sanitizer sees any step outside it. */
static void check_pass(enum tier tier, struct resample_pass pass) {
    size_t across = pass.breadth * pass.channels;
    size_t bytes = pass.floats ? sizeof(float) : 1;
    void *source = malloc(pass.source_length * across * bytes);
    void *target = malloc(pass.target_length * across * bytes);
    void *scratch = malloc(resample_width_scratch_bytes(&pass));
    for (size_t i = 0; i < pass.source_length * across; i++)
        if (pass.floats)
            ((float *)source)[i] = (float)(random_bits() % 1000) / 1000;
        else
            ((uint8_t *)source)[i] = (uint8_t)random_bits();
    fill_footprints(&pass);
    resample_height(tier, &pass, source, target);
    size_t wrong = count_wrong(&pass, 1, across, source, target);
    resample_width(tier, &pass, source, target, scratch);
    wrong += count_wrong(&pass, pass.breadth, pass.channels, source, target);
    ck_assert_msg(wrong == 0, "%s: %zu to %zu by %zu, with %zu channels of %zu bytes",
                  tier_name(tier), pass.source_length, pass.target_length, pass.breadth,
                  pass.channels, bytes);
    free(pass.footprints);
    free(scratch);
    free(target);
    free(source);
}

TEST(every_tier_resamples_as_the_reference_does_on_each_side_of_its_blocks) {
    static const size_t lengths[] = {1, 3, 4, 5, 6, 15, 16, 17, 33};
    static const size_t breadths[] = {1,  3,  4,  5,  6,  7,  8,  9,  10, 11, 15, 16,
                                      17, 21, 22, 31, 32, 33, 63, 64, 65, 80, 129};
    for (enum tier tier = 0; tier < TIER_COUNT; tier++)
        for (int kind = 0; kind < 4 && tier_available(tier); kind++)
            for (int b = 0; b < LENGTH(breadths); b++)
                for (int l = 0; l < LENGTH(lengths); l++)
                    check_pass(tier, (struct resample_pass){
                                         .floats = kind & 1,
                                         .channels = kind & 2 ? 3 : 1,
                                         .source_length = lengths[l],
                                         .target_length = lengths[random_bits() % LENGTH(lengths)],
                                         .breadth = breadths[b]});
}
