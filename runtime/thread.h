/* Starting threads, and waiting for one another. Any thread. */
#ifndef SACCADE_RUNTIME_THREAD_H
#define SACCADE_RUNTIME_THREAD_H

#include "proto/status.h"

#include <pthread.h>
#include <semaphore.h>
#include <string.h>

static inline enum status thread_start(pthread_t *thread, void *(*run)(void *), void *argument,
                                       struct error *error) {
    int failure = pthread_create(thread, NULL, run, argument);
    if (failure) return FAIL(error, ST_INTERNAL, "cannot start a thread: %s", strerror(failure));
    return ST_OK;
}

/* Unlike sem_wait, it outlasts a signal. */
static inline void semaphore_wait(sem_t *semaphore) {
    while (sem_wait(semaphore) != 0) continue;
}

#endif
