#include "model/load/teams.h"

#include "model/execute/worker.h"
#include "model/load/trial.h"
#include "model/schedule/loan.h"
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
    const struct ladder *ladder;
    struct model *model;
    const struct model_input *example;
    uint64_t spent_ns; /* on the workers, and not in waiting for them */
    struct buffer reasons;
};

/* One worker's part in a timing. */
struct stint {
    struct trial trial;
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
        TRY(trial_time(&stint->trial, executor, (struct method){0}, stint->trial.count,
                       &times_ms[runs], error));
    }
    stint->median_ms = median_of(times_ms, runs);
    return ST_OK;
}

/* An untuned model's turn has the whole budget, so a serving worker needs no loan, and is itself
 * the first rung's one worker. */
static enum status run_together(struct search *search, int rung, struct stint *stints, int workers,
                                struct error *error) {
    const struct executor *executor = search->executor;
    struct workplace *workplace = executor->workplace;
    if (!executor->is_loader && rung == 0) return run_stint(executor, stints, error);
    struct errand errands[MAX_TIMED_WORKERS];
    pthread_barrier_t start;
    enum status status = ST_OK;
    pthread_barrier_init(&start, NULL, workers);
    if (executor->is_loader) loan_begin(&workplace->queue, true);
    uint64_t began_ns = clock_now_ns();
    for (int i = 0; i < workers; i++) {
        stints[i].start = &start;
        errands[i] = (struct errand){run_stint, &stints[i]};
        worker_send(crew_worker(&workplace->crew, rung, i), &errands[i]);
    }
    for (int i = 0; i < workers; i++)
        if (worker_await(crew_worker(&workplace->crew, rung, i), &errands[i]) != ST_OK) {
            *error = errands[i].error;
            status = error->status;
        }
    search->spent_ns += clock_now_ns() - began_ns;
    if (executor->is_loader) loan_end(&workplace->queue);
    pthread_barrier_destroy(&start);
    return status;
}

/* Sets the items that these workers together finish in a second. */
static enum status time_rate(struct search *search, int rung, int workers, int items, double *rate,
                             struct error *error) {
    const struct executor *executor = search->executor;
    struct stint stints[MAX_TIMED_WORKERS] = {0};
    enum status status = crew_hire(&executor->workplace->crew, rung, workers, error);
    for (int i = 0; status == ST_OK && i < workers; i++)
        status = trial_init(&stints[i].trial, search->model, search->example, 0, items,
                            executor->allocator, error);
    if (status == ST_OK) status = run_together(search, rung, stints, workers, error);
    *rate = 0;
    for (int i = 0; i < workers; i++) {
        if (status == ST_OK) *rate += items * 1000 / stints[i].median_ms;
        trial_dispose(&stints[i].trial);
    }
    return status;
}

static bool has_time(const struct search *search, double lone_ms) {
    return search->spent_ns < TUNING_BUDGET_NS / 2 && lone_ms < LONG_RUN_MS;
}

static enum status find_lone_rung(struct search *search, struct pace *pace, double *lone_ms,
                                  struct error *error) {
    double best_ms = INFINITY;
    buffer_append_text(&search->reasons, "an item takes");
    for (int rung = 0; rung < search->ladder->count; rung++) {
        double rate;
        if (rung && !has_time(search, best_ms)) break;
        TRY(time_rate(search, rung, 1, 1, &rate, error));
        buffer_printf(&search->reasons, "%s %.3g ms on %d", rung ? "," : "", 1000 / rate,
                      search->ladder->rungs[rung].threads);
        if (best_ms < 1000 / rate * WIDER_TEAM_TIME) break;
        pace->rung = rung;
        *lone_ms = 1000 / rate;
        best_ms = fmin(best_ms, *lone_ms);
    }
    pace->pixels = input_pixels(search->example);
    pace->cost = *lone_ms * NS_PER_MS / (double)pace->pixels;
    return ST_OK;
}

static enum status find_split(struct search *search, const struct pace *pace, double lone_ms,
                              int *workers, struct error *error) {
    const struct fleet_config *config = search->executor->workplace->config;
    int items = lone_ms < SHORT_RUN_MS
                    ? batch_limit(search->model, search->example, config->max_batch_pixels / 2)
                    : 1;
    double best = 1000 / lone_ms;
    search->spent_ns = 0;
    if (!has_time(search, lone_ms)) return ST_OK;
    if (items > 1)
        TRY(time_rate(search, pace_rung(pace, items * pace->pixels), 1, items, &best, error));
    buffer_printf(&search->reasons, "; items a second are %.4g with 1 worker", best);
    for (int rung = 1; rung < search->ladder->count && has_time(search, lone_ms); rung++) {
        int count = search->ladder->rungs[rung].workers;
        double rate;
        if (count > MAX_TIMED_WORKERS) break;
        TRY(time_rate(search, rung > pace->rung ? rung : pace->rung, count, items, &rate, error));
        buffer_printf(&search->reasons, ", %.4g with %d", rate, count);
        if (rate < best * (rung <= pace->rung ? IDLE_SPLIT_GAIN : SPLIT_GAIN)) break;
        best = fmax(best, rate);
        *workers = count;
    }
    return ST_OK;
}

static enum status search_teams(struct search *search, bool is_reentrant, struct pace *pace,
                                int *workers, struct error *error) {
    double lone_ms = INFINITY;
    TRY(find_lone_rung(search, pace, &lone_ms, error));
    if (is_reentrant)
        TRY(find_split(search, pace, lone_ms, workers, error));
    else
        buffer_append_text(&search->reasons, "; it cannot run twice at once");
    /* The pace may choose any rung later. */
    for (int rung = 0; rung < search->ladder->count; rung++)
        TRY(crew_hire(&search->executor->workplace->crew, rung, *workers, error));
    pace->rung_count = search->ladder->count;
    return ST_OK;
}

void teams_tune(const struct executor *executor, struct model *model,
                const struct model_input *example) {
    struct queue *queue = &executor->workplace->queue;
    const struct ladder *ladder = &queue->batcher.ladder;
    struct search search = {executor, ladder, model, example};
    bool is_reentrant = executor->engine->is_reentrant(model->networks[PLACE_CPU]);
    int workers = is_reentrant ? ladder->rungs[0].workers : 1;
    struct pace pace = {0};
    struct error error;
    if (ladder->count > 1 &&
        search_teams(&search, is_reentrant, &pace, &workers, &error) != ST_OK) {
        model_note(model, "its threads could not be timed (%s)", error.message);
        pace = (struct pace){0};
        workers = 1;
    }
    int threads = ladder->rungs[pace.rung].threads;
    if (pace.rung_count)
        model_note(model, "a lone item gets %d thread%s and a queue %d worker%s, since %s", threads,
                   threads == 1 ? "" : "s", workers, workers == 1 ? "" : "s",
                   buffer_text(&search.reasons));
    buffer_free(&search.reasons);
    pthread_mutex_lock(&queue->lock);
    model->schedule.pace = pace;
    atomic_store(&model->schedule.lone_threads, threads);
    atomic_store(&model->schedule.workers, workers);
    pthread_mutex_unlock(&queue->lock);
}
