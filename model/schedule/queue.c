#include "model/schedule/queue.h"

#include "runtime/os/clock.h"
#include "runtime/os/thread.h"

#include <inttypes.h>

#define TUNER_NOTE_EVERY_NS (60 * NS_PER_S)

void queue_init(struct queue *queue, struct batcher limits, size_t memory_bytes) {
    *queue = (struct queue){.decode_queue.batch_pixels = limits.max_pixels, .batcher = limits};
    admission_init(&queue->admission, memory_bytes);
    condition_init(&queue->for_codecs);
    for (int i = 0; i < MAX_LEVELS; i++) condition_init(&queue->for_levels[i]);
    condition_init(&queue->for_gpus);
    condition_init(&queue->for_loaders);
    condition_init(&queue->run_ended);
    pthread_mutex_init(&queue->lock, NULL);
}

void queue_dispose(struct queue *queue) {
    pthread_cond_destroy(&queue->for_codecs);
    for (int i = 0; i < MAX_LEVELS; i++) pthread_cond_destroy(&queue->for_levels[i]);
    pthread_cond_destroy(&queue->for_gpus);
    pthread_cond_destroy(&queue->for_loaders);
    pthread_cond_destroy(&queue->run_ended);
    pthread_mutex_destroy(&queue->lock);
}

static struct signals take_signals(struct queue *queue) {
    struct signals signals = queue->owed;
    queue->owed = (struct signals){0};
    return signals;
}

/* One each is enough, since a thread that finds work wakes the next. */
static void give_signals(struct queue *queue, struct signals signals) {
    for (int level = 0; signals.levels >> level; level++)
        if (signals.levels >> level & 1) pthread_cond_signal(&queue->for_levels[level]);
    if (signals.codec) pthread_cond_signal(&queue->for_codecs);
}

void queue_unlock(struct queue *queue) {
    struct signals signals = take_signals(queue);
    pthread_mutex_unlock(&queue->lock);
    give_signals(queue, signals);
}

void queue_sleep(struct queue *queue, pthread_cond_t *condition, uint64_t wake_ns) {
    give_signals(queue, take_signals(queue));
    if (wake_ns)
        condition_wait_until(condition, &queue->lock, wake_ns);
    else
        pthread_cond_wait(condition, &queue->lock);
}

/* A batch that waits for threads holds up the others, or narrow ones would starve a wide one. */
static bool plan_in_budget(struct queue *queue, uint64_t now_ns, struct batch *batch,
                           struct batch_run *run, uint64_t *wake_ns) {
    int free_threads = queue->batcher.team_sizes.threads - queue->busy_threads;
    struct consumer consumer = {device_bit(CPU_INDEX)};
    if (queue->reservation.is_wanted || free_threads <= 0 ||
        !batcher_plan(&queue->batcher, consumer, now_ns, batch, run, wake_ns))
        return false;
    *wake_ns = 0;
    return run->threads <= free_threads;
}

static bool plan_cpu(struct queue *queue, struct batch *batch, struct batch_run *run,
                     uint64_t *wake_ns) {
    uint64_t now_ns = clock_now_ns();
    bool is_reserved = now_ns < queue->reservation.until_ns;
    *wake_ns = is_reserved && queue->batcher.models ? queue->reservation.until_ns : 0;
    return !is_reserved &&
           (plan_in_budget(queue, now_ns, batch, run, wake_ns) ||
            overtaking_plan(&queue->overtaking, &queue->batcher, now_ns, batch, run, wake_ns));
}

/* A worker that is busy plans again when it is done, so a signal that finds none asleep is no loss.
 * Any worker can keep an alarm, and while batches run it is those that overtake who are asleep. */
void queue_wake_cpu(struct queue *queue) {
    struct batch batch;
    struct batch_run run;
    uint64_t wake_ns;
    if (plan_cpu(queue, &batch, &run, &wake_ns))
        queue->owed.levels |= 1U << run.level;
    else if (wake_ns)
        queue->owed.levels |= 1U | 1U << team_sizes_overtaking(&queue->batcher.team_sizes, 0);
}

static void wake_workers(struct queue *queue, const struct model *model) {
    if (model_is_on_gpu(model))
        pthread_cond_broadcast(&queue->for_gpus);
    else
        queue_wake_cpu(queue);
}

static void drop(struct queue *queue, struct job *job) {
    atomic_fetch_sub(&job->model->schedule.waiting, 1);
    job_queue_push(&queue->to_encode, job);
}

static void supersede(struct queue *queue, struct job *job) {
    if (!job) return;
    error_set(&job->error, ST_SUPERSEDED,
              "a newer item with latest=%s took this one's place in the queue; use its result",
              job->options.latest);
    drop(queue, job);
}

static void free_slot(struct queue *queue, struct job *job) {
    if (job->has_left) return;
    job->has_left = true;
    atomic_fetch_sub(&job->model->schedule.accepted, 1);
    atomic_fetch_sub(&queue->jobs, 1);
}

