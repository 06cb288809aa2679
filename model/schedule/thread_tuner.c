#include "model/schedule/thread_tuner.h"

#include "runtime/os/clock.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

/* A wider team must take at most this share of a narrower one's time, to be worth its cores. */
#define WIDER_TEAM_TIME 0.87
/* Half the threads take at most twice as long, so only a worse delay is worth a try of them. */
#define HALF_TEAM_TIME 2.0
/* Waking a team takes about as long, and a smaller gain is likely to be noise. */
#define LEAST_GAIN_NS 50000.0
/* A model whose small items take longer gets one worker, since more would need more memory and make
 * each reply later still. */
#define LONG_ITEM_NS 150e6
#define FIRST_PATIENCE_NS NS_PER_S
#define MAX_PATIENCE_NS (64 * NS_PER_S)
/* Tries are at least as far apart as this many timings, so that they cost a slow model little. */
#define TIMINGS_PER_TRY 150

enum { MAX_WORKERS = 16 };

static int order(const void *a, const void *b) {
    return (*(const double *)a > *(const double *)b) - (*(const double *)a < *(const double *)b);
}

/* The best time would hide a neighbour that takes a core most of the time. */
static double median(const double samples[TUNER_SAMPLES], int count) {
    double sorted[TUNER_SAMPLES];
    qsort(memcpy(sorted, samples, sizeof sorted), count, sizeof *sorted, order);
    return sorted[(count - 1) / 2];
}

static bool wider_wins(double wider, double narrower) {
    return wider < narrower * WIDER_TEAM_TIME;
}

double example_times_median(const struct example_times *times, int level) {
    return median(times->ns[level], times->rounds);
}

void thread_tuner_start(struct thread_tuner *tuner, const struct team_sizes *team_sizes,
                        const struct example_times *times, bool is_reentrant) {
    *tuner =
        (struct thread_tuner){times->pixels, .last_levels[GOAL_LATENCY] = team_sizes->count - 1};
    double best_ns = INFINITY;
    for (int level = 0; level < times->level_count; level++) {
        double ns = example_times_median(times, level);
        best_ns = fmin(best_ns, ns);
        if (wider_wins(best_ns, ns)) continue;
        tuner->example_level = level;
        tuner->example_cost = ns / (double)times->pixels;
    }
    bool may_split = is_reentrant &&
                     best_ns * (double)times->small_pixels / (double)times->pixels < LONG_ITEM_NS;
    for (int level = 1; may_split && level < team_sizes->count; level++)
        if (team_sizes->levels[level].workers <= MAX_WORKERS)
            tuner->last_levels[GOAL_THROUGHPUT] = level;
}

static int size_of(uint64_t pixels) {
    int size = 0;
    while (size < TUNER_SIZES - 1 && (pixels >>= 2)) size++;
    return size;
}

/* A queue starts on the most workers. The example says little about much larger batches, which
 * start on every thread. */
int thread_tuner_level(const struct thread_tuner *tuner, enum tuner_goal goal, uint64_t pixels) {
    const struct team_choice *choice = &tuner->choices[goal][size_of(pixels)];
    if (choice->phase != CHOICE_NEW)
        return choice->phase == CHOICE_TRYING ? choice->rival : choice->level;
    if (goal == GOAL_THROUGHPUT) return tuner->last_levels[goal];
    return pixels > 2 * tuner->example_pixels ? 0 : tuner->example_level;
}

/* The present level itself for none. A request that runs alone would wait longer for a try of fewer
 * threads, so it has one only when it is far slower than usual. A queue tries each way in turn. */
static int choose_rival(const struct team_choice *choice, enum tuner_goal goal, int last_level,
                        uint64_t now_ns) {
    bool is_due = now_ns >= choice->try_ns;
    bool narrows = goal == GOAL_LATENCY
                       ? choice->cost > choice->usual_cost * HALF_TEAM_TIME
                       : is_due && (choice->level == 0 || choice->rival < choice->level);
    if (narrows && choice->level < last_level) return choice->level + 1;
    return is_due && choice->level > 0 ? choice->level - 1 : choice->level;
}

static bool rival_wins(const struct team_choice *choice, double rival_cost, uint64_t pixels) {
    if (choice->rival > choice->level) return !wider_wins(choice->cost, rival_cost);
    return wider_wins(rival_cost, choice->cost) &&
           (choice->cost - rival_cost) * (double)pixels > LEAST_GAIN_NS;
}

static void schedule_try(struct team_choice *choice, double took_ns, uint64_t now_ns) {
    choice->phase = CHOICE_STEADY;
    choice->sample_count = choice->losses = 0;
    choice->try_ns =
        now_ns + (uint64_t)fmax((double)choice->patience_ns, TIMINGS_PER_TRY * took_ns);
}

static double end_try(struct team_choice *choice, bool has_won, uint64_t pixels, uint64_t now_ns) {
    /* If fewer threads are no faster, it was the inputs that were slow. */
    if (choice->rival > choice->level)
        choice->usual_cost =
            has_won ? fmin(choice->rival_cost, choice->usual_cost * HALF_TEAM_TIME) : choice->cost;
    if (has_won) choice->level = choice->rival;
    if (has_won)
        choice->patience_ns = FIRST_PATIENCE_NS;
    else if (now_ns >= choice->try_ns && choice->patience_ns < MAX_PATIENCE_NS)
        choice->patience_ns *= 2;
    schedule_try(choice, (has_won ? choice->rival_cost : choice->cost) * (double)pixels, now_ns);
    return has_won ? choice->cost / choice->rival_cost : 0;
}

/* The present level is timed before its rival and again after it, and the rival must beat both, so
 * that one bad moment changes nothing. */
double thread_tuner_record(struct thread_tuner *tuner, enum tuner_goal goal, uint64_t pixels,
                           int level, double took_ns, uint64_t now_ns) {
    struct team_choice *choice = &tuner->choices[goal][size_of(pixels)];
    if (!tuner->last_levels[goal] || level != thread_tuner_level(tuner, goal, pixels)) return 0;
    if (choice->phase == CHOICE_NEW) {
        *choice = (struct team_choice){.level = level,
                                       .rival = level,
                                       .usual_cost = tuner->example_cost,
                                       .patience_ns = FIRST_PATIENCE_NS};
        schedule_try(choice, took_ns, now_ns);
    }
    double cost = choice->samples[choice->sample_count++] = took_ns / (double)pixels;
    if (choice->phase == CHOICE_TRYING && !rival_wins(choice, cost, pixels) &&
        ++choice->losses > TUNER_SAMPLES / 2)
        return end_try(choice, false, pixels, now_ns);
    if (choice->sample_count < TUNER_SAMPLES) return 0;
    choice->sample_count = 0;
    cost = median(choice->samples, TUNER_SAMPLES);
    if (choice->phase == CHOICE_CONFIRMING) {
        choice->cost = fmin(choice->cost, cost);
        return end_try(choice, rival_wins(choice, choice->rival_cost, pixels), pixels, now_ns);
    }
    if (choice->phase == CHOICE_TRYING) {
        choice->rival_cost = cost;
        choice->phase = CHOICE_CONFIRMING;
        return 0;
    }
    choice->cost = cost;
    choice->usual_cost = fmin(choice->usual_cost, cost);
    int rival = choose_rival(choice, goal, tuner->last_levels[goal], now_ns);
    if (rival == choice->level) return 0;
    choice->rival = rival;
    choice->phase = CHOICE_TRYING;
    return 0;
}
