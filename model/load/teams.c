#include "model/load/teams.h"

#include "model/load/dummy.h"
#include "model/schedule/median.h"
#include "runtime/os/clock.h"

#include <math.h>

enum { MIN_RUNS = 2, MAX_RUNS = 15, MAX_TIMED_WORKERS = 16 };
#define TUNING_BUDGET_NS NS_PER_S
#define TIMING_NS (15 * NS_PER_MS)
/* An item that takes longer is far too large for fewer threads to be faster. */
#define LONG_RUN_MS 150.0
/* Quicker items are timed in batches, which is how a queue of them is served. */
#define SHORT_RUN_MS 1.0
/* More workers need more memory, and each reply takes longer. */
#define SPLIT_GAIN 1.05
/* But cores that a lone team leaves idle are free, even if a neighbour has them just now. */
#define IDLE_SPLIT_GAIN 0.7

struct search {
    const struct executor *executor;
    struct workers *workers;
    const struct team_sizes *team_sizes;
    struct model *model;
    const struct model_input *example;
    uint64_t spent_ns; /* on the workers, and not in waiting for them */
    struct buffer reasons;
};

/* One worker's part in a timing. */
struct stint {
    struct dummy_jobs dummy;
    pthread_barrier_t *start; /* may be NULL */
    double median_ms;
};

/* The median, since the best run would hide a neighbour that takes a core most of the time. */
static enum status run_stint(const struct executor *executor, void *argument, struct error *error) {
    struct stint *stint = argument;
    double times_ms[MAX_RUNS];
    int runs = 0;
    if (stint->start) pthread_barrier_wait(stint->start);
    uint64_t end_ns = clock_now_ns() + TIMING_NS;
    for (; runs < MAX_RUNS && (runs < MIN_RUNS || clock_now_ns() < end_ns); runs++) {
        times_ms[runs] = INFINITY;
        TRY(dummy_time(&stint->dummy, executor, (struct method){0}, stint->dummy.count,
                       &times_ms[runs], error));
    }
    stint->median_ms = median_of(times_ms, runs);
    return ST_OK;
}

static enum status run_together(struct search *search, int level, struct stint *stints, int workers,
                                struct error *error) {
    const struct executor *executor = search->executor;

    struct worker_command commands[MAX_TIMED_WORKERS];
    pthread_barrier_t start;
    enum status status = ST_OK;
    pthread_barrier_init(&start, NULL, workers);
    queue_reserve_cpu(executor->queue);
    uint64_t began_ns = clock_now_ns();
    for (int i = 0; i < workers; i++) {
        stints[i].start = &start;
        commands[i] = (struct worker_command){run_stint, &stints[i]};
        worker_send(search->workers->on_cpu[level].workers[i], &commands[i]);
    }
    for (int i = 0; i < workers; i++)
        if (worker_await(&commands[i]) != ST_OK) {
            *error = commands[i].error;
            status = error->status;
        }
    search->spent_ns += clock_now_ns() - began_ns;
    queue_release_cpu(executor->queue);
    pthread_barrier_destroy(&start);
    return status;
}

/* Sets the items that these workers together finish in a second. */
static enum status time_rate(struct search *search, int level, int workers, int items, double *rate,
                             struct error *error) {
    const struct executor *executor = search->executor;
    struct stint stints[MAX_TIMED_WORKERS] = {0};
    enum status status = workers_start_on_cpu(search->workers, level, workers, error);
    for (int i = 0; status == ST_OK && i < workers; i++)
        status = dummy_init(&stints[i].dummy, search->model, search->example, 0, items,
                            executor->allocator, error);
    if (status == ST_OK) status = run_together(search, level, stints, workers, error);
    *rate = 0;
    for (int i = 0; i < workers; i++) {
        if (status == ST_OK) *rate += items * 1000 / stints[i].median_ms;
        dummy_dispose(&stints[i].dummy);
    }
    return status;
}

static bool has_time(const struct search *search, double latency_ms) {
    return search->spent_ns < TUNING_BUDGET_NS / 2 && latency_ms < LONG_RUN_MS;
}

