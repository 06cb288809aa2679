#include "model/schedule/overtaking.h"

#include "runtime/os/clock.h"

#include <math.h>

/* Waiting for a shorter batch costs little more than taking cores from it would. */
#define LONG_BATCH_NS (5 * NS_PER_MS)
/* The reply has yet to be written, and its client's next request often follows. */
#define YIELD_AFTER_NS (10 * NS_PER_MS)
/* Of a small convolutional network, for a model that has never been timed. */
#define USUAL_PIXEL_NS 50.0

static double pixel_ns(const struct model *model) {
    const struct schedule *schedule = &model->schedule;
    return schedule->pixel_ns             ? schedule->pixel_ns
           : schedule->tuner.example_cost ? schedule->tuner.example_cost
                                          : USUAL_PIXEL_NS;
}

static bool overtakes(const struct batcher *batcher, const struct batch_run *run) {
    return team_sizes_overtakes(&batcher->team_sizes, run->level);
}

/* How long a running batch is, in pixels of the job's model; 0 if the job may not pass it. At one
 * priority it is the items that count, or each newcomer would pass a batch of its like. */
static double length_to(const struct batch_run *running, const struct job *job) {
    if (running->model != job->model) return running->expected_ns / pixel_ns(job->model);
    if (!job->model->schedule.is_reentrant || job->options.priority < running->priority) return 0;
    return (double)(job->options.priority > running->priority ? running->batch_pixels
                                                              : running->item_pixels);
}

static uint64_t most_pixels(const struct overtaking *overtaking, const struct job *job) {
    double length = INFINITY;
    for (const struct batch_run *running = overtaking->running; running; running = running->next)
        length = fmin(length, length_to(running, job));
    return (uint64_t)fmin(length / OVERTAKING_RATIO, UINT32_MAX);
}

static bool has_room(const struct overtaking *overtaking, const struct batcher *batcher) {
    int overtakers = 0;
    for (const struct batch_run *running = overtaking->running; running; running = running->next) {
        if (!running->may_be_overtaken) return false;
        overtakers += overtakes(batcher, running);
    }
    return overtaking->running && overtakers < MAX_OVERTAKING;
}

/* It passes no waiting job of a higher priority. */
static struct job *find_short(const struct overtaking *overtaking, const struct job_list *ready) {
    struct job *job = ready->first;
    for (int i = 0; i < MAX_LOOKED_AT && job; i++, job = job->next) {
        if (job->options.priority < ready->first->options.priority) break;
        if (!job->runs_alone && input_pixels(&job->input) <= most_pixels(overtaking, job))
            return job;
    }
    return NULL;
}

bool overtaking_plan(const struct overtaking *overtaking, const struct batcher *batcher,
                     uint64_t now_ns, struct batch *batch, struct batch_run *run,
                     uint64_t *wake_ns) {
    if (!atomic_load(&overtaking->has_workers) || !has_room(overtaking, batcher)) return false;
    struct job *leader = NULL;
    for (struct model *model = batcher->models; model; model = model->schedule.next_ready) {
        if (model_is_on_gpu(model) || model->schedule.holds ||
            (leader && leader->model->schedule.used_ns <= model->schedule.used_ns))
            continue;
        struct job *job = find_short(overtaking, &model->schedule.ready);
        if (job) leader = job;
    }
    if (!leader) return false;

    struct model *model = leader->model;
    uint64_t pixels = most_pixels(overtaking, leader);
    int limit = batch_limit(model, &leader->input,
                            pixels < batcher->max_pixels ? pixels : batcher->max_pixels);
    uint64_t due_ns = batcher_fill(batcher, leader, limit, batch);
    if (due_ns > now_ns) {
        if (!*wake_ns || due_ns < *wake_ns) *wake_ns = due_ns;
        return false;
    }
    *run = (struct batch_run){model, batch->count * input_pixels(&leader->input)};
    run->level =
        team_sizes_overtaking(&batcher->team_sizes, thread_tuner_level(&model->schedule.tuner,
                                                                       GOAL_LATENCY, run->pixels));
    run->threads = batcher->team_sizes.levels[run->level].threads;
    return true;
}

static void ask_to_yield(struct team_yield *yield, int threads, uint64_t until_ns) {
    __atomic_store_n(&yield->threads, threads, __ATOMIC_RELAXED);
    __atomic_store_n(&yield->until_ns, until_ns, __ATOMIC_RELAXED);
}

/* The list runs from the newest to the oldest, so each run yields to those before it there. */
static void share_cores(const struct overtaking *overtaking, const struct batcher *batcher,
                        uint64_t now_ns) {
    int budget = batcher->team_sizes.threads;
    int taken = 0;
    for (struct batch_run *run = overtaking->running; run; run = run->next) {
        if (taken) {
            run->was_overtaken = true;
            ask_to_yield(run->yield, (taken * run->threads + budget - 1) / budget, UINT64_MAX);
        } else if (run->yield->until_ns == UINT64_MAX) {
            ask_to_yield(run->yield, run->yield->threads, now_ns + YIELD_AFTER_NS);
        }
        if (overtakes(batcher, run)) taken += run->threads;
    }
}

void overtaking_begin(struct overtaking *overtaking, const struct batcher *batcher,
                      const struct batch *batch, struct batch_run *run, struct team_yield *yield,
                      uint64_t now_ns) {
    const struct job *leader = batch->jobs[0];
    run->item_pixels = input_pixels(&leader->input);
    run->batch_pixels = run->pixels;
    run->priority = leader->options.priority;
    run->expected_ns = (double)run->pixels * pixel_ns(run->model);
    run->may_be_overtaken = !leader->runs_alone && run->expected_ns >= LONG_BATCH_NS;
    run->yield = yield;
    run->next = overtaking->running;
    overtaking->running = run;
    if (overtakes(batcher, run)) share_cores(overtaking, batcher, now_ns);
}

void overtaking_end(struct overtaking *overtaking, const struct batcher *batcher,
                    const struct batch_run *run, uint64_t now_ns) {
    struct batch_run **link = &overtaking->running;
    while (*link != run) link = &(*link)->next;
    *link = run->next;
    ask_to_yield(run->yield, 0, 0);
    if (overtakes(batcher, run)) share_cores(overtaking, batcher, now_ns);
}
