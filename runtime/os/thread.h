/* Starting threads, and waiting for one another. Any thread. */
#ifndef SACCADE_RUNTIME_OS_THREAD_H
#define SACCADE_RUNTIME_OS_THREAD_H

#include "proto/core/status.h"
#include "runtime/os/clock.h"

#include <pthread.h>
#include <semaphore.h>
#include <signal.h>
#include <stdbool.h>
#include <string.h>

/* The thread, and any that it starts, leaves the operator's signals to the first one. A worker may
 * be held up in a read or a driver just when it is picked for one, which would then wait too. */
static inline enum status thread_start(pthread_t *thread, void *(*run)(void *), void *argument,
                                       struct error *error) {
    sigset_t orders, usual;
    sigemptyset(&orders);
    sigaddset(&orders, SIGHUP);
    sigaddset(&orders, SIGINT);
    sigaddset(&orders, SIGTERM);
    pthread_sigmask(SIG_BLOCK, &orders, &usual);
    int failure = pthread_create(thread, NULL, run, argument);
    pthread_sigmask(SIG_SETMASK, &usual, NULL);
    if (failure) return FAIL(error, ST_INTERNAL, "cannot start a thread: %s", strerror(failure));
    return ST_OK;
}

/* For condition_wait_until. */
static inline void condition_init(pthread_cond_t *condition) {
    pthread_condattr_t monotonic;
    pthread_condattr_init(&monotonic);
    pthread_condattr_setclock(&monotonic, CLOCK_MONOTONIC);
    pthread_cond_init(condition, &monotonic);
    pthread_condattr_destroy(&monotonic);
}

/* The time is clock_now_ns's. False if it has passed. */
static inline bool condition_wait_until(pthread_cond_t *condition, pthread_mutex_t *lock,
                                        uint64_t until_ns) {
    struct timespec until = {(time_t)(until_ns / NS_PER_S), (long)(until_ns % NS_PER_S)};
    return pthread_cond_timedwait(condition, lock, &until) == 0;
}

/* Unlike sem_wait, it outlasts a signal. */
static inline void semaphore_wait(sem_t *semaphore) {
    while (sem_wait(semaphore) != 0) continue;
}

#endif
