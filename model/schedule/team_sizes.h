/* The sizes that a CPU worker's team may have, widest first. */
#ifndef SACCADE_MODEL_SCHEDULE_TEAM_SIZES_H
#define SACCADE_MODEL_SCHEDULE_TEAM_SIZES_H

#include <stdbool.h>

enum { MAX_TEAM_SIZES = 14, MAX_LEVELS = 2 * MAX_TEAM_SIZES, MAX_OVERTAKING = 2 };

struct team_sizes {
    int threads; /* the budget */
    int count;
    /* After `count` of them come the same sizes again, for the workers that overtake. */
    struct team_level {
        int threads;
        int workers; /* of this size that fit in the budget */
    } levels[MAX_LEVELS];
};

/* With a chosen number of workers there is one level. With 0, each has half the last one's team. */
static inline struct team_sizes team_sizes_make(int threads, int workers) {
    struct team_sizes team_sizes = {threads};
    if (workers > threads) workers = threads;
    if (workers)
        team_sizes.levels[team_sizes.count++] = (struct team_level){threads / workers, workers};
    for (int team = threads; !workers && team && team_sizes.count < MAX_TEAM_SIZES; team /= 2)
        team_sizes.levels[team_sizes.count++] = (struct team_level){team, threads / team};
    for (int i = 0; i < team_sizes.count; i++)
        team_sizes.levels[team_sizes.count + i] =
            (struct team_level){team_sizes.levels[i].threads, MAX_OVERTAKING};
    return team_sizes;
}

static inline bool team_sizes_overtakes(const struct team_sizes *team_sizes, int level) {
    return level >= team_sizes->count;
}

/* For a batch that would otherwise have this level. It leaves half of the budget, if it can. */
static inline int team_sizes_overtaking(const struct team_sizes *team_sizes, int level) {
    return team_sizes->count + (level == 0 && team_sizes->count > 1 ? 1 : level);
}

#endif
