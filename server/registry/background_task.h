/* A thread that does what would block the loop, one thing at a time. Unlike libuv's pool, it is not
 * shared, so a file system that stalls holds up nothing else. Loop thread only. */
#ifndef SACCADE_SERVER_REGISTRY_BACKGROUND_TASK_H
#define SACCADE_SERVER_REGISTRY_BACKGROUND_TASK_H

#include "runtime/os/thread.h"

#include <stdatomic.h>
#include <stdbool.h>
#include <uv.h>

typedef void background_fn(void *context);

/* The owner sets the first two members and zeroes the rest. */
struct background_task {
    background_fn *on_done; /* on the loop thread, after each piece of work */
    void *owner;

    bool is_open, is_busy;
    background_fn *work;
    void *argument;
    pthread_t thread;
    sem_t due;
    atomic_bool has_ended;
    uv_async_t wake;
};

enum status background_task_open(struct background_task *background, uv_loop_t *loop,
                                 const char *thread_name, struct error *error);

/* It must not be busy. */
void background_task_begin(struct background_task *background, background_fn *work, void *argument);

/* It must not be busy. Safe if it was never opened. */
void background_task_close(struct background_task *background);

#endif
