#include "model/execute/worker.h"

#include "model/execute/jpeg_check.h"
#include "runtime/os/thread.h"

#include <stdlib.h>

enum { RING_SLOTS = 32, MAX_RING_BYTES = 32 << 20, MAX_LOADER_RING_BYTES = 8 << 20 };

struct worker {
    struct runner runner;
    struct scheduler *scheduler;
    struct device device;
    struct run_timer run_timer;
    pthread_t thread;
    pthread_mutex_t lock; /* over the commands */
    STAILQ_HEAD(, worker_command) commands;
    bool stopping;
    struct error why_no_jpeg;
};

static size_t ring_bytes(size_t pinned_bytes, bool is_loader) {
    size_t share = pinned_bytes / (is_loader ? 4 : 2);
    size_t most = is_loader ? MAX_LOADER_RING_BYTES : MAX_RING_BYTES;
    return share < most ? share : most;
}

/* What the rings leave of --pinned-memory holds the jobs' own bodies, inputs and results. */
static enum status make_staging(struct worker *worker, struct error *error) {
    struct executor *executor = &worker->runner.executor;
    struct device *device = &worker->device;
    const struct scheduler_config *config = executor->config;
    size_t all = config->pinned_bytes;
    size_t slot_bytes =
        ring_bytes(all, executor->is_loader) / RING_SLOTS / 2 & -(size_t)ALLOCATOR_ALIGNMENT;
    enum status status =
        staging_create(device, config->pinned, RING_SLOTS, slot_bytes, &executor->staging, error);
    if (status == ST_OK && executor->is_loader)
        status = pinned_add(config->pinned, device,
                            all - ring_bytes(all, true) - ring_bytes(all, false), error);
    if (status != ST_OUT_OF_MEMORY) return status;
    return FAIL(error, ST_DEVICE_FULL, "cannot pin memory for %s; lower --pinned-memory",
                device->name);
}

static enum status open_jpeg(struct worker *worker, struct error *error) {
    struct executor *executor = &worker->runner.executor;
    struct error *why = &worker->why_no_jpeg;
    enum status status =
        hardware_jpeg_open(&executor->jpeg, &worker->device, executor->staging, why);
    if (status == ST_OK) status = jpeg_check(&executor->jpeg, executor->allocator, why);
    if (status != ST_OK) hardware_jpeg_close(&executor->jpeg);
    if (status != ST_DEVICE_LOST) return ST_OK;
    *error = *why;
    return status;
}

static int team_size(const struct runner *runner) {
    const struct team_sizes *team_sizes = &runner->executor.queue->batcher.team_sizes;
    if (runner->slot.level != NO_LEVEL) return team_sizes->levels[runner->slot.level].threads;
    return runner->slot.device_index == CPU_INDEX ? team_sizes->levels[0].threads : 1;
}

static const char *thread_name(const struct runner *runner) {
    if (runner->slot.is_loader) return "saccade-load";
    if (runner->slot.device_index != CPU_INDEX) return "saccade-gpu";
    return team_sizes_overtakes(&runner->executor.queue->batcher.team_sizes, runner->slot.level)
               ? "saccade-short"
               : "saccade-model";
}

static enum status open_device(const struct executor *executor, void *argument,
                               struct error *error) {
    struct worker *worker = argument;
    const struct scheduler_config *config = executor->config;
    struct device opened = device_cpu(executor->allocator);
    if (executor->device_index != CPU_INDEX)
        TRY(config->gpus.driver->open(config->gpus.ordinals[executor->device_index - 1], &opened,
                                      error));
    worker->device = opened;
    if (config->engine->attach_thread(&worker->device, team_size(&worker->runner), error) !=
        ST_OK) {
        return FAIL(error, ST_DEVICE_FULL,
                    "libtorch cannot use %s (%s); build against one that supports it", opened.name,
                    error->message);
    }
    config->engine->obey_yield(&worker->runner.slot.yield);
    /* Only now, so that the team inherits the name and libtorch's idle pool does not. */
    pthread_setname_np(pthread_self(), thread_name(&worker->runner));
    if (opened.is_gpu) TRY(make_staging(worker, error));
    if (opened.is_gpu && !executor->is_loader && config->hardware_jpeg)
        TRY(open_jpeg(worker, error));
    return runner_open(&worker->runner, error);
}

