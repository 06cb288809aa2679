#include "model/execute/serving.h"

#include "model/execute/failure.h"
#include "model/execute/reply.h"
#include "model/load/proof.h"
#include "model/load/teams.h"
#include "runtime/os/clock.h"

#include <string.h>

static void on_arrival(void *context) {
    struct serving *serving = context;
    atomic_fetch_add(&serving->arrived, 1);
    queue_nudge(&serving->workplace->queue, &serving->seat);
}

enum status serving_open(struct serving *serving, struct error *error) {
    struct device *device = serving->executor.device;
    return device->is_gpu ? watch_start(device, on_arrival, serving, &serving->watch, error)
                          : ST_OK;
}

void serving_close(struct serving *serving) {
    watch_stop(serving->watch);
}

static void give_back(const struct serving *serving, struct job *job) {
    job_free_input(job);
    queue_to_encode(&serving->workplace->queue, job);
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
    workplace_hand_back(serving->workplace, serving->answered);
    serving->answered = (struct job_queue){0};
}

static void notice_loss(struct serving *serving, const struct error *cause) {
    const struct fleet_config *config = serving->workplace->config;
    if (cause->status != ST_DEVICE_LOST || serving->lost) return;
    serving->lost = true;
    config->lost(config->context, cause);
}

static void fail_batch(struct serving *serving, const struct batch *batch,
                       const struct error *cause) {
    notice_loss(serving, cause);
    for (int i = 0; i < batch->count; i++) {
        failure_explain(batch->jobs[i], cause);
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

static bool could_prove(const struct job *job) {
    return !atomic_load(&job->model->proved) && !atomic_load(&job->model->proof_begun) &&
           proof_can_use(&job->input);
}

/* The job is answered first, so its client does not wait for the proofs. */
static void finish_and_prove(struct serving *serving, struct job *job) {
    struct model *model = job->model;
    bool prove = job->error.status == ST_OK && serving->landed == serving->launched &&
                 could_prove(job) && !atomic_exchange(&model->proof_begun, true);
    if (!prove) {
        answer(serving, job);
        return;
    }
    struct model_input input = job->input;
    job->input = (struct model_input){0};
    answer(serving, job);
    send_answers(serving);
    struct error error;
    if (prove_model(&serving->executor, &serving->workplace->config->tuning, model, &input,
                    &error) == ST_OK) {
        if (!serving->executor.device->is_gpu) teams_tune(&serving->executor, model, &input);
        model_note(model, "proved on a real input: %d convolutions swapped, batches of up to %d",
                   atomic_load(&model->swapped_convolutions), atomic_load(&model->max_batch));
    } else {
        notice_loss(serving, &error);
    }
    input_free(&input);
}

static void land(struct serving *serving, struct flight *flight) {
    struct error error;
    if (executor_land(&serving->executor, flight, &error) != ST_OK) {
        fail_batch(serving, &flight->batch, &error);
        return;
    }
    count_batch(&flight->batch);
    for (int i = 0; i < flight->batch.count; i++) finish_and_prove(serving, flight->batch.jobs[i]);
}

static void land_arrivals(struct serving *serving) {
    while (serving->landed < atomic_load(&serving->arrived)) {
        uint64_t slot = serving->landed++ % MAX_FLIGHTS;
        struct flight *flight = &serving->flights[slot];
        land(serving, flight);
        /* Proofs that followed are left out, or the model would then wait as long again. */
        uint64_t run_ns = flight->end_ns - flight->start_ns;
        queue_end_turn(&serving->workplace->queue, &serving->turns[slot], run_ns, run_ns);
        /* After the turn, so that a client's next request finds the threads free. */
        send_answers(serving);
    }
}

void serving_land_all(struct serving *serving) {
    for (land_arrivals(serving); serving->landed < serving->launched; land_arrivals(serving))
        queue_take(&serving->workplace->queue, &serving->seat, LOAD_FULL, NULL, NULL);
}

static void recover(struct serving *serving, const struct batch *batch, const struct error *cause);

static void run_alone(struct serving *serving, struct job *const *jobs, int count) {
    struct flight flight = {.batch.count = count};
    struct error error;
    memcpy(flight.batch.jobs, jobs, count * sizeof(struct job *));
    if (executor_launch(&serving->executor, &flight, &error) == ST_OK)
        land(serving, &flight);
    else
        recover(serving, &flight.batch, &error);
    send_answers(serving);
}

/* Halving finds both a size that fits and the item that the model refuses. Each job still has its
 * own input, so a model that wrote into the batch spoiled nothing. */
static void recover(struct serving *serving, const struct batch *batch, const struct error *cause) {
    if (batch->count == 1 && cause->status == ST_OUT_OF_MEMORY && serving->is_sharing) {
        queue_retry_alone(&serving->workplace->queue, batch->jobs[0]);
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
static bool launch(struct serving *serving, struct flight *flight) {
    struct error error;
    if (executor_launch(&serving->executor, flight, &error) == ST_OK) {
        serving->launched++;
        if (serving->watch)
            watch_add(serving->watch);
        else
            atomic_fetch_add(&serving->arrived, 1);
        /* The proofs need an empty device, which steady traffic would never leave. */
        if (could_prove(flight->batch.jobs[0])) serving_land_all(serving);
        return true;
    }
    /* The batches ahead may have held the memory that this one lacked. */
    bool crowded = error.status == ST_DEVICE_FULL && serving->landed < serving->launched;
    serving_land_all(serving);
    if (crowded)
        run_alone(serving, flight->batch.jobs, flight->batch.count);
    else
        recover(serving, &flight->batch, &error);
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
    uint64_t in_flight = serving->launched - serving->landed;
    enum load load = in_flight == 0 ? LOAD_NONE : in_flight < MAX_FLIGHTS ? LOAD_SOME : LOAD_FULL;
    struct flight *flight = &serving->flights[serving->launched % MAX_FLIGHTS];
    struct turn *turn = &serving->turns[serving->launched % MAX_FLIGHTS];
    struct queue *queue = &serving->workplace->queue;
    if (queue_take(queue, &serving->seat, load, &flight->batch, turn)) {
        uint64_t began_ns = clock_now_ns();
        serving->is_sharing = turn->threads && turn->threads < queue->batcher.ladder.threads;
        drop_dead_jobs(serving, &flight->batch);
        if (flight->batch.count)
            turn->pixels = flight->batch.count * input_pixels(&flight->batch.jobs[0]->input);
        if (!flight->batch.count || !launch(serving, flight))
            queue_end_turn(queue, turn, clock_now_ns() - began_ns, 0);
    }
    land_arrivals(serving);
}