static enum status find_latency_level(struct search *search, struct team_tuner *tuner,
                                      double *latency_ms, struct error *error) {
    double best_ms = INFINITY;
    buffer_append_text(&search->reasons, "an item takes");
    for (int level = 0; level < search->team_sizes->count; level++) {
        double rate;
        if (level && !has_time(search, best_ms)) break;
        TRY(time_rate(search, level, 1, 1, &rate, error));
        buffer_printf(&search->reasons, "%s %.3g ms on %d", level ? "," : "", 1000 / rate,
                      search->team_sizes->levels[level].threads);
        if (best_ms < 1000 / rate * WIDER_TEAM_TIME) break;
        tuner->level = level;
        *latency_ms = 1000 / rate;
        best_ms = fmin(best_ms, *latency_ms);
    }
    tuner->pixels = input_pixels(search->example);
    tuner->cost = *latency_ms * NS_PER_MS / (double)tuner->pixels;
    return ST_OK;
}

static enum status find_split(struct search *search, const struct team_tuner *tuner,
                              double latency_ms, int *workers, struct error *error) {
    const struct scheduler_config *config = search->executor->config;
    int items = latency_ms < SHORT_RUN_MS
                    ? batch_limit(search->model, search->example, config->max_batch_pixels / 2)
                    : 1;
    double best = 1000 / latency_ms;
    search->spent_ns = 0;
    if (!has_time(search, latency_ms)) return ST_OK;
    if (items > 1)
        TRY(time_rate(search, team_tuner_level(tuner, items * tuner->pixels), 1, items, &best,
                      error));
    buffer_printf(&search->reasons, "; items a second are %.4g with 1 worker", best);
    for (int level = 1; level < search->team_sizes->count && has_time(search, latency_ms);
         level++) {
        int count = search->team_sizes->levels[level].workers;
        double rate;
        if (count > MAX_TIMED_WORKERS) break;
        TRY(time_rate(search, level > tuner->level ? level : tuner->level, count, items, &rate,
                      error));
        buffer_printf(&search->reasons, ", %.4g with %d", rate, count);
        if (rate < best * (level <= tuner->level ? IDLE_SPLIT_GAIN : SPLIT_GAIN)) break;
        best = fmax(best, rate);
        *workers = count;
    }
    return ST_OK;
}

static enum status search_teams(struct search *search, bool is_reentrant, struct team_tuner *tuner,
                                int *workers, struct error *error) {
    double latency_ms = INFINITY;
    TRY(find_latency_level(search, tuner, &latency_ms, error));
    if (is_reentrant)
        TRY(find_split(search, tuner, latency_ms, workers, error));
    else
        buffer_append_text(&search->reasons, "; it cannot run twice at once");
    /* The team tuner may choose any level later. */
    for (int level = 0; level < search->team_sizes->count; level++)
        TRY(workers_start_on_cpu(search->workers, level, *workers, error));
    tuner->level_count = search->team_sizes->count;
    return ST_OK;
}

void teams_tune(const struct executor *executor, struct workers *all, struct model *model,
                const struct model_input *example) {
    struct queue *queue = executor->queue;
    const struct team_sizes *team_sizes = &queue->batcher.team_sizes;
    struct search search = {executor, all, team_sizes, model, example};
    bool is_reentrant = executor->engine->is_reentrant(model->networks[CPU_INDEX]);
    int workers = is_reentrant ? team_sizes->levels[0].workers : 1;
    struct team_tuner tuner = {0};
    struct error error;
    if (team_sizes->count > 1 &&
        search_teams(&search, is_reentrant, &tuner, &workers, &error) != ST_OK) {
        model_note(model, "its threads could not be timed (%s)", error.message);
        tuner = (struct team_tuner){0};
        workers = 1;
    }
    int threads = team_sizes->levels[tuner.level].threads;
    if (tuner.level_count)
        model_note(model, "threads: %d for a single request; %d worker%s under load, since %s",
                   threads, workers, workers == 1 ? "" : "s", buffer_text(&search.reasons));
    buffer_free(&search.reasons);
    pthread_mutex_lock(&queue->lock);
    model->schedule.tuner = tuner;
    atomic_store(&model->schedule.latency_threads, threads);
    atomic_store(&model->schedule.workers, workers);
    pthread_mutex_unlock(&queue->lock);
}
