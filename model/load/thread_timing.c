#include "model/load/thread_timing.h"

#include "model/load/dummy.h"
#include "model/load/example.h"
#include "model/load/warmup.h"
#include "runtime/os/clock.h"

#include <math.h>

/* It delays the start, and the tuner can still correct a choice. */
#define TIMING_BUDGET_NS (NS_PER_S / 10)
/* A shorter run is repeated, since waking the team and filling its caches would show in it. */
#define SHORT_RUN_NS 5e6
/* Once a team is this much slower than a wider one, a narrower would be slower still. */
#define HOPELESS_TIME 1.5

struct timing {
    const struct executor *executor;
    struct workers *workers;
    struct model_input usual;
    struct dummy_jobs dummy;
    struct example_times times;
    double *sample_ns;
};

static enum status time_on_worker(const struct executor *executor, void *argument,
                                  struct error *error) {
    struct timing *timing = argument;
    for (int run = 0; run < 2 && (!run || *timing->sample_ns < SHORT_RUN_NS); run++) {
        uint64_t before_ns = timing->dummy.timed_ns;
        TRY(dummy_time(&timing->dummy, executor, (struct method){0}, 1, &(double){0}, error));
        *timing->sample_ns = (double)(timing->dummy.timed_ns - before_ns);
    }
    return ST_OK;
}

static enum status time_level(struct timing *timing, int level, struct error *error) {
    TRY(workers_start_on_cpu(timing->workers, level, 1, error));
    timing->sample_ns = &timing->times.ns[level][timing->times.rounds];
    queue_reserve_cpu(timing->executor->queue);
    enum status status =
        worker_call(timing->workers->on_cpu[level].workers[0], time_on_worker, timing, error);
    queue_release_cpu(timing->executor->queue);
    return status;
}

/* The first round finds the levels that are worth timing. They then alternate, so that a busy
 * moment on the machine spoils one round and not one level. */
static enum status time_levels(struct timing *timing, int most, struct error *error) {
    struct example_times *times = &timing->times;
    double wider_ns = INFINITY;
    for (bool goes_on = true; goes_on && times->level_count < most; times->level_count++) {
        TRY(time_level(timing, times->level_count, error));
        double ns = *timing->sample_ns;
        /* Whatever the budget: on crowded cores, a wide team makes a quick model look slow. */
        goes_on = ns < wider_ns || (ns < wider_ns * HOPELESS_TIME &&
                                    (double)timing->dummy.timed_ns + ns < TIMING_BUDGET_NS);
        wider_ns = ns;
    }
    while (++times->rounds < TUNER_SAMPLES && times->level_count > 1 &&
           timing->dummy.timed_ns < TIMING_BUDGET_NS)
        for (int level = 0; level < times->level_count; level++)
            TRY(time_level(timing, level, error));
    return ST_OK;
}

/* The example is small, so that verification is quick. The first warm-up size is the usual one. */
static enum status make_item(struct timing *timing, struct model *model,
                             const struct model_input *example, struct error *error) {
    struct allocator *allocator = timing->executor->allocator;
    const struct model_input *item = model->has_example ? &timing->usual : example;
    if (model->has_example)
        TRY(example_make(model, warm_size(model, 0), allocator, &timing->usual, error));
    uint64_t pixels = timing->times.pixels = input_pixels(item);
    timing->times.small_pixels = input_pixels(example) < pixels ? input_pixels(example) : pixels;
    return dummy_init(&timing->dummy, model, item, 0, 1, allocator, error);
}

static enum status start_tuner(struct timing *timing, struct model *model,
                               const struct model_input *example, struct thread_tuner *tuner,
                               struct error *error) {
    const struct team_sizes *team_sizes = &timing->executor->queue->batcher.team_sizes;
    TRY(make_item(timing, model, example, error));
    TRY(time_levels(timing, team_sizes->count, error));
    thread_tuner_start(tuner, team_sizes, &timing->times, model->schedule.is_reentrant);
    int workers = team_sizes->levels[tuner->last_levels[GOAL_THROUGHPUT]].workers;
    /* The tuner may choose any level later. */
    for (int level = 0; level < team_sizes->count; level++)
        TRY(workers_start_on_cpu(timing->workers, level, workers, error));
    struct buffer times = {0};
    for (int level = 0; level < timing->times.level_count; level++)
        buffer_printf(&times, "%s %.3g ms on %d", level ? "," : "",
                      example_times_median(&timing->times, level) / NS_PER_MS,
                      team_sizes->levels[level].threads);
    model_note(
        model, "threads: %d for a single request; %d worker%s under load, since an item takes%s%s",
        team_sizes->levels[tuner->example_level].threads, workers, workers == 1 ? "" : "s",
        buffer_text(&times), model->schedule.is_reentrant ? "" : "; it cannot run twice at once");
    buffer_free(&times);
    return ST_OK;
}

void thread_timing_run(const struct executor *executor, struct workers *workers,
                       struct model *model, const struct model_input *example) {
    struct queue *queue = executor->queue;
    const struct team_sizes *team_sizes = &queue->batcher.team_sizes;
    struct schedule *schedule = &model->schedule;
    struct timing timing = {executor, workers};
    struct thread_tuner tuner = {0};
    struct error error;
    if (team_sizes->count > 1 && start_tuner(&timing, model, example, &tuner, &error) != ST_OK) {
        model_note(model, "its threads could not be timed (%s)", error.message);
        tuner = (struct thread_tuner){0};
    }
    dummy_dispose(&timing.dummy);
    input_free(&timing.usual);
    int most_workers = team_sizes->levels[tuner.last_levels[GOAL_THROUGHPUT]].workers;
    pthread_mutex_lock(&queue->lock);
    schedule->tuner = tuner;
    atomic_store(&schedule->latency_threads, team_sizes->levels[tuner.example_level].threads);
    atomic_store(&schedule->workers, schedule->is_reentrant ? most_workers : 1);
    queue_unlock(queue);
}