void queue_hand_back(struct queue *queue, struct job_queue jobs) {
    if (!jobs.first) return;
    for (struct job *job = jobs.first; job; job = job->next) {
        if (job->error.status != ST_OK) job_dispose(job);
        free_slot(queue, job);
    }
    pthread_mutex_lock(&queue->lock);
    for (struct job *job = jobs.first; job; job = job->next)
        admission_release(&queue->admission, job);
    if (admission_has_ready(&queue->admission)) queue_wake_codec(queue);
    queue_unlock(queue);
    jobs.first->done(jobs);
}

bool queue_would_replace(struct queue *queue, const struct model *model, const char *latest) {
    pthread_mutex_lock(&queue->lock);
    bool replaces = decode_queue_would_replace(model, latest);
    queue_unlock(queue);
    return replaces;
}

bool queue_add(struct queue *queue, struct job *job, bool offers_to_decode) {
    pthread_mutex_lock(&queue->lock);
    atomic_fetch_add(&job->model->schedule.waiting, 1);
    admission_release(&queue->admission, job); /* it may be starting again */
    supersede(queue, decode_queue_add(&queue->decode_queue, job));
    queue_notice_reservation(queue);
    bool is_taken = offers_to_decode && decode_queue_take_new(&queue->decode_queue, job);
    queue_wake_codec(queue);
    queue_unlock(queue);
    return is_taken;
}

void queue_withdraw(struct queue *queue, struct job *job) {
    const struct schedule *schedule = &job->model->schedule;
    pthread_mutex_lock(&queue->lock);
    if (job->reservation.is_waiting || (job->list && job->list != &schedule->decoding)) {
        if (job->reservation.is_waiting) admission_withdraw(&queue->admission, job);
        if (job->list == &schedule->ready)
            batcher_remove(&queue->batcher, job);
        else
            decode_queue_remove(&queue->decode_queue, job);
        free_slot(queue, job); /* now, since its client may send again before it is handed back */
        drop(queue, job);
        wake_workers(queue, job->model);
        queue_wake_codec(queue);
    }
    queue_unlock(queue);
}

bool queue_decoded(struct queue *queue, struct job *job, enum wake wake) {
    struct model *model = job->model;
    pthread_mutex_lock(&queue->lock);
    /* Under the lock, since a cancellation finds nothing to withdraw while the job is decoded. */
    bool goes_on = !job_is_over(job) && !job->skips_model;
    if (goes_on && job->gpu_picture && job->gpu_picture->is_unchecked) {
        job->gpu_picture->next_to_check = queue->to_check;
        queue->to_check = job;
        queue_wake_codec(queue);
    }
    if (goes_on) {
        /* Or a slow model's photographs, long since scaled down, would hold up other models'. */
        admission_lower(&queue->admission, job, job_decoded_bytes(job));
        supersede(queue, decode_queue_pass_on(job, &queue->batcher, clock_now_ns()));
        if (wake == WAKE_NOW ||
            model->schedule.ready.count >= atomic_load(&model->verified.max_batch))
            wake_workers(queue, model);
    } else {
        decode_queue_remove(&queue->decode_queue, job);
        atomic_fetch_sub(&model->schedule.waiting, 1);
    }
    /* A codec thread goes on to look for work, but the submitter does not. */
    if (wake != WAKE_NOW) queue_wake_codec(queue);
    queue_unlock(queue);
    return goes_on;
}

void queue_flush(struct queue *queue) {
    pthread_mutex_lock(&queue->lock);
    bool for_gpu = false;
    for (const struct model *model = queue->batcher.models; model;
         model = model->schedule.next_ready)
        for_gpu = for_gpu || model_is_on_gpu(model);
    if (for_gpu) pthread_cond_broadcast(&queue->for_gpus);
    if (queue->batcher.models) queue_wake_cpu(queue);
    queue_unlock(queue);
}

static pthread_cond_t *condition_of(struct queue *queue, const struct worker_slot *slot) {
    if (slot->is_loader) return &queue->for_loaders;
    return slot->level == NO_LEVEL ? &queue->for_gpus : &queue->for_levels[slot->level];
}

static bool plan_for(struct queue *queue, const struct worker_slot *slot, enum load load,
                     struct batch *batch, struct batch_run *run, uint64_t *wake_ns) {
    if (load == LOAD_FULL || slot->is_loader) return false;
    if (slot->device_index != CPU_INDEX) {
        struct consumer consumer = {device_bit(slot->device_index),
                                    load == LOAD_NONE ? 0 : queue->idle_gpus};
        return batcher_plan(&queue->batcher, consumer, clock_now_ns(), batch, run, wake_ns);
    }
    if (!plan_cpu(queue, batch, run, wake_ns)) return false;
    if (run->level != slot->level) queue->owed.levels |= 1U << run->level;
    return run->level == slot->level;
}

