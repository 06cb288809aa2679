/* Chooses the size of a model's teams, from the times of its own batches, for each size of request.
 * There is one rule: the narrower team is used unless the wider is clearly faster. The narrower is
 * the safe one, since a team waits for its slowest thread at every layer, and so is many times
 * slower once another program takes a core. It has no lock and no clock. */
#ifndef SACCADE_MODEL_SCHEDULE_THREAD_TUNER_H
#define SACCADE_MODEL_SCHEDULE_THREAD_TUNER_H

#include "model/schedule/team_sizes.h"

#include <stdint.h>

enum { TUNER_SIZES = 14, TUNER_SAMPLES = 5 };

/* The team for a batch that runs alone, or for each of the workers that share a queue of items. */
enum tuner_goal { GOAL_LATENCY, GOAL_THROUGHPUT, GOAL_COUNT };

/* For one goal, and for sizes within a factor of four. A cost is nanoseconds for each pixel. */
struct team_choice {
    enum { CHOICE_NEW, CHOICE_STEADY, CHOICE_TRYING, CHOICE_CONFIRMING } phase;
    int level, rival;
    double cost, rival_cost, usual_cost;
    double samples[TUNER_SAMPLES];
    int sample_count, losses;
    uint64_t try_ns, patience_ns; /* when a rival is next tried, and the last wait for that */
};

/* Zeroed, it always gives the first level. */
struct thread_tuner {
    /* Where choices start. */
    uint64_t example_pixels;
    double example_cost;
    int example_level;
    int last_levels[GOAL_COUNT]; /* the narrowest that each may use */

    struct team_choice choices[GOAL_COUNT][TUNER_SIZES];
};

/* One item's times on each of the first few levels. */
struct example_times {
    uint64_t pixels;
    int level_count, rounds;
    double ns[MAX_TEAM_SIZES][TUNER_SAMPLES];
    uint64_t small_pixels; /* of the smallest item that the model is known to take */
};

double example_times_median(const struct example_times *times, int level);

void thread_tuner_start(struct thread_tuner *tuner, const struct team_sizes *team_sizes,
                        const struct example_times *times, bool is_reentrant);

/* pixels is the batch's for GOAL_LATENCY, and one item's for GOAL_THROUGHPUT. */
int thread_tuner_level(const struct thread_tuner *tuner, enum tuner_goal goal, uint64_t pixels);

/* took_ns is for those pixels; for GOAL_THROUGHPUT, it is divided by the level's workers. If that
 * settles a change of level, returns how many times as fast the new one is; otherwise 0. */
double thread_tuner_record(struct thread_tuner *tuner, enum tuner_goal goal, uint64_t pixels,
                           int level, double took_ns, uint64_t now_ns);

#endif