static enum status close_device(const struct executor *executor, void *argument,
                                struct error *error) {
    (void)error;
    struct worker *worker = argument;
    worker->stopping = true;
    runner_close(&worker->runner);
    staging_destroy(executor->staging);
    hardware_jpeg_close(&worker->runner.executor.jpeg);
    if (worker->device.close) worker->device.close(&worker->device);
    return ST_OK;
}

static struct worker_command *next_command(struct worker *worker) {
    pthread_mutex_lock(&worker->lock);
    struct worker_command *command = STAILQ_FIRST(&worker->commands);
    if (command) STAILQ_REMOVE_HEAD(&worker->commands, next);
    pthread_mutex_unlock(&worker->lock);
    return command;
}

static void *run_worker(void *argument) {
    struct worker *worker = argument;
    while (!worker->stopping) {
        runner_step(&worker->runner);
        for (struct worker_command *command; (command = next_command(worker));) {
            runner_finish_all(&worker->runner);
            command->status =
                command->run(&worker->runner.executor, command->argument, &command->error);
            if (command->is_posted)
                free(command);
            else
                sem_post(&command->done);
        }
    }
    return NULL;
}

static void destroy(struct worker *worker) {
    run_timers_remove(&worker->scheduler->run_timers, &worker->run_timer);
    pthread_mutex_destroy(&worker->lock);
    free(worker);
}

enum status worker_start(struct scheduler *scheduler, struct worker_slot slot,
                         struct unverified_hook on_unverified, struct worker **started,
                         struct error *error) {
    const struct scheduler_config *config = scheduler->config;
    struct worker *worker = calloc(1, sizeof *worker);
    if (!worker) return FAIL_MEMORY(error);
    worker->scheduler = scheduler;
    worker->runner.on_unverified = on_unverified;
    worker->runner.slot = slot;
    worker->runner.executor = (struct executor){.engine = config->engine,
                                                .device = &worker->device,
                                                .allocator = pool_allocator(config->pool),
                                                .device_index = slot.device_index,
                                                .config = config,
                                                .queue = &scheduler->queue,
                                                .run_timer = &worker->run_timer,
                                                .is_loader = slot.is_loader};
    pthread_mutex_init(&worker->lock, NULL);
    STAILQ_INIT(&worker->commands);
    run_timers_add(&scheduler->run_timers, &worker->run_timer);
    if (thread_start(&worker->thread, run_worker, worker, error) != ST_OK) {
        destroy(worker);
        return ST_INTERNAL;
    }
    enum status status = worker_call(worker, open_device, worker, error);
    if (status == ST_OK)
        *started = worker;
    else
        worker_stop(worker);
    return status;
}

void worker_send(struct worker *worker, struct worker_command *command) {
    if (!command->is_posted) sem_init(&command->done, 0, 0);
    pthread_mutex_lock(&worker->lock);
    STAILQ_INSERT_TAIL(&worker->commands, command, next);
    pthread_mutex_unlock(&worker->lock);
    queue_interrupt(&worker->scheduler->queue, &worker->runner.slot);
}

enum status worker_await(struct worker_command *command) {
    semaphore_wait(&command->done);
    sem_destroy(&command->done);
    return command->status;
}

enum status worker_call(struct worker *worker, worker_command_fn *run, void *argument,
                        struct error *error) {
    struct worker_command command = {run, argument};
    worker_send(worker, &command);
    if (worker_await(&command) != ST_OK) *error = command.error;
    return command.status;
}

bool worker_post(struct worker *worker, worker_command_fn *run, void *argument) {
    struct worker_command *command = malloc(sizeof *command);
    if (!command) return false;
    *command = (struct worker_command){run, argument, .is_posted = true};
    worker_send(worker, command);
    return true;
}

void worker_stop(struct worker *worker) {
    if (!worker) return;
    struct error unused;
    worker_call(worker, close_device, worker, &unused);
    pthread_join(worker->thread, NULL);
    destroy(worker);
}

const char *worker_why_no_jpeg(const struct worker *worker) {
    return worker->runner.executor.jpeg.decoder ? NULL : worker->why_no_jpeg.message;
}

const struct device *worker_device(const struct worker *worker) {
    return &worker->device;
}
