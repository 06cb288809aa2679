#include "model/schedule/batcher.h"

#include "runtime/os/clock.h"

#define SHARED_FOR_NS (60 * NS_PER_S)
#define BRIEF_NS (NS_PER_MS / 10)
#define BEHIND_NS (2 * NS_PER_MS)

enum { MAX_LEADERS = 64 }; /* bounds the search for a full batch while others wait to fill */

/* In a batch's JPEGs as they were sent: eight photographs, which take 300 MB on the GPU. */
enum { MAX_DECODED_PIXELS = 100000000 };

/* On a CPU each item adds to a batch's time, so a lower priority would hold a higher one up. */
static bool can_share_batch(const struct job *a, const struct job *b) {
    return a->options.priority == b->options.priority && !a->runs_alone && !b->runs_alone &&
           a->input.finite == b->input.finite &&
           engine_inputs_alike(&a->input.tensors, &b->input.tensors) &&
           (!model_is_on_gpu(a->model) || keypoints_plans_equal(job_plan(a), job_plan(b)));
}

static struct model **link_to(struct batcher *batcher, const struct model *model) {
    struct model **link = &batcher->models;
    while (*link != model) link = &(*link)->schedule.next_ready;
    return link;
}

/* A model saves up nothing, either while it is idle or while it cannot use its share. */
static uint64_t *raise_to_level(struct batcher *batcher, struct model *model) {
    uint64_t *level_ns = model_is_on_gpu(model) ? &batcher->gpu_level_ns : &batcher->cpu_level_ns;
    if (model->schedule.used_ns < *level_ns) model->schedule.used_ns = *level_ns;
    return level_ns;
}

static void notice_sharing(struct batcher *batcher, const struct model *model, uint64_t now_ns) {
    if (batcher->last_on_cpu && batcher->last_on_cpu != (uintptr_t)model)
        batcher->shared_until_ns = now_ns + SHARED_FOR_NS;
    batcher->last_on_cpu = (uintptr_t)model;
}

void batcher_add(struct batcher *batcher, struct job *job, uint64_t now_ns) {
    struct schedule *schedule = &job->model->schedule;
    if (!schedule->ready.count) {
        raise_to_level(batcher, job->model);
        *link_to(batcher, NULL) = job->model;
    }
    if (!model_is_on_gpu(job->model)) notice_sharing(batcher, job->model, now_ns);
    job->queued_ns = now_ns;
    job_list_add(&schedule->ready, job);
    /* Codec threads finish in any order. */
    while (job->previous && job->previous->ticket > job->ticket &&
           can_share_batch(job->previous, job))
        job_list_advance(job);
}

void batcher_remove(struct batcher *batcher, struct job *job) {
    struct schedule *schedule = &job->model->schedule;
    job_list_remove(job);
    if (schedule->ready.count) return;
    *link_to(batcher, job->model) = schedule->next_ready;
    schedule->next_ready = NULL;
    schedule->is_filling = false;
}

int batch_limit(struct model *model, const struct model_input *input, uint64_t max_pixels) {
    if (model->placed.batch_pixels) max_pixels = model->placed.batch_pixels;
    uint64_t by_pixels = max_pixels / input_pixels(input);
    int by_items = atomic_load(&model->verified.max_batch);
    if (by_items > 1 && input_kind(input) != atomic_load(&model->verified.kind)) return 1;
    return by_pixels < 1                    ? 1
           : by_pixels < (uint64_t)by_items ? round_batch(model, (int)by_pixels)
                                            : by_items;
}

/* A second worker would only halve the batches and double the wake-ups. That ends when the first
 * falls behind, and does not hold if the operator has chosen the workers. Jobs must be ready. */
static bool is_brief(const struct batcher *batcher, const struct schedule *schedule) {
    return batcher->team_sizes.count > 1 &&
           input_pixels(&schedule->ready.first->input) <= schedule->brief_pixels &&
           (!schedule->running || schedule->ready.last->queued_ns < schedule->begun_ns + BEHIND_NS);
}

