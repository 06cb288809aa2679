/* A thread that does what would block the loop, one thing at a time. Unlike libuv's pool, it is not
 * shared, so a file system that stalls holds up nothing else. Loop thread only. */
#ifndef SACCADE_SERVER_REGISTRY_CHORE_H
#define SACCADE_SERVER_REGISTRY_CHORE_H

#include "runtime/os/thread.h"

#include <stdatomic.h>
#include <stdbool.h>
#include <uv.h>

typedef void chore_fn(void *context);

/* Zeroed is closed. */
struct chore {
    bool is_open, is_busy;
    chore_fn *work, *done;
    void *context;
    pthread_t thread;
    sem_t due;
    atomic_bool has_ended;
    uv_async_t wake;
};

enum status chore_open(struct chore *chore, uv_loop_t *loop, const char *thread_name,
                       struct error *error);

/* It must not be busy. `work` runs on its thread, and then `done` on the loop's. */
void chore_begin(struct chore *chore, chore_fn *work, chore_fn *done, void *context);

/* It must not be busy. Safe if it is closed. */
void chore_close(struct chore *chore);

#endif
