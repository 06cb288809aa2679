#include "model/execute/serving.h"

#include "model/execute/failure.h"
#include "model/execute/reply.h"
#include "model/load/teams.h"
#include "model/load/verification.h"
#include "runtime/os/clock.h"

#include <string.h>

static void on_arrival(void *context) {
    struct serving *serving = context;
    atomic_fetch_add(&serving->arrived, 1);
    queue_nudge(&serving->scheduler->queue, &serving->slot);
}

enum status serving_open(struct serving *serving, struct error *error) {
    struct device *device = serving->executor.device;
    return device->is_gpu && !serving->slot.is_loader
               ? event_waiter_start(device, on_arrival, serving, &serving->waiter, error)
               : ST_OK;
}

void serving_close(struct serving *serving) {
    event_waiter_stop(serving->waiter);
}

static void give_back(const struct serving *serving, struct job *job) {
    job_free_input(job);
    queue_to_encode(&serving->scheduler->queue, job);
}

/* A GPU's worker has other batches to launch, so it writes no reply. */
static void answer(struct serving *serving, struct job *job) {
    if (serving->executor.device->is_gpu || !reply_is_quick(job)) {
        give_back(serving, job);
        return;
    }
    job_free_input(job);
    reply_write(job, serving->executor.allocator);
    job_queue_push(&serving->answered, job);
}

static void send_answers(struct serving *serving) {
    scheduler_hand_back(serving->scheduler, serving->answered);
    serving->answered = (struct job_queue){0};
}

static void notice_loss(struct serving *serving, const struct error *cause) {
    const struct scheduler_config *config = serving->scheduler->config;
    if (cause->status != ST_DEVICE_LOST || serving->lost) return;
    serving->lost = true;
    config->lost(config->context, cause);
}

static void fail_batch(struct serving *serving, const struct batch *batch,
                       const struct error *cause) {
    notice_loss(serving, cause);
    for (int i = 0; i < batch->count; i++) {
        failure_explain(batch->jobs[i], cause);
        if (cause->status == ST_BAD_IMAGE && batch->jobs[i]->gpu_picture)
            batch->jobs[i]->gpu_picture->is_refused = true;
        give_back(serving, batch->jobs[i]);
    }
}

static void count_batch(const struct batch *batch) {
    struct model *model = batch->jobs[0]->model;
    atomic_fetch_add(&model->items, batch->count);
    atomic_fetch_add(&model->batches, 1);
    int largest = atomic_load(&model->largest_batch);
    while (batch->count > largest &&
           !atomic_compare_exchange_weak(&model->largest_batch, &largest, batch->count))
        continue;
}

static bool could_verify(const struct job *job) {
    return !atomic_load(&job->model->verified) && !atomic_load(&job->model->verification_begun) &&
           verification_can_use(&job->input);
}

/* The job is answered first, so its client does not wait for verification. */
static void finish_and_verify(struct serving *serving, struct job *job) {
    struct model *model = job->model;
    bool verify = job->error.status == ST_OK && serving->finished == serving->launched &&
                  could_verify(job) &&
                  queue_hold_model(&serving->scheduler->queue, serving->newest_turn) &&
                  !atomic_exchange(&model->verification_begun, true);
    if (!verify) {
        answer(serving, job);
        return;
    }
    struct model_input input = job->input;
    job->input = (struct model_input){0};
    answer(serving, job);
    send_answers(serving);
    struct error error;
    if (verify_model(&serving->executor, &serving->scheduler->config->tuning, model, &input,
                     &error) == ST_OK) {
        if (!serving->executor.device->is_gpu) teams_tune(&serving->executor, model, &input);
        model_note(model, "verified on a real input: %d convolutions swapped, batches of up to %d",
                   atomic_load(&model->swapped_convolutions), atomic_load(&model->max_batch));
    } else {
        notice_loss(serving, &error);
    }
    input_free(&input);
}

static void finish(struct serving *serving, struct inflight_batch *inflight) {
    struct error error;
    enum status status = executor_finish(&serving->executor, inflight, &error);
    if (status == ST_MODEL_REJECTED_INPUT && inflight->batch.count > 1) {
        /* Any of them may be at fault, and later batches are already on the device. */
        for (int i = 0; i < inflight->batch.count; i++)
            queue_retry_alone(&serving->scheduler->queue, inflight->batch.jobs[i]);
        return;
    }
    if (status != ST_OK) {
        fail_batch(serving, &inflight->batch, &error);
        return;
    }
    count_batch(&inflight->batch);
    for (int i = 0; i < inflight->batch.count; i++)
        finish_and_verify(serving, inflight->batch.jobs[i]);
}

static void finish_arrivals(struct serving *serving) {
    while (serving->finished < atomic_load(&serving->arrived)) {
        uint64_t index = serving->finished++ % MAX_IN_FLIGHT;
        struct inflight_batch *inflight = &serving->batches[index];
        finish(serving, inflight);
        /* A verification that followed is left out, or the model would then wait as long again. */
        queue_end_turn(&serving->scheduler->queue, &serving->turns[index], inflight->held_ns,
                       inflight->end_ns - inflight->start_ns);
        /* After the turn, so that a client's next request finds the threads free. */
        send_answers(serving);
    }
}