bool queue_take(struct queue *queue, struct worker_slot *slot, enum load load, struct batch *batch,
                struct batch_run *run) {
    uint64_t gpu =
        slot->device_index == CPU_INDEX || slot->is_loader ? 0 : device_bit(slot->device_index);
    bool taken = false;
    pthread_mutex_lock(&queue->lock);
    if (load == LOAD_NONE) queue->idle_gpus |= gpu;
    while (!taken && !slot->is_interrupted) {
        uint64_t wake_ns = 0;
        taken = plan_for(queue, slot, load, batch, run, &wake_ns);
        if (!taken && wake_ns) queue_wake_codec(queue); /* to fill the batch */
        if (!taken) queue_sleep(queue, condition_of(queue, slot), wake_ns);
    }
    slot->is_interrupted = false;
    queue->idle_gpus &= ~gpu;
    if (taken) {
        batcher_begin(&queue->batcher, batch);
        if (run->threads)
            overtaking_begin(&queue->overtaking, &queue->batcher, batch, run, &slot->yield,
                             clock_now_ns());
        atomic_fetch_sub(&run->model->schedule.waiting, batch->count);
        queue->busy_threads += run->threads;
        queue_wake_codec(queue);
    }
    /* Others may have been leaving these to this worker, or there may be threads to spare. */
    if (queue->batcher.models && !gpu) queue_wake_cpu(queue);
    if (queue->batcher.models && gpu && load == LOAD_NONE) pthread_cond_broadcast(&queue->for_gpus);
    queue_unlock(queue);
    return taken;
}

void queue_run_again(struct queue *queue, struct job *job) {
    pthread_mutex_lock(&queue->lock);
    atomic_fetch_add(&job->model->schedule.waiting, 1);
    if (job_list_find(&job->model->schedule.ready, job->options.latest))
        supersede(queue, job);
    else
        batcher_add(&queue->batcher, job, job->queued_ns);
    wake_workers(queue, job->model);
    queue_wake_codec(queue);
    queue_unlock(queue);
}

/* Lets go of the lock to log, since that may wait. The run keeps its model loaded meanwhile. */
static void tune_threads(struct queue *queue, const struct batch_run *run, uint64_t run_ns) {
    struct schedule *schedule = &run->model->schedule;
    /* Beside other batches, a time says nothing about a single one's. */
    if (run->was_overtaken || (!run->has_backlog && queue->busy_threads > run->threads)) return;
    enum tuner_goal goal = run->has_backlog ? GOAL_THROUGHPUT : GOAL_LATENCY;
    int level = run->has_backlog ? run->split_level : run->level;
    uint64_t pixels = run->has_backlog ? run->item_pixels : run->pixels;
    const struct team_sizes *team_sizes = &queue->batcher.team_sizes;
    int workers = run->has_backlog ? team_sizes->levels[level].workers : 1;
    double took_ns = (double)run_ns * (double)pixels / (double)run->pixels / workers;
    uint64_t now_ns = clock_now_ns();
    double gain = thread_tuner_record(&schedule->tuner, goal, pixels, level, took_ns, now_ns);
    if (!run->has_backlog && !team_sizes_overtakes(team_sizes, level))
        atomic_store(&schedule->latency_threads, team_sizes->levels[level].threads);
    if (gain == 0 ||
        (schedule->tuner_noted_ns && now_ns - schedule->tuner_noted_ns < TUNER_NOTE_EVERY_NS))
        return;
    schedule->tuner_noted_ns = now_ns;
    int threads = team_sizes->levels[thread_tuner_level(&schedule->tuner, goal, pixels)].threads;
    queue_unlock(queue);
    model_note(run->model,
               "%s of about %" PRIu64 " pixels now get %d thread%s, and run %.2g times as fast",
               run->has_backlog ? "queued items" : "batches", pixels, threads,
               threads == 1 ? "" : "s", gain);
    pthread_mutex_lock(&queue->lock);
}

void queue_end_run(struct queue *queue, const struct batch_run *run, uint64_t held_ns,
                   uint64_t run_ns) {
    pthread_mutex_lock(&queue->lock);
    if (run_ns && run->threads && run->pixels) tune_threads(queue, run, run_ns);
    if (run->threads) overtaking_end(&queue->overtaking, &queue->batcher, run, clock_now_ns());
    batcher_end(&queue->batcher, run, held_ns);
    queue->busy_threads -= run->threads;
    pthread_cond_broadcast(&queue->run_ended);
    queue_unlock(queue);
}

void queue_interrupt(struct queue *queue, struct worker_slot *slot) {
    pthread_mutex_lock(&queue->lock);
    slot->is_interrupted = true;
    pthread_cond_broadcast(condition_of(queue, slot));
    queue_unlock(queue);
}

void queue_hold_model(struct queue *queue, struct model *model) {
    pthread_mutex_lock(&queue->lock);
    model->schedule.holds++;
    while (model->schedule.running) queue_sleep(queue, &queue->run_ended, 0);
    queue_unlock(queue);
}

void queue_release_model(struct queue *queue, struct model *model) {
    pthread_mutex_lock(&queue->lock);
    if (!--model->schedule.holds && model->schedule.ready.count) wake_workers(queue, model);
    queue_unlock(queue);
}
