#include "model/execute/runner.h"

#include "model/execute/failure.h"
#include "model/execute/reply.h"
#include "model/pyramid.h"
#include "runtime/os/clock.h"

#include <string.h>

static void on_arrival(void *context) {
    struct runner *runner = context;
    atomic_fetch_add(&runner->arrived, 1);
    queue_interrupt(runner->executor.queue, &runner->slot);
}

enum status runner_open(struct runner *runner, struct error *error) {
    struct device *device = runner->executor.device;
    return device->is_gpu && !runner->slot.is_loader
               ? event_waiter_start(device, on_arrival, runner, &runner->waiter, error)
               : ST_OK;
}

void runner_close(struct runner *runner) {
    event_waiter_stop(runner->waiter);
}

static void give_back(const struct runner *runner, struct job *job) {
    job_free_input(job);
    queue_to_encode(runner->executor.queue, job);
}

/* A GPU's worker has other batches to launch, so it writes no reply. */
static void answer(struct runner *runner, struct job *job) {
    if (runner->executor.device->is_gpu || !reply_is_quick(job)) {
        give_back(runner, job);
        return;
    }
    job_free_input(job);
    reply_write(job, runner->executor.allocator);
    job_queue_push(&runner->answered, job);
}

static void send_answers(struct runner *runner) {
    queue_hand_back(runner->executor.queue, runner->answered);
    runner->answered = (struct job_queue){0};
}

static void notice_loss(struct runner *runner, const struct error *cause) {
    const struct scheduler_config *config = runner->executor.config;
    if (cause->status != ST_DEVICE_LOST || runner->lost) return;
    runner->lost = true;
    config->lost(config->context, cause);
}

static void fail_batch(struct runner *runner, const struct batch *batch,
                       const struct error *cause) {
    notice_loss(runner, cause);
    for (int i = 0; i < batch->count; i++) {
        failure_explain(batch->jobs[i], cause);
        if (cause->status == ST_BAD_IMAGE && batch->jobs[i]->gpu_picture)
            batch->jobs[i]->gpu_picture->is_refused = true;
        give_back(runner, batch->jobs[i]);
    }
}

static void count_batch(const struct batch *batch) {
    struct model *model = batch->jobs[0]->model;
    atomic_fetch_add(&model->counters.items, batch->count);
    atomic_fetch_add(&model->counters.batches, 1);
    int largest = atomic_load(&model->counters.largest_batch);
    while (batch->count > largest &&
           !atomic_compare_exchange_weak(&model->counters.largest_batch, &largest, batch->count))
        continue;
}

static void finish(struct runner *runner, struct inflight_batch *inflight) {
    struct error error;
    enum status status = executor_finish(&runner->executor, inflight, &error);
    if (status == ST_MODEL_REJECTED_INPUT && inflight->batch.count > 1) {
        /* Any of them may be at fault, and later batches are already on the device. */
        for (int i = 0; i < inflight->batch.count; i++) {
            inflight->batch.jobs[i]->runs_alone = true;
            queue_run_again(runner->executor.queue, inflight->batch.jobs[i]);
        }
        return;
    }
    if (status != ST_OK) {
        fail_batch(runner, &inflight->batch, &error);
        return;
    }
    count_batch(&inflight->batch);
    for (int i = 0; i < inflight->batch.count; i++) {
        struct job *job = inflight->batch.jobs[i];
        if (job->error.status == ST_OK && !atomic_load(&job->model->verified.is_done) &&
            !job_finds_nearest(job))
            runner->on_unverified.call(runner->on_unverified.context, job,
                                       runner->slot.device_index);
        if (job->pyramid && pyramid_advance(job))
            queue_run_again(runner->executor.queue, job);
        else
            answer(runner, job);
    }
}

static void finish_arrivals(struct runner *runner) {
    while (runner->finished < atomic_load(&runner->arrived)) {
        uint64_t index = runner->finished++ % MAX_IN_FLIGHT;
        struct inflight_batch *inflight = &runner->batches[index];
        finish(runner, inflight);
        queue_end_run(runner->executor.queue, &runner->runs[index], inflight->held_ns,
                      inflight->end_ns - inflight->start_ns);
        /* After the run has ended, so that a client's next request finds the threads free. */
        send_answers(runner);
    }
}

