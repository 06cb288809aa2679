/* The sizes that a CPU worker's team may have, widest first. */
#ifndef SACCADE_MODEL_SCHEDULE_TEAM_SIZES_H
#define SACCADE_MODEL_SCHEDULE_TEAM_SIZES_H

enum { MAX_LEVELS = 14 };

struct team_sizes {
    int threads; /* the budget */
    int count;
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
    for (int team = threads; !workers && team && team_sizes.count < MAX_LEVELS; team /= 2)
        team_sizes.levels[team_sizes.count++] = (struct team_level){team, threads / team};
    return team_sizes;
}

#endif