static int workers_for(const struct batcher *batcher, const struct schedule *schedule) {
    return is_brief(batcher, schedule) ? 1 : schedule_workers(schedule);
}

/* The narrowest level whose workers would all have something to do, and together hold no more
 * pixels than one batch may. */
static int split_level(const struct batcher *batcher, const struct job *leader) {
    struct schedule *schedule = &leader->model->schedule;
    const struct team_sizes *team_sizes = &batcher->team_sizes;
    int level = 0;
    for (; level + 1 < team_sizes->count; level++) {
        int workers = team_sizes->levels[level + 1].workers;
        if (workers > workers_for(batcher, schedule) ||
            workers > schedule->running + schedule->ready.count ||
            workers * input_pixels(&leader->input) > batcher->max_pixels)
            break;
    }
    return level;
}

/* A model's client waits out another model's batch, unless its own is far shorter. */
static uint64_t pixels_in_time(const struct batcher *batcher, const struct job *leader,
                               uint64_t max_pixels) {
    double pixel_ns = leader->model->schedule.pixel_ns;
    double most_ns = (double)batcher->max_shared_ns;
    bool is_shared = batcher->max_shared_ns && leader->queued_ns < batcher->shared_until_ns;
    return is_shared && pixel_ns * (double)max_pixels > most_ns ? (uint64_t)(most_ns / pixel_ns)
                                                                : max_pixels;
}

/* With several workers, those that are free get equal shares of what waits. */
static int share_of(const struct batcher *batcher, const struct job *leader, int level) {
    struct model *model = leader->model;
    int workers = batcher->team_sizes.levels[level].workers;
    int most = workers_for(batcher, &model->schedule);
    if (workers > most) workers = most;
    int limit = batch_limit(model, &leader->input,
                            pixels_in_time(batcher, leader, batcher->max_pixels / workers));
    int consumers = workers - model->schedule.running;
    if (consumers < 2 || batcher->max_wait_ns) return limit;
    int share = (model->schedule.ready.count + consumers - 1) / consumers;
    return share < limit ? share : limit;
}

static uint64_t pixels_for_decoder(const struct job *job) {
    const struct gpu_picture *picture = job->gpu_picture;
    return picture ? (uint64_t)picture->jpeg.width * picture->jpeg.height : 0;
}

uint64_t batcher_fill(const struct batcher *batcher, struct job *leader, int limit,
                      struct batch *batch) {
    batch->jobs[0] = leader;
    batch->count = 1;
    uint64_t decoded_pixels = pixels_for_decoder(leader);
    for (struct job *job = leader->next; job && batch->count < limit; job = job->next) {
        if (!can_share_batch(leader, job)) continue;
        decoded_pixels += pixels_for_decoder(job);
        if (decoded_pixels > MAX_DECODED_PIXELS && job->gpu_picture)
            limit = batch->count;
        else
            batch->jobs[batch->count++] = job;
    }
    bool is_full = batch->count == limit;
    batch->count = round_batch(leader->model, batch->count);
    return is_full ? 0 : leader->queued_ns + batcher->max_wait_ns;
}

/* Returns when the batch is due. */
static uint64_t gather(const struct batcher *batcher, struct job *leader, struct batch *batch,
                       struct batch_run *run) {
    struct model *model = leader->model;
    bool on_cpu = !model_is_on_gpu(model);
    const struct thread_tuner *tuner = &model->schedule.tuner;
    int fullest = on_cpu && !leader->runs_alone ? split_level(batcher, leader) : 0;
    int level = thread_tuner_level(tuner, GOAL_THROUGHPUT, input_pixels(&leader->input));
    if (level > fullest) level = fullest;
    int limit = leader->runs_alone ? 1
                : on_cpu           ? share_of(batcher, leader, level)
                                   : batch_limit(model, &leader->input, batcher->max_pixels);
    uint64_t due_ns = batcher_fill(batcher, leader, limit, batch);
    *run = (struct batch_run){model, batch->count * input_pixels(&leader->input),
                              .has_backlog = fullest > 0, .split_level = level};
    if (on_cpu && leader->runs_alone) {
        run->threads = batcher->team_sizes.threads;
    } else if (on_cpu) {
        int latency_level = is_brief(batcher, &model->schedule)
                                ? tuner->example_level
                                : thread_tuner_level(tuner, GOAL_LATENCY, run->pixels);
        run->level = latency_level > level ? latency_level : level;
        run->threads = batcher->team_sizes.levels[run->level].threads;
    }
    return due_ns;
}

