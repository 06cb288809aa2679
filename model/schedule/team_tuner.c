#include "model/schedule/team_tuner.h"

#include "model/schedule/median.h"
#include "runtime/os/clock.h"

#include <math.h>

/* Half the threads take at most twice as long, so only a worse delay is worth a try. */
#define HALF_TEAM_TIME 2.0
/* Waking a team takes about as long, and a smaller gain is likely to be noise. */
#define LEAST_GAIN_NS 50000.0
#define FIRST_PATIENCE_NS NS_PER_S
#define MAX_PATIENCE_NS (64 * NS_PER_S)

static int size_of(uint64_t pixels) {
    int size = 0;
    while (size < TUNER_SIZES - 1 && (pixels >>= 2)) size++;
    return size;
}

/* The example says little about much larger batches, which start on every thread. */
int team_tuner_level(const struct team_tuner *tuner, uint64_t pixels) {
    const struct size_tuner *size = &tuner->sizes[size_of(pixels)];
    return size->begun ? size->level : pixels > 2 * tuner->pixels ? 0 : tuner->level;
}

static void try_level(struct size_tuner *size, int level, double cost) {
    size->left_level = size->level;
    size->left_cost = cost;
    size->level = level;
}

static double judge_try(struct size_tuner *size, double cost, uint64_t pixels, uint64_t now_ns) {
    bool wider = size->level < size->left_level;
    bool kept = cost < size->left_cost * (wider ? WIDER_TEAM_TIME : 1) &&
                (size->left_cost - cost) * (double)pixels > LEAST_GAIN_NS;
    if (!kept) size->level = size->left_level;
    size->left_level = size->level;
    /* If fewer threads are no faster, it was the inputs that were slow. */
    if (!wider)
        size->usual_cost = kept ? fmin(cost, size->usual_cost * HALF_TEAM_TIME) : size->left_cost;
    if (kept)
        size->patience_ns = FIRST_PATIENCE_NS;
    else if (wider && size->patience_ns < MAX_PATIENCE_NS)
        size->patience_ns *= 2;
    size->widen_ns = now_ns + size->patience_ns;
    return kept ? size->left_cost / cost : 0;
}

double team_tuner_record(struct team_tuner *tuner, uint64_t pixels, int level, uint64_t took_ns,
                         uint64_t now_ns) {
    struct size_tuner *size = &tuner->sizes[size_of(pixels)];
    if (tuner->level_count < 2 || level != team_tuner_level(tuner, pixels)) return 0;
    if (!size->begun)
        *size = (struct size_tuner){.begun = true,
                                    .level = level,
                                    .left_level = level,
                                    .usual_cost = tuner->cost,
                                    .widen_ns = now_ns + FIRST_PATIENCE_NS,
                                    .patience_ns = FIRST_PATIENCE_NS};
    size->samples[size->sample_count++] = (double)took_ns / (double)pixels;
    if (size->sample_count < TUNER_SAMPLES) return 0;
    size->sample_count = 0;
    double cost = median_of(size->samples, TUNER_SAMPLES);
    if (level != size->left_level) return judge_try(size, cost, pixels, now_ns);
    size->usual_cost = fmin(size->usual_cost, cost);
    if (cost > size->usual_cost * HALF_TEAM_TIME && level + 1 < tuner->level_count)
        try_level(size, level + 1, cost);
    else if (level > 0 && now_ns >= size->widen_ns)
        try_level(size, level - 1, cost);
    return 0;
}
