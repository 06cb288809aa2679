#include "model/schedule/pace.h"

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
    while (size < PACE_SIZES - 1 && (pixels >>= 2)) size++;
    return size;
}

/* The example says little about much larger batches, which start on every thread. */
int pace_rung(const struct pace *pace, uint64_t pixels) {
    const struct size_pace *size = &pace->sizes[size_of(pixels)];
    return size->begun ? size->rung : pixels > 2 * pace->pixels ? 0 : pace->rung;
}

static void try_rung(struct size_pace *size, int rung, double cost) {
    size->left_rung = size->rung;
    size->left_cost = cost;
    size->rung = rung;
}

static double judge_try(struct size_pace *size, double cost, uint64_t pixels, uint64_t now_ns) {
    bool wider = size->rung < size->left_rung;
    bool kept = cost < size->left_cost * (wider ? WIDER_TEAM_TIME : 1) &&
                (size->left_cost - cost) * (double)pixels > LEAST_GAIN_NS;
    if (!kept) size->rung = size->left_rung;
    size->left_rung = size->rung;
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

double pace_record(struct pace *pace, uint64_t pixels, int rung, uint64_t took_ns,
                   uint64_t now_ns) {
    struct size_pace *size = &pace->sizes[size_of(pixels)];
    if (pace->rung_count < 2 || rung != pace_rung(pace, pixels)) return 0;
    if (!size->begun)
        *size = (struct size_pace){.begun = true,
                                   .rung = rung,
                                   .left_rung = rung,
                                   .usual_cost = pace->cost,
                                   .widen_ns = now_ns + FIRST_PATIENCE_NS,
                                   .patience_ns = FIRST_PATIENCE_NS};
    size->samples[size->sample_count++] = (double)took_ns / (double)pixels;
    if (size->sample_count < PACE_SAMPLES) return 0;
    size->sample_count = 0;
    double cost = median_of(size->samples, PACE_SAMPLES);
    if (rung != size->left_rung) return judge_try(size, cost, pixels, now_ns);
    size->usual_cost = fmin(size->usual_cost, cost);
    if (cost > size->usual_cost * HALF_TEAM_TIME && rung + 1 < pace->rung_count)
        try_rung(size, rung + 1, cost);
    else if (rung > 0 && now_ns >= size->widen_ns)
        try_rung(size, rung - 1, cost);
    return 0;
}