static bool plan_model(const struct batcher *batcher, struct model *model, uint64_t now_ns,
                       struct batch *batch, struct batch_run *run, uint64_t *wake_ns) {
    const struct job_list *ready = &model->schedule.ready;
    struct job *leader = job_list_next(ready);
    for (int i = 0; leader && i < MAX_LEADERS; i++) {
        uint64_t due_ns = gather(batcher, leader, batch, run);
        if (due_ns <= now_ns) return true;
        if (!*wake_ns || due_ns < *wake_ns) *wake_ns = due_ns;
        leader = i == 0 && leader != ready->first ? ready->first : leader->next;
    }
    model->schedule.is_filling = true;
    return false;
}

static bool may_take(const struct batcher *batcher, struct model *model, struct consumer consumer) {
    return !model->schedule.holds && (model->placed.devices & consumer.self) &&
           !(model->placed.devices & consumer.leaves_to) &&
           (model_is_on_gpu(model) ||
            model->schedule.running < workers_for(batcher, &model->schedule));
}

bool batcher_plan(struct batcher *batcher, struct consumer consumer, uint64_t now_ns,
                  struct batch *batch, struct batch_run *run, uint64_t *wake_ns) {
    struct model *chosen = NULL;
    *wake_ns = 0;
    for (struct model *model = batcher->models; model; model = model->schedule.next_ready)
        if (may_take(batcher, model, consumer) &&
            (!chosen || model->schedule.used_ns < chosen->schedule.used_ns) &&
            plan_model(batcher, model, now_ns, batch, run, wake_ns))
            chosen = model;
    /* A later model's batch that is not due may have been written over it. */
    if (chosen && run->model != chosen) plan_model(batcher, chosen, now_ns, batch, run, wake_ns);
    if (!chosen) batch->count = 0;
    return chosen;
}

/* What is left of the shape goes behind the other shapes of its priority. */
static void move_shape_back(struct job_list *ready, const struct job *taken) {
    struct job *job = ready->first;
    struct job_queue rest = {0};
    while (job && job->options.priority >= taken->options.priority) {
        struct job *next = job->next;
        if (can_share_batch(taken, job)) {
            job_list_remove(job);
            job_queue_push(&rest, job);
        }
        job = next;
    }
    while ((job = job_queue_pop(&rest))) job_list_add(ready, job);
}

void batcher_begin(struct batcher *batcher, const struct batch *batch) {
    struct schedule *schedule = &batch->jobs[0]->model->schedule;
    uint64_t *level_ns = raise_to_level(batcher, batch->jobs[0]->model);
    *level_ns = schedule->used_ns;
    schedule->running++;
    schedule->begun_ns = batch->jobs[batch->count - 1]->queued_ns;
    if (input_pixels(&batch->jobs[0]->input) > schedule->brief_pixels) schedule->brief_pixels = 0;
    schedule->is_filling = false;
    job_list_count_turn(&schedule->ready, batch->jobs[0]);
    for (int i = 0; i < batch->count; i++) batcher_remove(batcher, batch->jobs[i]);
    move_shape_back(&schedule->ready, batch->jobs[0]);
}

void batcher_end(const struct batcher *batcher, const struct batch_run *run, uint64_t took_ns) {
    struct schedule *schedule = &run->model->schedule;
    schedule->running--;
    schedule->brief_pixels = took_ns < BRIEF_NS ? run->pixels : 0;
    if (run->pixels) schedule->pixel_ns = (double)took_ns / (double)run->pixels;
    schedule->used_ns +=
        run->threads ? took_ns * run->threads / batcher->team_sizes.threads : took_ns;
}
