/* Keeps a model's team the right size after the timing at load, from the times of its own batches.
 * A team waits for its slowest thread at every layer, so when another program takes a core, a small
 * model can be many times faster on fewer threads. It has no lock and no clock. */
#ifndef SACCADE_MODEL_SCHEDULE_TEAM_TUNER_H
#define SACCADE_MODEL_SCHEDULE_TEAM_TUNER_H

#include <stdbool.h>
#include <stdint.h>

enum { TUNER_SIZES = 14, TUNER_SAMPLES = 5 };

/* A wider team must take at most this share of a narrower one's time, to be worth its cores. */
#define WIDER_TEAM_TIME 0.87

/* Zeroed, it stays on the first level of the team sizes. A cost is nanoseconds for each pixel. */
struct team_tuner {
    /* From the timing at load. */
    int level_count, level;
    uint64_t pixels;
    double cost;

    /* Batches within a factor of four in size are judged together. */
    struct size_tuner {
        bool begun;
        int level;
        int left_level; /* during a try of another; otherwise the same as level */
        double left_cost, usual_cost;
        double samples[TUNER_SAMPLES];
        int sample_count;
        uint64_t widen_ns, patience_ns; /* when a wider team is next tried, and the last wait */
    } sizes[TUNER_SIZES];
};

int team_tuner_level(const struct team_tuner *tuner, uint64_t pixels);

/* Returns how many times faster the batch's level has proved than the one before it, when that
 * settles a change of level; otherwise 0. */
double team_tuner_record(struct team_tuner *tuner, uint64_t pixels, int level, uint64_t took_ns,
                         uint64_t now_ns);

#endif