void serving_finish_all(struct serving *serving) {
    for (finish_arrivals(serving); serving->finished < serving->launched; finish_arrivals(serving))
        queue_take(&serving->scheduler->queue, &serving->slot, LOAD_FULL, NULL, NULL);
}

static void recover(struct serving *serving, const struct batch *batch, const struct error *cause);

static void run_alone(struct serving *serving, struct job *const *jobs, int count) {
    struct inflight_batch inflight = {.batch.count = count};
    struct error error;
    memcpy(inflight.batch.jobs, jobs, count * sizeof(struct job *));
    if (executor_launch(&serving->executor, &inflight, &error) == ST_OK)
        finish(serving, &inflight);
    else
        recover(serving, &inflight.batch, &error);
    send_answers(serving);
}

/* On the CPU: whether other batches may have run beside the one in hand. */
static bool has_shared_memory(struct serving *serving) {
    struct queue *queue = &serving->scheduler->queue;
    const struct turn *turn = serving->newest_turn;
    const struct team_sizes *team_sizes = &queue->batcher.team_sizes;
    return turn->threads &&
           (turn->threads < team_sizes->threads || team_sizes_overtakes(team_sizes, turn->level) ||
            queue_was_overtaken(queue, turn));
}

/* Halving finds both a size that fits and the item that the model refuses. Each job still has its
 * own input, so a model that wrote into the batch spoiled nothing. */
static void recover(struct serving *serving, const struct batch *batch, const struct error *cause) {
    if (batch->count == 1 && cause->status == ST_OUT_OF_MEMORY && has_shared_memory(serving)) {
        queue_retry_alone(&serving->scheduler->queue, batch->jobs[0]);
        return;
    }
    if (batch->count == 1 || cause->status == ST_DEVICE_LOST) {
        fail_batch(serving, batch, cause);
        return;
    }
    if (cause->status == ST_DEVICE_FULL || cause->status == ST_OUT_OF_MEMORY)
        atomic_fetch_add(&batch->jobs[0]->model->splits, 1);
    int half = batch->count / 2;
    run_alone(serving, batch->jobs, half);
    run_alone(serving, batch->jobs + half, batch->count - half);
}

/* False if the batch failed, and has been dealt with. */
static bool launch(struct serving *serving, struct inflight_batch *inflight) {
    struct error error;
    if (executor_launch(&serving->executor, inflight, &error) == ST_OK) {
        serving->launched++;
        if (serving->waiter)
            event_waiter_add(serving->waiter);
        else
            atomic_fetch_add(&serving->arrived, 1);
        /* Verification needs an empty device, which steady traffic would never leave. */
        if (could_verify(inflight->batch.jobs[0])) serving_finish_all(serving);
        return true;
    }
    /* The batches ahead may have held the memory that this one lacked. */
    bool crowded = error.status == ST_DEVICE_FULL && serving->finished < serving->launched;
    serving_finish_all(serving);
    if (crowded)
        run_alone(serving, inflight->batch.jobs, inflight->batch.count);
    else
        recover(serving, &inflight->batch, &error);
    return false;
}

static void drop_dead_jobs(const struct serving *serving, struct batch *batch) {
    int live = 0;
    for (int i = 0; i < batch->count; i++) {
        struct job *job = batch->jobs[i];
        /* These never ran, so a retry is safe. */
        if (serving->lost)
            error_set(&job->error, ST_DRAINING,
                      "a GPU has failed, and the server is stopping; retry when it is back");
        if (job_is_over(job))
            give_back(serving, job);
        else
            batch->jobs[live++] = job;
    }
    batch->count = live;
}

void serving_step(struct serving *serving) {
    uint64_t in_flight = serving->launched - serving->finished;
    enum load load = in_flight == 0 ? LOAD_NONE : in_flight < MAX_IN_FLIGHT ? LOAD_SOME : LOAD_FULL;
    struct inflight_batch *inflight = &serving->batches[serving->launched % MAX_IN_FLIGHT];
    struct turn *turn = &serving->turns[serving->launched % MAX_IN_FLIGHT];
    struct queue *queue = &serving->scheduler->queue;
    if (queue_take(queue, &serving->slot, load, &inflight->batch, turn)) {
        uint64_t began_ns = clock_now_ns();
        serving->newest_turn = turn;
        drop_dead_jobs(serving, &inflight->batch);
        if (inflight->batch.count)
            turn->pixels = inflight->batch.count * input_pixels(&inflight->batch.jobs[0]->input);
        if (!inflight->batch.count || !launch(serving, inflight)) {
            turn->pixels = 0; /* or the next large batch would be expected to be as brief */
            queue_end_turn(queue, turn, clock_now_ns() - began_ns, 0);
        }
    }
    finish_arrivals(serving);
}
