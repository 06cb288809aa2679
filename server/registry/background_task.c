#include "server/registry/background_task.h"

static void *run_tasks(void *argument) {
    struct background_task *background = argument;
    for (semaphore_wait(&background->due); background->work; semaphore_wait(&background->due)) {
        background->work(background->argument);
        atomic_store(&background->has_ended, true);
        uv_async_send(&background->wake);
    }
    return NULL;
}

static void on_wake(uv_async_t *wake) {
    struct background_task *background = wake->data;
    if (!atomic_exchange(&background->has_ended, false)) return;
    background->is_busy = false;
    background->on_done(background->owner);
}

static void release(struct background_task *background) {
    uv_close((uv_handle_t *)&background->wake, NULL);
    sem_destroy(&background->due);
}

enum status background_task_open(struct background_task *background, uv_loop_t *loop,
                                 const char *thread_name, struct error *error) {
    int failure = uv_async_init(loop, &background->wake, on_wake);
    if (failure) return FAIL(error, ST_INTERNAL, "cannot start: %s", uv_strerror(failure));
    background->wake.data = background;
    sem_init(&background->due, 0, 0);
    if (thread_start(&background->thread, run_tasks, background, error) != ST_OK) {
        release(background);
        return ST_INTERNAL;
    }
    pthread_setname_np(background->thread, thread_name);
    background->is_open = true;
    return ST_OK;
}

void background_task_begin(struct background_task *background, background_fn *work,
                           void *argument) {
    background->is_busy = true;
    background->work = work;
    background->argument = argument;
    sem_post(&background->due);
}

void background_task_close(struct background_task *background) {
    if (!background->is_open) return;
    background->is_open = false;
    background->work = NULL;
    sem_post(&background->due);
    pthread_join(background->thread, NULL);
    release(background);
}