void runner_finish_all(struct runner *runner) {
    for (finish_arrivals(runner); runner->finished < runner->launched; finish_arrivals(runner))
        queue_take(runner->executor.queue, &runner->slot, LOAD_FULL, NULL, NULL);
}

static void recover(struct runner *runner, const struct batch *batch, const struct error *cause);

static void run_alone(struct runner *runner, struct job *const *jobs, int count) {
    struct inflight_batch inflight = {.batch.count = count};
    struct error error;
    memcpy(inflight.batch.jobs, jobs, count * sizeof(struct job *));
    if (executor_launch(&runner->executor, &inflight, &error) == ST_OK)
        finish(runner, &inflight);
    else
        recover(runner, &inflight.batch, &error);
    send_answers(runner);
}

/* Halving finds both a size that fits and the item that the model refuses. Each job still has its
 * own input, so a model that wrote into the batch spoiled nothing. */
static void recover(struct runner *runner, const struct batch *batch, const struct error *cause) {
    if (batch->count == 1 || cause->status == ST_DEVICE_LOST) {
        fail_batch(runner, batch, cause);
        return;
    }
    if (cause->status == ST_DEVICE_FULL || cause->status == ST_OUT_OF_MEMORY)
        atomic_fetch_add(&batch->jobs[0]->model->counters.splits, 1);
    int half = batch->count / 2;
    run_alone(runner, batch->jobs, half);
    run_alone(runner, batch->jobs + half, batch->count - half);
}

/* False if the batch failed, and has been dealt with. */
static bool launch(struct runner *runner, struct inflight_batch *inflight) {
    struct error error;
    if (executor_launch(&runner->executor, inflight, &error) == ST_OK) {
        runner->launched++;
        if (runner->waiter)
            event_waiter_add(runner->waiter);
        else
            atomic_fetch_add(&runner->arrived, 1);
        return true;
    }
    /* The batches ahead may have held the memory that this one lacked. */
    bool crowded = error.status == ST_DEVICE_FULL && runner->finished < runner->launched;
    runner_finish_all(runner);
    if (crowded)
        run_alone(runner, inflight->batch.jobs, inflight->batch.count);
    else
        recover(runner, &inflight->batch, &error);
    return false;
}

static void drop_dead_jobs(const struct runner *runner, struct batch *batch) {
    int live = 0;
    for (int i = 0; i < batch->count; i++) {
        struct job *job = batch->jobs[i];
        /* These never ran, so a retry is safe. */
        if (runner->lost)
            error_set(&job->error, ST_DRAINING,
                      "a GPU has failed, and the server is stopping; retry when it is back");
        if (job_is_over(job))
            give_back(runner, job);
        else
            batch->jobs[live++] = job;
    }
    batch->count = live;
}

void runner_step(struct runner *runner) {
    uint64_t in_flight = runner->launched - runner->finished;
    enum load load = in_flight == 0 ? LOAD_NONE : in_flight < MAX_IN_FLIGHT ? LOAD_SOME : LOAD_FULL;
    struct inflight_batch *inflight = &runner->batches[runner->launched % MAX_IN_FLIGHT];
    struct batch_run *run = &runner->runs[runner->launched % MAX_IN_FLIGHT];
    struct queue *queue = runner->executor.queue;
    if (queue_take(queue, &runner->slot, load, &inflight->batch, run)) {
        uint64_t began_ns = clock_now_ns();
        drop_dead_jobs(runner, &inflight->batch);
        /* The time of a search says nothing of its model's. */
        const struct job *first = inflight->batch.count ? inflight->batch.jobs[0] : NULL;
        if (first)
            run->pixels =
                job_finds_nearest(first) ? 0 : inflight->batch.count * input_pixels(&first->input);
        if (!inflight->batch.count || !launch(runner, inflight)) {
            run->pixels = 0; /* or the next large batch would be expected to be as brief */
            queue_end_run(queue, run, clock_now_ns() - began_ns, 0);
        }
    }
    finish_arrivals(runner);
}
